"""The Python end of the bridge. It runs in the peers' environment, so it needs only numpy."""

import runpy
import signal
import sys
import tracemalloc
import warnings
from importlib import metadata
from pathlib import Path
from time import perf_counter

import numpy as np


class OutOfTime(BaseException):
    """Not an Exception, so that no solver swallows it."""


class Server:
    def __init__(self, prepare):
        self.prepare = prepare

    def load(self, folder):
        self.call = self.result = None
        self.call = self.prepare(**read_inputs(Path(folder)))
        return ()

    def time(self, at_least, limit):
        # An alarm spares the process, and with it whatever the solver has compiled.
        signal.setitimer(signal.ITIMER_REAL, float(limit))
        try:
            calls, elapsed, at_least, start = 0, 0.0, float(at_least), perf_counter()
            while not calls or elapsed < at_least:
                self.result = self.call()
                calls, elapsed = calls + 1, perf_counter() - start
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        return (elapsed / calls,)

    def save(self, path):
        result = np.atleast_1d(np.asarray(self.result, dtype=np.float64))
        result.tofile(path)
        return result.shape

    def memory(self):
        tracemalloc.start()
        try:
            self.call()
            return (tracemalloc.get_traced_memory()[1],)
        finally:
            tracemalloc.stop()


def read_inputs(folder):
    inputs = {}
    for line in (folder / "inputs.tsv").read_text().splitlines():
        name, kind, *values = line.split("\t")
        if kind == "array":
            inputs[name] = np.fromfile(folder / f"{name}.bin").reshape([int(v) for v in values])
        else:
            inputs[name] = {"text": str, "integer": int, "number": float}[kind](values[0])
    return inputs


def reply(*fields):
    print("\n@@", *(" ".join(str(field).split()) for field in fields), sep="\t", flush=True)


def ring(*_):
    raise OutOfTime


def main(adapter, function, package):
    try:
        version = metadata.version(package)
    except metadata.PackageNotFoundError:
        return reply("skipped", f"{package} is not installed")
    server = Server(runpy.run_path(adapter)[function])
    warnings.simplefilter("ignore")  # The benchmark judges each answer itself.
    signal.signal(signal.SIGALRM, ring)
    reply("ok", f"{package} {version}")
    for line in sys.stdin:
        command, *arguments = line.rstrip("\n").split("\t")
        try:
            reply("ok", *getattr(server, command)(*arguments))
        except OutOfTime:
            reply("stopped")
        except NotImplementedError as error:
            reply("skipped", error)
        except Exception as error:
            reply("failed", f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
