"""Drivers."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

__all__ = ["run_passes"]


def run_passes(module: ModuleOp, pipeline: str | Sequence[ModulePass]) -> None:
    """Apply passes to `module` in place: pass objects, or text as `nn-opt -p` takes it.

    A pipeline that cannot be read raises `InputDiagnostic`, and a refusal `PassDiagnostic`.
    """
    from ._pipeline import apply_passes, parse_passes

    apply_passes(module, parse_passes(pipeline) if isinstance(pipeline, str) else pipeline)
