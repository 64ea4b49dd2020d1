"""`canonicalize-names`: numbers values in the order of a dump."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ..dialects.core.literals import literal
from ..dialects.core.types import BoolType
from ..dialects.editing import functions, ops_of, paused_gc
from ..dialects.nn import FuncOp, InitializerOp, LoopOp, OperatorOp, name_of, origin_of
from .embedding import on_nn_functions

__all__ = ["CanonicalizeNamesPass"]


def _interface_names(function: FuncOp) -> set[str]:
    """The names that callers use, which must not change.

    Only a function that names its outputs, as an ONNX graph does, is called by names.
    """
    info = function.info
    return {*info.get("inputs", ()), *info["outputs"]} if "outputs" in info else set()


def _has_attached_graphs(op: Operation) -> bool:
    """Whether the op's regions are subgraphs, which TorchScript prints and numbers separately."""
    return type(op) is OperatorOp and op.opset is None


@dataclass
class _Renamer:
    """Renames the values of one function."""

    keep_names: bool
    interface: Collection[str]

    def rename_graph(self, block: Block) -> None:
        numbers = (name for name in map(str, count()) if name not in self.interface)
        self._rename_block(block, numbers)

    def _new_name(self, value: SSAValue, old: str, numbers: Iterator[str]) -> str:
        number = next(numbers)
        if old in self.interface or (self.keep_names and old and not old.isdigit()):
            return old
        value.name_hint = None
        return number

    def _rename_block(self, block: Block, numbers: Iterator[str]) -> None:
        in_loop = type(block.parent_op()) is LoopOp
        for argument in block.args:
            # TorchScript's loops have no such argument.
            is_condition = in_loop and argument.index == 1 and type(argument.type) is BoolType
            if is_condition and not argument.uses:
                name = argument.name_hint = None
            else:
                name = self._new_name(argument, name_of(argument), numbers)
            argument.location = origin_of(argument).named(name or "").location
        for op in ops_of(block):
            self._rename_results(op, numbers)
            for region in op.regions:
                for inner in region.blocks:
                    if _has_attached_graphs(op):
                        self.rename_graph(inner)
                    else:
                        self._rename_block(inner, numbers)

    def _rename_results(self, op: Operation, numbers: Iterator[str]) -> None:
        if type(op) is InitializerOp:
            names = [self._new_name(op.result, op.weight_name, numbers)]
            op.label = literal(names[0])
        else:
            names = [self._new_name(result, name_of(result), numbers) for result in op.results]
        if names:
            op.location = origin_of(op).named(*names).location


@dataclass(frozen=True)
class CanonicalizeNamesPass(ModulePass):
    """Numbers values in dump order, so that graphs of the same structure print the same."""

    name = "canonicalize-names"

    keep_names: bool = True
    """Whether to keep the names that are not plain numbers."""

    @paused_gc()
    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            _Renamer(self.keep_names, _interface_names(function)).rename_graph(function.block)
