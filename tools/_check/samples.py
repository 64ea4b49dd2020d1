"""Seeded inputs for a model, made from its input types or by varying examples."""

import random
from collections.abc import Sequence
from typing import Any, cast

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.dtypes import DTYPES
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import ops_under
from ...dialects.nn import WeightAttr, constant_of, is_operator
from ...dialects.schemas.kinds import COMPARISONS
from ...transforms.input_types import stated_types
from .._examples import Example, entry_of, inputs_of
from .comparison import map_leaves

_COMPARISONS = (
    *COMPARISONS,
    "aten::__contains__",
    *(f"onnx::{name}" for name in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")),
)
_LARGEST_THRESHOLD = 100_000
_LARGEST_SIZE = 64


def _thresholds(module: ModuleOp) -> list[Any]:
    """The constants that the model compares with: inputs near them take both branches."""
    found: list[Any] = []
    for op in ops_under(module):
        for operand in op.operands if is_operator(op, *_COMPARISONS) else ():
            is_list = is_operator(operand.owner, "prim::ListConstruct")
            for part in operand.owner.operands if is_list else [operand]:  # pyright: ignore
                value: Any = constant_of(part)  # pyright: ignore
                if isinstance(value, WeightAttr):
                    value = value.numpy().ravel().tolist() if value.size == 1 else []
                found += value if type(value) is list else [value]
    numbers = [x for x in found if type(x) in (int, float) and abs(x) <= _LARGEST_THRESHOLD]
    return list(dict.fromkeys([*numbers, *(x for x in found if type(x) is str)]))


class Sampler:
    """Makes up inputs for a module's entry function."""

    def __init__(self, module: ModuleOp, input_types: Sequence[str], seed: int) -> None:
        self._function = function = entry_of(module)
        stated = stated_types(function, input_types)
        names = [name for name, _ in inputs_of(function)]
        arguments = function.block.args[len(function.block.args) - len(names) :]
        self._inputs = [(n, stated.get(a, a.type), a in stated) for n, a in zip(names, arguments)]
        self._defaults = {**function.info.get("initial", {}), **function.info.get("defaults", {})}
        self._chance, self._numbers = random.Random(seed), np.random.default_rng(abs(seed))
        thresholds = _thresholds(module)
        self._strings = [x for x in thresholds if type(x) is str]
        self._thresholds = [x for x in thresholds if type(x) is not str]
        self._sizes: dict[Any, int] = {}
        self._made = self._rank = 0

    def sample(self) -> Example:
        self._rank = (2, 1, 2, 3, 2, 4)[self._made % 6]
        # Sizes that are all equal suit the most models, and different ones show the most faults.
        self._sizes = {None: self._size()} if self._made % 4 else {}
        self._made += 1
        example: list[Any] = []
        for name, declared, is_stated in self._inputs:
            if name in self._defaults and not is_stated and self._chance.random() < 0.6:
                example.append(self._defaults[name])
                continue
            try:
                example.append(self._value(declared))
            except TypeError:
                if name not in self._defaults:
                    message = f"cannot make up a value for input {name!r}: give --inputs"
                    raise InputDiagnostic(message, self._function) from None
                example.append(self._defaults[name])
        return tuple(example)

    def vary(self, examples: Sequence[Example]) -> Example:
        """One of the examples with some other values, and the same dtypes and shapes."""

        def change(value: Any) -> Any:
            if self._chance.random() < 0.3:
                return value
            if isinstance(value, np.ndarray):
                array = cast(Any, value)
                # Integers may be indices, so only the example's own are sure to be in range.
                if array.dtype.kind in "iuO" and array.size > 1:
                    return self._numbers.permuted(array)
                return self._array(array.dtype, array.shape)
            kinds = {kind: declared for declared, kind in types.PYTHON_TYPES.items()}
            return self._value(kinds[type(value)]) if type(value) in kinds else value

        return map_leaves(change, self._chance.choice(examples))

    def _size(self) -> int:
        size = self._integer()
        return size if 0 < size <= _LARGEST_SIZE else self._chance.randint(2, 4)

    def _integer(self) -> int:
        pick = self._chance.choice
        if self._thresholds and pick([True, False]):
            return int(pick(self._thresholds)) + pick([0, 0, 1, -1])
        return pick([0, 1, 1, 2, 2, 3, 3, 4, 5, -1])

    def _dim(self, dim: int | str | None) -> int:
        if isinstance(dim, int) and dim >= 0:
            return dim
        size = self._sizes.get(None) or self._size()
        return self._sizes.setdefault(dim, size) if isinstance(dim, str) else size

    def _value(self, declared: Attribute) -> Any:
        pick = self._chance.choice
        if isinstance(declared, types.AnyTensorType):
            name = DTYPES[declared.dtype or "f32"].numpy or ""
            dims = (None,) * self._rank if declared.shape is None else declared.shape
            dtype = np.dtype(getattr(np, name, None) or getattr(ml_dtypes, name, name))
            return self._array(dtype, tuple(map(self._dim, dims)))
        if isinstance(declared, types.OptionalType):
            return self._value(declared.element) if pick([True, True, False]) else None
        if isinstance(declared, types.ListType | types.SequenceType):
            return [self._value(declared.elements[0]) for _ in range(pick([1, 2, 2, 3]))]
        if isinstance(declared, types.TupleType):
            return tuple(map(self._value, declared.elements))
        if isinstance(declared, types.DictType):
            key, item = declared.elements
            return {self._value(key): self._value(item) for _ in range(3)}
        if declared in (types.FLOAT, types.NUMBER):
            return float(self._array(np.dtype(np.float64), ()))
        if declared == types.INT:
            return self._integer()
        if declared == types.BOOL:
            return pick([True, False])
        if declared == types.STR:
            return pick([*self._strings, "a", "b"])
        if declared != types.NONE:
            raise TypeError
        return None

    def _array(self, dtype: Any, shape: tuple[int, ...]) -> Any:
        pick, numbers = self._chance.choice, self._numbers
        values: Any
        if dtype.kind == "b":
            values = numbers.random(shape) < pick([0.5, 0.5, 0.1, 0.9])
        elif dtype.kind == "O":
            values = numbers.choice([*self._strings, "a", "b"], shape).tolist()
        elif dtype.kind in "iu":
            is_scalar = all(size == 1 for size in shape)
            values = np.full(shape, self._integer())
            values = values if is_scalar else numbers.integers(0, pick([2, 2, 4]), shape)
        else:
            centre = pick([0, 0, 0, 1, -1, pick([0, *self._thresholds])])
            values = numbers.standard_normal(shape) * pick([1, 1, 1, 0.1, 10]) + centre
            if dtype.kind == "c":
                values = values + 1j * numbers.standard_normal(shape)
        with np.errstate(all="ignore"):
            return np.asarray(values).astype(dtype)
