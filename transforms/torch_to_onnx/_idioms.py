"""Recognises what `fix-inplace` spells with several operators and ONNX does better at once."""

from xdsl.ir import Operation, SSAValue

from ...dialects.nn import constant_of, is_operator, origin_of


def _parts(value: SSAValue, kind: str, count: int, user: Operation) -> list[SSAValue] | None:
    """The operands of the op behind `value`, if it stems from the same statement as `user`."""
    op = value.owner
    if not is_operator(op, kind) or len(op.operands) != count:
        return None
    return list(op.operands) if origin_of(op)[1:5] == origin_of(user)[1:5] else None


def item_assignment(op: Operation) -> tuple[SSAValue, SSAValue, SSAValue] | None:
    """The list, index and item of `items[:i] + [item] + items[i:][1:]`, for `items[i] = item`."""
    if not is_operator(op, "aten::add") or op.operator.data.overload != "t":
        return None
    front = _parts(op.operands[0], "aten::add", 2, op)
    rest = _parts(op.operands[1], "aten::slice", 4, op)
    if front is None or rest is None:
        return None
    head, tail = (_parts(value, "aten::slice", 4, op) for value in (front[0], rest[0]))
    new = _parts(front[1], "prim::ListConstruct", 1, op)
    if head is None or tail is None or new is None or (head[0], head[2]) != (tail[0], tail[1]):
        return None
    fixed = map(constant_of, (head[1], head[3], tail[2], tail[3], *rest[1:]))
    return (head[0], head[2], new[0]) if list(fixed) == [None, 1, None, 1, 1, None, 1] else None
