"""Walks a TorchScript function without mutation, and emits the ONNX that computes the same.

The walk is a partial evaluation. What is known at conversion time is computed there, so a branch
on a rank, a dtype or None disappears, and operators in branches that never run need no lowering.
"""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.facts.lattice import meet_shapes
from ...analysis.facts.torch import arguments as facts
from ...analysis.facts.torch.arguments import is_list
from ...analysis.facts.torch.promotion import PART_OF, REAL
from ...analysis.facts.torch.rules import infer_call
from ...dialects.core import types
from ...dialects.core.data_ops import is_elided
from ...dialects.core.effects import Effect, effect_of
from ...dialects.core.literals import Tagged
from ...dialects.core.torch_verifier import CONTAINERS
from ...dialects.editing import ops_of, ops_under
from ...dialects.nn import (
    ConstantOp,
    IfOp,
    InitializerOp,
    LoopOp,
    OperatorOp,
    WeightAttr,
    is_operator,
    name_of,
    origin_of,
)
from ...dialects.schemas import Schema
from ...dialects.schemas.kinds import CONSTRUCTS, UNPACKS, aten
from ._arithmetic import Scalar, is_constant
from ._builder import Builder
from ._complex_calls import call_on_parts, has_complex
from ._control import branch, loop
from ._growing import Growing
from ._idioms import item_assignment, key_assignment, lists_entries_to_assign
from ._known_layouts import UNKNOWN_LAYOUT, lacks_layout
from ._lowering_table import NoLowering, candidates, custom_lowering
from ._lowerings.containers import STRUCTURAL, Key, has_open_keys, with_key
from ._lowerings.lists import with_item
from ._packed_weights import unpacked
from ._quantized_calls import call_on_quantized, has_quantized
from ._symbolic import UNDEFINED, Complex, Failed, Maybe, failures_in, parts_of
from ._tensor import MOST_OBJECTS, Raises, Refusal, Tensor

DROPPED = aten("""
    warn prim::Print _print set_grad_enabled _assert_async _assert_scalar _assert_tensor_metadata
    sym_constrain_range sym_constrain_range_for_size _linalg_check_errors
""")
"""Their only effect is on the Python process."""
_UNPACK = (*UNPACKS, "prim::TupleIndex", "prim::unchecked_cast")
_NEED_REAL = ("prim::tolist", "prim::ConstantChunk", "aten::tensor", "aten::as_tensor")
_MOST_UNROLLED = 1024
"""The most turns that one nest of unrolled loops may have."""
_MOST_BOOKKEEPING_TURNS = 16
_MOST_BOOKKEEPING_OPS = 256
_UNLISTED = object()
"""Stands for the entries of a dict on their way to a key assignment, which needs no list."""


def _is_barrier(op: OperatorOp) -> bool:
    """A reading of the clock that nothing uses, as the `.pt` target leaves after some loops."""
    return op.kind == "prim::TimePoint" and op.results[0].first_use is None


def _has_lowering(op: OperatorOp) -> bool:
    schema = op.schema
    built_in = schema is not None and not schema.writes and bool(candidates(schema))
    return built_in or op.kind in STRUCTURAL or custom_lowering(op) is not None


def _is_bookkeeping(op: LoopOp, count: int) -> bool:
    """Whether a short loop only builds numbers and lists, which are worth knowing in full."""
    if any(isinstance(result.type, types.AnyTensorType) for result in op.results):
        return False
    return count <= _MOST_BOOKKEEPING_TURNS and count * len(ops_under(op)) <= _MOST_BOOKKEEPING_OPS


def _builds_short_list(op: LoopOp, count: int) -> bool:
    carries_list = any(isinstance(result.type, types.ListType) for result in op.results)
    return carries_list and count <= _MOST_BOOKKEEPING_TURNS


def _located(values: Any, op: Operation) -> Any:
    for failure in failures_in(values):
        failure.at = failure.at or op
    return values


