"""Writes stored values in the dialect of pickle that PyTorch's C++ loader reads."""

import struct
from typing import Any, cast

from ...core.dtypes import DTYPES
from ...core.literals import Tagged
from ...diagnostics import OutputDiagnostic
from .stored_objects import (
    Container,
    Instance,
    Rebuilt,
    SavedStorage,
    StoredTensor,
)

_LIST_BUILDERS = {
    "List[int]": "build_intlist",
    "List[float]": "build_doublelist",
    "List[bool]": "build_boollist",
    "List[Tensor]": "build_tensorlist",
}
_SINGLETONS = {None: b"N", True: b"\x88", False: b"\x89"}
_NO_HOOKS = Rebuilt("collections.OrderedDict", ())


class Pickler:
    """Pickles one value. The storages that it refers to are left for records of their own."""

    def __init__(self, value: Any) -> None:
        self.storages: list[SavedStorage] = []
        self.classes: set[str] = set()
        """The qualified names that it mentions."""
        self.annotations: set[str] = set()
        self._memo: dict[Any, int] = {}
        self._out = bytearray(b"\x80\x02")
        self._write(value)
        self.pickled = bytes(self._out + b".")

    def stand_in(self, tensor: StoredTensor) -> StoredTensor:
        """What is written for a tensor."""
        return tensor

    def _write(self, value: Any) -> None:
        out = self._out
        kind = cast("type[object]", type(value))
        if value is None or kind is bool:
            out += _SINGLETONS[value]
        elif kind is int:
            small = -(2**31) <= value < 2**31
            out += (
                b"J" + struct.pack("<i", value) if small else b"\x8a\x08" + struct.pack("<q", value)
            )
        elif kind is float:
            out += b"G" + struct.pack(">d", value)
        elif kind is str:
            text = value.encode("utf-8", "surrogateescape")
            out += b"X" + struct.pack("<I", len(text)) + text
        elif kind is tuple:
            self._marked(value, b"t")
        elif kind is complex:
            self._reduce("builtins.complex", (value.real, value.imag))
        elif kind is Tagged and value.tag == "global":
            self._global(value.value)
        elif kind not in (SavedStorage, StoredTensor, Instance, Container, Rebuilt):
            raise OutputDiagnostic(f"a {kind.__name__} cannot be stored in a .pt file")
        elif value in self._memo:
            out += b"j" + struct.pack("<I", self._memo[value])
        else:
            self._cell(value)
            self._memo[value] = len(self._memo)
            out += b"r" + struct.pack("<I", self._memo[value])

    def _marked(self, items: Any, opcode: bytes) -> None:
        self._out += b"("
        for item in items:
            self._write(item)
        self._out += opcode

    def _global(self, name: str) -> None:
        self.classes.add(name)
        module, _, member = name.rpartition(".")
        self._out += f"c{module}\n{member}\n".encode()

    def _reduce(self, maker: str, arguments: Any) -> None:
        self._global(maker)
        self._write(arguments)
        self._out += b"R"

    def _cell(self, cell: SavedStorage | StoredTensor | Instance | Container | Rebuilt) -> None:
        if isinstance(cell, SavedStorage):
            self._storage(cell)
        elif isinstance(cell, StoredTensor):
            cell = self.stand_in(cell)
            layout = cell.storage, cell.offset, cell.shape, cell.strides
            self._reduce(
                "torch._utils._rebuild_tensor_v2", (*layout, cell.requires_grad, _NO_HOOKS)
            )
        elif isinstance(cell, Instance):
            self._global(cell.class_name)
            self._out += b")\x81"
            self._write(cell.pickled[0] if cell.pickled else Container(cell.attributes))
            self._out += b"b"
        elif isinstance(cell, Rebuilt):
            self._reduce(cell.maker, cell.arguments)
        elif cell.annotation:
            self.annotations.add(cell.annotation)
            bare = Container(cell.items)
            builder = _LIST_BUILDERS.get(cell.annotation)
            arguments = (bare,) if builder else (bare, cell.annotation)
            self._reduce(f"torch.jit._pickle.{builder or 'restore_type_tag'}", arguments)
        elif type(cell.items) is dict:
            self._out += b"}"
            entries = cast("dict[Any, Any]", cell.items).items()
            self._marked([part for entry in entries for part in entry], b"u")
        else:
            self._out += b"]"
            self._marked(cell.items, b"e")

    def _storage(self, storage: SavedStorage) -> None:
        dtype = storage.weight.data.dtype
        if DTYPES[dtype].torch_text is None:
            raise OutputDiagnostic(f"PyTorch has no {dtype} tensors")
        kind = Tagged("global", f"torch.{DTYPES[dtype].torch_text}Storage")
        key = str(len(self.storages))
        self.storages.append(storage)
        self._write(("storage", kind, key, storage.device, storage.weight.size))
        self._out += b"Q"
