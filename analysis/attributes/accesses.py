"""Which attribute each `nn.get_attr` and `nn.set_attr` of a function means."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from ...dialects import nn
from ...dialects.core.literals import Tagged
from ...dialects.core.types import ObjectType, object_of
from ...dialects.editing import ops_under
from ...dialects.formats.torchscript.stored_objects import AttributePath, Instance
from ...dialects.schemas.kinds import UNCHECKED_CASTS
from ..aliases.graph import returned_operand

Access = nn.GetAttrOp | nn.SetAttrOp

Field = tuple[str, str]
"""The name of a class, and that of an attribute: the attribute of any object of the class."""

MISSING = Tagged("missing", None)
"""The value of an attribute that the source does not give."""

_NATIVE_CLASSES = "__torch__.torch.classes."


def is_access(op: object) -> bool:
    return type(op) is nn.GetAttrOp or type(op) is nn.SetAttrOp


def is_created(value: SSAValue) -> bool:
    return nn.is_operator(value.owner, "prim::CreateObject")


def is_script_object(type: Attribute) -> bool:
    """Whether this is an object with attributes, rather than one of C++, such as packed weights."""
    return isinstance(type, ObjectType) and not type.labels[0].startswith(_NATIVE_CLASSES)


def field_of(op: Access) -> Field:
    return next(iter(getattr(op.object.type, "labels", ())), ""), op.attribute_name


def _spelling(op: Access) -> tuple[object, ...]:
    outer = op.object.owner
    return *(_spelling(outer) if type(outer) is nn.GetAttrOp else [op.object]), op.attribute_name


def stores_what_it_read(store: nn.SetAttrOp) -> bool:
    """`self.a += b` writes in place, and then binds the attribute to the same tensor or list."""
    read = written_in_place(store.value).owner
    return type(read) is nn.GetAttrOp and _spelling(read) == _spelling(store)


def written_in_place(value: SSAValue) -> SSAValue:
    """The operand that a chain of in-place operators has returned as `value`."""
    while type(value) is OpResult and type(op := value.op) is nn.OperatorOp and op.schema:
        if (index := returned_operand(op.schema, value.index)) is None:
            break
        value = op.operands[index]
    return value


def saved_object(argument: BlockArgument, root: Instance | None) -> Instance | None:
    """`root`, if it is what a function takes as this argument."""
    function = argument.block.parent_op()
    if root is None or argument.index or type(function) is not nn.FuncOp or function.is_private:
        return None
    return root if argument.type == object_of(root.class_name) else None


class Member(NamedTuple):
    """An attribute, as one function reaches it."""

    root: SSAValue
    """An argument of the function, or an object that it creates."""
    path: AttributePath
    stored: Any
    """Its value in the saved module."""
    key: Hashable
    """Equal for all the paths to one attribute, as through a submodule that is registered twice."""

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def child(self, name: str) -> Member:
        holder, path = self.stored, (*self.path, name)
        if isinstance(holder, Instance):
            return Member(self.root, path, holder.attributes.get(name, MISSING), (holder, name))
        return Member(self.root, path, MISSING, (self.root, path))


class Accesses:
    """The gets and sets of a function. `root` is the saved module, if there is one."""

    def __init__(self, function: Operation, root: Instance | None) -> None:
        ops = ops_under(function)
        self.objects: dict[SSAValue, Member] = {
            value: Member(value, (), saved_object(value, root) or MISSING, value)
            for value in function.regions[0].block.args
            if isinstance(value.type, ObjectType)
        }
        """The objects that are the same one on every call."""
        self.reads: dict[nn.GetAttrOp, Member] = {}
        """The reads of anything but such an object."""
        self.stores: dict[nn.SetAttrOp, Member] = {}
        self.in_order: list[tuple[Access, Member]] = []
        """The reads and the stores together."""
        self.unresolved: list[Access] = []
        """The accesses to an object that is chosen at run time."""
        rebinding = [op for op in ops if type(op) is nn.SetAttrOp and not stores_what_it_read(op)]
        self._rebound_fields = set(map(field_of, rebinding))
        for op in ops:
            self._visit(op)
        self.rebound = {self.stores[op].key for op in rebinding if op in self.stores}
        """The keys of the attributes that may be bound to another value."""
        self._set_unseen = {field_of(op) for op in rebinding if op not in self.stores}

    def _visit(self, op: Operation) -> None:
        if type(op) is nn.GetAttrOp or type(op) is nn.SetAttrOp:
            if (holder := self.objects.get(op.object)) is None:
                return self.unresolved.append(op)
            member = holder.child(op.attribute_name)
            if type(op) is nn.SetAttrOp:
                self.stores[op] = member
                self.in_order.append((op, member))
            elif type(op) is nn.GetAttrOp:
                self._visit_read(op, member)
        elif type(op) is not nn.OperatorOp:
            return
        elif op.kind == "prim::CreateObject":
            self.objects[op.results[0]] = Member(op.results[0], (), MISSING, op.results[0])
        elif op.kind in UNCHECKED_CASTS and op.operands[0] in self.objects:
            self.objects[op.results[0]] = self.objects[op.operands[0]]

    def _visit_read(self, op: nn.GetAttrOp, member: Member) -> None:
        if is_script_object(op.result.type) and field_of(op) not in self._rebound_fields:
            self.objects[op.result] = member
        else:
            self.reads[op] = member
            self.in_order.append((op, member))

    def may_be_set(self, op: nn.GetAttrOp) -> bool:
        return self.reads[op].key in self.rebound or field_of(op) in self._set_unseen

    def idle_stores(self) -> list[nn.SetAttrOp]:
        """The stores to attributes that are only ever set to themselves."""
        return [
            op
            for op, member in self.stores.items()
            if member.key not in self.rebound and field_of(op) not in self._set_unseen
        ]
