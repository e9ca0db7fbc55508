"""Import the packages that only some features need."""

from importlib import import_module
from typing import Any


def import_extra(package: str, feature: str) -> Any:
    """Import an optional package, or say which feature needs it and how to install it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(f"{feature} needs {package}: run `pip install {package}`.") from error
