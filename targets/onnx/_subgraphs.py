"""What the checker and onnxruntime need of a subgraph's inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from ...dialects.core import types
from ...dialects.core.literals import LiteralAttr, Tagged
from ...dialects.formats.onnx.opsets import OUTPUT_TYPES
from ...dialects.formats.onnx.types import type_bytes
from ...dialects.nn import LoopOp


def names_its_regions(attrs: Mapping[str, Any]) -> bool:
    for value in attrs.values():
        for item in cast(list[Any], value) if isinstance(value, list) else (value,):
            if type(item) is Tagged and item.tag == "region":
                return True
    return False


def has_rank(type: Attribute) -> bool:
    """Whether the type is complete enough for the interface of a model."""
    if isinstance(type, types.AnyTensorType):
        return type.dtype is not None and type.shape is not None
    return not isinstance(type, types.UnknownType)


def identity_takes(type: Attribute, opset: int) -> bool:
    """It takes no map, alone or in a sequence, and an optional only from opset 16."""
    if isinstance(type, types.OptionalType) and opset < 16:
        return False
    if isinstance(type, types.OptionalType | types.SequenceType):
        return identity_takes(type.element, opset)
    return not isinstance(type, types.MapType)


def declared(end: Operation, key: str) -> Sequence[Any] | None:
    """What the source said of each output of a subgraph, if that still fits its terminator."""
    found = end.attributes.get(key)
    fits = isinstance(found, LiteralAttr) and len(found.data) == len(end.operands)
    return cast(LiteralAttr, found).data if fits else None


def input_types(op: Operation, block: Block) -> list[Attribute]:
    found = list(block.arg_types)
    if type(op) is LoopOp:
        for index, dtype in enumerate(("i64", "bool")):
            if not has_rank(found[index]):  # onnxruntime wants to know the ranks of these two.
                found[index] = types.tensor(dtype, ())
        for index, initial in enumerate(op.operand_types[2:], 2):
            if not type_bytes(found[index]) and isinstance(initial, types.TensorType):
                found[index] = types.tensor(initial.dtype)
    return found


def output_types(op: Operation, end: Operation, inputs: Sequence[Attribute]) -> list[Attribute]:
    """If a loop never runs, onnxruntime shapes a scan output by the type its body declares."""
    found = [
        inputs[value.index]
        if type(value) is BlockArgument and value.block is end.parent
        else value.type
        for value in end.operands
    ]
    if type(op) is LoopOp:
        for index in range(len(op.operands) - 1, len(found)):
            found[index] = _scanned_type(found[index], op.results[index - 1].type)
    elif (stated := declared(end, OUTPUT_TYPES)) is not None:
        found = [first if type_bytes(first) else own for first, own in zip(stated, found)]
    return found


def _scanned_type(own: Attribute, stacked: Attribute) -> Attribute:
    if not isinstance(stacked, types.TensorType) or not stacked.shape or not stacked.dtype:
        return own
    element = stacked.shape[1:]
    if not isinstance(own, types.TensorType) or own.shape is None or own.dtype is None:
        return types.tensor(stacked.dtype, element)
    if len(own.shape) != len(element):
        return own
    pairs = zip(own.shape, element)
    shape = tuple(b if isinstance(b, int) and not isinstance(a, int) else a for a, b in pairs)
    return types.with_info(types.TensorType, own.data._replace(shape=shape))


def needed_copies(op: Operation, end: Operation, inputs: Sequence[Attribute]) -> list[bool]:
    """Which outputs need an Identity. Without, onnxruntime rejects some and gets others wrong.

    Only a loop may return an input that is typed as a tensor, though not the iteration number: a
    sequence would be emptied for its other users. No value may be returned twice, except by a loop
    as one carried value and one scan output, if it has a type: the checker infers it only once.
    """
    block, outputs, is_loop = end.parent, end.operands, type(op) is LoopOp
    first_scanned = len(op.operands) - 1 if is_loop else len(outputs)
    seen: set[tuple[SSAValue, bool]] = set()
    needed: list[bool] = []
    for index, value in enumerate(outputs):
        if type(value) is BlockArgument:
            is_own = is_loop and value.block is block
            is_typed = has_rank if index >= first_scanned else type_bytes
            bare = is_own and value.index > 0 and bool(is_typed(inputs[value.index]))
            bare = bare and isinstance(inputs[value.index], types.TensorType)
        else:
            bare = cast(Operation, value.owner).parent is block
        has_type = type(value) is BlockArgument or bool(type_bytes(value.type))
        role = value, index >= first_scanned and has_type
        needed.append(not bare or role in seen)
        seen.add(role)
    return needed
