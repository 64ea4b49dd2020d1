"""Reads TorchScript's dialect of pickle as plain data. Nothing that it names is imported or run."""

import io
import pickle
import pickletools
from collections.abc import Callable, Collection
from typing import Any, ClassVar

from ...dialects.core.dtypes import BY_TORCH_TEXT
from ...dialects.core.literals import Tagged
from ...dialects.formats.torchscript.stored_objects import (
    Container,
    Instance,
    Rebuilt,
    SavedStorage,
    StoredTensor,
)
from ..records import Content

BAD_PICKLE = (
    pickle.UnpicklingError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)
"""What `unpickle` raises for a damaged pickle."""

_MEMO_WRITES = ("BINPUT", "LONG_BINPUT")
_OPCODES = {
    *("PROTO", "STOP", "MARK", "BINGET", "LONG_BINGET", *_MEMO_WRITES),
    *("NONE", "NEWTRUE", "NEWFALSE", "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "BINUNICODE8", "EMPTY_TUPLE", "TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"),
    *("EMPTY_LIST", "APPENDS", "EMPTY_DICT", "SETITEMS"),
    *("GLOBAL", "REDUCE", "NEWOBJ", "BUILD", "BINPERSID"),
}
_TYPED_LISTS = {
    "torch.jit._pickle.build_intlist": "List[int]",
    "torch.jit._pickle.build_doublelist": "List[float]",
    "torch.jit._pickle.build_boollist": "List[bool]",
    "torch.jit._pickle.build_tensorlist": "List[Tensor]",
}


def _standard_pickle(pickled: bytes) -> bytes:
    """Refuse what TorchScript does not write, and mend the one thing that Python does not read.

    TorchScript calls an enum's class with a bare value, where Python wants a tuple. So whatever a
    call is given is wrapped in one more tuple.
    """
    cuts = [0]
    for opcode, argument, position in pickletools.genops(pickled):
        if opcode.name not in _OPCODES:
            raise ValueError(f"TorchScript does not write the opcode {opcode.name}")
        # Python would allocate a table as long as the index.
        if opcode.name in _MEMO_WRITES and (argument or 0) > len(pickled):
            raise ValueError(f"the memo index {argument} is out of range")
        if opcode.name == "REDUCE":
            cuts.append(position or 0)
    return pickle.TUPLE1.join(pickled[a:b] for a, b in zip(cuts, [*cuts[1:], len(pickled)]))


class _Record:
    """Notes what a pickle asks of a class or a function, and does none of it."""

    name: ClassVar[str]
    call: tuple[Any, ...] = ()
    """One item, the arguments, if it was called. An object is made without a call."""
    state: tuple[Any, ...] = ()
    """One item, if the object was given a state."""

    def __init__(self, arguments: Any) -> None:
        self.call = (arguments,)

    def __setstate__(self, state: Any) -> None:
        if self.call:
            raise ValueError("only an object can be given a state")
        self.state = (state,)


class _StorageRecord(_Record):
    """A reference to a storage in another file of the archive."""


class _ClosedUnpickler(pickle.Unpickler):
    """Gives only Python's plain values and `_Record`s."""

    def find_class(self, module_name: str, global_name: str, /) -> type[_Record]:
        return type("Global", (_Record,), {"name": f"{module_name}.{global_name}"})

    def persistent_load(self, pid: Any, /) -> _Record:
        return _StorageRecord(pid)


def _reduce(maker: str, arguments: Any) -> Any:
    if maker == "torch._utils._rebuild_tensor_v2" and len(arguments) == 6:
        tensor = StoredTensor(*arguments[:5])
        if not tensor.is_inside_storage:
            raise ValueError("a tensor reaches past the end of its storage")
        return tensor
    if maker in _TYPED_LISTS or maker == "torch.jit._pickle.restore_type_tag":
        if not isinstance(arguments[0], Container):
            raise ValueError("only a list or a dict can be given a type")
        arguments[0].annotation = _TYPED_LISTS.get(maker) or arguments[1]
        return arguments[0]
    if maker == "builtins.complex":
        return complex(*arguments)
    return Rebuilt(maker, arguments)


def _storage(kind: str, device: str, content: Content) -> SavedStorage:
    dtype = BY_TORCH_TEXT.get(kind.removeprefix("torch.").removesuffix("Storage"))
    if dtype is None:
        raise ValueError(f"{kind} is not supported")
    return SavedStorage.holding(dtype.name, content, device)


def unpickle(
    pickled: bytes, read_storage: Callable[[str], Content], plain_classes: Collection[str]
) -> Any:
    """The pickled value. The state of an object of the `plain_classes` is its attributes."""
    root = _ClosedUnpickler(io.BytesIO(_standard_pickle(pickled))).load()
    converted: dict[int, Any] = {}
    storages: dict[str, SavedStorage] = {}
    # Lists, dicts and objects are filled afterwards, since they can nest deeply or hold themselves.
    unfilled: list[tuple[Container | Instance, Any]] = []

    def convert(value: Any) -> Any:
        if value is None or isinstance(value, int | float | str):
            return value
        if id(value) not in converted:
            converted[id(value)] = make(value)
        return converted[id(value)]

    def make(value: Any) -> Any:
        kind = value.__class__
        if kind is tuple:
            return tuple(map(convert, value))
        if kind is type:
            return Tagged("global", value.name)
        if kind is _StorageRecord:
            _, storage_class, key, device, _ = convert(value.call[0])
            if key not in storages:
                storages[key] = _storage(storage_class.value, device, read_storage(key))
            return storages[key]
        if kind is list or kind is dict:
            cell = Container(kind())
        elif value.call:
            return _reduce(value.name, convert(value.call[0]))
        else:
            cell = Instance(value.name)
        unfilled.append((cell, value))
        return cell

    result = convert(root)
    for cell, value in unfilled:  # It grows as the cells are filled.
        if isinstance(cell, Instance):
            cell.pickled = tuple(map(convert, value.state))
        elif value.__class__ is list:
            cell.items = list(map(convert, value))
        else:
            cell.items = {convert(key): convert(item) for key, item in value.items()}
    for cell, _ in unfilled:
        if isinstance(cell, Instance) and cell.pickled and cell.class_name in plain_classes:
            cell.attributes, cell.pickled = dict(cell.pickled[0].items), ()
    return result
