"""Turns all the failures that a model's outputs depend on into one error."""

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation, SSAValue

from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import ops_under
from ...dialects.nn import FuncOp, IfOp, LoopOp, OperatorOp, name_of
from ...dialects.schemas import find_schema
from ._lowering_table import BUILT_IN, NoLowering
from ._symbolic import Failed
from ._tensor import Refusal, UnknownRank

HOW_TO_DESCRIBE = "give its type with --input-types, or examples with --inputs"
_NO_SCHEMA = (
    "graph text does not give its schema; convert the .pt file. "
    "Nor does a .pt2 archive: give its library with --import"
)


def _causes(failures: Iterable[Failed], at: Operation) -> Iterator[tuple[Refusal, Operation]]:
    seen: set[Failed] = set()
    pending = [(failure, at) for failure in failures]
    while pending:
        failure, around = pending.pop()
        if failure not in seen:
            seen.add(failure)
            pending += [(cause, failure.at or around) for cause in failure.causes]
            if failure.refusal is not None:
                yield failure.refusal, failure.at or around


def _label(op: Operation) -> str:
    if isinstance(op, IfOp | LoopOp):
        return "this branch" if isinstance(op, IfOp) else "this loop"
    return op.kind if isinstance(op, OperatorOp) else op.name


def _lacks_rank(declared: object) -> bool:
    if isinstance(declared, types.CompositeType):
        return any(map(_lacks_rank, declared.elements))
    return isinstance(declared, types.AnyTensorType) and declared.rank is None


def _inputs_behind(op: Operation, function: FuncOp) -> list[SSAValue]:
    """The inputs without a rank that the operands of `op` are computed from."""
    seen, pending, values = {op}, [op], set[SSAValue]()
    while pending:
        user = pending.pop()
        values.update(user.operands)
        owners = [
            v.owner if isinstance(v.owner, Operation) else v.owner.parent_op()
            for v in user.operands
        ]
        for owner in (*owners, *(region.block.last_op for region in user.regions)):
            if owner is not None and owner is not function and owner not in seen:
                seen.add(owner)
                pending.append(owner)
    own = function.block.args[: len(function.block.args) - len(function.info.get("state", ()))]
    return [value for value in own if value in values and _lacks_rank(value.type)]


def _message(refusal: Refusal, ops: list[Operation], function: FuncOp) -> str:
    subject = _label(ops[0])
    if isinstance(refusal, NoLowering) and subject in BUILT_IN and not find_schema(subject):
        refusal = Refusal(_NO_SCHEMA)
    if isinstance(refusal, NoLowering):
        is_own = not subject.startswith(("aten::", "prim::", "quantized::"))
        cure = "; --import MODULE can register one" * is_own
        return f"no lowering for {subject} (used {len(ops)} time{'s' * (len(ops) > 1)}){cure}"
    reason = str(refusal)
    if isinstance(refusal, UnknownRank):
        names = " and ".join(repr(name_of(value)) for value in _inputs_behind(ops[0], function))
        cure = f"describe input {names}" if names else "static sizes for the inputs may settle it"
        reason += f"; {cure}: {HOW_TO_DESCRIBE}" if names else f" before run time; {cure}"
    return f"cannot convert {subject}{f' ({len(ops)} times)' * (len(ops) > 1)}: {reason}"


def report(failures: Iterable[Failed], function: FuncOp) -> PassDiagnostic:
    order = {op: index for index, op in enumerate(ops_under(function))}
    groups: dict[tuple[str, str], tuple[Refusal, dict[Operation, None]]] = {}
    for refusal, op in sorted(_causes(failures, function), key=lambda c: order.get(c[1], 0)):
        groups.setdefault((_label(op), str(refusal)), (refusal, {}))[1][op] = None
    found = [(_message(r, list(ops), function), next(iter(ops))) for r, ops in groups.values()]
    if len(found) == 1:
        return PassDiagnostic(*found[0])
    return PassDiagnostic(f"{len(found)} things cannot be converted to ONNX", function, found)
