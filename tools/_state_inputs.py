"""The inputs that an export has for a module's state: a note on them, and their first values."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects.core import types
from ..dialects.core.dtypes import DTYPES
from ..dialects.diagnostics import OutputDiagnostic
from ..dialects.editing import first_public
from ..dialects.nn import WeightAttr
from ._check.input_files import save_arrays
from ._examples import entry_of, holds_onnx, inputs_of

_MOST_LISTED = 8


def state_note(module: ModuleOp) -> str | None:
    function = first_public(module)
    if not (names := list(function.info.get("state_inputs", ()) if function else ())):
        return None
    rest = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
    return (
        f"note: these inputs hold the module's state: {', '.join(names[:_MOST_LISTED])}{rest}; "
        "--save-state FILE.npz writes their first values, and reset-state=true removes them"
    )


def save_state(module: ModuleOp, path: str) -> None:
    """None is left out, and a sequence gives `NAME.0`, `NAME.1` and so on."""
    if not holds_onnx(module):
        raise OutputDiagnostic("--save-state needs a model from convert-torch-to-onnx", path)
    function, arrays = entry_of(module), dict[str, Any]()
    declared: dict[str, Any] = dict(inputs_of(function))
    for name, value in function.info.get("state_inputs", {}).items():
        held, parts = declared.get(name), {name: value}
        if value is None or held is None:
            continue
        held = held.element if isinstance(held, types.OptionalType) else held
        if isinstance(held, types.SequenceType):
            held, parts = held.element, {f"{name}.{i}": item for i, item in enumerate(value)}
        dtype = DTYPES[cast(Any, held).dtype].numpy
        for key, part in parts.items():
            arrays[key] = part.numpy() if isinstance(part, WeightAttr) else np.array(part, dtype)
    save_arrays(list(arrays), tuple(arrays.values()), Path(path))
