"""The facts of the results of TorchScript's operators."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, cast

from xdsl.ir import Attribute, SSAValue

from ....dialects.core import types
from ....dialects.nn import NOT_CONSTANT, AnyTensorType, LoopOp, OperatorOp
from ....dialects.schemas import Schema
from ....dialects.schemas.catalog import lookup
from ...aliases.permissions import reshapes
from ..contents import Described, Fact, Size, is_value
from ..lattice import NEVER, join, map_tensors, without_shapes
from ..queries import FactQueries
from . import _containers, _tensor_queries, scalars, type_tests
from ._containers import length_of, list_content
from ._fact_rules import FACT_RULES, Found, holding
from ._list_edits import ListEdits, makes_new_list, only_reads_list
from ._tensor_queries import GIVE_SIZE_TENSORS, size_tensor_content
from .arguments import ANY_VALUE, NUMBER_KINDS, Items, KnownTensor, Number
from .rules import Inferred, infer_call
from .size_arithmetic import evaluate

_FAMILIES = (_containers, _tensor_queries, type_tests)


def _describe(known: Attribute, content: Any, facts: FactQueries) -> Any:
    """A fact in the terms of the table of dtype and shape rules."""
    if type(content) is Described:
        known, content = content.type, content.content
    elif is_value(content):
        known, content = facts.of(content)
    if content is None or type(content) in (bool, int, float, str):
        return content
    if isinstance(known, AnyTensorType):
        return KnownTensor(known.dtype, known.shape)
    if type(content) is Size:
        return Number(int, content.dim)
    if isinstance(known, types.ListType):
        if type(content) is tuple:
            return [_describe(known.element, i, facts) for i in cast("tuple[Any, ...]", content)]
        return Items(_describe(known.element, NOT_CONSTANT, facts), length_of(content))
    return Number(NUMBER_KINDS[type(known)]) if type(known) in NUMBER_KINDS else ANY_VALUE


def _as_fact(found: Inferred) -> Fact:
    if isinstance(found, KnownTensor):
        return types.ref(found.dtype, found.shape), NOT_CONSTANT
    if isinstance(found, Items):
        return types.list_of(_as_fact(found.element)[0]), list_content(found.length)
    items = [_as_fact(item)[0] for item in found]
    return types.list_of(reduce(join, items, NEVER)), tuple(map(Described, items))


def _written_tensors(op: OperatorOp, schema: Schema, facts: FactQueries) -> Found:
    written = [op.operands[position] for position in schema.writes]
    if not all(isinstance(value.type, AnyTensorType) for value in (*written, *op.results)):
        return None
    if [schema.arguments[i].alias for i in schema.writes] != [r.alias for r in schema.returns]:
        return None
    known = map(facts.type_of, written)
    return [(without_shapes(t) if reshapes(op) else t, NOT_CONSTANT) for t in known]


def _constant_chunks(op: OperatorOp, facts: FactQueries) -> Found:
    source = _describe(*facts.of(op.operands[0]), facts)
    arguments = source, op.attrs.get("chunks", ANY_VALUE), op.attrs.get("dim", ANY_VALUE)
    (found,) = infer_call(cast(Schema, lookup("aten::chunk", "")), arguments) or (None,)
    if isinstance(found, Items):
        return [_as_fact(found.element)] * len(op.results)
    return list(map(_as_fact, found)) if isinstance(found, list) else None


def _tensor_facts(op: OperatorOp, schema: Schema, facts: FactQueries) -> Found:
    if op.kind == "prim::ConstantChunk" and op.operands:
        return _constant_chunks(op, facts)
    if schema.writes:
        return _written_tensors(op, schema, facts)
    found = infer_call(schema, [_describe(*facts.of(operand), facts) for operand in op.operands])
    if found is None:
        return None
    results = list(map(_as_fact, found))
    known = results[0][0]
    if op.kind in GIVE_SIZE_TENSORS and isinstance(known, AnyTensorType):
        return [(known, size_tensor_content(op, known, facts))]
    return results


def _under_autocast(fact: Fact) -> Fact:
    """Autocast may give a result any float type up to 32 bits."""

    def loosened(tensor: AnyTensorType) -> Attribute:
        return types.ref(None, tensor.shape) if tensor.dtype in ("f16", "bf16", "f32") else tensor

    known, content = fact
    if type(content) is tuple:
        content = tuple(
            Described(map_tensors(item.type, loosened)) if type(item) is Described else item
            for item in cast("tuple[Any, ...]", content)
        )
    return map_tensors(known, loosened), content


def _results(op: OperatorOp, schema: Schema, facts: FactQueries) -> Found:
    for rule in () if schema.writes else FACT_RULES.get(op.kind, ()):
        if (found := rule(op, facts)) is not None:
            return found
    result = op.results[0].type
    if isinstance(result, AnyTensorType | types.ListType):
        found = _tensor_facts(op, schema, facts)
        autocasts = facts.sharing and facts.sharing.autocasts and op.kind != "aten::to"
        return list(map(_under_autocast, found)) if found and autocasts else found
    if op.kind in scalars.KINDS and (result in types.PYTHON_TYPES or result == types.NUMBER):
        contents = [facts.content_of(operand) for operand in op.operands]
        expected = types.PYTHON_TYPES.get(result)
        # For a `Scalar`, only these are sure to give the kind of number that Python does.
        if expected or op.kind in ("aten::add", "aten::sub", "aten::mul", "aten::neg"):
            return holding(evaluate(op.kind, contents, expected))
    return None


class _FactsAtReader(FactQueries):
    """The facts at one op, which include what the edited lists among its operands hold there."""

    def __init__(self, facts: FactQueries, lists: dict[SSAValue, Fact | None]) -> None:
        self._facts, self._lists = facts, lists
        self.sharing = facts.sharing

    def of(self, value: SSAValue) -> Fact:
        return self._lists.get(value) or self._facts.of(value)


class TorchRules:
    """Finds the facts of the results of the operators of one function."""

    def __init__(self, facts: FactQueries, outside: Callable[[LoopOp, Fact], Fact]) -> None:
        self._facts = facts
        self._edits = ListEdits(facts, outside)

    def infer(self, op: OperatorOp) -> Found:
        facts, edits, schema = self._facts, self._edits, op.schema
        if schema is None or len(op.operands) < len(schema.arguments):
            return None
        if edits.after and any(operand in edits.after for operand in op.operands):
            if op.operands[0] in edits.after and 0 in schema.writes:
                edits.edit(op)
            lists = {
                value: edits.before(op, value)
                for position, value in enumerate(op.operands)
                if value in edits.after and only_reads_list(op, position)
            }
            facts = _FactsAtReader(facts, lists)
        if not op.results:
            return None
        found, result, sharing = _results(op, schema, facts), op.results[0], facts.sharing
        is_edited = sharing and type(result.type) is types.ListType and sharing.is_edited(result)
        if sharing and is_edited and makes_new_list(op) and not sharing.is_reshaped(result):
            edits.after.setdefault(result, {})[op] = found[0] if found else None
        return found
