"""Seeded inputs for a model, made from its input types or by varying examples."""

import random
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from ...dialects.core import types
from ...dialects.core.dtypes import DTYPES
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import ops_under
from ...dialects.nn import FuncOp, WeightAttr, constant_of, is_operator
from ...dialects.schemas.kinds import COMPARISONS
from ...transforms.input_layouts import layout_of, own_layouts, union_members
from ...transforms.input_types import stated_types
from .._examples import Example, inputs_of
from .comparison import map_leaves
from .sizes import Sizes, TooLarge

_COMPARISONS = (
    *COMPARISONS,
    "aten::__contains__",
    *(f"onnx::{name}" for name in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")),
)
_LARGEST_THRESHOLD = 100_000
_LARGEST_SIZE = 64


def _thresholds(ops: Iterable[Operation]) -> list[Any]:
    """The constants that these ops compare with: inputs near them take both branches."""
    found: list[Any] = []
    for op in ops:
        for operand in op.operands if is_operator(op, *_COMPARISONS) else ():
            is_list = is_operator(operand.owner, "prim::ListConstruct")
            for part in operand.owner.operands if is_list else [operand]:  # pyright: ignore
                value: Any = constant_of(part)  # pyright: ignore
                if isinstance(value, WeightAttr):
                    value = value.numpy().ravel().tolist() if value.size == 1 else []
                found += value if type(value) is list else [value]
    numbers = [x for x in found if type(x) in (int, float) and abs(x) <= _LARGEST_THRESHOLD]
    return list(dict.fromkeys([*numbers, *(x for x in found if type(x) is str)]))


def _renamed(stated: Mapping[Any, Attribute]) -> dict[Any, Any]:
    """What the stated types make of the model's names for sizes, which other inputs may have."""
    shapes = (
        (getattr(a.type, "shape", None), getattr(t, "shape", None)) for a, t in stated.items()
    )
    pairs: list[Any] = [pair for old, new in shapes for pair in zip(old or (), new or ())]
    return {old: new for old, new in pairs if isinstance(old, str) and new is not None}


class Sampler:
    """Makes up inputs for a function."""

    def __init__(
        self, module: ModuleOp, function: FuncOp, input_types: Sequence[str], seed: int
    ) -> None:
        self._function = function
        stated = stated_types(function, input_types, layouts=True)
        self._renamed = _renamed(stated)
        names = [name for name, _ in inputs_of(function)]
        arguments = function.block.args[len(function.block.args) - len(names) :]
        known = own_layouts(function) | stated
        self._inputs = [(n, known.get(a, a.type), a in stated) for n, a in zip(names, arguments)]
        self._stated = {name for name, _, is_stated in self._inputs if is_stated}
        self._defaults = {**function.info.get("initial", {}), **function.info.get("defaults", {})}
        self._chance, self._numbers = random.Random(seed), np.random.default_rng(abs(seed))
        self._own_thresholds = {
            name: [x for x in _thresholds(use.operation for use in a.uses) if type(x) is not str]
            for name, a in zip(names, arguments)
        }
        thresholds = _thresholds(ops_under(module))
        self._strings = [x for x in thresholds if type(x) is str]
        self._thresholds = [x for x in thresholds if type(x) is not str]
        near = {int(x) + step for x in self._thresholds for step in (-1, 0, 1)}
        self._small = [1, 2, 2, 3, 3, 4, 5, *sorted(x for x in near if 0 < x <= _LARGEST_SIZE)]
        self.sizes = Sizes(self._chance, function.info)
        self._made = self._rank = 0

    def sample(self, apart: Sequence[Hashable] = ()) -> Example:
        """`apart` is one of `sizes.splits()`."""
        self._rank = (2, 1, 2, 3, 2, 4)[self._made % 6]
        self._made += 1
        while True:
            self.sizes.start(self._small, apart)
            try:
                return tuple(self._argument(*each) for each in self._inputs)
            except TooLarge:
                self.sizes.tell(False)

    def lopsided(self) -> Example | None:
        """An example whose open axes are large and unequal, if it has any and they fit."""
        self.sizes.start_lopsided()
        with suppress(TooLarge):
            example = tuple(self._argument(*each) for each in self._inputs)
            return example if self.sizes.has_open_axes else None

    def sample_if_possible(self) -> Example | None:
        with suppress(InputDiagnostic):
            return self.sample()

    def _argument(self, name: str, declared: Attribute, is_stated: bool) -> Any:
        if name in self._defaults and not is_stated and self._chance.random() < 0.6:
            return self._defaults[name]
        try:
            return self._value(declared, name)
        except TypeError:
            if name in self._defaults:
                return self._defaults[name]
            message = f"cannot make up a value for input {name!r}: give --inputs"
            raise InputDiagnostic(message, self._function) from None
        except MemoryError:
            message = f"cannot check: input {name!r} does not fit in memory"
            raise InputDiagnostic(message, self._function) from None

    def vary(self, examples: Sequence[Example], boldly: bool) -> Example:
        """One of the examples with some other values, and the same dtypes and shapes.

        Unless `boldly`, the new values are much like the example's own.
        """
        self._made += 1

        def change(value: Any) -> Any:
            if boldly and self._chance.random() < 0.3:
                return value
            if isinstance(value, np.ndarray):
                array = cast(Any, value)
                # Integers may be indices, so only the example's own are sure to be in range.
                if array.size > 1 and (not boldly or array.dtype.kind in "iuO"):
                    return self._numbers.permuted(array)
                return self._array(array.dtype, array.shape)
            kinds = {kind: declared for declared, kind in types.PYTHON_TYPES.items()}
            return self._value(kinds[type(value)]) if boldly and type(value) in kinds else value

        return map_leaves(change, self._chance.choice(examples))

    def _integer(self, name: str) -> int:
        """What the input itself is compared with, such as a sample rate, comes up most often."""
        pick = self._chance.choice
        for thresholds in filter(None, (self._own_thresholds.get(name), self._thresholds)):
            if pick([True, False]):
                return int(pick(thresholds)) + pick([0, 0, 1, -1])
        return pick([0, 1, 1, 2, 2, 3, 3, 4, 5, -1])

    def _integer_range(self, dtype: Any) -> tuple[int, int]:
        """Mostly one that suits indices and masks. Faults in signs and remainders need more."""
        if self.sizes.is_settled and self._made % 4 == 3:
            return (-9, 10) if dtype.kind == "i" else (0, 256)
        return 0, self._chance.choice([2, 2, 4])

    def _value(self, declared: Attribute, name: str = "") -> Any:
        pick = self._chance.choice
        if isinstance(declared, types.AnyTensorType):
            scalar = DTYPES[declared.dtype or "f32"].numpy or ""
            dtype = np.dtype(getattr(np, scalar, None) or getattr(ml_dtypes, scalar, scalar))
            dims = (None,) * self._rank if declared.shape is None else declared.shape
            if not (is_stated := name in self._stated or name.partition(".")[0] in self._stated):
                dims = [self._renamed.get(dim, dim) for dim in dims]
                is_stated = dims != list(declared.shape or dims)
            return self._array(dtype, self.sizes.shape(name, dims, is_stated), name)
        if isinstance(layout := layout_of(declared), list):
            return [self._value(item, f"{name}.{i}") for i, item in enumerate(layout)]
        if layout is not None:
            return {key: self._value(item, f"{name}.{key}") for key, item in layout.items()}
        if members := union_members(declared):
            return self._value(pick(members), name)
        if isinstance(declared, types.OptionalType):
            return self._value(declared.element, name) if pick([True, True, False]) else None
        if isinstance(declared, types.ListType | types.SequenceType):
            return [self._value(declared.elements[0], name) for _ in range(pick([1, 2, 2, 3]))]
        if isinstance(declared, types.TupleType):
            return tuple(self._value(t, f"{name}.{i}") for i, t in enumerate(declared.elements))
        if isinstance(declared, types.DictType):
            key, item = declared.elements
            return {self._value(key): self._value(item) for _ in range(3)}
        if declared in (types.FLOAT, types.NUMBER):
            return float(self._array(np.dtype(np.float64), ()))
        if declared == types.INT:
            return self._integer(name)
        if declared == types.BOOL:
            return pick([True, False])
        if declared == types.STR:
            return pick([*self._strings, "a", "b"])
        if declared != types.NONE:
            raise TypeError
        return None

    def _array(self, dtype: Any, shape: tuple[int, ...], name: str = "") -> Any:
        pick, numbers = self._chance.choice, self._numbers
        values: Any
        if dtype.kind == "b":
            values = numbers.random(shape) < pick([0.5, 0.5, 0.1, 0.9])
        elif dtype.kind == "O":
            values = numbers.choice([*self._strings, "a", "b"], shape).tolist()
        elif dtype.kind in "iu":
            values = np.full(shape, self._integer(name))
            if values.size != 1:
                values = numbers.integers(*self._integer_range(dtype), shape)
        elif self._made % 4 == 2:  # In the domain of logarithms, roots and their like.
            values = numbers.uniform(0.1, 1, shape)
        elif self._made <= 4:
            values = numbers.standard_normal(shape)
        else:
            centre = pick([0, 0, 0, 1, -1, pick([0, *self._thresholds])])
            values = numbers.standard_normal(shape) * pick([1, 1, 1, 0.1, 10]) + centre
        if dtype.kind == "c":
            values = values + 1j * numbers.standard_normal(shape)
        with np.errstate(all="ignore"):
            return np.asarray(values).astype(dtype)
