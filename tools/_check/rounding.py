"""How far rounding alone moves the original: it is run again in other ways, called trials.

One trial is in a wider dtype. In the others its numbers are shaken by a few ulps. Those come in
pairs with opposite noise, so a value on the edge of a kink moves in one of the two.
"""

from collections.abc import Collection, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.core.dtypes import BY_ONNX_CODE, BY_TORCH_CODE, DTYPES
from ...dialects.core.literals import literal
from ...dialects.editing import copy_module, ops_under, retype
from ...dialects.formats.torchscript.stored_objects import StoredTensor, root_object, walk
from ...dialects.nn import (
    ConstantOp,
    FuncOp,
    InitializerOp,
    OperatorOp,
    TensorType,
    WeightAttr,
    constant_of,
    tensor,
)
from .comparison import Band, distance, epsilon, is_float, magnitudes, map_leaves
from .onnx_runner import OnnxRunner
from .runs import Invocation, Outcome

TRIALS = 12
_NARROWEST_FIRST = ("bf16", "f16", "f32")
_DTYPE_KEYS = ("to", "dtype")
_JUMP = 0.1
"""A move by this share of a tensor's largest magnitude is a choice that went another way."""
_QUANTIZED_NOISE = 1e-4
"""Enough to send some values to the next step of 8 bits, as rounding does to a rare one."""


def _dtypes_named(op: OperatorOp) -> list[Any]:
    if op.opset is not None:
        codes = (op.attrs.get(key) for key in _DTYPE_KEYS)
        return [BY_ONNX_CODE.get(code) for code in codes if type(code) is int]
    arguments = op.schema.arguments if op.schema else ()
    codes = (constant_of(v) for v, given in zip(op.operands, arguments) if given.name == "dtype")
    return [BY_TORCH_CODE.get(code) for code in codes if type(code) is int]


def _narrowest(names: Collection[object]) -> str:
    candidates = (DTYPES[name].numpy for name in _NARROWEST_FIRST)
    return next((name for name in candidates if name and name in names), "float64")


def narrowest_float(module: ModuleOp) -> str:
    """The narrowest float among a model's types and weights, and what it casts to."""
    found: set[Any] = set()
    for op in ops_under(module):
        found.update(getattr(result.type, "dtype", None) for result in op.results)
        if type(op) is OperatorOp:
            found.update(dtype.name for dtype in _dtypes_named(op) if dtype)
        elif isinstance(op, ConstantOp | InitializerOp) and isinstance(op.value, WeightAttr):
            found.add(op.value.data.dtype)
    for _, stored in walk(root_object(module)):
        if isinstance(stored, StoredTensor):
            found.add(stored.storage.weight.data.dtype)
    return _narrowest({DTYPES[name].numpy for name in found if name in DTYPES})


def narrowest_with(arguments: Any, narrowest: str) -> str:
    """The narrowest float in a call of a model whose own is `narrowest`."""
    names = {narrowest}
    map_leaves(lambda leaf: names.add(str(getattr(leaf, "dtype", ""))), arguments)
    return _narrowest(names)


def is_quantized(module: ModuleOp) -> bool:
    return any(type(op) is OperatorOp and "quant" in op.kind.lower() for op in ops_under(module))


