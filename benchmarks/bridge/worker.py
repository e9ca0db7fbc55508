"""The benchmark's end of the bridge."""

import os
import queue
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.model import Contender, NoResult

PATIENCE = 180.0  # Seconds allowed for what is not being timed, such as compiling.
GRACE = 0.5  # Seconds past a limit in which a call may still stop by itself.


def write_inputs(inputs: Mapping[str, Any], folder: Path) -> Path:
    """Store arrays, numbers and text in a form that both Python and R read."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for name, value in inputs.items():
        if isinstance(value, np.ndarray):
            np.asarray(value, dtype=np.float64).tofile(folder / f"{name}.bin")
            fields = ["array", *value.shape]
        elif isinstance(value, str):
            fields = ["text", value]
        else:
            fields = ["integer" if isinstance(value, Integral) else "number", value]
        lines.append("\t".join(map(str, [name, *fields])) + "\n")
    (folder / "inputs.tsv").write_text("".join(lines))
    return folder


class Worker:
    """One contender's process. It starts on first use, and again after it has been ended."""

    def __init__(
        self,
        contender: Contender,
        warm_up: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.contender = contender
        self.version: str | None = None
        self._warm_up = warm_up
        self._variables = {**os.environ, **(variables or {})}
        self._process: subprocess.Popen[str] | None = None

    def load(self, folder: Path) -> None:
        """Hand over a problem that `write_inputs` stored."""
        if self._process is None:
            try:
                self._start()
            except NoResult as reason:
                self.close()
                if reason.status == "stopped":
                    raise NoResult("failed", "its start did not finish") from reason
                raise
        self._ask(PATIENCE, "load", folder)

    def time(self, at_least: float, limit: float) -> float:
        """Return the seconds of one call, measured inside the process."""
        return float(self._ask(limit + GRACE, "time", at_least, limit)[0])

    def result(self, scratch: Path) -> np.ndarray:
        """Return what the last call returned."""
        path = scratch / "result.out"
        shape = [int(size) for size in self._ask(PATIENCE, "save", path)]
        return np.fromfile(path).reshape(shape)

    def peak_bytes(self) -> int:
        """Return the most that one call has allocated at once, as tracemalloc sees it."""
        return int(self._ask(PATIENCE, "memory")[0])

    def close(self) -> None:
        """End the process."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process.stdin.close()
            self._process = None

    def _start(self) -> None:
        contender = self.contender
        interpreter = contender.environment.interpreter
        if not interpreter.exists():
            raise NoResult("skipped", f"{contender.package} is not installed")
        server = Path(__file__).with_name("serve" + contender.path.suffix)
        self._process = subprocess.Popen(
            [interpreter, server, contender.path, contender.function, contender.package],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._variables,
            text=True,
            errors="replace",
        )
        self._replies: queue.Queue[list[str]] = queue.Queue()
        threading.Thread(target=_listen, args=(self._process, self._replies), daemon=True).start()
        self.version = self._receive(PATIENCE)[0]
        if self._warm_up is not None:
            try:
                self._ask(PATIENCE, "load", self._warm_up)
                self.time(0, PATIENCE)
            except NoResult as reason:
                # A peer that lacks the warm-up's model may have that of another case.
                if reason.status != "skipped":
                    raise

    def _ask(self, timeout: float, *fields: object) -> list[str]:
        with suppress(BrokenPipeError):  # The listener says how the process ended.
            os.write(self._process.stdin.fileno(), ("\t".join(map(str, fields)) + "\n").encode())
        return self._receive(timeout)

    def _receive(self, timeout: float) -> list[str]:
        try:
            status, *values = self._replies.get(timeout=timeout)
        except queue.Empty:
            self.close()
            raise NoResult("stopped") from None
        if status == "ended":
            self.close()
            status = "failed"
        if status != "ok":
            raise NoResult(status, " ".join(values))
        return values


def _listen(process: subprocess.Popen[str], replies: queue.Queue[list[str]]) -> None:
    last_words = ""
    with process.stdout as lines:
        for line in lines:
            if line.startswith("@@\t"):
                replies.put(line.rstrip("\n").split("\t")[1:])
                last_words = ""
            elif line.strip():
                last_words = line.strip()
    replies.put(["ended", f"exit code {process.wait()}. {last_words}".strip()])
