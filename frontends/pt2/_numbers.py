"""Python's arithmetic on sizes and on the items of tensors, as TorchScript's operators."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ...dialects.core.types import BOOL, FLOAT, INT
from ._builder import BodyBuilder
from .program import Unsupported


def _promoted(b: BodyBuilder, *numbers: Any) -> list[SSAValue]:
    """All as ints, or all as floats."""
    kind = FLOAT if any(b.value(number).type == FLOAT for number in numbers) else INT
    return [b.converted(number, kind) for number in numbers]


def _arithmetic(kind: str, type: Attribute | None, b: BodyBuilder, *numbers: Any) -> SSAValue:
    """Without a `type`, the result has that of the operands."""
    values = _promoted(b, *numbers)
    return b.op(kind, *values, type=type or values[0].type)


def _on_floats(kind: str, type: Attribute, b: BodyBuilder, *numbers: Any) -> SSAValue:
    return b.op(kind, *(b.converted(number, FLOAT) for number in numbers), type=type)


def _bitwise(kind: str, b: BodyBuilder, *numbers: Any) -> SSAValue:
    if all(b.value(number).type == BOOL for number in numbers):
        return b.op(kind, *numbers, type=BOOL)
    return _arithmetic(kind, None, b, *numbers)


def _floor_divide(b: BodyBuilder, dividend: Any, divisor: Any) -> SSAValue:
    dividend, divisor = _promoted(b, dividend, divisor)
    if dividend.type == INT:
        return b.op("aten::floordiv", dividend, divisor, type=INT)
    # TorchScript rounds the quotient first, which makes 10 of `1 // 0.1`, where Python has 9.
    rest = b.op("aten::remainder", dividend, divisor, type=FLOAT)
    whole = b.op("aten::sub", dividend, rest, type=FLOAT)
    return b.op("aten::round", b.op("aten::div", whole, divisor, type=FLOAT), type=FLOAT)


def _round(b: BodyBuilder, number: Any, digits: Any = None) -> SSAValue:
    if digits is not None:
        raise Unsupported("rounding a number to digits is not supported")
    return _on_floats("aten::round", FLOAT, b, number)


def _choose(b: BodyBuilder, condition: Any, first: Any, second: Any) -> SSAValue:
    return b.branch(condition, lambda: [first], lambda: [second])[0]


def _negate(b: BodyBuilder, truth: Any) -> SSAValue:
    return b.op("aten::__not__", truth, type=BOOL)


def _total(b: BodyBuilder, terms: Sequence[Any]) -> SSAValue:
    return b.value(reduce(partial(_arithmetic, "aten::add", None, b), terms))


_SAME_TYPE = {
    **{f"_operator.{name}": f"aten::{name}" for name in ("add", "sub", "mul", "neg")},
    "_operator.mod": "aten::remainder",
    "_operator.lshift": "aten::__lshift__",
    "_operator.rshift": "aten::__rshift__",
    "_operator.abs": "prim::abs",
    "builtins.abs": "prim::abs",
    "torch.sym_max": "prim::max",
    "torch.sym_min": "prim::min",
}
_REAL_FUNCTIONS = ("sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")

ON_NUMBERS: dict[str, Callable[..., SSAValue]] = {
    **{target: partial(_arithmetic, kind, None) for target, kind in _SAME_TYPE.items()},
    **{
        f"_operator.{name}": partial(_arithmetic, f"aten::{name}", BOOL)
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    },
    **{
        f"{prefix}{name}": partial(_on_floats, f"aten::{name}", FLOAT)
        for prefix in ("torch._sym_", "torch.sym_", "math.")
        for name in _REAL_FUNCTIONS
    },
    "_operator.and_": partial(_bitwise, "aten::__and__"),
    "_operator.or_": partial(_bitwise, "aten::__or__"),
    "_operator.xor": partial(_bitwise, "aten::__xor__"),
    "_operator.truediv": partial(_arithmetic, "aten::div", FLOAT),
    "_operator.floordiv": _floor_divide,
    "_operator.pow": partial(_on_floats, "aten::pow", FLOAT),
    "math.floor": partial(_on_floats, "aten::floor", INT),
    "math.ceil": partial(_on_floats, "aten::ceil", INT),
    "builtins.round": _round,
    "torch.sym_not": _negate,
    "torch.sym_ite": _choose,
    "torch.sym_sum": _total,
    **dict.fromkeys(
        (
            *("_operator.pos", "math.trunc", "torch.sym_int", "torch.sym_float"),
            *("torch.ops.aten.item.default", "torch.ops.aten._local_scalar_dense.default"),
        ),
        BodyBuilder.value,
    ),
}
"""By target. What each gives is converted to the type of the node, which is all that some do."""
