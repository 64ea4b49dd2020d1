"""Follows a module's methods, and the calls in them, to build the graph of `_sources`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.editing import ops_of, ops_under
from ...dialects.formats.torchscript.stored_objects import AttributePath, Instance, walk
from ...dialects.schemas.kinds import CONTEXTS
from ..aliases.classes import ITEM
from ..call_graph import CallGraph
from ..region_flow import loop_shape
from ._operators import added_items, results_of, written_refs
from ._sources import (
    BEFORE_ALL_CALLS,
    CALL_START,
    NOTHING,
    Join,
    Made,
    Put,
    Ref,
    Saved,
    Seen,
    Source,
    Steps,
    clock,
)
from .accesses import (
    MISSING,
    Access,
    Field,
    field_of,
    is_script_object,
    saved_object,
    stores_what_it_read,
)
from .storage_reach import sees_storage

_HISTORY = "history"
"""The variable that holds all that has been put into containers and new objects so far."""


def _depth(type: Attribute) -> float:
    """The most steps that lead to something in a value of this type."""
    if isinstance(type, types.OptionalType):
        return _depth(type.element)
    if isinstance(type, types.ListType | types.DictType | types.TupleType):
        return 1 + max(map(_depth, type.elements), default=0)
    is_open = isinstance(type, types.CompositeType | types.UnknownType)
    return inf if is_open and type != types.DEVICE else 0


class Held(Join):
    """An attribute. As a node, it is what the attribute holds when a call starts.

    That is its saved value, or what any method has left in it.
    """

    def __init__(self, holder: Instance, path: AttributePath) -> None:
        self.stored: Any = holder.attributes.get(path[-1], MISSING)
        first = Source(BEFORE_ALL_CALLS) if self.stored is MISSING else Saved(self.stored)
        super().__init__(CALL_START, [first])
        self.key = holder, path[-1]
        self.field: Field = holder.class_name, path[-1]
        self.name = ".".join(path)
        self.paths: set[AttributePath] = set()
        """Those by which it is accessed."""
        self.type: Attribute | None = None
        self.later: list[Source] = []
        """All that is ever stored in it."""


class _Holder(Saved):
    """An object of the module, and the path by which it was reached."""

    def __init__(self, flow: Flow, instance: Instance, path: AttributePath) -> None:
        super().__init__(instance)
        self.time = next(clock)
        self.path = path
        self._flow = flow

    def sources(self, ref: Ref) -> list[Ref] | None:
        if not ref.steps:
            return None
        held = self._flow.attributes.get((self.value, str(ref.steps[0])[1:]))
        return [Ref(held, ref.steps[1:])] if held else []


@dataclass(eq=False)
class Run:
    """One call of a method, with all that it calls."""

    reads: list[tuple[Source, Operation]] = field(default_factory=list[tuple[Source, Operation]])
    writes: list[tuple[Ref, Operation]] = field(default_factory=list[tuple[Ref, Operation]])
    exposures: list[tuple[Ref, Operation]] = field(default_factory=list[tuple[Ref, Operation]])
    """What ops of unknown behaviour are given."""
    storage_reads: list[tuple[Ref, nn.OperatorOp]] = field(
        default_factory=list[tuple[Ref, nn.OperatorOp]]
    )
    """What `as_strided` and `storage_offset` are given."""
    handed_over: dict[Held, Operation] = field(default_factory=dict[Held, Operation])
    """The attributes of the objects whose methods are called through an interface."""
    rebinds: dict[Held, Operation] = field(default_factory=dict[Held, Operation])
    final: dict[object, Source] = field(default_factory=dict[object, Source])

    def left_in(self, held: Held) -> Source:
        """What an attribute holds when the call returns."""
        last, history = self.final.get(held, held), self.final.get(_HISTORY, NOTHING)
        return last if history is NOTHING else Seen(last, history)


@dataclass
class _Scope:
    """What a region has assigned: attributes, and the history."""

    outer: _Scope | None = None
    loop_time: int | None = None
    values: dict[object, Source] = field(default_factory=dict[object, Source])
    heads: dict[object, Join] = field(default_factory=dict[object, Join])

    def get(self, variable: object) -> Source:
        if variable in self.values:
            return self.values[variable]
        if self.outer is None:
            return variable if isinstance(variable, Held) else NOTHING
        return self.outer.get(variable) if self.loop_time is None else self.head(variable)

    def head(self, variable: object) -> Join:
        """The value at the start of an iteration."""
        assert self.outer is not None and self.loop_time is not None
        if variable not in self.heads:
            self.heads[variable] = Join(self.loop_time, [self.outer.get(variable)])
        return self.heads[variable]


class Flow:
    """The attributes of a module, and a `Run` for each of the given methods."""

    def __init__(
        self,
        module: ModuleOp,
        methods: Sequence[nn.FuncOp],
        root: Instance | None,
        is_pure: Callable[[Operation], bool],
    ) -> None:
        self._calls = CallGraph(module)
        self._is_pure = is_pure
        self.attributes: dict[tuple[Instance, str], Held] = {}
        self._unsaved: dict[object, Instance] = {}
        self._constants: dict[Operation, Source] = {}
        self._fields: dict[str, dict[str, Attribute]] = {}
        self._set_fields: set[Field] = set()
        for op in (op for f in self._calls.reachable(methods) for op in ops_under(f)):
            if type(op) is nn.SetAttrOp:
                if not (is_script_object(op.value.type) and stores_what_it_read(op)):
                    self._set_fields.add(field_of(op))
            elif type(op) is nn.GetAttrOp:
                self._fields.setdefault(field_of(op)[0], {})[op.attribute_name] = op.result.type
        self.read_in_any_object: set[Field] = set()
        """The attributes that are read in an object that is not known."""
        self.reads_contiguous_attribute: set[Operation] = set()
        """The storage reads whose operand is `contiguous()` of an attribute that nothing sets."""
        self.runs = [self._method(method, root) for method in methods]

    def held(self, holder: Instance, path: AttributePath) -> Held:
        key = holder, path[-1]
        return self.attributes.get(key) or self.attributes.setdefault(key, Held(holder, path))

    def close(self) -> None:
        """Let each call start with what any other has left."""
        for run in self.runs:
            for held in self.attributes.values():
                held.choices.append(run.left_in(held))

    def leaves(self, type: Attribute, outer: tuple[Attribute, ...] = ()) -> Iterator[Steps]:
        """The steps to each tensor, list and dict in a value of this type."""
        if not types.is_mutable(type) or type in outer:
            return
        elements: Sequence[Attribute] = getattr(type, "elements", ())
        inner: list[tuple[Steps, Attribute]] = [((), element) for element in elements]
        if isinstance(type, types.ObjectType):
            inner = [((f".{n}",), t) for n, t in self._fields.get(type.labels[0], {}).items()]
        elif isinstance(type, types.TupleType):
            inner = [((index,), element) for index, element in enumerate(elements)]
        elif isinstance(type, types.ListType | types.DictType):
            inner = [((ITEM,), type.element)]
            yield ()
        elif not elements:
            yield ()
        for step, element in inner:
            yield from (step + steps for steps in self.leaves(element, (*outer, type)))

    def _method(self, method: nn.FuncOp, root: Instance | None) -> Run:
        self._run, self._scope = Run(), _Scope()
        self._values: dict[SSAValue, Source] = {}
        arguments: list[Source] = []
        for value in method.block.args:
            if not is_script_object(value.type):
                arguments.append(Source())
            elif root is not None and saved_object(value, root):
                arguments.append(_Holder(self, root, ()))
            else:
                arguments.append(_Holder(self, self._instance(value.index, value.type), ()))
        self._block(method.block, arguments)
        self._run.final = self._scope.values
        return self._run

    def _instance(self, key: object, type: Any) -> Instance:
        """A stand-in for an object that the source does not give."""
        return self._unsaved.setdefault((key, type), Instance(type.labels[0]))

    def _node(self, value: SSAValue) -> Source:
        return self._values.get(value, NOTHING)

    def _seen(self, value: SSAValue) -> Source:
        node = self._node(value)
        if node is NOTHING or isinstance(value.type, types.AnyTensorType):
            return node
        history = self._scope.get(_HISTORY)
        return node if history is NOTHING else Seen(node, history, _depth(value.type))

    def _define(self, values: Sequence[SSAValue], nodes: Sequence[Source]) -> None:
        self._values.update(pair for pair in zip(values, nodes) if types.is_mutable(pair[0].type))

    def _block(self, block: Block, arguments: Sequence[Source]) -> list[Source]:
        """Follow a block, and give what its last op takes."""
        self._define(block.args, arguments)
        ops = ops_of(block)
        for op in ops:
            if type(op) is not nn.YieldOp and type(op) is not nn.ReturnOp:
                self._define(op.results, self._op(op))
        return [self._node(value) for last in ops[-1:] for value in last.operands]

    def _op(self, op: Operation) -> Sequence[Source]:
        if type(op) is nn.ConstantOp or type(op) is nn.InitializerOp:
            if not isinstance(op.results[0].type, types.AnyTensorType):
                return [Made((), is_new=nn.constant_of(op.results[0]) is not None)]
            return [self._constants.setdefault(op, Source(BEFORE_ALL_CALLS))]
        if nn.is_operator(op, "prim::CallMethod", "prim::ModuleContainerIndex") and isinstance(
            holder := self._node(op.operands[0]), _Holder
        ):
            self._hand_over(holder.value, holder.path, op)
        if type(op) is nn.OperatorOp and op.schema and op.kind not in CONTEXTS:
            return self._operator(op)
        if type(op) is nn.GetAttrOp:
            return [self._get(op)]
        if type(op) is nn.SetAttrOp:
            if field_of(op) in self._set_fields:
                self._set(op, self._node(op.value), not stores_what_it_read(op))
            return ()
        if type(op) is nn.IfOp:
            return self._if(op)
        if (shape := loop_shape(op)) and len(op.regions) == 1:
            block, others = op.regions[0].block, [NOTHING] * shape.arguments[0]
            initial = [self._node(value) for value in op.operands[shape.operands :]]
            return self._loop(
                initial, lambda carried: self._block(block, [*others, *carried])[shape.yields[0] :]
            )
        if type(op) is nn.CallOp and (callee := self._calls.callee(op)):
            return self._block(callee.block, [self._node(value) for value in op.operands])
        return self._unknown(op)

    def _attribute(self, op: Access, type: Attribute) -> Held | None:
        holder = self._node(op.object)
        if not isinstance(holder, _Holder):
            return None
        held = self.held(holder.value, path := (*holder.path, op.attribute_name))
        held.paths.add(path)
        if held.type is None or held.type == nn.NONE:
            held.type = type
        return held

    def _get(self, op: nn.GetAttrOp) -> Source:
        name, type, holder = op.attribute_name, op.result.type, self._node(op.object)
        is_fixed = field_of(op) not in self._set_fields
        if isinstance(holder, _Holder) and is_fixed and is_script_object(type):
            stored = holder.value.attributes.get(name)
            if not isinstance(stored, Instance):
                stored = self._instance((holder.value, name), type)
            return _Holder(self, stored, (*holder.path, name))
        if (held := self._attribute(op, type)) is None:
            self.read_in_any_object.add(field_of(op))
            return Made([((), Ref(self._seen(op.object), (f".{name}",)))])
        node = held if is_fixed else self._scope.get(held)
        if op.result.first_use is not None:
            self._run.reads.append((node, op))
        if isinstance(type, types.OpaqueType) and isinstance(holder, _Holder):
            self._hand_over(held.stored, (*holder.path, name), op)
        is_object = is_fixed and isinstance(held.stored, Instance) and not held.stored.pickled
        if is_object and isinstance(holder, _Holder):  # An optional that is never None.
            held.type = nn.NONE
            return _Holder(self, held.stored, (*holder.path, name))
        return node

    def _hand_over(self, stored: Any, start: AttributePath, op: Operation) -> None:
        for path, holder in walk(stored):
            for name in holder.attributes if isinstance(holder, Instance) else ():
                held = self.held(holder, whole := (*start, *path, name))
                held.paths.add(whole)
                self._run.handed_over.setdefault(held, op)

    def _set(self, op: Access, value: Source, rebinds: bool) -> None:
        held = self._attribute(op, op.value.type if type(op) is nn.SetAttrOp else nn.REF)
        if held is None:
            return self._put(op.object, Made([((f".{op.attribute_name}",), Ref(value))]))
        self._scope.values[held] = value
        held.later.append(value)
        if rebinds:
            self._run.rebinds[held] = op

    def _put(self, container: SSAValue, added: Made) -> None:
        if any(part.node is not NOTHING for _, part in added.parts):
            put = Put(self._scope.get(_HISTORY), self._seen(container), added)
            self._scope.values[_HISTORY] = put

    def _operator(self, op: nn.OperatorOp) -> Sequence[Source]:
        if sees_storage(op):
            self._run.storage_reads.append((Ref(self._node(op.operands[0])), op))
            if nn.is_operator(form := op.operands[0].owner, "aten::contiguous"):
                read = form.operands[0].owner
                if type(read) is nn.GetAttrOp and field_of(read) not in self._set_fields:
                    self.reads_contiguous_attribute.add(op)
        if op.written:
            self._run.writes += [(ref, op) for ref in written_refs(op, self._seen)]
            self._put(op.operands[0], added_items(op, self._seen))
            if op.kind in ("aten::set_", "aten::set_data"):
                self._swap_storage(op)
        return results_of(op, self._node, self._seen)

    def _swap_storage(self, op: Operation) -> None:
        target = op.operands[0]
        self._values[target] = Made(((), Ref(self._node(value))) for value in op.operands[:2])
        if type(read := target.owner) is nn.GetAttrOp:
            self._set(read, self._values[target], rebinds=True)

    def _if(self, op: nn.IfOp) -> Sequence[Source]:
        outer, scopes, yields = self._scope, list[_Scope](), list[list[Source]]()
        for region in op.regions:
            self._scope = _Scope(outer)
            scopes.append(self._scope)
            yields.append(self._block(region.block, ()))
        self._scope, time = outer, next(clock)

        def join(first: Source, second: Source) -> Source:
            return first if first is second else Join(time, (first, second))

        for variable in scopes[0].values | scopes[1].values:
            outer.values[variable] = join(scopes[0].get(variable), scopes[1].get(variable))
        return list(map(join, *yields))

    def _loop(
        self, initial: Sequence[Source], body: Callable[[Sequence[Source]], Sequence[Source]]
    ) -> Sequence[Source]:
        """A loop ends at the start of an iteration, so the values there are its results too."""
        outer, time = self._scope, next(clock)
        scope = self._scope = _Scope(outer, time)
        carried = [Join(time, [node]) for node in initial]
        for head, last in zip(carried, body(carried)):
            head.choices.append(last)
        for variable in scope.values:
            outer.values[variable] = scope.head(variable)
        for variable, head in scope.heads.items():
            head.choices.append(scope.values.get(variable, head))
        self._scope = outer
        return carried

    def _unknown(self, op: Operation) -> Sequence[Source]:
        """It may write or return all that it is given, and run its regions any number of times."""
        if nn.is_operator(op, "prim::fork") and op.regions:
            ends = self._block(op.regions[0].block, [self._node(value) for value in op.operands])
            return [Made(((ITEM,), Ref(end)) for end in ends)]
        is_pure = self._is_pure(op)
        given = [] if is_pure else self._refs_in(op.operands)
        self._run.exposures += [(ref, op) for ref in given]

        def anything(value: SSAValue, refs: Sequence[Ref]) -> Source:
            parts = [(at, ref) for at in self.leaves(value.type) for ref in refs]
            return Made([((), Ref(Source())), *parts])

        def body(block: Block, carried: Sequence[Source]) -> list[Source]:
            self._block(block, [anything(a, [*given, Ref(carried[0])]) for a in block.args])
            ends = self._refs_in(block.last_op.operands if block.last_op else ())
            return [Made(((), ref) for ref in ends)]

        for block in (block for region in op.regions for block in region.blocks):
            given.append(Ref(self._loop([NOTHING], partial(body, block))[0]))
        return [anything(result, given) for result in op.results]

    def _refs_in(self, values: Sequence[SSAValue]) -> list[Ref]:
        return [Ref(self._seen(v), steps) for v in values for steps in self.leaves(v.type)]
