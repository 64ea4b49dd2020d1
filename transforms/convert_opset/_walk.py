"""Takes each operator of a model through its forms, until it reaches the opset that is wanted."""

from collections.abc import Collection
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...analysis.call_graph import CallGraph
from ...analysis.facts.calls import facts_of
from ...analysis.facts.flow import Facts
from ...dialects import nn
from ...dialects.core.function_info import MODEL_FACTS, is_onnx, is_reference
from ...dialects.core.literals import literal
from ...dialects.core.types import OptionalType
from ...dialects.diagnostics import PassDiagnostic, warn
from ...dialects.editing import (
    copy_module,
    erase,
    functions,
    ops_under,
    replace_contents,
    replace_uses,
)
from ...dialects.formats.onnx.opsets import declared_opsets, ir_version_for, model_facts
from ...dialects.schemas.onnx_catalog import form_at, forms, newest_opset
from ...dialects.schemas.onnx_schema import OnnxSchema
from ..simplify.patterns import FOLD_LIMIT
from ._downward import DOWNWARD
from ._expansions import EXPANSIONS, by_definition, in_simpler_operators
from ._node import ConvertedNode, OpsetRule, Replacement, Unconvertible
from ._signatures import adapt_arguments, in_allowed_dtypes
from ._upward import UPWARD

OLDEST_TARGET, NEWEST_TARGET = 13, 28
_OLDEST_SOURCE = 7
"""The rules cover every change of meaning from this opset to the newest target."""

_FIRST_WITH_OPTIONALS: dict[type, int] = {nn.FuncOp: 15, nn.IfOp: 16, nn.LoopOp: 16}

_NO_KERNEL_FROM = {
    f"onnx::{name}": opset
    for opset, names in {
        22: "Bernoulli GlobalLpPool Multinomial RoiAlign RandomNormal RandomNormalLike "
        "RandomUniform RandomUniformLike",
        28: "DequantizeLinear QuantizeLinear Optional OptionalGetElement OptionalHasElement Swish",
    }.items()
    for name in names.split()
}
"""Valid operators that onnxruntime 1.32 runs only below these opsets."""


def _require_supported(opset: int) -> None:
    if not OLDEST_TARGET <= opset <= NEWEST_TARGET:
        message = f"cannot write opset {opset}: choose one from {OLDEST_TARGET} to {NEWEST_TARGET}"
        raise PassDiagnostic(message)


def _next_step(kind: str, form: OnnxSchema, target: int) -> tuple[OpsetRule | None, int]:
    """The rule for leaving `form`, if it needs one, and an opset of the form that comes next."""
    is_down = target < form.since
    later = form if is_down else next(each for each in forms(kind) if each.since > form.since)
    key, opset = (kind, later.since), later.since - is_down
    if later.since > NEWEST_TARGET and form_at(kind, opset):
        raise Unconvertible(f"its form of opset {later.since}")
    if key in EXPANSIONS and (is_down or form.since >= OLDEST_TARGET):
        return EXPANSIONS[key], opset
    rule = (DOWNWARD if is_down else UPWARD).get(key)
    if (other := form_at(kind, opset)) is None or other.is_deprecated:
        return rule or by_definition, opset
    return rule, opset


def _step_through_forms(node: ConvertedNode, target: int) -> Replacement:
    op = node.op
    while (form := cast(OnnxSchema, op.onnx_schema)) is not form_at(op.kind, target):
        rule, opset = _next_step(op.kind, form, target)
        other = form_at(op.kind, opset)
        changes = rule or other is None or other.attributes.keys() != form.attributes.keys()
        if changes and any(map(is_reference, op.attrs.values())):
            raise Unconvertible("an attribute of its function (run inline-calls first)")
        if rule and (replacement := rule(node)) is not None:
            return replacement
        adapt_arguments(node, form, cast(OnnxSchema, other))
        node.move_to(opset)
    node.move_to(target)
    if (widened := in_allowed_dtypes(node, form)) is None:
        try:
            op.verify_()
        except VerifyException as error:
            raise Unconvertible(f"these arguments: {error}") from None
    return widened


