"""Facts about the values of one function, and how they pass through its regions."""

from __future__ import annotations

from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeGuard, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...dialects.core import types
from ...dialects.core.function_info import is_onnx_function
from ...dialects.core.types import Dim, TensorInfo
from ...dialects.nn import (
    NOT_CONSTANT,
    AnyTensorType,
    CallOp,
    ConstantOp,
    FuncOp,
    IfOp,
    InitializerOp,
    LoopOp,
    OperatorOp,
    WeightAttr,
    constant_of,
    is_operator,
)
from .contents import (
    Described,
    Dims,
    Fact,
    ItemTypes,
    integers_of,
    is_enum_member,
    is_same,
    join_contents,
    map_content_sizes,
)
from .lattice import NEVER, is_recorded, join, map_sizes, map_tensors, meet, without_shapes
from .onnx import operators as onnx_operators
from .onnx.bodies import body_arguments, body_results
from .onnx.calls import LocalCalls
from .onnx.input_sizes import binding_names
from .onnx.node import OnnxNode
from .queries import FactQueries
from .sizes import INVENTED, SizeExpression, is_invented, names_in
from .user_rules import USER_RULES, ask_user_rule

if TYPE_CHECKING:
    from ..aliases.permissions import Permissions
    from .torch.operators import TorchRules

_NOTHING: Fact = (types.UNKNOWN, NOT_CONSTANT)
_UNREACHED: Fact = (NEVER, NOT_CONSTANT)
_SCALARS = (bool, int, float, str)
_LOOK_AHEAD = 64
_MOST_TURNS = 10
"""A loop whose facts have not settled after this many is given up on, to keep the work linear."""


def _join(a: Fact, b: Fact) -> Fact:
    if a[0] is NEVER or b[0] is NEVER:
        return b if a[0] is NEVER else a
    if ItemTypes(()) in (a[1], b[1]) and a[1] != b[1]:  # Any type holds of no items.
        return b[0] if a[1] == ItemTypes(()) else a[0], NOT_CONSTANT
    return join(a[0], b[0]), join_contents(a[1], b[1])


def _after_writes(content: Any, is_reshaped: bool) -> Any:
    """What lasts of a content, if the tensor, or one in the container, is written."""
    if type(content) is not tuple:
        return NOT_CONSTANT if type(content) is Dims else content

    def lasting(item: Described) -> Any:
        is_tensor = isinstance(item.type, AnyTensorType)
        return Described(item.type) if is_tensor and not is_reshaped else NOT_CONSTANT

    items = cast("tuple[Any, ...]", content)
    return tuple(lasting(item) if type(item) is Described else item for item in items)


def _promised(declared: Attribute, names: Collection[str]) -> Attribute:
    """What a caller must keep to, of the type of an input. Only these `names` of sizes count."""

    def size(dim: Dim) -> Dim:
        return dim if dim in names or (type(dim) is int and dim >= 0) else None

    def promised(tensor: AnyTensorType) -> Attribute:
        shape = tensor.shape and tuple(
            None if is_recorded(tensor) else size(d) for d in tensor.shape
        )
        return types.with_info(type(tensor), TensorInfo(tensor.dtype, shape))

    return map_tensors(declared, promised)


def _control_type(argument: SSAValue, dtype: str) -> Attribute:
    """onnxruntime gives a loop's iteration number and first condition the declared rank."""
    if not isinstance(argument.type, types.TensorType | types.UnknownType):
        return argument.type
    return types.tensor(dtype, (1,) if getattr(argument.type, "shape", None) else ())


def _has_onnx_body(op: Operation) -> TypeGuard[OperatorOp]:
    return is_operator(op, "onnx::Scan", "onnx::SequenceMap") and len(op.regions) == 1


