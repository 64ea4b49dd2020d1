"""From `func.func` to `nn.func`."""

from collections.abc import Iterator
from typing import cast

from xdsl.dialects import equivalence, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from ...analysis.region_flow import is_foreign
from ...dialects import nn
from ...dialects.core.literals import LiteralAttr
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import erase, move_before, ops_of, ops_under, replace_uses, set_arguments
from ...dialects.flat import PartOp, SealedOp
from ._flatten import ENTRIES, KEEPS_EFFECTS, REGION

_OPS = {op.name: op for op in nn.NN.operations}


def restore(module: ModuleOp) -> None:
    defined = {op.sym_name.data: op for op in module.ops if type(op) is func.FuncOp}
    restorer = _Restorer(defined)
    roots = restorer.checked_roots()
    for function in roots:
        restorer.replace_function(function)
    converted = {function.sym_name.data for function in roots}
    for name, function in defined.items():
        if restorer.is_region(name):
            erase(function)
    for op in ops_under(module):
        if type(op) is func.CallOp and op.callee.string_value() in converted:
            call = nn.CallOp(
                op.callee.string_value(), op.operands, op.result_types, {}, op.location
            )
            cast(Block, op.parent).insert_op_before(call, op)
            for old, new in zip(op.results, call.results):
                new.name_hint = old.name_hint
            replace_uses(dict(zip(op.results, call.results)))
            erase(op)


class _Restorer:
    """Checks all the functions before it changes any."""

    def __init__(self, defined: dict[str, func.FuncOp]) -> None:
        self._defined = defined
        self._orders: dict[func.FuncOp, list[Operation]] = {}

    def is_region(self, name: str) -> bool:
        return REGION in self._defined[name].attributes

    def checked_roots(self) -> list[func.FuncOp]:
        roots = [f for name, f in self._defined.items() if not self.is_region(name) and _is_ours(f)]
        pending, seen = list(roots), set(roots)
        for function in pending:
            self._orders[function] = order = _in_order(function)
            for op in order:
                _require_sealed_operand(op)
                for body in self._bodies(op) if type(op) is SealedOp else ():
                    if body in seen:
                        raise PassDiagnostic(f"two ops share the region {body.sym_name}", op)
                    seen.add(body)
                    pending.append(body)
        return roots

    def _bodies(self, op: SealedOp) -> Iterator[func.FuncOp]:
        if op.op_name.data not in _OPS:
            raise PassDiagnostic(f"there is no op named {op.op_name}", op)
        for reference, count in zip(op.bodies, op.counts.data[1:]):
            body = self._defined.get(reference.string_value())
            if body is None or len(body.function_type.inputs) < count.data:
                raise PassDiagnostic(f"{reference} is not a region of this op", op)
            yield body

    def replace_function(self, old: func.FuncOp) -> None:
        entries = old.attributes.pop(ENTRIES, None)
        new = nn.FuncOp(old.sym_name.data, self._body(old, nn.ReturnOp), location=old.location)
        new.sym_name, new.sym_visibility = old.sym_name, old.sym_visibility
        new.entries = entries if isinstance(entries, LiteralAttr) and entries.data else None
        new.attributes.update(old.attributes)
        cast(Block, old.parent).insert_op_before(new, old)
        erase(old)

    def _body(self, function: func.FuncOp, ending: type[nn.ReturnOp | nn.YieldOp]) -> Region:
        block = function.body.detach_block(0)
        *ops, end = self._orders[function]
        results: dict[SSAValue, SSAValue] = {}
        unsealed: dict[Operation, Operation] = {}
        for op in ops:
            op.attributes.pop(equivalence.EQSAT_COST_LABEL, None)
            if type(op) is SealedOp:
                unsealed[op] = self._unsealed(op)
                block.insert_op_before(unsealed[op], end)
                erase(op)
            elif type(op) is PartOp:
                result = unsealed[cast(Operation, op.sealed.owner)].results[op.index.data]
                result.name_hint, results[op.result] = op.result.name_hint, result
                erase(op)
            else:
                move_before(op, end)
        count = len(end.operands) - (end.attributes.pop(KEEPS_EFFECTS, None) is not None)
        block.add_op(last := ending(*end.operands[:count], location=end.location))
        last.attributes.update(end.attributes)
        erase(end)
        replace_uses(results)
        return Region(block)

    def _unsealed(self, op: SealedOp) -> Operation:
        given = iter(op.operands)
        operands, *captures = ([next(given) for _ in range(count.data)] for count in op.counts)
        regions = [self._body(body, nn.YieldOp) for body in self._bodies(op)]
        for region, captured in zip(regions, captures):
            arguments = region.block.args
            own = len(arguments) - len(captured)
            replace_uses(dict(zip(arguments[own:], captured)))
            set_arguments(region, arguments[:own])
        return _OPS[op.op_name.data].create(
            operands=operands,
            result_types=op.result.type.types.data,
            properties=dict(op.held.data),
            attributes=op.attributes,
            location=op.location,
            regions=regions,
        )


def _is_ours(function: func.FuncOp) -> bool:
    return ENTRIES in function.attributes or not all(map(is_foreign, ops_under(function)))


def _require_sealed_operand(op: Operation) -> None:
    if type(op) is PartOp and type(op.sealed.owner) is not SealedOp:
        raise PassDiagnostic("this is not a part of a sealed op", op)


def _in_order(function: func.FuncOp) -> list[Operation]:
    """The ops, each after those that it uses. Extraction may choose one that stands later."""
    if len(function.body.blocks) != 1 or type(function.body.block.last_op) is not func.ReturnOp:
        raise PassDiagnostic("an nn.func is one block that ends by returning", function)
    block = function.body.block
    ops = ops_of(block)
    if left := next((op for op in ops if op.dialect_name() == "equivalence"), None):
        advice = "run eqsat-add-costs{default=1} and eqsat-extract first"
        raise PassDiagnostic(f"the function is still an e-graph: {advice}", left)

    def needs(op: Operation) -> Iterator[Operation]:
        used = (value for user in (op, *ops_under(op)) for value in user.operands)
        return (v.op for v in used if isinstance(v, OpResult) and v.op.parent is block)

    done: dict[Operation, None] = {}
    for root in ops:
        active = {} if root in done else {root: needs(root)}
        while active:
            op, pending = next(reversed(active.items()))
            if (needed := next(pending, None)) is None:
                done[active.popitem()[0]] = None
            elif needed in active:
                raise PassDiagnostic("this op depends on its own result", op)
            elif needed not in done:
                active[needed] = needs(needed)
    return list(done)
