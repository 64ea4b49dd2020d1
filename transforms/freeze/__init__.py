"""`nn-freeze`: makes a method of a TorchScript module a plain function.

Attributes that are only read become initializers and constants. Those that are set or written
become inputs after the arguments, and results after the results, named by their paths.
"""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.dominance import require_dominance
from ...dialects.core.types import ObjectType
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import erase, functions, paused_gc
from ...dialects.formats.torchscript.saved_code import CODE, SavedCode
from ...dialects.formats.torchscript.stored_objects import STATE
from ...dialects.nn import FuncOp
from ..embedding import on_nn_functions
from ._copies import work_on_copies
from ._method import frozen_copy

__all__ = ["FreezePass"]


@dataclass(frozen=True)
class FreezePass(ModulePass):
    """Makes a module a plain function of its arguments and its state."""

    name = "nn-freeze"

    method: str = ""
    """The public function to keep; by default the first, which is `forward`."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        freeze_method(op, self.method, copies_state=True)


def freeze_method(op: ModuleOp, name: str, copies_state: bool) -> None:
    """Unless it `copies_state`, the function may write the state that it is given."""
    method = _chosen(op, name)
    if method is None or not _takes_object(method):
        return
    require_dominance(op)
    code = SavedCode.of(op)
    if method.function_name == "forward" and code.has_hooks(method.info.get("class", "")):
        raise PassDiagnostic("cannot freeze a module that has forward hooks", method)
    frozen = frozen_copy(op, method)
    frozen = work_on_copies(frozen) if copies_state else frozen
    for function in functions(op):
        erase(function)
    op.body.block.add_op(frozen)
    op.attributes.pop(STATE, None)
    if CODE in op.attributes:
        _without_modules(code).store(op)


def _chosen(module: ModuleOp, name: str) -> FuncOp | None:
    public = {f.function_name: f for f in functions(module) if not f.is_private}
    if name and name not in public:
        message = f"there is no method {name}; the module has {', '.join(public)}"
        raise PassDiagnostic(message, next(iter(public.values()), None))
    return public[name] if name else next(iter(public.values()), None)


def _takes_object(function: FuncOp) -> bool:
    """A function that has been saved or frozen names its inputs, and no object of it is `self`."""
    arguments = function.block.args
    is_method = "class" in function.info or "inputs" not in function.info
    return is_method and bool(arguments) and isinstance(arguments[0].type, ObjectType)


def _without_modules(code: SavedCode) -> SavedCode:
    classes = {name: text for name, text in code.classes.items() if not code.is_module(name)}
    methods = {name: texts for name, texts in code.methods.items() if name in classes}
    kept = replace(code, classes=classes, methods=methods)
    kept.drop_unused_constants()
    return kept
