"""Constants: short integer ones stand in the op, and the others are named resources."""

from collections import UserString
from dataclasses import replace
from typing import Any, cast

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import arith, builtin

from ...dialects import nn
from ...dialects.core.weights import Weight
from ...dialects.names import NUMBERED, Namespace
from ._names import identifier
from ._structured import LISTED_DTYPES, LinalgBuilder
from ._tensors import MOST_ITEMS, TensorValue
from ._types import FLOATS, NIBBLES, tensor_type

_ALIGNMENT = (64).to_bytes(4, "little")
"""What the data of a resource starts with."""


class _Blob(UserString):
    """The text of a resource, made whenever it is read.

    xDSL keeps resources until the process ends, so a string would pin twice the weight's bytes.
    """

    def __init__(self, weight: nn.WeightAttr) -> None:
        self._weight = weight

    @property
    def data(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        return f"0x{_ALIGNMENT.hex()}{self._weight.read().hex()}"

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __bool__(self) -> bool:
        return True

    def startswith(self, prefix: Any, *bounds: Any) -> bool:  # pyright: ignore
        return (prefix, bounds) == ("0x", ()) or self.data.startswith(prefix, *bounds)


class Weights:
    """Makes the constants of one module."""

    def __init__(self, b: LinalgBuilder) -> None:
        self._b, self._keys = b, Namespace(NUMBERED)

    def constant(self, weight: nn.WeightAttr, name: str) -> TensorValue:
        dtype, shape, _ = weight.data
        if weight.size == 0:
            return self._b.empty(shape, dtype)
        is_listed = dtype in LISTED_DTYPES and weight.size <= MOST_ITEMS
        items = tuple(weight.numpy().ravel().tolist()) if is_listed else None
        return replace(self._stored(weight, name), items=items, constant=weight)

    def _stored(self, weight: nn.WeightAttr, name: str) -> TensorValue:
        b, (dtype, shape, content) = self._b, weight.data
        stored_type = tensor_type(dtype, shape)
        if weight.size == 1:
            return b.full(shape, weight.numpy().item(), dtype)
        if dtype == "bool":  # Readers of MLIR disagree on whether an i1 takes a bit or a byte.
            as_bytes = nn.WeightAttr(Weight("u8", shape, content))
            return b.convert(self._stored(as_bytes, name), "bool")
        if dtype in NIBBLES:
            weight = nn.WeightAttr.from_numpy(weight.numpy().astype("int8"))
        if dtype in FLOATS or weight.size > MOST_ITEMS:  # xDSL misreads `dense<[...]>` with an inf.
            value = builtin.DenseResourceAttr.from_params(self._resource(weight, name), stored_type)
        else:
            raw = builtin.BytesAttr(bytes(weight.read()))
            value = builtin.DenseIntOrFPElementsAttr(cast(Any, stored_type), raw)
        return TensorValue(b.insert(arith.ConstantOp(value)).result, dtype, shape)

    def _resource(self, weight: nn.WeightAttr, name: str) -> str:
        """The key has to be a bare identifier. The exact name is in the op's location."""
        resources = cast(
            OpAsmDialectInterface, builtin.Builtin.get_interface(OpAsmDialectInterface)
        )
        key = resources.declare_resource(self._keys.claim(identifier(name) or "constant"))
        resources.parse_resource(key, cast(str, _Blob(weight)))
        return key
