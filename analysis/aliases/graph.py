"""Which values of a function may share storage, and which ops write them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, TensorType
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from ...dialects.core import types
from ...dialects.core.control_ops import terminator
from ...dialects.core.effects import Effect, effect_of
from ...dialects.core.types import is_mutable
from ...dialects.editing import ops_under
from ...dialects.nn import (
    ConstantOp,
    FuncOp,
    GetAttrOp,
    InitializerOp,
    OperatorOp,
    ReturnOp,
    SetAttrOp,
    YieldOp,
    constant_of,
    is_operator,
)
from ...dialects.schemas.kinds import (
    CONSTRUCTS,
    CONTEXTS,
    EDITS_BY_COMPARISON,
    PROJECTIONS,
    UNPACKS,
)
from ...dialects.schemas.schema import TYPE_VARIABLES, Pattern, Schema
from ..region_flow import passages
from .classes import ITEM, KEY, AliasClass, Key, reachable

_INERT = frozenset((ConstantOp, InitializerOp, YieldOp, ReturnOp))
_STRUCTURAL = CONSTRUCTS | PROJECTIONS
# These take a list of tensors by that name, not by a type variable, and keep its elements.
_KEEP_TENSOR_ITEMS = ("aten::sorted", "aten::keys", "aten::items", "aten::dict", "aten::popitem")


def holds_tensor(type: Attribute) -> bool:
    if isinstance(type, types.CompositeType):
        return any(map(holds_tensor, type.elements)) or type == types.ANY
    return isinstance(type, types.AnyTensorType)


def _holds_no_reference(type: Attribute) -> bool:
    """A type of another dialect, such as a `memref`, may stand for the memory of a tensor."""
    if type.name.startswith("nn."):
        return not is_mutable(type)
    return isinstance(type, IntegerType | IndexType | AnyFloat | TensorType)


def is_uninitialized(value: SSAValue) -> bool:
    """Whether `value` only fills a place on a path that never uses it."""
    owner = value.op if type(value) is OpResult else None
    return type(owner) is OperatorOp and owner.kind == "prim::Uninitialized"


def only_reads(op: Operation) -> bool:
    """Whether a known operator neither writes nor keeps any of its operands."""
    schema = op.schema if type(op) is OperatorOp else None
    return schema is not None and _only_reads(schema)


@cache
def _only_reads(schema: Schema) -> bool:
    return not (
        schema.writes
        or schema.writes_statistics
        or schema.is_view
        or schema.may_alias
        or schema.is_generic
        or schema.kind in _STRUCTURAL
        or schema.kind in CONTEXTS
        or schema.kind in _KEEP_TENSOR_ITEMS
    )


def writes_items(schema: Schema, index: int) -> bool:
    """Whether a written operand is a list whose tensors, rather than itself, are written."""
    pattern = schema.arguments[index].pattern
    return pattern == ("[]", ("Tensor",)) and schema.kind not in EDITS_BY_COMPARISON


def lists_with_written_items(op: OperatorOp) -> list[SSAValue]:
    schema = op.schema
    return [op.operands[i] for i in schema.writes if writes_items(schema, i)] if schema else []


@cache
def returned_operand(schema: Schema, result: int) -> int | None:
    """The position of the written operand that is also this result."""
    returned = schema.returns[result] if result < len(schema.returns) else None
    if returned is None or not schema.writes:
        return None
    if schema.kind == "aten::add_":  # The list overload leaves out the annotation.
        return 0
    same = (i for i in schema.writes if schema.arguments[i].alias == returned.alias)
    return next(same, None)


def captured_by(op: Operation) -> list[SSAValue]:
    """The values from outside of `op` that its regions use."""
    inner = ops_under(op)
    owners = {*inner, *(user.parent for user in inner)}
    used = {value: None for user in inner for value in user.operands}
    return [value for value in used if value.owner not in owners]


class Aliases:
    """Groups the tensors, lists, dicts and objects of a function by what they may share.

    The answers hold for every run in which distinct inputs do not overlap. An op of unknown
    behaviour, such as a call, may write and keep whatever it can reach, unless `is_pure` says that
    it only reads its operands and returns new tensors.
    """

    def __init__(
        self, function: Operation, is_pure: Callable[[Operation], bool] = lambda op: False
    ) -> None:
        self.ops = ops_under(function)
        self.writers: list[Operation] = []
        """The ops that are known to write, in order."""
        self.exposures: list[tuple[Operation, Sequence[SSAValue]]] = []
        """Each op of unknown behaviour, with the values that it is given or returns."""
        self.is_pure = is_pure
        self._classes: dict[SSAValue, AliasClass] = {}
        self._members: dict[SSAValue, Sequence[SSAValue]] = {}
        self._kept: list[SSAValue] = []
        self._yields: list[tuple[Operation, Sequence[SSAValue]]] = []
        """What the regions of unknown ops end with."""
        self._deeply_written: dict[AliasClass, bool] = {}
        for op in self.ops:
            if type(op) is OperatorOp:
                schema = op.schema
                if (schema is None or not _only_reads(schema)) and op.opset is None:
                    self._visit_operator(op, schema)
            elif type(op) not in _INERT:
                self._visit_other(op)
        self._kept += terminator(function.regions[0]).operands
        self._expose_captured_yields()
        self._propagate(function)

    def class_of(self, value: SSAValue) -> AliasClass:
        found = self._classes.get(value)
        if found is None:
            found = self._classes[value] = AliasClass()
            return found
        return found.find()

    def known_class(self, value: SSAValue) -> AliasClass | None:
        """None for a value that is neither written nor related to any other."""
        found = self._classes.get(value)
        return None if found is None else found.find()

    def classes(self) -> list[tuple[SSAValue, AliasClass]]:
        """Each value that is written or related to another, with its class."""
        return [(value, found.find()) for value, found in self._classes.items()]

    def may_alias(self, a: SSAValue, b: SSAValue) -> bool:
        """Whether two tensors may share storage, or two containers may be the same one."""
        if not (is_mutable(a.type) and is_mutable(b.type)):
            return False
        first, second = self.class_of(a), self.class_of(b)
        return first is second or None not in (first.exposed_by, second.exposed_by)

    def writes(self, value: SSAValue) -> list[Operation]:
        """The ops that may write `value`, an alias of it, or something that it holds."""
        found: dict[Operation, None] = {}
        for held in reachable(self._with_members(value)):
            found.update(dict.fromkeys(held.writes))
            if held.exposed_by is not None:
                found.update(self._exposed_writes)
        return list(found)

    def is_written(self, value: SSAValue) -> bool:
        """Whether `writes` would find anything."""
        for start in self._with_members(value):
            written = self._deeply_written.get(start)
            if written is None:
                written = any(held.writes or held.exposed_by for held in reachable([start]))
                self._deeply_written[start] = written
            if written:
                return True
        return False

    def escapes(self, value: SSAValue) -> bool:
        """Whether `value` or an alias is returned, stored in an object or given to a call."""
        found = self.known_class(value)
        return found is not None and found.escapes

    def _with_members(self, value: SSAValue) -> list[AliasClass]:
        found = map(self.known_class, (value, *self._members.get(value, ())))
        return [item for item in found if item is not None]

    def _mutable_classes(self, values: Iterable[SSAValue]) -> list[AliasClass]:
        return [self.class_of(value) for value in values if is_mutable(value.type)]

    def _expose_captured_yields(self) -> None:
        """An unknown op can reach an outer value that one of its regions yields to it."""
        for op, yielded in self._yields:
            outer = set(reachable(self._mutable_classes(captured_by(op))))
            if not outer.isdisjoint(reachable(self._mutable_classes(yielded))):
                self.exposures.append((op, [value for value in yielded if is_mutable(value.type)]))

    def _propagate(self, function: Operation) -> None:
        self._exposed_writes: dict[Operation, None] = {}
        exposures = self.exposures
        if type(function) is FuncOp and function.is_private:
            # The model's inputs are assumed distinct, but a call may pass one tensor twice.
            arguments = function.block.args
            if write := next(
                (c.writes for c in reachable(self._mutable_classes(arguments)) if c.writes), None
            ):
                exposures = [*exposures, (write[0], arguments)]
        seen: set[AliasClass] = set()
        for op, values in exposures:
            self._exposed_writes[op] = None
            for exposed in reachable(self._mutable_classes(values), seen):
                exposed.exposed_by, exposed.escapes = op, True
                self._exposed_writes.update(dict.fromkeys(exposed.writes))
        for kept in reachable(self._mutable_classes(self._kept), seen):
            kept.escapes = True

    def _join(self, value: SSAValue, into: AliasClass) -> None:
        found = self._classes.setdefault(value, into)
        if found is not into:
            found.join(into)

    def _flow(self, value: SSAValue, into: AliasClass) -> None:
        if is_mutable(value.type) and not is_uninitialized(value):
            self._join(value, into)

    def _same(self, source: SSAValue, target: SSAValue) -> None:
        if is_mutable(target.type) and is_mutable(source.type) and not is_uninitialized(source):
            self._join(target, self.class_of(source))

    def _held(self, value: SSAValue, container: SSAValue, key: Key) -> None:
        if is_mutable(value.type):
            self._flow(value, self.class_of(container).field(key))

    def _visit_other(self, op: Operation) -> None:
        if op.regions and (found := passages(op)) is not None:
            for passage in found:
                for sent, received in passage.pairs():
                    self._same(sent, received)
        elif type(op) is GetAttrOp:
            self._held(op.results[0], op.operands[0], f".{op.attribute_name}")
        elif type(op) is SetAttrOp:
            self._held(op.value, op.object, f".{op.attribute_name}")
            self._kept.append(op.value)
            self._write(op, self.class_of(op.object))
        else:
            self._visit_unknown(op)

    def _write(self, op: Operation, written: AliasClass) -> None:
        written.writes.append(op)
        if not self.writers or self.writers[-1] is not op:
            self.writers.append(op)

    def _visit_unknown(self, op: Operation) -> None:
        values: list[SSAValue] = [*op.operands, *op.results]
        if self.is_pure(op):
            # Even a pure callee reads the attributes of an object, so the object is exposed.
            values = [v for v in op.operands if type(v.type) is types.ObjectType]
        elif type(op) is not OperatorOp and effect_of(op) is Effect.PURE:
            values = [] if all(map(_holds_no_reference, op.result_types)) else values
        for block in (block for region in op.regions for block in region.blocks):
            values += block.args
            if yielded := block.last_op and block.last_op.operands:
                self._kept += yielded
                self._yields.append((op, yielded))
        if values := [value for value in values if is_mutable(value.type)]:
            self.exposures.append((op, values))

    def _visit_operator(self, op: OperatorOp, schema: Schema | None) -> None:
        if schema is None or schema.kind in CONTEXTS:
            return self._visit_unknown(op)
        if schema.writes or (schema.writes_statistics and not self.is_pure(op)):
            self._visit_write(op, schema)
        if schema.is_view:
            source = self.class_of(op.operands[0])
            for result in op.results:
                self._join_tensors(result, source)
        elif schema.may_alias:
            shared = AliasClass()
            for value in (*aliased_operands(op, schema), *op.results):
                self._join_tensors(value, shared)
        elif schema.is_generic or schema.kind in _KEEP_TENSOR_ITEMS:
            bound: dict[str, AliasClass] = {}
            for formal, value in (
                *zip(schema.arguments, op.operands),
                *zip(schema.returns, op.results),
            ):
                if is_mutable(value.type) and not is_uninitialized(value):
                    self._bind(formal.pattern, value.type, self.class_of(value), bound, top=True)
        elif schema.kind in _STRUCTURAL:
            self._visit_structural(op, schema.kind)

    def _visit_write(self, op: OperatorOp, schema: Schema) -> None:
        operands = list(op.operands)
        for index in op.written:
            written = self.class_of(operands[index])
            self._write(op, written.field(ITEM) if writes_items(schema, index) else written)
        for position, result in enumerate(op.results):
            if (index := returned_operand(schema, position)) is not None:
                self._same(operands[index], result)
        if schema.kind in ("aten::set_", "aten::set_data") and len(operands) > 1:
            self._same(operands[1], operands[0])

    def _join_tensors(self, value: SSAValue, shared: AliasClass) -> None:
        if type(value.type) is types.ListType:
            if is_mutable(value.type.element):
                self.class_of(value).field(ITEM).join(shared)
        else:
            self._flow(value, shared)

    def _bind(
        self,
        pattern: Pattern,
        given: Attribute,
        place: AliasClass,
        bound: dict[str, AliasClass],
        top: bool = False,
    ) -> None:
        """Join all that one type variable stands for. Tensors used as keys count as one too."""
        head = pattern[0]
        if not is_mutable(given):
            return
        if head in TYPE_VARIABLES or (head == "Tensor" and not top):
            bound.setdefault(head, place).join(place)
        elif head == "?":
            inner = given.element if isinstance(given, types.OptionalType) else given
            self._bind(pattern[1], inner, place, bound, top)
        elif isinstance(given, types.CompositeType):
            keys = (
                range(len(pattern)) if head == "()" else (KEY, ITEM) if head == "Dict" else (ITEM,)
            )
            for key, inner, element in zip(keys, pattern[1:], given.elements):
                if is_mutable(element):
                    self._bind(inner, element, place.field(key), bound)

    def _visit_structural(self, op: OperatorOp, kind: str) -> None:
        operands, results = list(op.operands), list(op.results)
        if kind == "prim::ListConstruct":
            if not isinstance(built := results[0].type, types.ListType):
                return self._visit_unknown(op)
            if not is_mutable(built.element):
                return
            if all(only_reads(use.operation) for use in results[0].uses):
                # The items keep their own classes, or all operands of a `cat` would alias.
                self._members[results[0]] = operands
                return
        if kind in CONSTRUCTS:
            for index, operand in enumerate(operands):
                self._held(operand, results[0], construct_key(kind, index))
        elif kind in UNPACKS:
            for index, result in enumerate(results):
                self._held(result, operands[0], index if kind == "prim::TupleUnpack" else ITEM)
        elif kind == "prim::IfThenElse":
            for operand in operands[1:]:
                self._same(operand, results[0])
        elif kind == "prim::TupleIndex" and isinstance(operands[0].type, types.TupleType):
            for index in tuple_positions(op):
                self._held(results[0], operands[0], index)
        else:
            self._visit_unknown(op)


def aliased_operands(op: OperatorOp, schema: Schema) -> Sequence[SSAValue]:
    """The operands that the results of a `may_alias` operator can share storage with."""
    operands = list(op.operands)
    if _always_copies(op, schema.kind, operands):
        return ()
    declared = [v for v, formal in zip(operands, schema.arguments) if formal.alias]
    takes_self = schema.arguments and schema.arguments[0].pattern == ("Tensor",)
    if declared or (takes_self and not schema.variadic):
        return declared or operands[:1]
    return [operand for operand in operands if holds_tensor(operand.type)]


def _always_copies(op: OperatorOp, kind: str, operands: Sequence[SSAValue]) -> bool:
    if kind == "aten::to":
        copy = op.argument("copy")
        return copy is not None and constant_of(copy) is True
    if kind in ("aten::einsum", "aten::cartesian_prod"):
        tensors = op.argument("tensors")
        built = None if tensors is None else tensors.owner
        return (
            is_operator(built, "prim::ListConstruct")
            and len(built.operands) > 1
            and built.results[0].has_one_use()
        )
    if kind == "aten::diff":
        return type(order := constant_of(operands[1])) is int and order > 0
    return False


def construct_key(kind: str, index: int) -> Key:
    """Where a list, tuple or dict keeps the operand at `index` of the op that builds it."""
    if kind == "prim::TupleConstruct":
        return index
    return KEY if kind == "prim::DictConstruct" and index % 2 == 0 else ITEM


def tuple_positions(op: Operation) -> Sequence[int]:
    """The positions that a `prim::TupleIndex` may pick."""
    size = len(getattr(op.operands[0].type, "elements", ()))
    index = constant_of(op.operands[1])
    return [index % size] if type(index) is int and size else range(size)
