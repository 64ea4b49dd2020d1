"""What the checker and onnxruntime need of a subgraph's inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...dialects import _types as types
from ...dialects._control_ops import LoopOp
from ...dialects._literals import Tagged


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


def input_types(op: Operation, block: Block) -> list[Attribute]:
    found = list(block.arg_types)
    if type(op) is LoopOp:  # onnxruntime wants to know the ranks of these two.
        for index, dtype in enumerate(("i64", "bool")):
            if not has_rank(found[index]):
                found[index] = types.tensor(dtype, ())
    return found


def output_types(op: Operation, outputs: Sequence[SSAValue]) -> list[Attribute]:
    """After no turns, onnxruntime shapes a scan output by the type that the body declares."""
    found = [value.type for value in outputs]
    if type(op) is LoopOp:
        for index in range(len(op.operands) - 1, len(outputs)):
            found[index] = _scanned_type(found[index], op.results[index - 1].type)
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


def needed_copies(op: Operation, block: Block, outputs: Sequence[SSAValue]) -> list[bool]:
    """Which outputs need an Identity. Without, onnxruntime rejects some and gets others wrong.

    Only a loop may return an input, though not the iteration number. No value may be returned
    twice, except by a loop as one carried value and one scan output.
    """
    is_loop = type(op) is LoopOp
    first_scanned = len(op.operands) - 1 if is_loop else len(outputs)
    seen: set[tuple[SSAValue, bool]] = set()
    needed: list[bool] = []
    for index, value in enumerate(outputs):
        owner = value.owner
        if isinstance(owner, Block):
            bare = is_loop and owner is block and value is not block.args[0]
        else:
            bare = owner.parent is block
        role = value, index >= first_scanned
        needed.append(not bare or role in seen)
        seen.add(role)
    return needed
