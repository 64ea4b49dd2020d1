"""PyTorch is an optional dependency, imported only when it is needed."""

from importlib import import_module
from typing import Any

from ...diagnostics import Diagnostic


def import_torch(purpose: str, error: type[Diagnostic], file: str | None = None) -> Any:
    try:
        return import_module("torch")
    except ImportError:
        raise error(f"{purpose} needs PyTorch: pip install torch==2.13.0", file) from None


def gist(error: Exception) -> str:
    """The line of a PyTorch error that says what went wrong."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[0].rstrip(":. ") if lines else type(error).__name__
