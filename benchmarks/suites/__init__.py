"""Each module here defines one suite, named SUITE."""

import importlib
import pkgutil

from benchmarks.model import Suite


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def load(name: str) -> Suite:
    return importlib.import_module(f"{__name__}.{name}").SUITE
