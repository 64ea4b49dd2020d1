"""The table of lowerings, and how a call finds its own.

A built-in lowering is `function(g, first, ...)`. Its first parameter takes the first argument,
and the others take the arguments of the same names in PyTorch's schema. The annotations say what
it handles: `dim: int` is a constant, and `index: Int` may be computed at run time. An argument
that it has no parameter for must have its default value. A keyword gains a `_`, as in `from_`.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from keyword import iskeyword
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

from ...analysis.facts.torch import scalars
from ...analysis.facts.torch.arguments import is_list
from ...dialects.nn import NOT_CONSTANT, OperatorOp
from ...dialects.schemas import Schema
from ...dialects.schemas.schema import Pattern
from ._arithmetic import Scalar, equal, from_start
from ._builder import Builder
from ._control import branch
from ._symbolic import Complex, Maybe, Quantized, Sequences, Vector
from ._tensor import Refusal, Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

_NO_BEARING_ON_VALUES = frozenset(
    """
    device pin_memory memory_format non_blocking copy requires_grad implicit generator benchmark
    deterministic cudnn_enable cudnn_enabled allow_tf32 sparse_grad scale_grad_by_freq sparse
    compute_mode path assume_unique
    """.split()  # noqa: SIM905
)
_PLAIN_RESULTS: dict[Pattern, type] = {
    ("Scalar",): float,
    **{(kind.__name__,): kind for kind in (bool, int, float, str)},
}
_STRIDED = 0
_ADD_AN_AXIS = ("aten::unsqueeze", "aten::unsqueeze_copy", "aten::stack", "aten::diag_embed")
_AXES = ("dim", "dim0", "dim1", "dim2", "start_dim", "end_dim", "dimension")


class NoLowering(Refusal):
    """The table has nothing for this operator."""


class _Mismatch(Refusal):
    """The arguments do not fit a lowering's parameters, though they may fit another's."""

    def __init__(self, message: str, position: int = -1):
        super().__init__(message)
        self.position = position


def _fits(value: Any, annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin is UnionType:
        return any(_fits(value, option) for option in get_args(annotation))
    if origin is not None:
        item = get_args(annotation)[-1]
        if type(value) is not origin:
            return False
        return origin is not list or item is Any or all(_fits(each, item) for each in value)
    if annotation in (bool, int, float):
        return isinstance(value, int | annotation)
    return annotation is Any or isinstance(value, annotation or type(None))


def _is_default(schema: Schema, position: int, value: Any) -> bool:
    argument = schema.arguments[position]
    if argument.name in _NO_BEARING_ON_VALUES or (argument.name, value) == ("layout", _STRIDED):
        return True
    return argument.default is not None and value == schema.default(position)


def _fault(value: Any) -> str:
    parts = value if is_list(value) else [value]
    if any(isinstance(part, Complex) for part in parts):
        return "is complex, which is not supported"
    if any(isinstance(part, Quantized) for part in parts):
        return "is quantized, which is not supported"
    if any(isinstance(part, Scalar | Vector | Sequences | Maybe) for part in parts):
        return "must be known at conversion time"
    if value is None:
        return "is None, which is not supported"
    return "has a type that is not supported"


class Lowering:
    """A built-in lowering: its function, and the options that it was registered with."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]):
        self.function = function
        self.options = options

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        found = list(inspect.signature(self.function).parameters.items())[1:]
        return {name: parameter for name, parameter in found if name not in self.options}

    def bind(self, schema: Schema, arguments: Sequence[Any]) -> dict[str, Any]:
        parameters = self.parameters
        names = [a.name + "_" * iskeyword(a.name) for a in schema.arguments]
        if names and parameters and not any(name == next(iter(parameters)) for name in names[1:]):
            names[0] = next(iter(parameters))
        bound = dict(self.options)
        for position, (name, value) in enumerate(zip(names, arguments)):
            shown = schema.arguments[position].name
            if name not in parameters:
                if not _is_default(schema, position, value):
                    raise _Mismatch(f"only the default of `{shown}` is supported", position)
            elif _fits(value, parameters[name].annotation):
                bound[name] = value
            else:
                raise _Mismatch(f"`{shown}` {_fault(value)}", position)
        for name, parameter in parameters.items():
            if name not in bound and parameter.default is parameter.empty:
                raise _Mismatch(f"the overload {schema.text} is not supported")
        return bound


