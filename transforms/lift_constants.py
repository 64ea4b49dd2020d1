"""`lift-constants`: ONNX constants become initializers, and TorchScript constants are pooled."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, RewritePattern

from ..analysis.aliases.graph import Aliases
from ..analysis.aliases.observers import identity_queries
from ..analysis.region_flow import sees_outer_values
from ..dialects import nn
from ..dialects.core import types
from ..dialects.core.data_ops import is_elided
from ..dialects.core.function_info import is_onnx
from ..dialects.core.weights import WeightKeys
from ..dialects.editing import functions, ops_under, paused_gc
from .embedding import on_nn_functions
from .rewriting import Edits, rewriter_for
from .simplify.finish import packed_weights

__all__ = ["LiftConstants", "LiftConstantsPass"]

Scope = Literal["main", "local"]

_ONNX_TYPES = (
    types.TensorType,
    types.SparseType,
    types.SequenceType,
    types.MapType,
    types.OptionalType,
    types.UnknownType,
    types.NoneType,
)


def _could_be_onnx(func: nn.FuncOp, ops: list[Operation]) -> bool:
    """Whether a function has no operator to tell its format by, and only types that ONNX has."""
    if any(type(op) is nn.OperatorOp for op in ops):
        return False
    values = (*func.block.args, *(result for op in ops for result in op.results))
    return all(isinstance(value.type, _ONNX_TYPES) for value in values)


def _is_main_graph(func: nn.FuncOp) -> bool:
    if func.is_private:
        return False
    earlier = func.prev_op
    while earlier is not None and (type(earlier) is not nn.FuncOp or earlier.is_private):
        earlier = earlier.prev_op
    return earlier is None


def _constant_node_value(op: nn.OperatorOp) -> object:
    from ..dialects.formats.onnx.attributes import constant_value

    return constant_value(op.attrs) if len(op.results) == 1 else None


class _Lifting:
    """What becomes of the constants of one function.

    They go to the start of a block, which dominates every use in that block.
    """

    def __init__(self, func: nn.FuncOp, min_size: int, scope: Scope) -> None:
        self._func = func
        self._top = func.block
        self._min_size = min_size
        self._scope = scope
        self._keys = WeightKeys()
        self.leading: dict[Block, dict[Operation, None]] = {}
        """The ops, new or moved, that each block is to start with."""
        self.replaced: dict[Operation, SSAValue] = {}
        ops = ops_under(func)
        if not is_onnx(func) and not _could_be_onnx(func, ops):
            self._pool(ops)
        elif _is_main_graph(func):
            self._make_initializers(ops)

    def _home(self, op: Operation) -> Block:
        while self._scope == "main" and op.parent is not self._top:
            if not sees_outer_values(outer := cast(Operation, op.parent_op())):
                break
            op = outer
        return cast(Block, op.parent)

    def _make_initializers(self, ops: list[Operation]) -> None:
        """A sparse constant stays: as an initializer, its type would differ."""
        constants: list[tuple[Operation, object]] = []
        initializers: list[nn.InitializerOp] = []
        dequantizers: list[Operation] = []
        for op in ops:
            if type(op) is nn.OperatorOp:
                if (kind := op.kind) == "onnx::Constant":
                    constants.append((op, _constant_node_value(op)))
                elif kind == "onnx::DequantizeLinear":
                    dequantizers.append(op)
            elif type(op) is nn.ConstantOp:
                constants.append((op, op.value))
            elif type(op) is nn.InitializerOp:
                initializers.append(op)
        lifted = [(op, value) for op, value in constants if type(value) is nn.WeightAttr]
        if self._min_size:
            lifted = [(op, weight) for op, weight in lifted if weight.size >= self._min_size]
        kinds = {weight.data[:2] for _, weight in lifted}
        packed = packed_weights(dequantizers)
        pool: dict[tuple[Block | None, Hashable], Operation] = {}
        for op in initializers:
            stored = op.value
            if type(stored) is nn.WeightAttr and stored.data[:2] in kinds and op not in packed:
                pool.setdefault((op.parent, self._keys.of(stored)), op)
        for op, weight in lifted:
            home = cast(Block, op.parent) if op in packed else self._home(op)
            key = home, op if op in packed else self._keys.of(weight)
            if (shared := pool.get(key)) is None:
                name = nn.name_of(op.results[0])
                shared = pool[key] = nn.InitializerOp(name, weight, None, op.location)
            self.leading.setdefault(home, {})[shared] = None
            self.replaced[op] = shared.results[0]

    def _pool(self, ops: list[Operation]) -> None:
        pool: dict[Hashable, Operation] = {}
        for op in ops:
            if type(op) is nn.ConstantOp and self._may_share(op):
                home, result = self._home(op), op.results[0]
                content = self._keys.of_literal(op.literal)
                shared = pool.setdefault((home, content, result.type), op)
                if shared is op:
                    self.leading.setdefault(home, {})[op] = None
                else:
                    self.replaced[op] = shared.results[0]

    def _may_share(self, op: nn.ConstantOp) -> bool:
        value, result = op.value, op.results[0]
        if is_elided(value) or (type(value) is nn.WeightAttr and value.size < self._min_size):
            return False
        if not types.is_mutable(result.type):
            return True
        aliases = self._aliases
        if aliases.is_written(result) or aliases.escapes(result):
            return False
        return aliases.class_of(result) not in self._compared

    @cached_property
    def _aliases(self) -> Aliases:
        return Aliases(self._func)

    @cached_property
    def _compared(self) -> set[object]:
        """The alias classes whose identity some op can see."""
        return {self._aliases.class_of(value) for value in identity_queries(ops_under(self._func))}

    def placements(self) -> Iterator[tuple[Operation, Operation]]:
        """Each op that is not yet in its place, with the op that it goes before."""
        for block, leading in self.leading.items():
            rest = (op for op in block.ops if op not in self.replaced)
            in_place: set[Operation] = set()
            for point in rest:
                if point not in leading and type(point) is not nn.InitializerOp:
                    yield from ((op, point) for op in leading if op not in in_place)
                    break
                in_place.add(point)


@dataclass(frozen=True)
class LiftConstants(RewritePattern):
    """Lifts the constants of the `nn.func` that it matches; the options are those of the pass."""

    min_size: int = 0
    scope: Scope = "main"

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not nn.FuncOp:
            return
        lifting, edits = _Lifting(op, self.min_size, self.scope), Edits(rewriter)
        for leading, point in lifting.placements():
            if leading.parent is None:
                edits.insert(leading, point)
            else:
                edits.move(leading, point)
        if rewriter.operation_replacement_handler:
            for old, value in lifting.replaced.items():
                rewriter.handle_operation_replacement(old, [value])
        edits.replace_uses({old.results[0]: value for old, value in lifting.replaced.items()})
        for old in lifting.replaced:
            edits.erase(old)


@dataclass(frozen=True)
class LiftConstantsPass(ModulePass):
    """Turns ONNX constants into initializers, and pools those of TorchScript at the top."""

    name = "lift-constants"

    min_size: int = 0
    """Tensors with fewer elements stay as they are."""
    scope: Scope = "main"
    """Whether constants go to the main graph, or stay in their own subgraph."""

    @paused_gc()
    @on_nn_functions
    def apply(
        self, ctx: Context, op: ModuleOp, listener: PatternRewriterListener | None = None
    ) -> None:
        pattern, rewriter = LiftConstants(self.min_size, self.scope), rewriter_for(op, listener)
        for function in functions(op):
            pattern.match_and_rewrite(function, rewriter)
