"""Saving inputs in the form that `--inputs` reads."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...dialects.diagnostics import OutputDiagnostic
from ...targets.files import replacing
from .._examples import Example
from .runs import Invocation


def save_arguments(calls: Sequence[Invocation], path: Path) -> None:
    from .torch_runner import pytorch, torch_arguments

    with replacing(path) as draft, open(draft, "wb") as file:
        pytorch().save(list(map(torch_arguments, calls)), file)


def save_arrays(names: Sequence[str], example: Example, path: Path) -> None:
    """`numpy.savez` would take some input names for its own options."""
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, value in zip(names, example):
            if value is None:
                continue
            try:
                array = np.asarray(value)
            except ValueError:
                raise OutputDiagnostic(f"the tensors of {name!r} differ in shape") from None
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array)
