"""`--import`: the user's own code, loaded before the model so that it can register operators."""

import os
import re
import runpy
import sys
from importlib import import_module

from ..dialects.diagnostics import Diagnostic, InputDiagnostic
from ..dialects.formats.torchscript.pytorch import gist, import_torch

_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll)$")
_kept: list[object] = []
"""The globals of files that were run. PyTorch drops an operator along with its `Library`."""


def import_user_code(name: str) -> None:
    """Load a shared library of PyTorch operators, run a Python file, or import a module."""
    try:
        if _LIBRARY.search(name):
            import_torch("loading a library", InputDiagnostic, name).ops.load_library(name)
        elif name.endswith(".py"):
            sys.path.append(os.path.dirname(os.path.abspath(name)))  # For the modules beside it.
            _kept.append(runpy.run_path(name))
        else:
            sys.path.append(os.getcwd())
            import_module(name)
    except Diagnostic:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {gist(error)}"
        raise InputDiagnostic(f"cannot import this: {cause}", name) from None
