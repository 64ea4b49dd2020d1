"""Pure forms of the normalisations that update running statistics without declaring it."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.schemas.corrections import STATISTICS, UNDECLARED_WRITES
from ...dialects.schemas.schema import Schema
from ..emitter import Emitter, Operand

_FUNCTIONAL = "aten::_native_batch_norm_legit_functional"
_SAME_AS_FUNCTIONAL = ("aten::batch_norm", "aten::native_batch_norm")


def _functional(builder: Emitter, *operands: Operand) -> Sequence[SSAValue]:
    return builder.multiple(_FUNCTIONAL, operands, [nn.REF] * 5)


def _instance_statistics(
    builder: Emitter, input: SSAValue, statistics: Sequence[SSAValue], momentum: SSAValue
) -> list[SSAValue]:
    """Each instance updates a copy of the statistics, and the copies are averaged."""
    batch, channels = (builder.integer("aten::size", input, dim) for dim in (0, 1))
    merged = builder.op(
        "aten::reshape", input, [1, builder.integer("aten::mul", batch, channels), -1]
    )
    copies = [builder.op("aten::repeat", statistic, [batch]) for statistic in statistics]
    updated = _functional(builder, merged, None, None, *copies, True, momentum, 1e-5)[3:]
    rows = [builder.op("aten::reshape", statistic, [batch, channels]) for statistic in updated]
    return [builder.op("aten::mean", row, [0]) for row in rows]


def with_statistics(
    builder: Emitter, op: nn.OperatorOp, operands: Sequence[SSAValue]
) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    """The results of `op`, and the new values of the statistics that it is given."""
    schema = cast(Schema, op.schema)
    if "gather_stats" in op.kind or len(op.written) != len(STATISTICS):
        raise PassDiagnostic(f"{op.kind} writes running statistics, and has no pure form here", op)
    given = dict(zip(schema.position, operands))
    switch = UNDECLARED_WRITES[op.kind]
    old = [given[name] for name in STATISTICS]
    result_types = [*op.result_types, *(op.operands[index].type for index in op.written)]

    def original(training: bool) -> Sequence[SSAValue]:
        changed: dict[str | None, Operand] = {switch: training}
        changed |= dict.fromkeys(STATISTICS if training else ())
        values = [builder.value(changed.get(name, value)) for name, value in given.items()]
        return builder.copy_of(op, values, op.result_types)

    def update() -> list[SSAValue]:
        present = [
            builder.op("prim::unchecked_cast", v) if isinstance(v.type, types.OptionalType) else v
            for v in old
        ]
        input, momentum = operands[0], given["momentum"]
        if op.kind in _SAME_AS_FUNCTIONAL:
            scale = given["weight"], given["bias"]
            found = _functional(builder, input, *scale, *present, True, momentum, given["eps"])
            results, new = found[: len(op.results)], found[3:]
        elif op.kind == "aten::instance_norm":
            results, new = original(True), _instance_statistics(builder, input, present, momentum)
        else:
            results = original(True)
            new = _functional(builder, input, None, None, *present, True, momentum, 1e-5)[3:]
        return [*results, *(builder.op("aten::detach", statistic) for statistic in new)]

    def train() -> Sequence[SSAValue]:
        optional = next((v for v in old if isinstance(v.type, types.OptionalType)), None)
        if optional is None:
            return update()
        present = builder.test("aten::__isnot__", optional, None)
        return builder.branch(present, result_types, update, lambda: [*original(True), *old])

    training = builder.value(True) if switch is None else given[switch]
    values = builder.branch(training, result_types, train, lambda: [*original(False), *old])
    return values[: len(op.results)], values[len(op.results) :]
