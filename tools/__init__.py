"""Drivers, which put frontends, passes and targets together.

`run_passes` and `check` are for Python, `_nn_opt` is the command, and `universe` registers
everything with xDSL. The `_generate` modules write the schema table and the dialect's reference.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._check.report import TIMEOUT, CheckReport

if TYPE_CHECKING:
    import os
    from collections.abc import Sequence

    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

__all__ = ["CheckReport", "check", "run_passes"]


def run_passes(module: ModuleOp, pipeline: str | Sequence[ModulePass]) -> None:
    """Apply passes to `module` in place: pass objects, or text as `nn-opt -p` takes it.

    A pipeline that cannot be read raises `InputDiagnostic`, and a refusal `PassDiagnostic`.
    """
    from ._pipeline import apply_passes, parse_passes

    apply_passes(module, parse_passes(pipeline) if isinstance(pipeline, str) else pipeline)


def check(
    model: object,
    pipeline: str | Sequence[ModulePass],
    *,
    inputs: str | os.PathLike[str] | Sequence[Any] = (),
    input_types: str = "",
    runs: int = 32,
    seed: int = 0,
    tolerance: float | None = None,
    check_input_types: str = "",
    timeout: float = TIMEOUT,
    ops: Sequence[str | os.PathLike[str]] = (),
) -> CheckReport:
    """Run `model` before and after `pipeline`, in PyTorch or onnxruntime, and compare the two.

    `model` is a module, which is left as it is, or anything that `load` takes. `inputs` is a file
    as for `nn-opt --inputs`, or a list of examples, each a tuple of arguments or a dict of them by
    name. More inputs are made up, to fit `input_types`, until every branch has run or `runs` have
    been compared. `check_input_types` are for those inputs alone, and the passes do not see them.
    `ops` are libraries of custom operators for onnxruntime. A difference raises `CheckDiagnostic`.
    """
    from ..transforms.input_types import split_items
    from ._check.call import check_passes
    from ._check.runs import Settings

    sizes, libraries = split_items(check_input_types), list(map(str, ops))
    settings = Settings(runs, seed, tolerance, sizes, timeout, libraries)
    return check_passes(model, pipeline, inputs, input_types, settings)
