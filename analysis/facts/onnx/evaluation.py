"""Runs ONNX operators on constants, where numpy gives onnxruntime's bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Attribute

from ....dialects.core.dtypes import DTYPES
from ....dialects.nn import AnyTensorType, WeightAttr
from ....dialects.schemas.kinds import onnx_kinds
from ..contents import FIRST_OPSET
from .node import GIVING_UP, OnnxNode

if TYPE_CHECKING:
    from ._kernels import Array

MOST_READ = 16 << 20
"""Larger weights stay where they are, unread."""

_INTEGERS = frozenset(("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"))
_FLOATS = frozenset(("f32", "f64"))
_NUMBERS = _INTEGERS | _FLOATS | {"bool"}
"""onnxruntime keeps more than 16 bits between operators on `f16`, so only moving it is exact."""
_MOVABLE = _NUMBERS | {"f16", "bf16", "f8e4m3fn", "f8e5m2"}

RELABELLING = onnx_kinds("Identity Reshape Flatten Squeeze Unsqueeze")
"""These keep the bytes of their first operand, which need not be read."""


def _kinds(names: str, dtypes: frozenset[str]) -> dict[str, frozenset[str]]:
    return dict.fromkeys(sorted(onnx_kinds(names)), dtypes)


EXACT = {
    **_kinds("Concat Gather Slice Split Transpose Expand Tile ConstantOfShape Trilu", _MOVABLE),
    **_kinds("GatherElements GatherND Scatter ScatterElements ScatterND Compress Pad", _MOVABLE),
    **_kinds("DepthToSpace SpaceToDepth ReverseSequence OneHot EyeLike", _MOVABLE),
    **_kinds("Add Sub Mul Div Neg Abs Sqrt Reciprocal Floor Ceil Where", _NUMBERS),
    **_kinds("Equal Less Greater LessOrEqual GreaterOrEqual Not And Or Xor NonZero", _NUMBERS),
    **_kinds("Mod Min Max Range ReduceProd ReduceMin ReduceMax CumSum", _INTEGERS),
    **_kinds("ReduceSum", _INTEGERS | _FLOATS),
    **_kinds("Cast", _MOVABLE),
}
"""The operators that are evaluated, with the element types that they may take and give."""


def _is_small(array: Array) -> bool:
    """onnxruntime computes some integer operators in floating point."""
    return not array.size or max(-int(array.min()), int(array.max())) < 2**24


def _divides(inputs: Sequence[Array], output: Array) -> bool:
    import numpy as np

    if output.dtype.kind == "f":
        return True
    overflows = output.dtype.kind == "i" and (inputs[0] == np.iinfo(output.dtype).min).any()
    return bool(inputs[1].all()) and not overflows


def _casts(inputs: Sequence[Array], output: Array) -> bool:
    import numpy as np

    source = inputs[0]
    if not hasattr(np, source.dtype.name) or not hasattr(np, output.dtype.name):
        return output.dtype == np.float32 and bool(np.isfinite(output).all())
    if source.dtype.kind == "f" and output.dtype.kind in "iu":
        return bool((np.trunc(source.astype(np.float64)) == output).all()) and _is_small(source)
    # onnxruntime skips a rounding to `f16` whose result it widens again.
    return output.dtype != np.float16 or bool((output.astype(np.float64) == source).all())


def _has_no_negative_zero(inputs: Sequence[Array], output: Array) -> bool:
    import numpy as np

    return output.dtype.kind != "f" or not (np.signbit(output) & (output == 0)).any()


def _is_small_throughout(inputs: Sequence[Array], output: Array) -> bool:
    return bool(inputs[0].size) and all(map(_is_small, (*inputs, output)))


def _has_exact_remainder(inputs: Sequence[Array], output: Array) -> bool:
    return _divides(inputs, output) and _is_small_throughout(inputs, output)


def _multiplies(inputs: Sequence[Array], output: Array) -> bool:
    import numpy as np

    factors = np.maximum(np.abs(inputs[0].astype(np.float64)), 1)
    return bool(inputs[0].size) and float(factors.prod()) < 2**31


def _sums_in_any_order(inputs: Sequence[Array], output: Array) -> bool:
    """Floats do if they are counts, as in an exported `any`: then no partial sum is rounded."""
    import numpy as np

    terms = inputs[0]
    if terms.dtype.kind != "f":
        return _is_small_throughout(inputs, output)
    are_counts = not np.signbit(terms).any() and (terms % 1 == 0).all()
    return bool(terms.size and are_counts and output.max() < 2**24)


_GUARDS: dict[str, Callable[[Sequence[Array], Array], bool]] = {
    "onnx::Div": _divides,
    "onnx::Mod": _divides,
    "onnx::Cast": _casts,
    "onnx::Where": _has_no_negative_zero,
    "onnx::ReduceProd": _multiplies,
    "onnx::ReduceSum": _sums_in_any_order,
    **dict.fromkeys(
        (f"onnx::{name}" for name in ("Range", "ReduceMin", "ReduceMax", "Min", "Max")),
        _is_small_throughout,
    ),
}


def _run(node: OnnxNode, shapes: Sequence[tuple[int, ...]]) -> list[WeightAttr] | None:
    import numpy as np

    from ._kernels import KERNELS

    guard = _has_exact_remainder if node.attrs.get("fmod") else _GUARDS.get(node.kind)
    try:
        inputs = [weight.numpy() for _, weight in node.operands if weight is not None]
        with np.errstate(all="ignore"):
            found: Any = KERNELS[node.kind.removeprefix("onnx::")](node, inputs, shapes)
            outputs = list(map(np.asarray, found if node.kind == "onnx::Split" else [found]))
            if guard is not None and not guard(inputs, outputs[0]):
                return None
    except GIVING_UP:  # Whatever fails here is left to fail, or never to run, in the model.
        return None
    computes = EXACT[node.kind] is not _MOVABLE or node.kind == "onnx::Cast"
    if computes and any(np.isnan(a).any() for a in (*inputs, *outputs) if a.dtype.kind == "f"):
        return None
    return list(map(WeightAttr.from_numpy, outputs))


def _byte_count(known: Attribute) -> float:
    if not isinstance(known, AnyTensorType) or known.dtype is None or known.shape is None:
        return math.inf
    static = [dim for dim in known.shape if type(dim) is int]
    if len(static) < len(known.shape):
        return math.inf
    return math.prod(static) * DTYPES[known.dtype].bits / 8


def evaluate(node: OnnxNode, expected: Sequence[Attribute], limit: int) -> list[WeightAttr] | None:
    """The results on constants, if they have the `expected` static types and fit `limit` bytes."""
    kind, weights = node.kind, [weight for _, weight in node.operands if weight is not None]
    if not node.has(0) or node.opset < FIRST_OPSET or sum(map(_byte_count, expected)) > limit:
        return None
    wanted = cast("Sequence[AnyTensorType]", expected)
    shapes = cast("list[tuple[int, ...]]", [known.shape for known in wanted])
    if kind in RELABELLING:
        first = weights[0]
        is_fit = math.prod(shapes[0]) == first.size and first.data.dtype != "string"
        return [WeightAttr(first.data._replace(shape=shapes[0]))] if is_fit else None
    dtypes = {*(weight.data.dtype for weight in weights), *(known.dtype for known in wanted)}
    if kind not in EXACT or not dtypes <= EXACT[kind]:
        return None
    values = sum(weight.nbytes for weight in weights) <= MOST_READ and _run(node, shapes)
    agrees = values and [v.data[:2] for v in values] == [known.data[:2] for known in wanted]
    return values if values and agrees else None