class Facts(FactQueries):
    """What is known of each value. Ops are shown to it in the order in which they run.

    `visit` takes a whole op. A caller that walks into regions itself calls `enter` first, walks
    each block `within` its scope, and calls `leave` last.
    """

    def __init__(self, sharing: Permissions | None, fold_limit: int = 0) -> None:
        self.sharing = sharing
        self.fold_limit = fold_limit
        self._known: dict[SSAValue, Fact] = {}
        self._assumed: dict[SSAValue, bool] = {}
        self._raising: set[Block | None] = set()
        self._carried: dict[Operation, list[Fact]] = {}
        self._is_looking_ahead = False
        self._follows_writable_sizes = True
        """False where `sharing` does not see every write to the items of a tensor."""
        self._inventors: dict[str, SSAValue] = {}
        self._binding_names: dict[FuncOp, Collection[str]] = {}
        self._local_calls = LocalCalls()
        self._call_attributes: Mapping[str, Any] | None = None

    def of(self, value: SSAValue) -> Fact:
        fact = self._known.get(value)
        return self._record(value, *self._given(value)) if fact is None else fact

    def truth_of(self, value: SSAValue) -> bool | None:
        content = self.content_of(value)
        if type(content) is WeightAttr and content.data.dtype == "bool" and content.size == 1:
            return any(content.read())
        return bool(content) if type(content) in (bool, int) else self._assumed.get(value)

    def count_of(self, value: SSAValue) -> int | None:
        content = self.content_of(value)
        items = integers_of(content) or (content,)
        return items[0] if len(items) == 1 and type(items[0]) is int else None

    def runs(self, loop: LoopOp) -> bool | None:
        """Whether the body of a loop runs at all."""
        trips, condition = loop.operands[0], loop.operands[1]
        count = 1 if type(trips.type) is types.NoneType else self.count_of(trips)
        starts = type(condition.type) is types.NoneType or self.truth_of(condition)
        if starts is False or (count is not None and count <= 0):
            return False
        return True if starts and count is not None else None

    def raises(self, block: Block) -> bool:
        """Whether no run reaches the end of a block that has been walked."""
        return block in self._raising

    def _given(self, value: SSAValue) -> Fact:
        literal = constant_of(value)
        if type(literal) is WeightAttr:
            is_value = type(value.type) is types.TensorType
            return literal.type, literal if is_value else self._stored_sizes(value, literal)
        if literal is None:
            return types.NONE, None
        if is_enum_member(literal):
            return types.UNKNOWN, literal
        if type(literal) in (list, tuple):
            return types.UNKNOWN, tuple(i if type(i) in _SCALARS else NOT_CONSTANT for i in literal)
        if type(literal) in _SCALARS and not isinstance(value.type, AnyTensorType):
            return types.UNKNOWN, NOT_CONSTANT if type(value.type) is types.OpaqueType else literal
        return _NOTHING

    def _stored_sizes(self, value: SSAValue, weight: WeightAttr) -> Any:
        """The tracer keeps the constants of size arithmetic in tensors, which could be written."""
        items = integers_of(weight) if weight.data.dtype == "i64" else None
        is_fixed = items and self.sharing and self.sharing.is_private(value)
        return Dims(items) if items and is_fixed and len(weight.data.shape) < 2 else NOT_CONSTANT

    def _trusted(self, value: SSAValue) -> Attribute:
        """The part of a declared type that is relied on. Shapes inside a model are often stale."""
        declared, owner = value.type, value.owner
        if not isinstance(declared, AnyTensorType | types.CompositeType):
            return declared
        func = owner.parent_op() if isinstance(owner, Block) else None
        if type(func) is not FuncOp or is_onnx_function(func):
            is_stored = type(owner) is ConstantOp or type(owner) is InitializerOp
            return map_tensors(
                declared, lambda t: without_shapes(t, is_stored or not is_recorded(t))
            )
        if func not in self._binding_names:
            self._binding_names[func] = binding_names(func)
        return _promised(declared, self._binding_names[func])

    def _record(self, value: SSAValue, found: Attribute, content: Any) -> Fact:
        known = meet(self._trusted(value), found)
        if self.sharing and known is not NEVER and types.is_mutable(known):
            held = known.element if isinstance(known, types.OptionalType) else known
            if type(held) in (types.ListType, types.DictType) and self.sharing.is_edited(value):
                known, content = without_shapes(value.type, dtypes=False), NOT_CONSTANT
            known = self.sharing.lasting_type(value, known)
            if content is not NOT_CONSTANT and (
                self.sharing.is_written(value) or not self._follows_writable_sizes
            ):
                content = _after_writes(content, self.sharing.is_reshaped(value))
        elif type(known) is types.TensorType and known.shape and None in known.shape:
            shape = [
                self._invent(value, axis) if dim is None else dim
                for axis, dim in enumerate(known.shape)
            ]
            known = types.tensor(known.dtype, tuple(shape))
        fact = self._known[value] = known, None if type(known) is types.NoneType else content
        return fact

    def _invent(self, value: SSAValue, axis: int) -> str:
        name = f"{INVENTED}{id(value)}.{axis}"
        self._inventors[name] = value
        return name

    def _record_all(self, values: Sequence[SSAValue], facts: Sequence[Fact] | None) -> None:
        if facts is None or len(facts) != len(values):
            facts = [_NOTHING] * len(values)
        for value, fact in zip(values, facts):
            self._record(value, *fact)

    def _yielded(self, block: Block) -> list[Fact]:
        values = cast(Operation, block.last_op).operands
        if block in self._raising:
            return [_UNREACHED] * len(values)
        return list(map(self.detached, values))

    def outside(self, loop: Operation, fact: Fact) -> Fact:
        """A name that is invented in the body of a loop means another size in each turn."""

        def is_inner(name: str) -> bool:
            return name in self._inventors and loop.is_ancestor(self._inventors[name].owner)

        def lasting(dim: Dim) -> Dim:
            return None if any(map(is_inner, names_in(dim))) else dim

        if not self._inventors:
            return fact
        return map_sizes(fact[0], lasting), map_content_sizes(fact[1], lasting)

    def _next_turn(self, loop: Operation) -> list[Fact]:
        return [self.outside(loop, fact) for fact in self._yielded(loop.regions[0].block)]

    def visit(self, op: Operation) -> None:
        if op.regions:
            self._visit_regions(op)
        elif type(op) is OperatorOp:
            self._record_all(op.results, self._operator_facts(op))
        elif type(op) is CallOp:
            operands, outer = list(map(self.of, op.operands)), self._call_attributes
            found = self._local_calls.results(op, operands, outer, self._walk_local_function)
            self._record_all(op.results, found)
        elif type(op) is not ConstantOp and type(op) is not InitializerOp:
            self._record_all(op.results, None)

    def _walk_local_function(
        self, func: FuncOp, arguments: Sequence[Fact], attributes: Mapping[str, Any]
    ) -> list[Fact]:
        inner = Facts(None, self.fold_limit)
        inner._local_calls, inner._call_attributes = self._local_calls, attributes
        inner._record_all(func.block.args, arguments)
        inner._walk(func.block)
        return [_NOTHING if fact[0] is NEVER else fact for fact in inner._next_turn(func)]

    def _onnx_node(self, op: OperatorOp) -> OnnxNode:
        return onnx_operators.node_of(op, list(map(self.of, op.operands)), self._call_attributes)

    def _operator_facts(self, op: OperatorOp) -> Sequence[Fact] | None:
        if USER_RULES and (stated := ask_user_rule(op, self)) is not None:
            return stated
        if op.opset is not None:
            found = onnx_operators.infer(self._onnx_node(op), self.fold_limit)
            if found is not None and not found:
                self._raising.add(op.parent)
            return found
        if op.kind == "prim::RaiseException":
            self._raising.add(op.parent)
        return self._torch.infer(op)

    @cached_property
    def _torch(self) -> TorchRules:
        """Imported when first needed, with the table of PyTorch's rules."""
        from .torch.operators import TorchRules

        return TorchRules(self, self.outside)

    def _walk(self, block: Block) -> None:
        with self.within(block):
            op = block.first_op
            while op is not None:
                self.visit(op)
                op = op.next_op

    def _visit_regions(self, op: Operation) -> None:
        if type(op) is LoopOp:
            self._settle(op)
        else:
            self.enter(op)
            for block in self._live_blocks(op):
                self._walk(block)
        self.leave(op)

    def _live_blocks(self, op: Operation) -> list[Block]:
        truth = self.truth_of(op.operands[0]) if type(op) is IfOp else None
        regions = op.regions if truth is None else (op.regions[0 if truth else 1],)
        return [block for region in regions for block in region.blocks]

    def _settle(self, loop: LoopOp) -> None:
        """Widen the facts of the carried values until a turn of the body keeps them.

        A nested loop resumes from where it last settled; starting afresh would be exponential.
        """
        block = loop.block
        index, *carried = block.args
        self._record(index, _control_type(index, "i64"), NOT_CONSTANT)
        state = [(_control_type(carried[0], "bool"), NOT_CONSTANT)]
        state += map(self.detached, list(loop.operands)[2:])
        state = list(map(_join, state, self._carried.get(loop, state)))
        for turn in range(_MOST_TURNS + 1):
            if turn == _MOST_TURNS:
                state = [_NOTHING] * len(state)
            self._record_all(carried, state)
            self._walk(block)
            widened = list(map(_join, state, self._next_turn(loop)))
            if all(a[0] == b[0] and is_same(a[1], b[1]) for a, b in zip(state, widened)):
                break
            state = widened
        self._carried[loop] = state

    def enter(self, op: Operation) -> None:
        if _has_onnx_body(op):
            self._record_all(op.regions[0].block.args, body_arguments(self._onnx_node(op)))
        if type(op) is not LoopOp:
            return
        if op in self._carried:  # It has settled along with a loop around it.
            self._record_all(op.block.args[1:], self._carried[op])
        else:
            self._settle(op)

    @contextmanager
    def within(self, block: Block) -> Generator[None]:
        """In a branch, its condition is known."""
        self._raising.discard(block)
        op = block.parent_op()
        if type(op) is not IfOp or (condition := op.operands[0]) in self._assumed:
            yield
            return
        self._assumed[condition] = block.parent is op.regions[0]
        yield
        del self._assumed[condition]

    def leave(self, op: Operation) -> None:
        if type(op) is IfOp:
            blocks = self._live_blocks(op)
            if len(blocks) == 2 and not self._is_looking_ahead and self._differ_in_rank(*blocks):
                blocks = [
                    block for block in blocks if not self._leads_to_error(op, block)
                ] or blocks
            if all(block in self._raising for block in blocks):
                self._raising.add(op.parent)
            joined = map(_join, self._yielded(blocks[0]), self._yielded(blocks[-1]))
            self._record_all(op.results, list(joined))
        elif type(op) is LoopOp:
            initial = list(map(self.detached, list(op.operands)[2:]))
            yielded = self._next_turn(op)[1:]
            self._record_all(op.results[: len(initial)], list(map(_join, initial, yielded)))
            for result, (known, _) in zip(op.results[len(initial) :], yielded[len(initial) :]):
                self._record(result, self._stacked(op, known), NOT_CONSTANT)
        elif _has_onnx_body(op):
            yielded = [known for known, _ in self._next_turn(op)]
            self._record_all(op.results, body_results(self._onnx_node(op), yielded))
        else:
            self._record_all(op.results, None)

    def _differ_in_rank(self, first: Block, second: Block) -> bool:
        return any(
            isinstance(a, types.TensorType)
            and isinstance(b, types.TensorType)
            and None not in (a.rank, b.rank)
            and a.rank != b.rank
            for (a, _), (b, _) in zip(self._yielded(first), self._yielded(second))
        )

    def _leads_to_error(self, branch: IfOp, block: Block) -> bool:
        """Whether what `block` yields soon meets an operator that cannot take it.

        PyTorch exports `squeeze` as such a branch, of which the model allows only one side.
        """
        if branch.parent in self._raising:
            return False
        self._is_looking_ahead, settled, self._carried = True, self._carried, {}
        self._record_all(branch.results, self._yielded(block))
        op, left = branch.next_op, _LOOK_AHEAD
        while op is not None and left and branch.parent not in self._raising:
            self.visit(op)
            op, left = op.next_op, left - 1
        self._is_looking_ahead, self._carried = False, settled
        fails = branch.parent in self._raising
        self._raising.discard(branch.parent)
        return fails

    def _stacked(self, loop: LoopOp, item: Attribute) -> Attribute:
        """The type of a scan output. After no turns, its shape depends on the runtime."""
        if not isinstance(item, AnyTensorType):
            return types.UNKNOWN
        if item.shape is None or not self.runs(loop):
            return types.tensor(item.dtype)
        return types.tensor(item.dtype, (self._turns(loop), *item.shape))

    def _turns(self, loop: LoopOp) -> int | None:
        """The number of turns of a loop that runs, if its condition never stops it."""
        condition = cast(Operation, loop.block.last_op).operands[0]
        while is_operator(condition.owner, "onnx::Identity"):
            condition = condition.owner.operands[0]
        goes_on = condition is loop.block.args[1] or self.truth_of(condition)
        return self.count_of(loop.operands[0]) if goes_on else None

    def known_type(self, value: SSAValue) -> Attribute | None:
        """The type of a value that has been visited, as a graph may declare it.

        Invented sizes are unknown there, and an expression is a name: its text.
        """

        def declarable(dim: Dim) -> Dim:
            if type(dim) is SizeExpression and not is_invented(dim):
                return None if str(dim) in _input_size_names(value) else str(dim)
            return None if is_invented(dim) else dim

        fact = self._known.get(value)
        return None if fact is None or fact[0] is NEVER else map_sizes(fact[0], declarable)


def _input_size_names(value: SSAValue) -> set[Dim]:
    """The sizes that the inputs of the function around a value declare."""
    owner = value.owner
    op = owner.parent_op() if isinstance(owner, Block) else owner
    while op is not None and type(op) is not FuncOp:
        op = op.parent_op()
    inputs = () if op is None else op.regions[0].block.arg_types
    return {dim for declared in inputs for dim in getattr(declared, "shape", None) or ()}