class Shaker:
    """The noise of one trial."""

    def __init__(self, trial: int, narrowest: str, quantized: bool) -> None:
        self.trial = trial
        self.numbers = np.random.default_rng(trial // 2)
        size = epsilon(narrowest) * (1 if narrowest.endswith("16") else 16)
        self._size = max(size, _QUANTIZED_NOISE * quantized) * (-1) ** trial

    def factors(self, shape: Sequence[int]) -> Any:
        return 1 + self._size * self.numbers.choice([-1.0, 1.0], tuple(shape))

    def shaken(self, value: Any) -> Any:
        """Whole numbers stay: they are exact, and may be masks or counts."""
        if not isinstance(value, np.ndarray) or not is_float(array := cast(Any, value)):
            return cast(Any, value)
        with np.errstate(all="ignore"):
            moved = np.asarray(array * self.factors(array.shape)).astype(array.dtype)
            return np.where(array.real.astype(np.float64) % 1 == 0, array, moved)


class ShakenOnnx(OnnxRunner):
    """An ONNX model with shaken weights, which shakes its inputs too."""

    def __init__(self, module: ModuleOp, libraries: Sequence[str], shaker: Shaker) -> None:
        self._shaker = shaker
        module = copy_module(module)
        for op in ops_under(module):
            weight = op.value if isinstance(op, ConstantOp | InitializerOp) else None
            # A short vector may hold scales or bounds, which decide shapes.
            is_weight = isinstance(weight, WeightAttr) and weight.size > 8
            if is_weight and weight and weight.data.dtype in (*_NARROWEST_FIRST, "f64"):
                shaken = WeightAttr.from_numpy(shaker.shaken(weight.numpy()))
                op.properties["literal"] = literal(shaken)
        super().__init__(module, libraries)

    def run(self, call: Invocation) -> Outcome:
        return super().run(call._replace(arguments=map_leaves(self._shaker.shaken, call.arguments)))


class WideOnnx(OnnxRunner):
    """An ONNX model with its narrowest float made wider. onnxruntime may lack a kernel for that."""

    def __init__(self, module: ModuleOp, libraries: Sequence[str], narrowest: str) -> None:
        self._old = next(dtype for dtype in DTYPES.values() if dtype.numpy == narrowest)
        self._new = DTYPES["f32" if self._old.bits == 16 else "f64"]
        module = copy_module(module)
        values: list[SSAValue] = []
        for op in ops_under(module):
            values += [*op.results, *(a for region in op.regions for a in region.block.args)]
            if isinstance(op, ConstantOp | InitializerOp):
                op.properties["literal"] = literal(self._wider(op.value))
            elif type(op) is FuncOp and "output_types" in op.info:
                op.info = {**op.info, "output_types": self._wider(op.info["output_types"])}
        retype({value: self._wider(value.type) for value in values})
        for op in ops_under(module):
            if type(op) is OperatorOp and not op.regions and op.attrs:
                attrs = self._wider(dict(op.attrs))
                attrs |= {k: self._new.onnx for k in _DTYPE_KEYS if attrs.get(k) == self._old.onnx}
                wide = OperatorOp(op.kind, op.operands, op.result_types, attrs, opset=op.opset)
                Rewriter.replace_op(op, wide)
        super().__init__(module, libraries)

    def _wider(self, value: Any) -> Any:
        def change(leaf: Any) -> Any:
            if isinstance(leaf, TensorType) and leaf.dtype == self._old.name:
                return tensor(self._new.name, leaf.shape)
            if isinstance(leaf, WeightAttr) and leaf.data.dtype == self._old.name:
                return WeightAttr.from_numpy(change(leaf.numpy()))
            array = cast(Any, leaf)
            is_narrow = hasattr(array, "astype") and str(array.dtype) == self._old.numpy
            return array.astype(self._new.numpy) if is_narrow else array

        return map_leaves(change, value)

    def run(self, call: Invocation) -> Outcome:
        return super().run(call._replace(arguments=self._wider(call.arguments)))


def _is_numbers(value: Any) -> bool:
    items = cast("list[Any]", value) if type(value) is list else [value]
    return bool(items) and all(type(item) in (bool, int, float, complex) for item in items)


def _is_reshuffled(array: Any, spread: Any) -> bool:
    """Whether most elements jumped, as when rounding decides a ranking. The rest were lucky."""
    least = _JUMP * magnitudes(array).max(initial=0) if is_float(array) else 0
    return 2 * np.count_nonzero(spread > least) > array.size


def widened(expected: Any, other: Any) -> Any:
    """`expected`, with a `Band` wherever `other`, the same value in a trial, has moved."""
    value, spread = (expected.value, expected.spread) if type(expected) is Band else (expected, 0)
    kind: Any = value.__class__
    if spread is None or kind is not type(other):
        return Band(value, None)
    if kind is np.ndarray or _is_numbers(value):
        a, b = np.asarray(value), np.asarray(other)
        if a.shape != b.shape or (a.dtype != b.dtype and not (is_float(a) and is_float(b))):
            return Band(value, None)
        spread = np.maximum(spread, distance(a, b.astype(a.dtype)))
        if _is_reshuffled(a, spread):
            spread = np.full_like(spread, spread.max())
        return Band(value, spread) if spread.any() else value
    if kind is dict and list(value) == list(other):
        return {key: widened(item, other[key]) for key, item in value.items()}
    if kind in (list, tuple) and len(value) == len(other):
        return cast(Any, kind)(map(widened, value, other))
    return value if kind not in (dict, list, tuple) and value == other else Band(value, None)
