"""Writing the ops of torch-mlir, line by line."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ...dialects.core.weights import Weight, pack
from ...dialects.nn import WeightAttr
from .._unwritable import Unwritable
from ._spelling import attribute_text, identifier, quoted, type_text

Typed = tuple[str, str]
"""The name of a value in the text, and its type there."""

_TENSOR = "!torch.vtensor"


def declarations(values: Sequence[Typed]) -> str:
    return ", ".join(f"{name}: {type}" for name, type in values)


def listed(values: Sequence[Typed]) -> tuple[str, str]:
    """The names, and the types."""
    return ", ".join(name for name, _ in values), ", ".join(type for _, type in values)


class Text:
    """The body of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._indent = "    "
        self._count = 0

    def line(self, text: str) -> None:
        self.lines.append(f"{self._indent}{text}\n")

    def fresh(self, type: str) -> Typed:
        self._count += 1
        return f"%{self._count - 1}", type

    def end(self, name: str, values: Sequence[Typed]) -> None:
        self.line(f"{name} {' : '.join(listed(values))}" if values else name)

    def operator(
        self,
        op_type: str,
        operands: Sequence[Typed],
        results: Sequence[Typed],
        attrs: Mapping[str, Any],
        has_regions: bool = False,
    ) -> None:
        (inputs, input_types), (outputs, output_types) = listed(operands), listed(results)
        entries = ", ".join(
            f"{identifier(f'torch.onnx.{name}')} = {attribute_text(value)}"
            for name, value in sorted(attrs.items())
        )
        self.line(
            f"{outputs and f'{outputs} = '}torch.operator {quoted(f'onnx.{op_type}')}({inputs})"
            f"{entries and f' {{{entries}}}'} : ({input_types}) -> "
            f"{output_types if len(results) == 1 else f'({output_types})'}"
            f"{' {' if has_regions else ''}"
        )

    @contextmanager
    def block(self, arguments: Sequence[Typed], closing: str) -> Generator[None]:
        if arguments:
            self.line(f"^bb0({declarations(arguments)}):")
        self._indent += "  "
        yield
        self._indent = self._indent[:-2]
        self.line(closing)

    def apply(self, op_type: str, type: str, *operands: Typed, **attrs: Any) -> Typed:
        self.operator(op_type, operands, [result := self.fresh(type)], attrs)
        return result

    def constant(self, dtype: str, shape: tuple[int, ...], items: Sequence[int]) -> Typed:
        weight = WeightAttr(Weight(dtype, shape, pack(dtype, items)))
        return self.apply("Constant", type_text(weight.type), value=weight)

    def cast(self, value: Typed, type: str) -> Typed:
        """`value` with the given type. MLIR wants equal types where branches or iterations meet."""
        if value[1] == type:
            return value
        if not (value[1].startswith(_TENSOR) and type.startswith(_TENSOR)):
            raise Unwritable(f"a value is {value[1]} on one path and {type} on another")
        cast = self.fresh(type)
        self.line(f"{cast[0]} = torch.tensor_static_info_cast {value[0]} : {value[1]} to {type}")
        return cast

    def reshaped(self, value: Typed, type: str) -> Typed:
        """A count or condition in the given type. It may be a scalar or a vector of one element."""
        if value[1] == type:
            return value
        sizes = [] if "[]" in type else [1]
        return self.apply("Reshape", type, value, self.constant("i64", (len(sizes),), sizes))

    def converted(self, op: str, value: Typed, type: str) -> Typed:
        result = self.fresh(type)
        self.line(f"{result[0]} = torch.aten.{op} {value[0]} : {value[1]} -> {type}")
        return result
