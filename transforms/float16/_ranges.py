"""The units whose numbers float16 cannot hold.

Nothing is known of the data, so this follows the numbers that the model itself brings in: its
constants, the integers that it casts, and the results of a few operators.
"""

from collections import OrderedDict
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.ir import SSAValue, Use

from ...analysis.facts.flow import Facts
from ...dialects.nn import FuncOp, OperatorOp, WeightAttr, is_operator
from ..interface import inputs_by_name
from . import _operators as operators
from ._units import Unit, Units

_LARGEST = 2.0**15
"""Half the range, so that a mask of this size can still be added to a score."""
_SMALLEST = 2.0**-14
"""Below this, float16 loses digits."""
_LAST_EXACT = 2048
"""Above this, float16 skips whole numbers."""
_MOST_SETTINGS = 8
"""A longer constant is taken for weights, of which a few may be near zero and not matter."""
_LEAST_EPSILON = 2.0**-17
"""A smaller one does not hide the rounding of a tiny variance."""
_VARIANCE = 4
"""The position of that operand of a batch norm."""
_WIDE_INTEGERS = ("i16", "u16", "i32", "u32", "i64", "u64")


class Extent(IntEnum):
    """How a value may leave float16. A later one lasts longer."""

    FITS = 0
    WIDE = 1
    """A sum, or a number with an epsilon for a floor. It lasts until it meets other data."""
    WHOLE = 2
    """Computed from integers, such as sizes and positions. It lasts until it meets data."""
    TINY = 3
    HUGE = 4


class _Company(NamedTuple):
    """What is among the operands of a unit."""

    computed: set[Extent]
    """The extents of those that are no constants."""
    has_larger: bool
    """One that is not tiny."""


def _extent_of(array: Any, each_matters: bool) -> Extent:
    sizes = np.abs(array[np.isfinite(array) & (array != 0)])
    if not sizes.size:
        return Extent.FITS
    if sizes.max() > _LARGEST:
        return Extent.HUGE
    if sizes.max() > _LAST_EXACT and (sizes % 1 == 0).all() and (sizes.astype("f2") != sizes).any():
        return Extent.WHOLE
    is_tiny = (sizes.min() if each_matters else sizes.max()) < _SMALLEST
    return Extent.TINY if is_tiny else Extent.FITS


def _attribute_extent(op: OperatorOp) -> Extent:
    """For the attributes that become elements."""
    if op.kind == "onnx::Clip":
        bounds = np.array([op.attrs.get("min", 0.0), op.attrs.get("max", 0.0)])
        is_floor = ((bounds != 0) & (np.abs(bounds) < _SMALLEST)).any()
        return Extent.WIDE if is_floor else Extent.FITS
    value = op.attrs.get("value")
    if op.kind not in ("onnx::ConstantOfShape", "onnx::Pad") or value is None:
        return Extent.FITS
    return _extent_of(value.numpy() if isinstance(value, WeightAttr) else np.array([value]), True)


def _is_steep(use: Use) -> bool:
    """Whether one tiny element of this operand matters."""
    if is_operator(op := use.operation, "onnx::BatchNormalization"):
        return use.index == _VARIANCE and op.attribute("epsilon") < _LEAST_EPSILON
    return is_operator(op, *operators.STEEP_AT_ZERO)


