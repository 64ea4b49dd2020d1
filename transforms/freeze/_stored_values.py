"""The stored values of attributes, as literals and as ops."""

from collections.abc import Collection, Hashable
from typing import Any, cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects.core import types
from ...dialects.formats.torchscript.saved_code import SavedCode
from ...dialects.formats.torchscript.stored_objects import (
    AttributePath,
    Instance,
    StoredTensor,
    as_literal,
    identity,
    parts_of,
    tensors_in,
    walk,
)
from ...dialects.nn import ConstantOp, InitializerOp, OperatorOp, Origin

_CONSTRUCTS: dict[type, str] = {
    types.ListType: "prim::ListConstruct",
    types.TupleType: "prim::TupleConstruct",
    types.DictType: "prim::DictConstruct",
}


def _tensor_type(tensor: StoredTensor, declared: Attribute, keeps_gaps: bool) -> Attribute:
    info = types.TensorInfo(tensor.storage.weight.data.dtype, tensor.shape)
    is_strided = not tensor.is_contiguous and (keeps_gaps or not tensor.has_gaps)
    if type(declared) is not types.TensorType and is_strided:
        info = info._replace(strides=tensor.strides)
    if tensor.storage.device != "cpu":
        info = info._replace(device=tensor.storage.device)
    is_value = type(declared) is types.TensorType
    return types.with_info(types.TensorType if is_value else types.RefType, info)


class Materializer:
    """Builds the ops that stand for attributes that never change, each tensor once."""

    def __init__(
        self,
        root: Instance | None,
        state: dict[Hashable, SSAValue],
        laid_out: Collection[Hashable],
        code: SavedCode,
    ) -> None:
        """`laid_out` has the identities of the tensors whose strides matter."""
        self._laid_out = laid_out
        self._code = code
        self.ops: list[Operation] = []
        self._values = dict(state)
        self._names: dict[Hashable, str] = {}
        # A tensor that is also in a list is named as the parameter that it is.
        for _, path, stored in sorted(self._paths(root), key=lambda found: found[0]):
            self._names.setdefault(identity(stored), ".".join(path))

    @staticmethod
    def _paths(root: Instance | None) -> list[tuple[bool, AttributePath, Any]]:
        places = dict(walk(root))
        return [
            (not isinstance(places[path[:-1]], Instance), path, stored)
            for path, stored in places.items()
            if isinstance(stored, StoredTensor)
        ]

    def value(self, stored: Any, declared: Attribute, origin: Origin) -> SSAValue:
        key = identity(stored)
        if key is not None and key in self._values:
            return self._values[key]
        if isinstance(declared, types.OptionalType):
            declared = types.NONE if stored is None else declared.element
        self.ops.append(op := self._build(stored, declared, origin))
        if key is not None:
            self._values[key] = op.results[0]
        return op.results[0]

    def _build(self, stored: Any, declared: Attribute, origin: Origin) -> Operation:
        if isinstance(stored, StoredTensor):
            name = self._names[identity(stored)]
            tensor_type = _tensor_type(stored, declared, identity(stored) in self._laid_out)
            return InitializerOp(name, stored.weight(), tensor_type, origin.named(name))
        kind = _CONSTRUCTS.get(type(declared))
        if kind is None or not tensors_in(stored):
            return ConstantOp(as_literal(stored, self._code.enum_members), declared, origin)
        elements = cast(types.CompositeType, declared).elements
        parts = [part for _, part in parts_of(stored)]
        if isinstance(declared, types.DictType):
            parts = [part for entry in stored.items.items() for part in entry]
        operands = [
            self.value(part, elements[index % len(elements)], origin.named())
            for index, part in enumerate(parts)
        ]
        return OperatorOp(kind, operands, (declared,), None, origin)
