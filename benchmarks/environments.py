"""Where each contender runs, and how to install it there."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parent / ".peers"


@dataclass(frozen=True)
class Environment:
    """An interpreter, and the packages to install beside it."""

    interpreter: Path
    packages: tuple[str, ...] = ()

    def set_up(self) -> None:
        """Install the packages once. A failure is printed, and tried again on the next run."""
        folder = self.interpreter.parents[1]
        receipt, wanted = folder / "installed.txt", " ".join(self.packages)
        if not self.packages or (receipt.exists() and receipt.read_text() == wanted):
            return
        print(f"Installing {wanted} in {folder}", file=sys.stderr)
        install = self._install_r if self.interpreter.name == "Rscript" else self._install_python
        if install(folder):
            receipt.write_text(wanted)

    def _install_python(self, folder: Path) -> bool:
        if not _run(sys.executable, "-m", "venv", folder):
            return False
        # One at a time, so that a package without a wheel does not hold back the others.
        done = [_run(self.interpreter, "-m", "pip", "install", name) for name in self.packages]
        return all(done)

    def _install_r(self, folder: Path) -> bool:
        conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if conda is None:
            print("The R peers need micromamba, mamba or conda on the PATH.", file=sys.stderr)
            return False
        channel = ["--override-channels", "--channel", "conda-forge"]
        return _run(conda, "create", "--yes", "--prefix", folder, *channel, *self.packages)


def _run(*command: str | Path) -> bool:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        print(f"{' '.join(map(str, command))} failed:\n{done.stderr[-800:]}", file=sys.stderr)
    return not done.returncode


CURRENT = Environment(Path(sys.executable))
PYTHON = Environment(
    PEERS / "python/bin/python",
    (
        "scikit-learn",
        "pyhuge==2.0.1",
        "skglm==0.5",
        "gglasso==0.3.1",
        "pcglasso==0.2.0",
        "nilearn",
        "regain==0.4.1",
    ),
)
R = Environment(PEERS / "r-graphs/bin/Rscript", ("r-glasso", "r-qgraph", "r-ggm"))
# conda-forge builds glassoFast for an older R than the others.
R_GLASSOFAST = Environment(PEERS / "r-glassofast/bin/Rscript", ("r-glassofast",))
