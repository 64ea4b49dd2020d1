"""Reads TorchScript's dialect of pickle as plain data. Nothing that it names is imported or run."""

import pickletools
from collections.abc import Callable, Collection
from typing import Any, cast

from ...dialects.core.dtypes import BY_TORCH_TEXT
from ...dialects.core.literals import Tagged
from ...dialects.core.weight_files import FileRange
from ...dialects.core.weights import Weight
from ...dialects.formats.torchscript.stored_objects import (
    Container,
    Instance,
    Rebuilt,
    SavedStorage,
    StoredTensor,
)
from ...dialects.nn import WeightAttr

Content = bytes | memoryview | FileRange

_SIMPLE: dict[str, Any] = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "BINUNICODE8"}
_TYPED_LISTS = {
    "torch.jit._pickle.build_intlist": "List[int]",
    "torch.jit._pickle.build_doublelist": "List[float]",
    "torch.jit._pickle.build_boollist": "List[bool]",
    "torch.jit._pickle.build_tensorlist": "List[Tensor]",
}


def _reduce(maker: str, arguments: Any) -> Any:
    if maker == "torch._utils._rebuild_tensor_v2" and len(arguments) == 6:
        tensor = StoredTensor(*arguments[:5])
        if tensor.extent[1] > tensor.storage.weight.size and 0 not in tensor.shape:
            raise ValueError("a tensor reaches past the end of its storage")
        return tensor
    if maker in _TYPED_LISTS or maker == "torch.jit._pickle.restore_type_tag":
        arguments[0].annotation = _TYPED_LISTS.get(maker) or arguments[1]
        return arguments[0]
    if maker == "builtins.complex":
        return complex(*arguments)
    return Rebuilt(maker, arguments)


def _storage(kind: str, device: str, content: Content) -> SavedStorage:
    dtype = BY_TORCH_TEXT.get(kind.removeprefix("torch.").removesuffix("Storage"))
    if dtype is None:
        raise ValueError(f"{kind} is not supported")
    size = (content.length if isinstance(content, FileRange) else len(content)) * 8 // dtype.bits
    return SavedStorage(WeightAttr(Weight(dtype.name, (size,), content)), device)


def unpickle(
    pickled: bytes, read_storage: Callable[[str], Content], plain_classes: Collection[str]
) -> Any:
    """The pickled value. The state of an object of the `plain_classes` is its attributes."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    storages: dict[str, SavedStorage] = {}

    def pop_from(start: int) -> list[Any]:
        items = stack[start:]
        del stack[start:]
        return items

    for opcode, argument, _ in pickletools.genops(pickled):
        match opcode.name:
            case name if name in _LITERALS:
                stack.append(argument)
            case name if name in _SIMPLE:
                stack.append(_SIMPLE[name])
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE":
                stack.append(tuple(pop_from(marks.pop())))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(pop_from(-int(opcode.name[-1]))))
            case "EMPTY_LIST":
                stack.append(Container([]))
            case "EMPTY_DICT":
                stack.append(Container({}))
            case "APPENDS":
                items = pop_from(marks.pop())
                stack[-1].items.extend(items)
            case "SETITEMS":
                items = pop_from(marks.pop())
                stack[-1].items.update(zip(items[::2], items[1::2]))
            case "GLOBAL":
                stack.append(Tagged("global", cast(str, argument).replace(" ", ".")))
            case "REDUCE":
                maker, arguments = pop_from(-2)
                stack.append(_reduce(maker.value, arguments))
            case "NEWOBJ":
                stack.append(Instance(pop_from(-2)[0].value))
            case "BUILD":
                state = stack.pop()
                if stack[-1].class_name in plain_classes:
                    stack[-1].attributes = dict(state.items)
                else:
                    stack[-1].pickled = (state,)
            case "BINPERSID":
                _, kind, key, device, _ = stack.pop()
                if key not in storages:
                    storages[key] = _storage(kind.value, device, read_storage(key))
                stack.append(storages[key])
            case "PROTO" | "STOP":
                pass
            case name:
                raise ValueError(f"TorchScript does not write the opcode {name}")
    return stack.pop()
