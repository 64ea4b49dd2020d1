"""Runs ONNX operators on constants, where onnx's reference evaluator gives onnxruntime's bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Attribute

from ....dialects.core.dtypes import DTYPES
from ....dialects.core.literals import LiteralAttr
from ....dialects.core.operator_op import Operator
from ....dialects.nn import AnyTensorType, OperatorOp, WeightAttr
from ..contents import FIRST_OPSET
from .inference import node_proto

if TYPE_CHECKING:
    import numpy.typing as npt

    Array = npt.NDArray[Any]

_MOST_CACHED_BYTES = 4096
_MOST_READ = 16 << 20

_INTEGERS = frozenset(("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"))
_FLOATS = frozenset(("f32", "f64"))
_NUMBERS = _INTEGERS | _FLOATS | {"bool"}
"""onnxruntime keeps more than 16 bits between operators on `f16`, so only moving it is exact."""
_MOVABLE = _NUMBERS | {"f16"}

RELABELLING = frozenset(
    f"onnx::{name}" for name in ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
)
"""These keep the bytes of their first operand, which need not be read."""


def _kinds(names: str, dtypes: frozenset[str]) -> dict[str, frozenset[str]]:
    return {f"onnx::{name}": dtypes for name in names.split()}


EXACT = {
    **_kinds("Concat Gather Slice Split Transpose Expand Tile ConstantOfShape Trilu", _MOVABLE),
    **_kinds("Add Sub Mul Div Neg Abs Sqrt Reciprocal Floor Ceil Where", _NUMBERS),
    **_kinds("Equal Less Greater LessOrEqual GreaterOrEqual Not And Or Xor", _NUMBERS),
    **_kinds("Mod Min Max Range ReduceSum ReduceProd ReduceMin ReduceMax CumSum", _INTEGERS),
    **_kinds("Cast", _MOVABLE | {"bf16", "f8e4m3fn", "f8e5m2"}),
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


def _slices(inputs: Sequence[Array], output: Array) -> bool:
    """Going backwards, the two clamp a start before the first item, and a huge end, differently."""
    if len(inputs) < 5 or (inputs[4] > 0).all():
        return True
    return bool(output.size) and bool((inputs[2][inputs[4] < 0] < 2**31 - 1).all())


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


_GUARDS: dict[str, Callable[[Sequence[Array], Array], bool]] = {
    "onnx::Div": _divides,
    "onnx::Mod": _divides,
    "onnx::Cast": _casts,
    "onnx::Slice": _slices,
    "onnx::Where": _has_no_negative_zero,
    "onnx::ReduceProd": _multiplies,
    **dict.fromkeys(
        (
            f"onnx::{name}"
            for name in ("Range", "ReduceSum", "ReduceMin", "ReduceMax", "Min", "Max")
        ),
        _is_small_throughout,
    ),
}


def _run(
    operator: Operator,
    attrs: LiteralAttr | None,
    weights: tuple[WeightAttr | None, ...],
    count: int,
) -> list[WeightAttr] | None:
    import numpy as np
    from onnx.reference import ReferenceEvaluator

    names = ["" if weight is None else f"in{index}" for index, weight in enumerate(weights)]
    feeds = {name: weight.numpy() for name, weight in zip(names, weights) if weight is not None}
    inputs = [feeds.get(name, np.ones(0)) for name in names]
    results = [f"out{index}" for index in range(count)]
    entries: dict[str, Any] = {} if attrs is None else attrs.data
    guard = _has_exact_remainder if entries.get("fmod") else _GUARDS.get(operator.kind)
    try:
        _, node = node_proto(operator, entries, names, results)
        with np.errstate(all="ignore"):
            evaluator: Any = ReferenceEvaluator(_as_graph(node), opsets={"": operator.opset or 0})
            outputs = [np.asarray(out) for out in evaluator.run(None, feeds)]
            if guard is not None and not guard(inputs, outputs[0]):
                return None
    except Exception:  # Whatever fails here is left to fail, or never to run, in the model.
        return None
    computes = EXACT[operator.kind] is not _MOVABLE
    if computes and any(np.isnan(a).any() for a in (*inputs, *outputs) if a.dtype.kind == "f"):
        return None
    return list(map(WeightAttr.from_numpy, outputs))


def _as_graph(node: Any) -> Any:
    """The evaluator takes a lone node to be of the newest opset."""
    from onnx import GraphProto, ValueInfoProto

    inputs, outputs = (
        [ValueInfoProto(name=n) for n in ns if n] for ns in (node.input, node.output)
    )
    return GraphProto(node=[node], input=inputs, output=outputs)


_run_cached = lru_cache(maxsize=1 << 10)(_run)


def _byte_count(known: Attribute) -> float:
    if not isinstance(known, AnyTensorType) or known.dtype is None or known.shape is None:
        return math.inf
    static = [dim for dim in known.shape if type(dim) is int]
    if len(static) < len(known.shape):
        return math.inf
    return math.prod(static) * DTYPES[known.dtype].bits / 8


def evaluate(
    op: OperatorOp, weights: Sequence[WeightAttr | None], expected: Sequence[Attribute], limit: int
) -> list[WeightAttr] | None:
    """The results, if they have the `expected` static types and take at most `limit` bytes."""
    kind, first = op.kind, weights[0]
    if first is None or (op.opset or 0) < FIRST_OPSET or sum(map(_byte_count, expected)) > limit:
        return None
    wanted = cast("Sequence[AnyTensorType]", expected)
    if kind in RELABELLING:
        shape = cast("tuple[int, ...]", wanted[0].shape)
        is_fit = math.prod(shape) == first.size and first.data.dtype != "string"
        return [WeightAttr(first.data._replace(shape=shape))] if is_fit else None
    given = [weight for weight in weights if weight is not None]
    dtypes = {*(weight.data.dtype for weight in given), *(known.dtype for known in wanted)}
    read = sum(weight.nbytes for weight in given)
    if kind not in EXACT or not dtypes <= EXACT[kind] or read > _MOST_READ:
        return None
    run = _run_cached if max(read, limit) <= _MOST_CACHED_BYTES else _run
    attrs = cast("LiteralAttr | None", op.properties.get("entries"))
    values = run(op.operator.data, attrs, tuple(weights), len(wanted))
    agrees = values and [v.data[:2] for v in values] == [known.data[:2] for known in wanted]
    return values if agrees else None
