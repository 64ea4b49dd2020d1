"""Which attribute of the module each `nn.get_attr` and `nn.set_attr` means."""

from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ...dialects.core.literals import Tagged
from ...dialects.core.types import ObjectType
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import ops_under
from ...dialects.formats.torchscript.stored_objects import AttributePath, Instance
from ...dialects.nn import FuncOp, GetAttrOp, SetAttrOp, is_operator

MISSING = Tagged("missing", None)
"""The value of an attribute that the source does not give."""

_NATIVE_CLASSES = "__torch__.torch.classes."


class StoredAttribute(NamedTuple):
    path: AttributePath
    stored: Any

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def child(self, name: str) -> "StoredAttribute":
        attributes = self.stored.attributes if isinstance(self.stored, Instance) else {}
        return StoredAttribute((*self.path, name), attributes.get(name, MISSING))


class Attributes:
    """The accesses of a method whose object is known to be a part of the method's own."""

    def __init__(self, function: FuncOp, root: Instance | None) -> None:
        self.objects: dict[SSAValue, StoredAttribute] = {
            function.block.args[0]: StoredAttribute((), root)
        }
        self.reads: dict[GetAttrOp, StoredAttribute] = {}
        """The reads of anything but an object that is followed."""
        self.stores: dict[SetAttrOp, StoredAttribute] = {}
        self._stored_paths: set[AttributePath] = set()
        self._stored_elsewhere: set[tuple[Any, str]] = set()
        self._first_paths: dict[Instance, AttributePath] = {}
        for op in ops_under(function):
            if type(op) is SetAttrOp:
                self._note_store(op)
            elif not op.operands or (holder := self.objects.get(op.operands[0])) is None:
                continue
            elif type(op) is GetAttrOp:
                self._note_read(op, holder.child(op.attribute_name))
            elif is_operator(op, "prim::unchecked_cast"):
                self.objects[op.results[0]] = holder

    def _note_read(self, op: GetAttrOp, place: StoredAttribute) -> None:
        declared = op.result.type
        if isinstance(declared, ObjectType) and not declared.labels[0].startswith(_NATIVE_CLASSES):
            self.objects[op.result] = place
        else:
            self.reads[op] = place

    def _note_store(self, op: SetAttrOp) -> None:
        holder = self.objects.get(op.object)
        if holder is None:
            self._stored_elsewhere.add((op.object.type, op.attribute_name))
            return
        place = self.stores[op] = holder.child(op.attribute_name)
        self._stored_paths.add(place.path)
        if isinstance(holder.stored, Instance):
            self._first_paths.setdefault(holder.stored, holder.path)

    def may_be_set(self, op: GetAttrOp) -> bool:
        path = self.reads[op].path
        return (
            any(path[:end] in self._stored_paths for end in range(1, len(path) + 1))
            or (op.object.type, op.attribute_name) in self._stored_elsewhere
            or self._other_path(op.object) is not None
        )

    def _other_path(self, holder: SSAValue) -> AttributePath | None:
        """Another path to the same object, by which one of its attributes is set."""
        path, stored = self.objects[holder]
        first = self._first_paths.get(stored, path) if isinstance(stored, Instance) else path
        return None if first == path else first

    def require_plain_stores(self) -> None:
        """Refuse stores after which a path would no longer say which value it means."""
        for op, place in self.stores.items():
            if isinstance(op.value.type, ObjectType):
                raise PassDiagnostic(f"cannot freeze {place.name}, which is set to an object", op)
        for op in (*self.reads, *self.stores):
            if (other := self._other_path(op.object)) is not None:
                names = f"{self.objects[op.object].name} and {'.'.join(other)}"
                raise PassDiagnostic(f"{names} are one object, which is changed", op)
