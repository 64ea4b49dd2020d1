"""Whether a PyTorch operator keeps to its schema.

The table is that of one version of PyTorch. A name that it lacks may belong to another version, and
is at fault only if it is a slip of the pen.
"""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

from xdsl.ir import Attribute, SSAValue

from ..diagnostics import nearest
from ..schemas import corrections
from ..schemas.catalog import is_defined, kinds, overloads
from ..schemas.kinds import CONSTRUCTS, aten
from ..schemas.matching import accepts, fits
from ..schemas.schema import Schema
from . import types

if TYPE_CHECKING:
    from .operator_op import OperatorOp

CONTAINERS: dict[str, type[types.CompositeType]] = {
    **dict.fromkeys(aten("prim::ListConstruct prim::ListUnpack"), types.ListType),
    **dict.fromkeys(aten("prim::TupleConstruct prim::TupleUnpack"), types.TupleType),
    **dict.fromkeys(aten("prim::TupleIndex prim::TupleSlice"), types.TupleType),
    "prim::DictConstruct": types.DictType,
}
_OPERAND_COUNTS = {"prim::ConstantChunk": 1, "prim::tolist": 3}
_INT_ATTRIBUTES = {"prim::ConstantChunk": ("chunks", "dim"), "prim::TupleSlice": ("beg", "end")}
_PRIVATE = re.compile(r"aten::_[^_]")
_NO_TYPE = (types.NONE, types.UNKNOWN)


def torch_fault(op: OperatorOp) -> str | None:
    """The first rule that `op` breaks."""
    kind, overload, _, _ = op.operator.data
    if (schema := op.schema) is not None:
        if not accepts(schema, op.operand_types, len(op.results), lenient=True, defaults=False):
            return (
                f"the operands or results do not fit the schema {schema.text}: {_why(op, schema)}"
            )
        for index in schema.writes:
            if type(op.operands[index].type) is types.TensorType:
                return f"{kind} writes operand {index}, which is a tensor value"
        return _instruction_fault(op) if kind.startswith("prim::") else None
    if not (candidates := overloads(kind)):
        meant = _meant(kind) if kind.startswith("aten::") else None
        return meant and f"{kind} is not an operator of PyTorch; did you mean {meant}?"
    if overload:
        names = [each.overload for each in candidates if each.overload]
        close = nearest(overload, names)
        hint = f"did you mean {close}?" if close else f"it has {', '.join(names) or 'none'}"
        return f"{kind} has no overload {overload!r}; {hint}"
    if not (kind.startswith(("aten::", "prim::")) or is_defined(kind)):
        return None
    is_typed = not kind.startswith("prim::")  # The interpreter does not check its instructions.
    if op.attrs and any(_may_be_early_form(op, schema) for schema in candidates):
        return None
    given = [t if is_typed and _is_plain(t) else types.UNKNOWN for t in op.operand_types]
    if any(accepts(s, given, len(op.results), lenient=True, defaults=False) for s in candidates):
        return None
    if _PRIVATE.match(kind) and any(len(op.operands) >= len(s.arguments) for s in candidates):
        return None  # These gain arguments and overloads from one version to the next.
    best = min(candidates, key=lambda each: _distance(op, each))
    return f"no overload of {kind} fits; the nearest is {best.text}: {_why(op, best)}"


def _may_be_early_form(op: OperatorOp, schema: Schema) -> bool:
    """Early versions gave all but the tensors as attributes, some under other names."""
    if op.kind.startswith("prim::") and len(op.operands) >= len(schema.arguments):
        return False
    if op.kind in CONTAINERS and not op.operands:
        return False  # No version gave a container as an attribute.
    needed = [a.name for a in schema.arguments if a.pattern == ("Tensor",) or a.name == "self"]
    has_operands = len(op.operands) >= sum(name not in op.attrs for name in needed)
    return has_operands and bool(op.results or not schema.returns)


def _instruction_fault(op: OperatorOp) -> str | None:
    """What the schemas of the interpreter's instructions leave open."""
    kind, count = op.kind, len(op.operands)
    if count != _OPERAND_COUNTS.get(kind, count):
        return f"{kind} needs {_OPERAND_COUNTS[kind]} operand(s), not {count}"
    for name in _INT_ATTRIBUTES.get(kind, ()):
        if type(value := op.attrs.get(name, 0)) is not int:
            return f"{kind} needs an integer for attribute {name}, not {value!r}"
    if kind not in CONTAINERS:
        return None
    value = (op.results if kind in CONSTRUCTS else op.operands)[0]
    if _is_early_container(kind, value):
        return None
    container = value.type
    if isinstance(container, CONTAINERS[kind]):
        if kind == "prim::DictConstruct" and count % 2:
            return f"{kind} needs a value for each key"
        if kind in ("prim::TupleConstruct", "prim::TupleUnpack"):
            items = count if kind in CONSTRUCTS else len(op.results)
            if items != len(container.elements):
                return f"{kind} has {items} item(s) for {container}"
    elif kind in CONSTRUCTS or (_is_plain(container) and container not in _NO_TYPE):
        return f"{kind} is for an !{CONTAINERS[kind].name}, not {container}"
    return None


def _is_early_container(kind: str, value: SSAValue) -> bool:
    """Early versions printed a tuple as `Tuple`, and their ONNX export typed lists as tensors."""
    if CONTAINERS[kind] is types.ListType:
        is_list = getattr(value.owner, "kind", None) == "prim::ListConstruct"
        return is_list and isinstance(value.type, types.RefType)
    return CONTAINERS[kind] is types.TupleType and value.type == types.opaque("Tuple")


def _is_plain(type: Attribute) -> bool:
    """PyTorch has more rules for matching the other types than we know."""
    if isinstance(type, types.ListType):
        return _is_plain(type.element)
    return type.name.startswith("nn.") and not isinstance(type, types.CompositeType)


def _misfits(op: OperatorOp, schema: Schema) -> list[int]:
    pairs = enumerate(zip(schema.arguments, op.operand_types))
    return [index for index, (argument, given) in pairs if not fits(argument.pattern, given, True)]


def _distance(op: OperatorOp, schema: Schema) -> int:
    counts = len(schema.arguments) - len(op.operands), len(schema.returns) - len(op.results)
    return 3 * len(_misfits(op, schema)) + sum(map(abs, counts))


def _why(op: OperatorOp, schema: Schema) -> str:
    if missing := schema.arguments[len(op.operands) :]:
        return f"no operand is given for {', '.join(argument.name for argument in missing)}"
    if len(op.operands) > len(schema.arguments) and not schema.variadic:
        return f"it takes {len(schema.arguments)} operand(s), not {len(op.operands)}"
    for index in _misfits(op, schema):
        return f"{schema.arguments[index].name} cannot be {op.operands[index].type}"
    return f"it gives {len(schema.returns)} result(s), not {len(op.results)}"


def _is_slip(written: str, known: str) -> bool:
    """One letter is added, dropped or changed, or two are swapped. Digits and `_` make variants."""
    a, b = written, known
    while a and a[:1] == b[:1]:
        a, b = a[1:], b[1:]
    while a and a[-1:] == b[-1:]:
        a, b = a[:-1], b[:-1]
    is_swap = len(a) == 2 and a == b[::-1]
    return (is_swap or max(len(a), len(b)) == 1) and (a + b).isalpha()


@cache
def _meant(kind: str) -> str | None:
    if kind in corrections.OPAQUE:
        return None
    return nearest(kind, [known for known in kinds() if _is_slip(kind, known)])
