"""One declaration for an operator of one's own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from xdsl.builder import Builder
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from ...analysis.facts.lattice import meet
from ...analysis.facts.user_rules import USER_RULES
from ...analysis.inferred_types import Types, type_rule
from ...dialects import nn
from ...dialects.core.function_info import is_reference
from ...dialects.core.types import is_mutable
from ...dialects.diagnostics import InputDiagnostic, PassDiagnostic
from ...dialects.editing import erase, replace_uses, retype
from ...dialects.reference_bodies import EXPANSIONS
from ...dialects.schemas import Schema
from ...dialects.schemas.catalog import define_schema
from ._builder import OperatorBuilder

_TAGS = {"pure": (), "random": ("random",), "external": ("effect",)}


def _argument(op: nn.OperatorOp, name: str) -> Any:
    schema = op.onnx_schema
    if schema is None:
        operand = op.argument(name)
        return None if operand is None or operand.type == nn.NONE else operand
    if name in schema.attributes:
        if is_reference(value := op.attribute(name)):
            raise PassDiagnostic(f"{name} is known only once inline-calls has run", op)
        return value
    position = schema.operand_position[name]
    if not schema.operands[position].is_variadic:
        return op.argument(name)
    is_last = position == len(schema.operands) - 1  # In ONNX, no other list has a second item.
    return list(op.operands)[position : None if is_last else position + 1]


def _run_body(
    schema: Schema, body: Callable[..., Any], builder: Builder, op: nn.OperatorOp
) -> list[SSAValue]:
    positional = [_argument(op, a.name) for a in schema.arguments if not a.keyword_only]
    named = {a.name: _argument(op, a.name) for a in schema.arguments if a.keyword_only}
    writable = any(is_mutable(result.type) for result in op.results)
    given: Any = body(OperatorBuilder(builder, writable=writable), *positional, **named)
    values: list[Any] = [*given] if isinstance(given, list | tuple) else [given]  # pyright: ignore
    values = values[: len(op.results)]
    if len(values) < len(op.results) or not all(isinstance(v, SSAValue) for v in values):
        raise PassDiagnostic(f"the body of {op.kind} must give {len(op.results)} value(s)", op)
    return values


def _new_values(made: Sequence[Operation]) -> set[SSAValue]:
    """The results that share no storage with a constant, or with a value from before `made`."""
    new: set[SSAValue] = set()
    for op in made:
        if type(op) is nn.OperatorOp:
            known = op.schema
            may_pass_on = known is None or any(
                (known.is_view, known.may_alias, known.writes, known.is_generic, known.variadic)
            )
            if not may_pass_on or all(v in new for v in op.operands if is_mutable(v.type)):
                new.update(op.results)
    return new


def _copy_shared(
    schema: Schema, values: list[SSAValue], made: Sequence[Operation], builder: Builder
) -> None:
    """The graph may write a result that the schema says is new, and must change nothing else."""
    new = _new_values(made)
    for index, (value, result) in enumerate(zip(values, schema.returns)):
        if type(value.type) is nn.RefType and not result.alias and value not in new:
            values[index] = OperatorBuilder(builder).op("aten::clone", value)
        new.discard(value)


def _expand(schema: Schema, body: Callable[..., Any], op: nn.OperatorOp) -> list[Operation]:
    try:
        op.verify_()  # The body would never see an operand or an attribute that the schema lacks.
    except VerifyException as error:
        raise PassDiagnostic(str(error), op) from None
    made: list[Operation] = []
    builder = Builder(InsertPoint.before(op), operation_insertion_handler=[made.append])
    try:
        values = _run_body(schema, body, builder, op)
        _copy_shared(schema, values, made, builder)
    except BaseException:
        for new in reversed(made):
            erase(new)
        raise
    replace_uses(dict(zip(op.results, values)))
    known: dict[SSAValue, Attribute] = {}
    for old, new in zip(op.results, values):
        if isinstance(owner := new.owner, nn.OperatorOp) and owner in made and old.type != nn.NONE:
            known[new] = meet(old.type, new.type)  # What the graph declared still holds.
            if len(owner.results) == 1:
                new.name_hint = old.name_hint
                owner.location = nn.origin_of(owner).named(nn.name_of(old)).location
    erase(op)
    retype(known)
    return made


def define_operator(
    schema: str,
    *,
    effects: Literal["pure", "random", "external"] = "pure",
    types: Callable[[nn.OperatorOp, Types], Attribute | Sequence[Attribute] | None] | None = None,
    reference: Callable[..., Any] | None = None,
) -> str:
    """Declare an operator, such as `"my::scale(Tensor x, float by=2.0) -> Tensor"`; give its kind.

    It holds for both sources, for the rest of the process, and replaces any earlier one. In ONNX,
    the namespace is the domain, and numbers and strings are attributes. `effects` says what it
    does beyond what the schema tells. `types` is its `type_rule`. `reference(builder, *arguments)`
    computes it from other operators.
    """
    if effects not in _TAGS:
        raise InputDiagnostic(f"effects must be one of {', '.join(_TAGS)}, not {effects!r}")
    defined = define_schema(schema, _TAGS[effects])
    USER_RULES.pop(defined.kind, None)
    EXPANSIONS.pop(defined.kind, None)
    if types is not None:
        type_rule(defined.kind)(types)
    if reference is not None:
        EXPANSIONS[defined.kind] = partial(_expand, defined, reference)
    return defined.kind
