"""What a function does, as far as its callers need to know."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.schemas.kinds import OVERLAPPING
from ..aliases.classes import AliasClass, reachable
from ..aliases.graph import Aliases
from ..aliases.observers import aliased_from
from .accesses import Field, field_of


class Summary(NamedTuple):
    """The effects of a function, with those of the calls in it."""

    fields: frozenset[Field]
    """The attributes that it reads or sets."""
    leaks: frozenset[Field]
    """Those whose values it may return, or hand to an op of unknown behaviour."""
    writes_self: bool
    """Whether it sets or writes something under its first argument, which is an object."""
    writes_arguments: bool
    """Whether it sets or writes anything else that it is given."""
    is_clean: bool
    """Whether it keeps none of its arguments, and returns only new tensors."""


def fields_in(ops: Iterable[Operation]) -> set[Field]:
    return {field_of(op) for op in ops if isinstance(op, nn.GetAttrOp | nn.SetAttrOp)}


def summarize(
    function: nn.FuncOp, aliases: Aliases, summary_of: Callable[[Operation], Summary | None]
) -> Summary:
    """`summary_of` gives the summary of a call's callee, and None for any other op."""

    def under(values: Iterable[SSAValue]) -> set[AliasClass]:
        return set(reachable(map(aliases.class_of, values)))

    arguments = list(function.block.args)
    count = int(bool(arguments) and isinstance(arguments[0].type, types.ObjectType))
    own, given = under(arguments[:count]), under(arguments[count:])
    exposed = (v for _, values in aliases.exposures for v in values)
    old = own | given
    # An object that the caller has already is no leak, but a new one leaks all that it holds.
    leaving = under(
        value
        for value in (*function.return_op.operands, *exposed)
        if not (isinstance(value.type, types.ObjectType) and aliases.class_of(value) in old)
    )
    reads = (op for op in aliases.ops if type(op) is nn.GetAttrOp)
    leaks = {field_of(op) for op in reads if not leaving.isdisjoint(under(op.results))}
    fields = fields_in(aliases.ops)
    for callee in filter(None, map(summary_of, aliases.ops)):
        fields |= callee.fields
    return Summary(
        frozenset(fields),
        frozenset(leaks),
        any(found.writes for found in own),
        any(found.writes for found in given),
        own.isdisjoint(given) and _returns_new_tensors(function, aliases, old),
    )


def _returns_new_tensors(function: nn.FuncOp, aliases: Aliases, old: set[AliasClass]) -> bool:
    if not all(aliases.is_pure(op) for op, _ in aliases.exposures):
        return False
    pending = [(value.type, aliases.class_of(value)) for value in function.return_op.operands]
    while pending:
        type, found = pending.pop()
        if not types.is_mutable(type):
            continue
        if found in old:
            return False
        if isinstance(type, types.OptionalType):
            pending.append((type.element, found))
            continue
        old.add(found)  # Two results must not share either.
        if isinstance(type, types.TupleType):
            pending += [(part, found.field(index)) for index, part in enumerate(type.elements)]
        elif not isinstance(type, nn.AnyTensorType) and any(
            map(types.is_mutable, getattr(type, "elements", None) or [type])
        ):
            return False
    return not any(
        isinstance(value.owner, nn.ConstantOp | nn.InitializerOp)
        or nn.is_operator(value.owner, *OVERLAPPING)
        for value in aliased_from(function.return_op.operands)
    )