class Converter:
    """Converts the ops of one function, and keeps what stands for each of its values."""

    def __init__(self, g: Builder, unrolls_lists: bool = False) -> None:
        self.g = g
        self.unrolls_lists = unrolls_lists
        """Whether to unroll each short loop that carries a list, whose length then stays known."""
        self.could_unroll_lists = False
        self.effects: dict[Operation, Failed] = {}
        """Failures that count even though no output depends on them."""
        self._values: dict[SSAValue, Any] = {}
        self._stored: dict[Operation, Any] = {}
        self._forms: dict[Operation, list[Any]] = {}
        self._growing = Growing()
        self._turns = 1
        self._rolled: set[Operation] = set()

    def run(self, block: Block, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """Emit the ops of a block, and give what it yields or returns."""
        values = self._values
        values.update(zip(block.args, arguments))
        *body, last = ops_of(block)
        for op in body:
            operands = [values[operand] for operand in op.operands]
            self.g.origin = origin_of(op)._replace(names=(), notes=())
            try:
                if type(op) is IfOp:
                    results = _located(self._if(op, operands[0]), op)
                elif type(op) is LoopOp:
                    results = _located(self._loop(op, operands), op)
                elif op.regions and is_operator(op, "prim::fork"):
                    results = self.run(op.regions[0].block, operands)
                else:
                    results = self._leaf(op, operands)
            except Refusal as refusal:
                results = [Failed(failures_in(operands), refusal, op)] * len(op.results)
            except Raises as error:
                error.at = error.at or op
                raise
            values.update(zip(op.results, results, strict=True))
        return tuple(values[operand] for operand in last.operands)

    def _truth(self, value: Any) -> Any:
        if value is UNDEFINED:
            raise Raises("a value is used before it is set")
        if isinstance(value, Tensor):
            return Scalar(self.g.op("Reshape", value, []).to("bool"), bool)
        return Scalar(value.tensor.to("bool"), bool) if isinstance(value, Scalar) else value

    def _if(self, op: IfOp, condition: Any) -> Sequence[Any]:
        truth = self._truth(condition)
        return branch(self.g, truth, lambda: self._side(op, True), lambda: self._side(op, False))

    def _side(self, op: IfOp, truth: bool) -> tuple[Any, ...]:
        """An optional that this side finds to be None is None here, whatever else it may hold."""
        test, values = op.condition.owner, self._values
        before: dict[SSAValue, Any] = {}
        if is_operator(test, "aten::__is__" if truth else "aten::__isnot__"):
            tested, other = test.operands
            if isinstance(values[tested], Maybe) and values[other] is None:
                before[tested], values[tested] = values[tested], None
        try:
            return self.run(op.regions[0 if truth else 1].block, ())
        finally:
            values.update(before)

    def _loop(self, op: LoopOp, operands: list[Any]) -> Sequence[Any]:
        count, condition, initial = operands[0], self._truth(operands[1]), tuple(operands[2:])
        if is_constant(condition, 0) or (isinstance(count, int) and count <= 0):
            return initial
        is_static = isinstance(count, int) and isinstance(condition, int)
        can_unroll = is_static and count * self._turns <= _MOST_UNROLLED and op not in self._rolled
        builds_list = can_unroll and _builds_short_list(op, count)
        if (can_unroll and _is_bookkeeping(op, count)) or (builds_list and self.unrolls_lists):
            if (unrolled := self._unrolled(op, count, initial)) is not None:
                return unrolled
            can_unroll = False
            self._rolled.add(op)
        elif builds_list:
            self.could_unroll_lists = True

        def body(index: Scalar, carried: tuple[Any, ...]) -> tuple[Any, Any]:
            again, *results = self.run(op.block, (index, True, *carried))
            return self._truth(again), tuple(results)

        results = loop(self.g, count, condition, initial, body, self._forms.setdefault(op, []))
        if can_unroll and failures_in(results) and not failures_in(initial):
            unrolled = self._unrolled(op, count, initial)
            if unrolled is not None and len(failures_in(unrolled)) < len(failures_in(results)):
                return unrolled
            self._rolled.add(op)
        return results

    def _unrolled(self, op: LoopOp, count: int, carried: Sequence[Any]) -> Sequence[Any] | None:
        outer, self._turns = self._turns, self._turns * max(count, 2)
        try:
            for index in range(count):
                again, *carried = self.run(op.block, (index, True, *carried))
                if not isinstance(again, int):
                    return None
                if not again:
                    break
            return tuple(carried)
        finally:
            self._turns = outer

    def constant(self, value: Any, name: str = "packed") -> Any:
        if isinstance(value, WeightAttr):
            return _stored(value, lambda part, suffix: self.g.constant(part))
        if isinstance(value, Tagged):
            return unpacked(name, value)
        if isinstance(value, complex):
            return Complex(value.real, value.imag)
        if type(value) is dict:
            return {key: self.constant(item) for key, item in value.items()}  # pyright: ignore
        if type(value) in (list, tuple):
            return type(value)(map(self.constant, value))  # pyright: ignore
        return value

    def _data(self, op: ConstantOp | InitializerOp) -> Any:
        if is_elided(op.value):
            raise Refusal("graph text does not give this tensor exactly; convert the .pt file")
        if isinstance(op, ConstantOp):
            return self.constant(op.value, name_of(op.result) or "packed")
        if not isinstance(op.value, WeightAttr):
            raise Refusal("only dense tensors are supported")

        def initializer(part: WeightAttr, suffix: str) -> Tensor:
            new = InitializerOp(op.weight_name + suffix, part, None, op.location)
            self.g.prologue.append(new)
            return self.g.wrap(new.result)

        return _stored(op.value, initializer)

    def _leaf(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        if isinstance(op, ConstantOp | InitializerOp):
            if op not in self._stored:
                self._stored[op] = self._data(op)
            return [self._stored[op]]
        if isinstance(op, OperatorOp) and op.kind == "prim::RaiseException":
            raise Raises(operands[0] if operands and isinstance(operands[0], str) else "")
        if isinstance(op, OperatorOp) and (op.kind in DROPPED or _is_barrier(op)):
            return [None] * len(op.results)
        if not (isinstance(op, OperatorOp) and _has_lowering(op)):
            failure = Failed(failures_in(operands), NoLowering(), op)
            if effect_of(op) >= Effect.WRITE and not getattr(op, "is_random", False):
                self.effects[op] = failure
            return [failure] * len(op.results)
        if (changed := self._changed_container(op, operands)) is not None:
            return [changed]
        if op.kind not in CONSTRUCTS:
            inspected = [x for x in operands if parts_of(x) is None or op.kind not in _UNPACK]
            if failures := failures_in(self._growing.unseen(inspected)):
                return [Failed(failures)] * len(op.results)
            if any(operand is UNDEFINED for operand in operands):
                raise Raises("a value is used before it is set")
        return _located(self._operator(op, operands), op)

    def _changed_container(self, op: OperatorOp, operands: list[Any]) -> Any:
        """The list or dict after an assignment or an append. None if `op` goes the usual way."""
        growing = self._growing
        if (assignment := item_assignment(op)) is not None:
            parts = [self._values[value] for value in assignment]
            if not failures_in(parts) and not any(part is UNDEFINED for part in parts):
                return _located(with_item(self.g, *parts), op)
        if lists_entries_to_assign(op) and growing.is_plain(operands[0]):
            return _UNLISTED
        if op.kind == "aten::add" and len(operands) == 2:
            is_unlisted = operands[0] is _UNLISTED
            return _UNLISTED if is_unlisted else growing.extended(op, op.operands[0], *operands)
        if (assignment := key_assignment(op)) is None:
            return None
        entries, key, item = parts = [self._values[value] for value in assignment]
        added = {key: item} if isinstance(key, Key) else None
        if (grown := growing.extended(op, assignment[0], entries, added)) is not None:
            return grown
        if operands[0] is _UNLISTED:
            operands[0] = [*entries.items(), (key, item)]
        is_open = has_open_keys(entries) and not failures_in(parts)
        return with_key(self.g, *parts) if is_open else None

    def _operator(self, op: OperatorOp, operands: list[Any]) -> Sequence[Any]:
        schema, custom = op.schema, custom_lowering(op)
        if schema is None and op.kind in CONTAINERS:
            raise Refusal("an operand is given as an attribute")
        if custom is not None and schema is not None and schema.writes:
            raise Refusal("it writes an operand")
        if (custom is not None or op.kind in _NEED_REAL) and has_complex(operands):
            raise Refusal("complex tensors are not supported")
        if (custom is not None or op.kind in _NEED_REAL) and has_quantized(operands):
            raise Refusal("quantized tensors are not supported")
        if custom is None and lacks_layout(op):
            raise Refusal(UNKNOWN_LAYOUT)
        if custom is not None:
            count = len(operands) - len(op.keywords)
            result = custom(self.g, *operands[:count], **dict(zip(op.keywords, operands[count:])))
        else:
            try:
                if op.kind in STRUCTURAL or schema is None:
                    return STRUCTURAL[op.kind](self.g, op, *operands)
                is_quantized = has_quantized(self._growing.unseen(operands))
                call = call_on_quantized if is_quantized else call_on_parts
                result = call(self.g, schema, operands)
            except (ArithmeticError, LookupError, ValueError) as error:
                raise Refusal(f"its arguments are not valid ({error})") from error
        if len(op.results) == 1:
            result = [result]
        results: Sequence[Any] = () if result is None else result
        is_single = isinstance(results, Tensor | Failed) or not hasattr(results, "__len__")
        if is_single or len(results) != len(op.results):
            raise Refusal(f"its lowering must give {len(op.results)} results")
        if schema is None or (schema.is_generic and op.kind != "aten::tensor"):
            return results
        return self._settled(schema, operands, results)

    def _settled(self, schema: Schema, operands: list[Any], results: Sequence[Any]) -> list[Any]:
        """Give new tensors PyTorch's dtype, what is known of their shape, and an identity."""
        tensors = [operand for operand in operands if isinstance(operand, Tensor | Complex)]
        aliased = [getattr(x, "objects", None) for x in tensors] if schema.may_alias else []

        def settle(result: Any, expected: Any) -> Any:
            if is_list(result):
                is_known = is_list(expected) and len(expected) == len(result)
                return list(map(settle, result, expected if is_known else repeat(None)))
            if isinstance(result, Complex):
                each = facts.KnownTensor(None, expected and expected.shape)
                return Complex(settle(result.real, each), settle(result.imag, each))
            if not isinstance(result, Tensor):
                return result
            expected = expected or facts.KnownTensor()
            result = self.g.tensor(result, expected.dtype)
            result = result.shaped(meet_shapes(result.shape, expected.shape))
            if None not in aliased and sum(len(each or ()) for each in aliased) < MOST_OBJECTS:
                result.objects = frozenset([object()]).union(*filter(None, aliased))
            return result

        inferred = infer_call(schema, operands) or [None] * len(results)
        return list(map(settle, results, inferred))


def _stored(weight: WeightAttr, store: Callable[[WeightAttr, str], Tensor]) -> Tensor | Complex:
    """`store` takes a real weight, and what to add to its name."""
    dtype = weight.data.dtype
    if dtype in PART_OF:
        array: Any = weight.numpy()
        parts = {".real": array.real, ".imag": array.imag}
        return Complex(*(store(WeightAttr.from_numpy(x.copy()), end) for end, x in parts.items()))
    if dtype not in REAL:
        raise Refusal(f"tensors of dtype {dtype} are not supported")
    return _distinct(store(weight, ""))


def _distinct(tensor: Tensor) -> Tensor:
    tensor = tensor.shaped(tensor.shape)
    tensor.objects = frozenset([object()])
    return tensor
