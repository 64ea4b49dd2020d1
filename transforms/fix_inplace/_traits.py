"""What can be told of a tensor's dtype and layout from how it was made."""

from collections.abc import Hashable
from enum import Enum, auto
from typing import cast

from xdsl.ir import OpResult, SSAValue

from ...analysis.aliases.graph import returned_operand
from ...dialects import nn
from ...dialects.core import types
from ...dialects.core.dtypes import BY_TORCH_CODE, DTYPES
from ...dialects.schemas.kinds import DROPOUTS, aten

REINTERPRETING = aten("view_as_real view_as_complex real imag")
RESHAPES = aten("reshape reshape_as flatten ravel")
FACTORIES = aten("zeros ones empty rand randn eye")
_NEW_LIKE = aten("new_zeros new_ones new_empty new_full")
_CONTIGUOUS = (
    FACTORIES | _NEW_LIKE | aten("full arange linspace tensor randint randperm contiguous")
)
_KEEP_CONTIGUITY = RESHAPES | aten("view view_as unsqueeze squeeze unflatten detach alias clone")
_KEEP_DTYPE = (
    RESHAPES
    | DROPOUTS
    | aten("""clone contiguous neg relu masked_fill index index_select gather index_put scatter
    tril triu repeat flip roll""")
)
_LIKE = _NEW_LIKE | aten("zeros_like ones_like empty_like full_like rand_like randn_like")
_TO_FLOAT = aten("sigmoid tanh sin cos exp log sqrt rsqrt")
_ARITHMETIC = aten("add sub mul")
_LOOKBACK = 16


class Sharing(Enum):
    """What an operator that copies only sometimes turns out to do."""

    SAME = auto()
    VIEW = auto()
    COPY = auto()
    UNDECIDED = auto()


def producer(value: SSAValue) -> nn.OperatorOp | None:
    op = value.op if type(value) is OpResult else None
    return op if type(op) is nn.OperatorOp and op.schema is not None else None


def constant_ints(value: SSAValue) -> list[int] | None:
    """The items of a list of integers that is written out in the graph."""
    owner = value.owner
    found = nn.constant_of(value)
    if nn.is_operator(owner, "prim::ListConstruct"):
        found = [nn.constant_of(operand) for operand in owner.operands]
    items = cast("list[object]", found) if type(found) is list else [None]
    return cast("list[int]", items) if all(type(item) is int for item in items) else None


def reinterprets(op: nn.OperatorOp) -> bool:
    """Whether a view has another dtype than its base."""
    return op.kind in REINTERPRETING or (op.kind == "aten::view" and op.operands[1].type == nn.INT)


def _is_default(op: nn.OperatorOp, name: str, *defaults: object) -> bool:
    operand = op.argument(name)
    return operand is None or nn.constant_of(operand) in (None, *defaults)


def _as_float(key: Hashable) -> Hashable:
    if key in ("f16", "bf16", "f32", "f64", "default") or (
        type(key) is tuple and key[0] == "float"
    ):
        return key  # pyright: ignore[reportUnknownVariableType]
    return "float", key


