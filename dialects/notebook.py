"""Lets a module that holds our functions show as its picture in a notebook."""

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from .diagnostics import Diagnostic, warn


def show_modules_as_pictures() -> None:
    """The class is xDSL's, so the method that IPython looks for has to be added to it."""
    if not hasattr(ModuleOp, "_repr_svg_"):
        setattr(ModuleOp, "_repr_svg_", _picture)  # noqa: B010 (the class has no such field)


def _picture(module: ModuleOp) -> str | None:
    """None makes a notebook show text instead."""
    if not any(op.name == "nn.func" for op in module.ops):
        return None
    from xdsl.universe import Universe

    target = Universe.get_multiverse().all_targets["svg"]()()
    try:
        target.emit(Context(), module, text := StringIO())
    except Diagnostic as error:
        warn(f"there is no picture: {error.message}")
        return None
    return text.getvalue()