BUILT_IN: dict[str, list[Lowering]] = {}
"""By `kind.overload` or by kind. The first one that fits the arguments is used."""

CUSTOM: dict[str, Callable[..., Any]] = {}


def _qualified(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


def lowers(names: str, **options: Any) -> Callable[[_Function], _Function]:
    """Register a built-in lowering, which is given `options` as keyword arguments."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            BUILT_IN.setdefault(_qualified(name), []).append(Lowering(function, options))
        return function

    return register


def lowering(*kinds: str) -> Callable[[_Function], _Function]:
    """Register `function(g, *operands)` as the lowering of these operators.

    A kind is a name such as `"my::scale"`, with or without an overload. The function takes a
    `Builder` and one value for each operand, and returns the result, or a tuple of them. It
    replaces any earlier lowering of the same operator.
    """

    def register(function: _Function) -> _Function:
        CUSTOM.update(dict.fromkeys(kinds, function))
        return function

    return register


def custom_lowering(op: OperatorOp) -> Callable[..., Any] | None:
    return CUSTOM.get(f"{op.kind}.{op.operator.data.overload}") or CUSTOM.get(op.kind)


def candidates(schema: Schema) -> list[Lowering]:
    return BUILT_IN.get(f"{schema.kind}.{schema.overload}") or BUILT_IN.get(schema.kind) or []


def _by_cases(g: Builder, schema: Schema, arguments: Sequence[Any], position: int) -> Any:
    """Branch on an argument that has few possible values, so that each side has a constant."""
    value, before, after = arguments[position], arguments[:position], arguments[position + 1 :]

    if is_list(value) and len(value) == 1 and schema.arguments[position].name == "dim":
        value = value[0]  # Lowerings take an axis for a list of one.

    def given(constant: Any) -> Callable[[], Any]:
        return lambda: call(g, schema, [*before, constant, *after])

    def among(dim: Any, axes: range) -> Any:
        if len(axes) == 1:
            return given(axes[0])()
        return branch(g, equal(dim, axes[0]), given(axes[0]), lambda: among(dim, axes[1:]))

    if isinstance(value, Maybe):
        return branch(g, value.present, given(value.value), given(None))
    if isinstance(value, Scalar) and value.kind is bool:
        return branch(g, value, given(True), given(False))
    items = [item for x in arguments for item in (x if is_list(x) else [x])]
    tensors = [item for item in items if isinstance(item, Tensor)]
    if not (isinstance(value, Scalar) and schema.arguments[position].name in _AXES and tensors):
        return NotImplemented
    ranks = {max(x.ndim + (schema.kind in _ADD_AN_AXIS), 1) for x in tensors}
    rank = max(ranks)
    if len(ranks) == 1:
        return among(from_start(value, rank), range(rank))
    return among(value, range(-rank, rank))


def call(g: Builder, schema: Schema, arguments: Sequence[Any]) -> Any:
    """Emit a PyTorch operator, unless its result is a constant."""
    if schema.kind in scalars.KINDS and (plain := _PLAIN_RESULTS.get(schema.returns[0].pattern)):
        folded = scalars.evaluate(schema.kind, arguments, plain)
        if folded is not NOT_CONSTANT:
            return folded
    worst: _Mismatch | None = None
    for candidate in candidates(schema):
        try:
            bound = candidate.bind(schema, arguments)
        except _Mismatch as mismatch:
            worst = mismatch if worst is None or mismatch.position > worst.position else worst
        else:
            return candidate.function(g, **bound)
    if worst is None:
        raise NoLowering
    if worst.position >= 0:
        result = _by_cases(g, schema, arguments, worst.position)
        if result is not NotImplemented:
            return result
    raise Refusal(str(worst))