class Traits:
    def __init__(self) -> None:
        self._dtypes: dict[SSAValue, Hashable] = {}

    def dtype(self, value: SSAValue, budget: int = _LOOKBACK) -> Hashable:
        """A key that is equal for two tensors only if their dtypes are."""
        key = self._dtypes.get(value)
        if key is None:
            key = getattr(value.type, "dtype", None)
            if key is None and budget and (op := producer(value)):
                key = self._result_dtype(op, value, budget - 1)
            key = self._dtypes[value] = value if key is None else key
        return key

    def same_dtype(self, value: SSAValue, other: SSAValue) -> None:
        self._dtypes[value] = self.dtype(other)

    def _result_dtype(self, op: nn.OperatorOp, value: SSAValue, budget: int) -> Hashable | None:
        schema, kind = op.schema, op.kind
        if schema is None or type(value) is not OpResult:
            return None
        if schema.writes:
            index = returned_operand(schema, value.index)
            return None if index is None else self.dtype(op.operands[index], budget)
        if kind in _KEEP_DTYPE or (schema.is_view and not reinterprets(op)):
            return self.dtype(op.operands[0], budget)
        if kind in _TO_FLOAT:
            return _as_float(self.dtype(op.operands[0], budget))
        if kind in _ARITHMETIC and schema.overload in ("Tensor", "Scalar"):
            left, right = self.dtype(op.operands[0], budget), op.operands[1]
            if right.type == nn.FLOAT or (right.type == nn.INT and left == _as_float(left)):
                return _as_float(left)
            return (
                left if schema.overload == "Tensor" and left == self.dtype(right, budget) else None
            )
        if kind == "aten::type_as" or (kind == "aten::to" and schema.overload == "other"):
            return self.dtype(op.operands[1], budget)
        if kind in _LIKE or kind in _CONTIGUOUS or kind == "aten::to":
            return self._requested_dtype(op, budget)
        return None

    def _requested_dtype(self, op: nn.OperatorOp, budget: int) -> Hashable | None:
        requested = op.argument("dtype")
        code = None if requested is None else nn.constant_of(requested)
        if code is None:
            if op.kind in _LIKE or op.kind == "aten::to":
                return self.dtype(op.operands[0], budget)
            return "default" if op.kind in FACTORIES else None
        if type(code) is int and code in BY_TORCH_CODE:
            return BY_TORCH_CODE[code].name
        if requested is not None and nn.is_operator(requested.owner, "prim::dtype"):
            return self.dtype(requested.owner.operands[0], budget)
        return None

    def is_contiguous(self, value: SSAValue) -> bool:
        """Holds as long as no operator such as `t_` changes a layout in place."""
        for _ in range(_LOOKBACK):
            if isinstance(value.type, nn.AnyTensorType) and value.type.data.strides is not None:
                return _has_contiguous_strides(value.type.data)
            op = producer(value)
            if op is None or op.schema is None or not _is_default(op, "memory_format", 0):
                return False
            if op.kind in _CONTIGUOUS and not op.schema.writes:
                return not _is_empty(op)  # As an `out`, it takes the strides of the operands.
            if op.kind not in _KEEP_CONTIGUITY and op.schema.writes != (0,):
                return False
            value = op.operands[0]
        return False

    def settle(self, op: nn.OperatorOp, layouts_change: bool, one_device: bool) -> Sharing:
        kind, source = op.kind, op.operands[0]
        if kind in DROPOUTS:
            off = nn.constant_of(op.operands[2]) is False or nn.constant_of(op.operands[1]) == 0
            return Sharing.SAME if off else Sharing.UNDECIDED
        if kind in ("aten::real", "aten::conj"):
            return Sharing.VIEW
        if kind in ("aten::positive", "prim::profile"):
            return Sharing.SAME
        if kind == "aten::dequantize" and _is_quantized(source):
            return Sharing.COPY
        if kind in ("aten::to", "aten::type_as"):
            before, after = self.dtype(source), self.dtype(op.results[0])
            if before != after and before in DTYPES and after in DTYPES:
                return Sharing.COPY
            stays = one_device or (op.argument("other") is None and _is_default(op, "device"))
            plain = _is_default(op, "copy", False) and _is_default(op, "memory_format")
            if before == after and stays and plain and _is_default(op, "layout"):
                return Sharing.SAME
        elif not layouts_change and self.is_contiguous(source):
            if kind in RESHAPES:
                return Sharing.VIEW
            if kind == "aten::contiguous" and _is_default(op, "memory_format", 0):
                return Sharing.SAME
        return Sharing.UNDECIDED


def _is_empty(factory: nn.OperatorOp) -> bool:
    size = factory.argument("size")
    return size is not None and 0 in (constant_ints(size) or ())


def _is_quantized(value: SSAValue) -> bool:
    op = producer(value)
    return op is not None and op.kind.startswith(("aten::quantize_per_", "quantized::conv"))


def _has_contiguous_strides(info: types.TensorInfo) -> bool:
    expected = 1
    if info.shape is None or len(info.shape) != len(info.strides or ()):
        return False
    for size, stride in zip(reversed(info.shape), reversed(info.strides or ())):
        if type(size) is not int or (size != 1 and stride != expected):
            return False
        expected *= size
    return True
