"""One form of an ONNX operator, written in the syntax of PyTorch's schemas.

    onnx::Gemm(T A, T B, T? C, *, float alpha=1.0, int transA=0) -> (T Y)

`T?` may be left out, and `T[]` stands for any number of operands. What follows the star is an
attribute, and so is any number or string before it.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from .schema import Argument, Pattern, Schema

ATTRIBUTE_TYPES = {
    "int": "int",
    "bool": "int",
    "float": "float",
    "Scalar": "float",
    "str": "string",
    "Tensor": "tensor",
    "Graph": "graph",
    "SparseTensor": "sparse_tensor",
    "Type": "type_proto",
}
"""What ONNX calls the type of an attribute, by its name in a schema."""

_NEVER_OPERANDS = ATTRIBUTE_TYPES.keys() - {"Tensor"}


class Parameter(NamedTuple):
    """An operand or a result."""

    name: str
    variable: str | None
    """The values of one variable have one type. None for a value whose type is its own."""
    allowed: tuple[str, ...]
    """Its types, such as "f32" and "seq(f32)"; empty if any will do."""
    is_optional: bool
    is_variadic: bool


class AttributeRule(NamedTuple):
    """An attribute. Its type has ONNX's name, such as "ints"."""

    type: str
    is_required: bool
    position: int
    """Its place among the arguments of the schema."""


def _head(pattern: Pattern) -> str:
    return _head(pattern[1]) if pattern[0] in ("?", "[]") else pattern[0]


def _is_list(pattern: Pattern) -> bool:
    return _is_list(pattern[1]) if pattern[0] == "?" else pattern[0] == "[]"


def _parameter(argument: Argument, tags: Collection[str]) -> Parameter:
    """The tag `T:f32|f64` gives the types of a variable. With `~`, its values may differ."""
    head, pattern = _head(argument.pattern), argument.pattern
    tag = next((tag for tag in tags if tag.startswith((f"{head}:", f"{head}~"))), "")
    variable = head if tag.startswith(f"{head}:") else None
    allowed = tuple(tag[len(head) + 1 :].split("|")) if tag else ()
    return Parameter(argument.name, variable, allowed, pattern[0] == "?", _is_list(pattern))


def _fewest(parameters: list[Parameter]) -> int:
    return max((n for n, each in enumerate(parameters, 1) if not each.is_optional), default=0)


def parameter_at(parameters: list[Parameter], index: int) -> Parameter | None:
    if index < len(parameters):
        return parameters[index]
    return parameters[-1] if parameters and parameters[-1].is_variadic else None


class OnnxSchema(Schema):
    """What an ONNX operator takes and gives, from the opset `since` until its next form."""

    def __init__(self, text: str, tags: Collection[str] = ()) -> None:
        super().__init__(text, tags)
        self.operands: list[Parameter] = []
        self.attributes: dict[str, AttributeRule] = {}
        for position, argument in enumerate(self.arguments):
            head, pattern = _head(argument.pattern), argument.pattern
            if head in _NEVER_OPERANDS or (argument.keyword_only and head in ATTRIBUTE_TYPES):
                type_name = ATTRIBUTE_TYPES[head] + "s" * _is_list(pattern)
                is_required = argument.default is None and pattern[0] != "?"
                self.attributes[argument.name] = AttributeRule(type_name, is_required, position)
            else:
                self.operands.append(_parameter(argument, tags))
        self.required_attributes = [n for n, rule in self.attributes.items() if rule.is_required]
        self.results = [_parameter(result, tags) for result in self.returns]
        self.operand_position = {each.name: index for index, each in enumerate(self.operands)}

        pairs = (tag.split("=") for tag in tags if "=" in tag)
        numbers = {key: [int(item) for item in items.split(",")] for key, items in pairs}
        self.is_standard = "since" in numbers
        """Whether it is from the table, rather than from a user."""
        self.since = numbers.get("since", [1])[0]
        implied = [_fewest(self.operands), _fewest(self.results)]
        self.fewest_operands, self.fewest_results = numbers.get("fewest", implied)
        self.result_counts = numbers.get("results")
        """The numbers of results, where not every one up to the most is allowed."""
        self.is_deprecated = "deprecated" in tags
        self.takes_any_attribute = "any_attribute" in tags

    def attribute_default(self, name: str) -> Any:
        """None if the attribute has no default."""
        position = self.attributes[name].position
        return self.default(position) if self.arguments[position].default else None
