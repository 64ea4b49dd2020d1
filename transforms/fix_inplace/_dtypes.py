"""Whether two tensors have one dtype, as far as can be told from how they were made."""

from collections.abc import Hashable

from xdsl.ir import OpResult, SSAValue

from ...analysis.aliases.graph import returned_operand
from ...analysis.facts.lattice import is_recorded
from ...dialects import nn
from ...dialects.core.dtypes import BY_TORCH_CODE, DTYPES
from ...dialects.schemas.kinds import DROPOUTS, RESHAPES, aten
from ._traits import FACTORIES, MAKE_CONTIGUOUS, NEW_LIKE, producer, reinterprets

_KEEP_DTYPE = (
    RESHAPES
    | DROPOUTS
    | aten("""clone contiguous neg relu masked_fill index index_select gather index_put scatter
    tril triu repeat flip roll""")
)
_LIKE = NEW_LIKE | aten("zeros_like ones_like empty_like full_like rand_like randn_like")
_TO_FLOAT = aten("sigmoid tanh sin cos exp log sqrt rsqrt")
_ARITHMETIC = aten("add sub mul")
_LOOKBACK = 16


def _as_float(key: Hashable) -> Hashable:
    if key in ("f16", "bf16", "f32", "f64", "default") or (
        type(key) is tuple and key[0] == "float"
    ):
        return key  # pyright: ignore[reportUnknownVariableType]
    return "float", key


class DTypeKnowledge:
    """Each answer is True only if it holds on every run."""

    def __init__(self) -> None:
        self._dtypes: dict[SSAValue, Hashable] = {}

    def same(self, a: SSAValue, b: SSAValue) -> bool:
        return self._key(a) == self._key(b)

    def differ(self, a: SSAValue, b: SSAValue) -> bool:
        return not self.same(a, b) and self._key(a) in DTYPES and self._key(b) in DTYPES

    def is_bool(self, value: SSAValue) -> bool:
        return self._key(value) == "bool"

    def _key(self, value: SSAValue, budget: int = _LOOKBACK) -> Hashable:
        """A key that is equal for two tensors only if their dtypes are."""
        key = self._dtypes.get(value)
        if key is None:
            is_proved = type(value.owner) is nn.ConstantOp or not is_recorded(value.type)
            key = getattr(value.type, "dtype", None) if is_proved else None
            if key is None and budget and (op := producer(value)):
                key = self._result_dtype(op, value, budget - 1)
            key = self._dtypes[value] = value if key is None else key
        return key

    def note_same(self, value: SSAValue, other: SSAValue) -> None:
        """Note that a result of a branch or loop is always the tensor `other`."""
        self._dtypes[value] = self._key(other)

    def _result_dtype(self, op: nn.OperatorOp, value: SSAValue, budget: int) -> Hashable | None:
        schema, kind = op.schema, op.kind
        if schema is None or type(value) is not OpResult:
            return None
        if schema.writes:
            index = returned_operand(schema, value.index)
            return None if index is None else self._key(op.operands[index], budget)
        if kind in _KEEP_DTYPE or (schema.is_view and not reinterprets(op)):
            return self._key(op.operands[0], budget)
        if kind in _TO_FLOAT:
            return _as_float(self._key(op.operands[0], budget))
        if kind in _ARITHMETIC and schema.overload in ("Tensor", "Scalar"):
            left, right = self._key(op.operands[0], budget), op.operands[1]
            if right.type == nn.FLOAT or (right.type == nn.INT and left == _as_float(left)):
                return _as_float(left)
            return (
                left if schema.overload == "Tensor" and left == self._key(right, budget) else None
            )
        if kind == "aten::type_as" or (kind == "aten::to" and schema.overload == "other"):
            return self._key(op.operands[1], budget)
        if kind in _LIKE or kind in MAKE_CONTIGUOUS or kind == "aten::to":
            return self._requested_dtype(op, budget)
        return None

    def _requested_dtype(self, op: nn.OperatorOp, budget: int) -> Hashable | None:
        requested = op.argument("dtype")
        code = None if requested is None else nn.constant_of(requested)
        if code is None:
            if op.kind in _LIKE or op.kind == "aten::to":
                return self._key(op.operands[0], budget)
            return "default" if op.kind in FACTORIES else None
        if type(code) is int and code in BY_TORCH_CODE:
            return BY_TORCH_CODE[code].name
        if requested is not None and nn.is_operator(requested.owner, "prim::dtype"):
            return self._key(requested.owner.operands[0], budget)
        return None
