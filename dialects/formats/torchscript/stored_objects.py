"""The objects of a saved TorchScript module: submodules, parameters, buffers and plain values.

They form a graph, since attributes can share a tensor, a storage or a list. The module attribute
`nn.state` holds it as a flat list of cells that refer to each other as `cell(index)`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp

from ...core.dtypes import DTYPES
from ...core.literals import LiteralAttr, Tagged, literal
from ...core.weight_files import FileRange
from ...core.weights import LARGE, Derived, Weight, WeightAttr, byte_count
from ...diagnostics import InputDiagnostic

STATE = "nn.state"

AttributePath = tuple[str, ...]
"""Attribute names from the root object. An item of a container adds its index or key as text."""


@dataclass(eq=False)
class SavedStorage:
    """The memory that one or more stored tensors view."""

    weight: WeightAttr
    """The elements, as a tensor of rank 1."""
    device: str = "cpu"

    @staticmethod
    def holding(dtype: str, content: bytes | memoryview | FileRange, device: str) -> SavedStorage:
        length = content.length if isinstance(content, FileRange) else len(content)
        weight = Weight(dtype, (length * 8 // DTYPES[dtype].bits,), content)
        return SavedStorage(WeightAttr(weight), device)


@dataclass(eq=False)
class StoredTensor:
    """A strided view of a storage. The offset and strides count elements."""

    storage: SavedStorage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    requires_grad: bool = False

    @property
    def extent(self) -> tuple[int, int]:
        """The range of the storage that the elements lie in."""
        return self.offset, self.offset + span_of(self.shape, self.strides)

    @property
    def is_inside_storage(self) -> bool:
        return 0 in self.shape or self.extent[1] <= self.storage.weight.size

    @property
    def is_contiguous(self) -> bool:
        return is_row_major(self.shape, self.strides)

    @property
    def is_expanded(self) -> bool:
        return any(size > 1 and not step for size, step in zip(self.shape, self.strides))

    @property
    def has_gaps(self) -> bool:
        return leaves_gaps(self.shape, self.strides)

    @property
    def fills_storage(self) -> bool:
        return self.extent == (0, self.storage.weight.size) and not self.has_gaps

    def overlaps(self, other: StoredTensor) -> bool:
        """Whether the two may have an element in common."""
        (start, end), (its_start, its_end) = self.extent, other.extent
        return self.storage is other.storage and max(start, its_start) < min(end, its_end)

    def weight(self) -> WeightAttr:
        """The elements in row-major order. Those of a large tensor in a file stay there."""
        dtype = self.storage.weight.data.dtype
        width = DTYPES[dtype].bits // 8
        start, end = self.extent
        whole = self.storage.weight.data.content
        if isinstance(whole, FileRange):
            content = FileRange(whole.path, whole.offset + start * width, (end - start) * width)
        else:
            content = memoryview(self.storage.weight.read())[start * width : end * width]
        if self.is_contiguous:
            return WeightAttr(Weight(dtype, self.shape, content))
        import numpy as np

        shape, strides = self.shape, [stride * width for stride in self.strides]
        spanned = WeightAttr(Weight("u8", ((end - start) * width,), content))
        gathered = Derived(
            spanned,
            lambda raw: np.ndarray(shape, f"V{width}", raw, 0, strides),
            byte_count(dtype, shape),
        )
        is_in_file = isinstance(content, FileRange) and gathered.length > LARGE
        return WeightAttr(Weight(dtype, shape, gathered if is_in_file else gathered.read()))


@dataclass(eq=False)
class Instance:
    """An object of a TorchScript class."""

    class_name: str
    attributes: dict[str, Any] = field(default_factory=dict[str, Any])
    pickled: tuple[Any, ...] = ()
    """For a class with `__setstate__`, one item: what that method makes the attributes from."""


@dataclass(eq=False)
class Container:
    """A list or a dict."""

    items: Any
    annotation: str = ""
    """Its type in TorchScript's source syntax."""


@dataclass(eq=False)
class Rebuilt:
    """What PyTorch makes by applying a function or class: a device, an enum member and so on."""

    maker: str
    arguments: Any


_CELLS: dict[str, type] = {
    "storage": SavedStorage,
    "tensor": StoredTensor,
    "object": Instance,
    "container": Container,
    "rebuilt": Rebuilt,
}
_TAGS = {kind: tag for tag, kind in _CELLS.items()}


def span_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """How many elements of a storage lie from the first of a view to its last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, strides))


def is_row_major(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    expected = zip(shape, strides, contiguous_strides(shape))
    return 0 in shape or all(size == 1 or a == b for size, a, b in expected)


def permutes_axes(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether results may get another order of axes. PyTorch orders equal strides by size."""
    steps = [step for size, step in zip(shape, strides) if size > 1 and step]
    return len(set(steps)) < len(steps) or list(strides) != sorted(strides, reverse=True)