class _Extents:
    """Follows extents forwards, until no more change."""

    def __init__(self, func: FuncOp, units: Units, facts: Facts) -> None:
        self._units, self._facts = units, facts
        defaults = func.info.get("defaults", {})
        self._defaults = {value: defaults.get(name) for name, value in inputs_by_name(func).items()}
        self._of_constants: dict[SSAValue, Extent] = {}
        self._of_results: dict[SSAValue, Extent] = {}
        self.pinned: set[Unit] = set()
        pending = OrderedDict.fromkeys(units.all)
        while pending:
            unit, _ = pending.popitem(last=False)
            extent = self._visit(unit)
            for value in unit.outputs:
                if extent > self._of_results.get(value, Extent.FITS):
                    self._of_results[value] = extent
                    pending.update(dict.fromkeys(filter(None, units.takers(value))))

    def _constant(self, value: SSAValue) -> WeightAttr | None:
        content = self._defaults.get(value) or self._facts.content_of(value)
        is_float = type(content) is WeightAttr and content.data.dtype in ("f32", "f64")
        return cast(WeightAttr, content) if is_float else None

    def of(self, value: SSAValue) -> Extent:
        if (weight := self._constant(value)) is None:
            return self._of_results.get(value, Extent.FITS)
        if value not in self._of_constants:
            each_matters = weight.size <= _MOST_SETTINGS or any(map(_is_steep, value.uses))
            self._of_constants[value] = _extent_of(weight.numpy(), each_matters)
        return self._of_constants[value]

    def _is_square_for_variance(self, op: OperatorOp) -> bool:
        is_square = op.kind == "onnx::Pow" or (op.kind == "onnx::Mul" and len({*op.operands}) == 1)
        users = (use.operation for use in op.results[0].uses)
        return is_square and any(is_operator(user, *operators.REDUCING) for user in users)

    def _own_extent(self, unit: Unit) -> Extent:
        """What a unit brings in, whatever floats it is given."""
        op = unit.op
        if op.regions:
            # A number that a loop carries is a counter or a sum, which would stop growing.
            is_number = self._facts.shape_of(unit.outputs[0]) in ((), (1,))
            return Extent.WIDE if is_number and len(unit.outputs) == 2 else Extent.FITS
        assert type(op) is OperatorOp
        if op.kind in ("onnx::Cast", "onnx::CastLike") and unit.outputs:
            if self._constant(op.results[0]):
                return self.of(op.results[0])
            is_whole = self._units.type_of(op.operands[0]) in _WIDE_INTEGERS
            return Extent.WHOLE if is_whole else self.of(op.operands[0])
        if op.kind in operators.WIDENING or self._is_square_for_variance(op):
            return Extent.WHOLE if op.kind == "onnx::Range" else Extent.WIDE
        return _attribute_extent(op)

    def _is_layer(self, unit: Unit) -> bool:
        """An outer product, as of positions and frequencies, is only a multiplication."""
        if unit.kind == "onnx::MatMul":
            return (self._facts.shape_of(unit.op.operands[0]) or ())[-1:] != (1,)
        return unit.kind in operators.LAYERS

    def _is_bound(self, unit: Unit, value: SSAValue) -> bool:
        """Whether a huge constant only stands for "no limit"."""
        if unit.kind == "onnx::Clip":
            return value is not unit.op.operands[0]
        if unit.kind not in ("onnx::Min", "onnx::Max") or not (weight := self._constant(value)):
            return False
        return bool((weight.numpy() > 0).all()) == (unit.kind == "onnx::Min")

    def _passed_on(self, unit: Unit, value: SSAValue, beside: _Company) -> Extent:
        """The extent that one operand gives to the results."""
        extent, kind = self.of(value), unit.kind
        is_divisor = kind in ("onnx::Div", "onnx::Reciprocal") and value is unit.op.operands[-1]
        if kind in operators.BOUNDED or (extent is Extent.HUGE and self._is_bound(unit, value)):
            return Extent.FITS
        if kind == "onnx::BatchNormalization" and value is unit.op.operands[-1]:
            return Extent.FITS  # The variance only undoes the scale of the data.
        if extent is Extent.HUGE:
            return Extent.TINY if is_divisor else extent
        if self._is_layer(unit):
            return extent if extent is Extent.TINY and self._constant(value) else Extent.FITS
        if extent is Extent.TINY:
            is_floor = beside.has_larger and kind not in operators.SCALING
            return Extent.HUGE if is_divisor else Extent.WIDE if is_floor else extent
        if extent is Extent.WHOLE and kind == "onnx::Sqrt":
            return Extent.FITS
        meets_data = any(other < extent for other in beside.computed)
        if not meets_data or unit.op.regions:
            return extent
        return Extent.WIDE if extent is Extent.WHOLE and not is_divisor else Extent.FITS

    def _visit(self, unit: Unit) -> Extent:
        """Pin a unit if it needs that, and give the extent of its results."""
        values = [use.value for use in unit.inputs]
        if unit.kind == "onnx::CastLike":
            values = []
        own, given = self._own_extent(unit), list(map(self.of, values))
        worst = max([own, *given, *map(self.of, filter(self._constant, unit.outputs))])
        if worst > (Extent.WIDE if self._is_layer(unit) else Extent.FITS):
            self.pinned.add(unit)
        beside = _Company(
            {extent for value, extent in zip(values, given) if not self._constant(value)},
            any(extent is not Extent.TINY for extent in given),
        )
        return max([own, *(self._passed_on(unit, value, beside) for value in values)])

    def scaled_down(self) -> Iterable[SSAValue]:
        """What is multiplied by a tiny constant, or divided by a huge one, is likely huge."""
        for unit in self.pinned:
            factor = {"onnx::Mul": Extent.TINY, "onnx::Div": Extent.HUGE}.get(unit.kind)
            values = [use.value for use in unit.inputs]
            if any(self._constant(value) and self.of(value) is factor for value in values):
                yield from values


def _deciding_values(units: Units) -> Iterable[SSAValue]:
    """The floats that become sizes, positions or text."""
    for unit in units.all:
        op = unit.op
        if type(op) is not OperatorOp:
            continue
        yield from filter(None, map(op.argument, operators.EXACT_OPERANDS.get(op.kind, ())))
        is_cast = op.kind in ("onnx::Cast", "onnx::CastLike")
        if is_cast and units.type_of(op.results[0]) in (*_WIDE_INTEGERS, "string"):
            yield op.operands[0]


def units_out_of_range(func: FuncOp, units: Units, facts: Facts) -> set[Unit]:
    extents, exact = _Extents(func, units, facts), set[Unit]()
    pending = [*_deciding_values(units), *extents.scaled_down()]
    while pending:
        unit = units.maker.get(pending.pop())
        if unit and unit not in exact and unit.kind in operators.ARITHMETIC:
            exact.add(unit)
            pending += [use.value for use in unit.inputs]
    return extents.pinned | exact