class _FunctionConversion:
    """Uses are replaced at the end, so that all that is known of the old values lasts."""

    def __init__(self, facts: Facts, target: int, expanded: Collection[str]) -> None:
        self._facts, self._target, self._expanded = facts, target, expanded
        self._replacements: dict[SSAValue, SSAValue] = {}
        self._replaced: list[Operation] = []
        self._maybe_unused: dict[SSAValue, None] = {}

    def run(self, function: nn.FuncOp) -> dict[Operation, str]:
        refusals: dict[Operation, str] = {}
        for op in (function, *ops_under(function)):
            before = op.operands[:], op.properties.copy()
            try:
                self._convert(op)
            except Unconvertible as error:
                op.operands, op.properties = before
                refusals[op] = str(error)
        replace_uses({old: self._final(old) for old in self._replacements})
        for op in self._replaced:
            erase(op)
        for value in self._maybe_unused:
            if type(value.owner) in (nn.ConstantOp, nn.InitializerOp) and not value.first_use:
                erase(cast(Operation, value.owner))
        return refusals

    def _final(self, value: SSAValue) -> SSAValue:
        while value in self._replacements:
            value = self._replacements[value]
        return value

    def _convert(self, op: Operation) -> None:
        if self._target < _FIRST_WITH_OPTIONALS.get(type(op), 0):
            values = (*op.results, *op.regions[0].block.args)
            if any(isinstance(self._facts.type_of(value), OptionalType) for value in values):
                raise Unconvertible("an optional value")
        elif type(op) is nn.OperatorOp and op.kind.startswith("onnx::") and op.opset:
            self._convert_operator(op, op.opset)

    def _convert_operator(self, op: nn.OperatorOp, source: int) -> None:
        node, form = ConvertedNode(op, self._facts), op.onnx_schema
        if not _OLDEST_SOURCE <= source <= (newest_opset(op.kind) or 0):
            raise Unconvertible(f"its form of opset {source}")
        self._maybe_unused |= dict.fromkeys(op.operands)
        if form is None or not form.is_standard or form is form_at(op.kind, self._target):
            replacement = node.move_to(self._target)
        else:
            replacement = _step_through_forms(node, self._target)
        if replacement is None and op.kind in self._expanded:
            replacement = in_simpler_operators(node)
        if replacement is not None:
            values = [replacement] if isinstance(replacement, SSAValue) else replacement
            self._replacements.update(zip(op.results, values))
            self._replaced.append(op)
            if len(values) == 1 and (last := values[0].owner) in node.built:
                cast(Operation, last).location = op.location
        for new in node.built:
            self._maybe_unused |= dict.fromkeys(new.results)
            self._convert(new)


def convert_function(
    function: nn.FuncOp, facts: Facts, target: int, expanded: Collection[str] = ()
) -> dict[Operation, str]:
    """Convert what can be, in place, and give the ops that stay as they are, with what they have.

    The operators of the `expanded` kinds are replaced by simpler ones.
    """
    return _FunctionConversion(facts, target, expanded).run(function)


def _refusal(refusals: dict[str, Operation], target: int) -> PassDiagnostic:
    notes = [(f"opset {target} cannot express {what}", op) for what, op in refusals.items()]
    if len(notes) == 1:
        return PassDiagnostic(*notes[0])
    return PassDiagnostic(f"{len(notes)} things cannot be written in opset {target}", None, notes)


def _warn_of_missing_kernels(module: ModuleOp, target: int) -> None:
    operators = {op.kind: op for op in reversed(ops_under(module)) if type(op) is nn.OperatorOp}
    for kind, first in _NO_KERNEL_FROM.items():
        if target >= first and kind in operators:
            warn(f"onnxruntime 1.32 runs {kind} only below opset {first}", operators[kind])


def convert_opset(module: ModuleOp, target: int) -> None:
    """If anything is refused, the module stays as it was."""
    _require_supported(target)
    if other := next((each for each in functions(module) if not is_onnx(each)), None):
        raise PassDiagnostic("only ONNX has opsets: run convert-torch-to-onnx first", other)
    work = copy_module(module)
    facts = dict(model_facts(module), opsets={**declared_opsets(module), "": target})
    if ir_version := model_facts(module).get("ir_version"):
        facts["ir_version"] = max(ir_version, ir_version_for(target))
    calls, refusals = CallGraph(work), dict[str, Operation]()
    known = {function: facts_of(function, FOLD_LIMIT, calls) for function in functions(work)}
    work.attributes[MODEL_FACTS] = literal(facts)
    for function, found in known.items():
        for op, obstacle in convert_function(function, found, target).items():
            name = op.kind if type(op) is nn.OperatorOp else op.name
            refusals.setdefault(f"{name} with {obstacle}" if obstacle else name, op)
        if "" in (imports := function.info.get("opsets", {})):
            function.info = {**function.info, "opsets": {**imports, "": target}}
    if refusals:
        raise _refusal(refusals, target)
    _warn_of_missing_kernels(work, target)
    replace_contents(module, work)
