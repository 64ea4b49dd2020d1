"""Recognises what `fix-inplace` spells with several operators and ONNX does better at once."""

from xdsl.ir import Operation, SSAValue

from ...dialects.core.origins import ITEM_ASSIGNMENT
from ...dialects.nn import constant_of, is_operator, origin_of


def _parts(value: SSAValue, kind: str, count: int) -> list[SSAValue] | None:
    """The operands of the op behind `value`, unless it has been simplified to something else."""
    op = value.owner
    return list(op.operands) if is_operator(op, kind) and len(op.operands) == count else None


def item_assignment(op: Operation) -> tuple[SSAValue, SSAValue, SSAValue] | None:
    """The list, index and item of `items[:i] + [item] + items[i:][1:]`, for `items[i] = item`."""
    if not is_operator(op, "aten::add") or ITEM_ASSIGNMENT not in origin_of(op).notes:
        return None
    front = _parts(op.operands[0], "aten::add", 2)
    rest = _parts(op.operands[1], "aten::slice", 4)
    if front is None or rest is None:
        return None
    head, tail = (_parts(value, "aten::slice", 4) for value in (front[0], rest[0]))
    new = _parts(front[1], "prim::ListConstruct", 1)
    if head is None or tail is None or new is None or (head[0], head[2]) != (tail[0], tail[1]):
        return None
    fixed = map(constant_of, (head[1], head[3], tail[2], tail[3], *rest[1:]))
    return (head[0], head[2], new[0]) if list(fixed) == [None, 1, None, 1, 1, None, 1] else None


def key_assignment(op: Operation) -> tuple[SSAValue, SSAValue, SSAValue] | None:
    """The dict, key and item of `dict(entries.items() + [(key, item)])`."""
    halves = _parts(op.results[0], "aten::dict", 1) if op.results else None
    halves = halves and _parts(halves[0], "aten::add", 2)
    if not halves:
        return None
    old, new = _parts(halves[0], "aten::items", 1), _parts(halves[1], "prim::ListConstruct", 1)
    pair = new and _parts(new[0], "prim::TupleConstruct", 2)
    return (old[0], pair[0], pair[1]) if old and pair else None


def lists_entries_to_assign(op: Operation) -> bool:
    """Whether `op` is the `entries.items()` of a key assignment, which alone uses it."""
    if not is_operator(op, "aten::items"):
        return False
    joining = op.results[0].get_user_of_unique_use()
    if not is_operator(joining, "aten::add"):
        return False
    user = joining.results[0].get_user_of_unique_use()
    return user is not None and key_assignment(user) is not None