def leaves_gaps(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether an element of the storage lies between two of a view's own."""
    covered = 1
    for stride, size in sorted(zip(strides, shape)):
        if size > 1 and stride > covered:
            return True
        covered += (size - 1) * stride
    return False


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[i + 1 :]) for i in range(len(shape)))


def _map_parts(value: Any, convert: Any) -> Any:
    kind = cast("type[object]", type(value))
    if kind is tuple or kind is list:
        return cast(Any, kind)(_map_parts(item, convert) for item in value)
    if kind is dict:
        return {_map_parts(k, convert): _map_parts(v, convert) for k, v in value.items()}
    return convert(value)


def encode(value: Any) -> list[Any]:
    """`value` as a literal: itself, then the cells that it refers to."""
    numbers: dict[Any, int] = {}
    cells: list[Any] = []

    def refer(part: Any) -> Any:
        if type(part) not in _TAGS:
            return part
        if part not in numbers:
            cells.append(part)
            numbers[part] = len(cells)
        return Tagged("cell", numbers[part])

    encoded = [_map_parts(value, refer)]
    for cell in cells:  # It grows as the cells are read.
        fields = _map_parts(tuple(cast("dict[str, Any]", vars(cell)).values()), refer)
        encoded.append(Tagged(_TAGS[cell.__class__], fields))
    return encoded


def decode(encoded: Any) -> Any:
    """The inverse of `encode`."""

    def follow(part: Any) -> Any:
        return cells[part.value - 1] if type(part) is Tagged and part.tag == "cell" else part

    try:
        cells: list[Any] = [object.__new__(_CELLS[entry.tag]) for entry in encoded[1:]]
        for cell, entry in zip(cells, encoded[1:]):
            cell.__init__(*_map_parts(entry.value, follow))
        return _map_parts(encoded[0], follow)
    except (AttributeError, LookupError, TypeError):
        raise InputDiagnostic("the stored objects of the module are malformed") from None


def module_literal(module: ModuleOp, name: str, default: Any = None) -> Any:
    attr = module.attributes.get(name)
    return attr.data if isinstance(attr, LiteralAttr) else default


def set_root_object(module: ModuleOp, root: Instance) -> None:
    module.attributes[STATE] = literal(encode(root))


def root_object(module: ModuleOp) -> Instance | None:
    """A fresh copy of the object that public methods take first; None for graph text."""
    encoded = module_literal(module, STATE)
    root = None if encoded is None else decode(encoded)
    return root if isinstance(root, Instance) else None


def parts_of(value: Any) -> Iterator[tuple[str, Any]]:
    """The attributes or items of a stored value, each with its step in a path."""
    if isinstance(value, Instance):
        yield from value.attributes.items()
        return
    items: Any = value.items if isinstance(value, Container) else value
    if type(items) is dict:
        yield from ((str(key), item) for key, item in cast("dict[Any, Any]", items).items())
    elif type(items) in (list, tuple):
        yield from ((str(index), item) for index, item in enumerate(items))


def walk(root: Any) -> Iterator[tuple[AttributePath, Any]]:
    """Every path from `root` with its value, in attribute order. A cycle is not followed."""
    pending: list[tuple[AttributePath, Any, tuple[int, ...]]] = [((), root, ())]
    while pending:
        path, value, outer = pending.pop()
        yield path, value
        if id(value) not in outer:
            inner = (*outer, id(value))
            pending += reversed([((*path, step), part, inner) for step, part in parts_of(value)])


def tensors_in(root: Any) -> list[StoredTensor]:
    return [part for _, part in walk(root) if isinstance(part, StoredTensor)]


def identity(stored: Any) -> Hashable | None:
    """Equal for two attributes that hold the same tensor or container; None for other values."""
    if isinstance(stored, StoredTensor):
        return stored.storage, stored.offset, stored.shape, stored.strides
    return stored if isinstance(stored, Container) else None


def as_literal(stored: Any, members: Callable[[str], Mapping[str, Any]] = lambda _: {}) -> Any:
    """The form that the same value has as a constant. `members` gives those of an enum's class."""
    if isinstance(stored, StoredTensor):
        return stored.weight()
    if isinstance(stored, Rebuilt) and stored.maker == "torch.device":
        return stored.arguments[0]
    if isinstance(stored, Rebuilt):
        for name, value in members(stored.maker).items():
            if value == stored.arguments:
                return Tagged("enum", f"{stored.maker}.{name}")
    if isinstance(stored, Rebuilt | Instance):
        return Tagged("stored", encode(stored))
    items: Any = stored.items if isinstance(stored, Container) else stored
    if type(items) is dict:
        entries = cast("dict[Any, Any]", items).items()
        return {as_literal(key, members): as_literal(item, members) for key, item in entries}
    if type(items) in (list, tuple):
        return items.__class__(as_literal(item, members) for item in items)
    return items
