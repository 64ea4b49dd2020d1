"""The arguments and the result of the method, nested as they were in Python."""

from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.ir import Attribute, Block, SSAValue

from ...analysis.facts import sizes
from ...analysis.facts.lattice import map_sizes
from ...dialects.core import types
from ...dialects.names import UNDERSCORED, Namespace
from ...dialects.nn import NOT_CONSTANT, ConstantOp
from ._builder import BodyBuilder, bare, item_type
from .nesting import Nest
from .program import FlatProgram, Value

_UNBOUNDED = sizes.LARGEST - 1


def _leaf_type(leaf: Value) -> Attribute:
    """A computed size is named by its text."""
    if leaf.constant is not NOT_CONSTANT:
        return ConstantOp(leaf.constant).result.type
    return map_sizes(leaf.type, lambda dim: str(dim) if isinstance(dim, str) else dim)


def _container_type(nest: Nest, items: Sequence[Attribute]) -> Attribute:
    if nest.kind is tuple:
        return types.composite(types.TupleType, tuple(items), nest.keys)
    if nest.kind is list:
        return types.list_of(item_type(items))
    return types.dict_of(ConstantOp((*nest.keys, "")[0]).result.type, item_type(items))


def _type(nest: Nest, leaves: Any) -> Attribute:
    """`leaves` is what `nest.filled` gives."""
    if nest.kind is None:
        return _leaf_type(leaves)
    return _container_type(nest, list(map(_type, nest.parts, nest.items_of(leaves))))


def _has_layout(nest: Nest) -> bool:
    """Whether its type leaves a length or the keys open."""
    return nest.kind in (list, dict) or any(map(_has_layout, nest.parts))


def _require_constant(b: BodyBuilder, value: SSAValue, leaf: Value) -> None:
    constant = leaf.constant
    if constant is not None and constant == constant:  # NaN equals nothing.
        message = f"{leaf.name} must be {constant!r}, as when the model was exported"
        is_same = b.op("aten::eq", value, constant, type=types.BOOL)
        b.multiple("aten::_assert_scalar", [is_same, message], [])


def _unpacked(
    b: BodyBuilder, nest: Nest, leaves: Any, value: SSAValue
) -> Iterator[tuple[str, Any]]:
    """What stands for each input of the graph, by its name."""
    declared = _type(nest, leaves)
    if declared != types.NONE and bare(value.type) != bare(declared):
        value = b.op("prim::unchecked_cast", value, type=declared)
    if nest.kind is None:
        if leaves.constant is not NOT_CONSTANT:
            _require_constant(b, value, leaves)
        b.recorded_dtypes[value] = getattr(declared, "dtype", None)
        yield leaves.name, value if leaves.constant is NOT_CONSTANT else leaves.constant
        return
    assert isinstance(declared, types.CompositeType)
    if nest.kind is dict:
        items = [b.op("aten::__getitem__", value, key, type=declared.element) for key in nest.keys]
    elif not nest.parts:
        return
    elif nest.kind is list:
        items = b.multiple("prim::ListUnpack", [value], [declared.element] * len(nest.parts))
    else:
        items = b.multiple("prim::TupleUnpack", [value], declared.elements)
    for part in zip(nest.parts, nest.items_of(leaves), items):
        yield from _unpacked(b, *part)


def packed(b: BodyBuilder, nest: Nest, leaves: Iterator[Any]) -> SSAValue:
    if nest.kind is None:
        return b.value(next(leaves))
    items = [packed(b, part, leaves) for part in nest.parts]
    whole = _container_type(nest, [bare(item.type) for item in items])
    if nest.kind is dict:
        entries = (part for entry in zip(nest.keys, items) for part in entry)
        return b.op("prim::DictConstruct", *entries, type=whole)
    kind = "prim::ListConstruct" if nest.kind is list else "prim::TupleConstruct"
    return b.op(kind, *items, type=whole)


def _derivation(size: sizes.SizeExpression) -> tuple[str, int, int] | None:
    """The name, factor and offset, for a size that has this form."""
    name = min(sizes.names_in(size), default="")
    offset = sizes.substitute(size, {name: 0})
    factor = sizes.subtract(sizes.substitute(size, {name: 1}), offset)
    if type(factor) is not int or type(offset) is not int:
        return None
    is_linear = sizes.add(sizes.multiply(name, factor), offset) == size
    return (name, factor, offset) if is_linear else None


class Signature:
    """The arguments of a program."""

    def __init__(self, program: FlatProgram) -> None:
        nests = program.argument_nests
        if sum(nest.leaf_count for nest in nests.values()) != len(program.arguments):
            raise ValueError("the inputs do not fit their nesting")
        leaves = iter(program.arguments)
        self._program = program
        self._arguments = {name: (nest, nest.filled(leaves)) for name, nest in nests.items()}
        self.names = [Namespace(UNDERSCORED, nests).claim("self"), *nests]

    def add_arguments(self, b: BodyBuilder, block: Block) -> dict[str, Any]:
        """Add the arguments after `self`, and give the inputs of the graph that they hold."""
        inputs: dict[str, Any] = {}
        for name, (nest, leaves) in self._arguments.items():
            argument = block.insert_arg(_type(nest, leaves), len(block.args))
            argument.location = b.origin.named(name).location
            inputs.update(_unpacked(b, nest, leaves, argument))
        return inputs

    def info(self) -> dict[str, Any]:
        arguments, ranges = self._arguments.items(), self._program.ranges
        shapes = (getattr(leaf.type, "shape", None) or () for leaf in self._program.arguments)
        dims = dict.fromkeys(dim for shape in shapes for dim in shape)
        names = sorted({name for dim in dims for name in sizes.names_in(dim)})
        bounds = {name: ranges.get(name, (None, None)) for name in names}
        computed = (dim for dim in dims if isinstance(dim, sizes.SizeExpression))
        entries: dict[str, Any] = {
            "inputs": self.names,
            "defaults": {
                name: leaf.constant
                for name, (nest, leaf) in arguments
                if nest.kind is None and leaf.constant is not NOT_CONSTANT
            },
            "layouts": {
                name: nest.filled(map(_leaf_type, nest.leaves_of(leaves)))
                for name, (nest, leaves) in arguments
                if _has_layout(nest)
            },
            "strided_samples": [
                name
                for name, (nest, leaves) in arguments
                if any(leaf.name in self._program.strided for leaf in nest.leaves_of(leaves))
            ],
            "size_ranges": {
                name: (low, None if high is None or high >= _UNBOUNDED else high)
                for name, (low, high) in bounds.items()
            },
            "derived_sizes": {str(dim): found for dim in computed if (found := _derivation(dim))},
        }
        return {key: value for key, value in entries.items() if value}
