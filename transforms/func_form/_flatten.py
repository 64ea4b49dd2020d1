"""From `nn.func` to `func.func`."""

from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TupleType,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue, TypeAttribute

from ...analysis.dominance import require_dominance
from ...analysis.region_flow import is_foreign
from ...dialects import nn
from ...dialects.core.effects import Effect, effect_of
from ...dialects.core.literals import literal
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import (
    erase,
    functions,
    ops_of,
    ops_under,
    remap_operands,
    replace_uses,
    set_arguments,
)
from ...dialects.flat import PartOp, SealedOp
from ..embedding import require_nn_functions

ENTRIES = "nn.entries"
"""The attribute of a `func.func` that was an `nn.func`: the entries in its square brackets."""
REGION = "nn.region"
"""Marks a `func.func` that was a region."""
KEEPS_EFFECTS = "nn.keeps_effects"
"""Marks a `func.return` whose last operand is there only to keep the ops with effects alive."""


def flatten(module: ModuleOp) -> None:
    require_nn_functions(module)
    for function in functions(module):
        require_dominance(function)
        for op in ops_under(function):
            if is_foreign(op) and (_is_awkward(op) or effect_of(op) is not Effect.PURE):
                rule = "an op of another dialect must be pure, with one result and no region"
                raise PassDiagnostic(f"cannot convert {op.name}: {rule}", op)
    names = (op.get_attr_or_prop("sym_name") for op in module.ops)
    taken = {name.data for name in names if isinstance(name, StringAttr)}
    for function in functions(module):
        _Flattener(function, taken).replace_function()


def _is_awkward(op: Operation) -> bool:
    return len(op.results) != 1 or bool(op.regions)


class _Flattener:
    """Converts one function, its innermost regions first."""

    def __init__(self, function: nn.FuncOp, taken: set[str]) -> None:
        self._function, self._taken, self._count = function, taken, 0
        writes = any(effect_of(op) >= Effect.WRITE for op in ops_under(function))
        self._freest_ordered = Effect.READ if writes else Effect.ALLOCATE

    def replace_function(self) -> None:
        old = self._function
        self._flatten(old.block)
        new = self._add_function(old.sym_name, old.body, old.sym_visibility, old)
        new.attributes.update({**old.attributes, ENTRIES: old.entries or literal({})})
        erase(old)

    def _flatten(self, block: Block) -> bool:
        """Seal what must be sealed, and say whether the block has an effect."""
        *ops, end = ops_of(block)
        last_effect: list[SSAValue] = []
        parts: dict[SSAValue, SSAValue] = {}
        for op in ops:
            inner_effects = [self._flatten(region.block) for region in op.regions]
            if any(inner_effects) or effect_of(op) >= self._freest_ordered:
                last_effect = [self._seal(op, last_effect, parts)]
            elif _is_awkward(op):
                self._seal(op, [], parts)
        returned = func.ReturnOp(*end.operands, *last_effect)
        returned.attributes.update(end.attributes)
        if last_effect:
            returned.attributes[KEEPS_EFFECTS] = UnitAttr()
        returned.location = end.location
        block.add_op(returned)
        erase(end)
        replace_uses(parts)
        return bool(last_effect)

    def _seal(
        self, op: Operation, after: list[SSAValue], parts: dict[SSAValue, SSAValue]
    ) -> SSAValue:
        captures = [_close(region) for region in op.regions]
        names = [self._fresh_name() for _ in op.regions]
        for name, region in zip(names, op.regions):
            body = self._add_function(name, region, StringAttr("private"), op)
            body.attributes[REGION] = UnitAttr()
        groups = [op.operands, *captures]
        properties: dict[str, Attribute] = {
            "op": StringAttr(op.name),
            "held": DictionaryAttr(op.properties),
            "bodies": ArrayAttr(map(SymbolRefAttr, names)),
            "counts": ArrayAttr(IntAttr(len(group)) for group in groups),
        }
        sealed = SealedOp.create(
            operands=[*(value for group in groups for value in group), *after],
            result_types=[TupleType(ArrayAttr(cast("list[TypeAttribute]", op.result_types)))],
            properties=properties,
            attributes=op.attributes,
            location=op.location,
        )
        block = cast(Block, op.parent)
        block.insert_op_before(sealed, op)
        for old in op.results:
            index = {"index": IntAttr(old.index)}
            part = PartOp.create(operands=sealed.results, result_types=[old.type], properties=index)
            part.result.name_hint = old.name_hint
            block.insert_op_before(part, op)
            parts[old] = part.result
        erase(op)
        return sealed.result

    def _fresh_name(self) -> StringAttr:
        while (name := f"{self._function.sym_name.data}.region{self._count}") in self._taken:
            self._count += 1
        self._taken.add(name)
        return StringAttr(name)

    def _add_function(
        self, name: StringAttr, body: Region, visibility: StringAttr | None, source: Operation
    ) -> func.FuncOp:
        block = body.detach_block(0)
        signature = block.arg_types, cast(Operation, block.last_op).operand_types
        new = func.FuncOp(name.data, signature, Region(block), visibility)
        new.location = source.location
        cast(Block, self._function.parent).insert_op_before(new, self._function)
        return new


def _close(region: Region) -> list[SSAValue]:
    """Give a flat region an argument for each outer value that it uses; return those values."""
    ops, own = ops_of(region.block), region.block.args
    inside = {*own, *(result for op in ops for result in op.results)}
    captured = list(dict.fromkeys(v for op in ops for v in op.operands if v not in inside))
    added = set_arguments(region, [*own, *(value.type for value in captured)]).args[len(own) :]
    arguments: dict[SSAValue, SSAValue] = dict(zip(captured, added))
    for op in ops:
        remap_operands(op, arguments)
    return captured
