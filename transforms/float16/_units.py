"""The parts of a function that each have one precision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...analysis.facts.flow import Facts
from ...analysis.facts.onnx.operators import is_well_formed
from ...dialects.core import types
from ...dialects.core.control_ops import terminator
from ...dialects.core.function_info import is_reference
from ...dialects.core.onnx_types import (
    ANY_DTYPE,
    DTYPE_ATTRIBUTES,
    OMITTED,
    implied_spelling,
    spelling,
)
from ...dialects.editing import ops_of
from ...dialects.nn import FuncOp, IfOp, LoopOp, OperatorOp, WeightAttr, constant_of, is_operator
from ...dialects.schemas.onnx_schema import Parameter, parameter_at
from ._operators import EXACT_OPERANDS, KEPT, MOVING

_FLOATS = ("f32", "seq(f32)", "optional(f32)", "optional(seq(f32))")
_MADE_FROM_ATTRIBUTES = ("onnx::Cast", "onnx::ConstantOfShape", "onnx::SequenceEmpty")
_SCATTERS = ("onnx::ScatterND", "onnx::ScatterElements")


class Operand(NamedTuple):
    """One use of a value."""

    op: Operation
    position: int

    @property
    def value(self) -> SSAValue:
        return self.op.operands[self.position]


@dataclass(eq=False)
class Unit:
    """The float32 values that an operator takes and gives, or that one slot of a region does."""

    op: Operation
    inputs: list[Operand]
    outputs: list[SSAValue]
    can_narrow: bool = True

    @property
    def kind(self) -> str:
        """To a value, the edge of a region is an `Identity`."""
        op = self.op
        return op.kind if type(op) is OperatorOp and not op.regions else "onnx::Identity"

    @property
    def only_moves(self) -> bool:
        """Whether it computes no floats, and so takes whichever it is given."""
        return self.kind in MOVING or not self.outputs


def is_stored(value: SSAValue) -> bool:
    return type(constant_of(value)) is WeightAttr


def _slots(op: Operation) -> Iterator[tuple[list[Operand], list[SSAValue]]]:
    """What is sent, and where it arrives, for each value that passes the edge of a region."""
    ends = [terminator(region) for region in op.regions]
    if type(op) is IfOp:
        for result in op.results:
            yield [Operand(end, result.index) for end in ends], [result]
        return
    arguments, skipped = op.regions[0].block.args, 2 * (type(op) is LoopOp)
    if type(op) is LoopOp:
        carried = op.carried_count
    else:
        assert type(op) is OperatorOp
        carried = len(arguments) - op.attrs.get("num_scan_inputs", len(arguments))
    for result in op.results:
        senders, position = [Operand(ends[0], result.index + skipped // 2)], result.index + skipped
        if result.index < carried:
            yield [Operand(op, position), *senders], [arguments[position], result]
        else:
            yield senders, [result]
    for argument in arguments[skipped + carried :]:
        yield [Operand(op, argument.index)], [argument]


def _has_known_regions(op: Operation) -> bool:
    if not is_operator(op, "onnx::Scan", "onnx::SequenceMap"):
        return type(op) in (IfOp, LoopOp)
    # In opset 8, `Scan` has one more operand than its body.
    fits = len(op.regions) == 1 and len(op.operands) == len(op.regions[0].block.args)
    return fits and len(op.results) == len(terminator(op.regions[0]).operands)


def _lacks_half_form(op: OperatorOp) -> bool:
    """onnxruntime has kernels for these that only fail when they run."""
    return op.kind in _SCATTERS and op.attrs.get("reduction", "none") != "none"


class Units:
    """The units of a function, in order. A use or a value that is in none stays as it is."""

    def __init__(self, func: FuncOp, facts: Facts) -> None:
        self._facts = facts
        self._found: dict[SSAValue, str] = {}
        """The types that only a schema tells."""
        self.all: list[Unit] = []
        self._add_block(ops_of(func.block))
        self.maker = {value: unit for unit in self.all for value in unit.outputs}
        self.taker = {use: unit for unit in self.all for use in unit.inputs}

    def type_of(self, value: SSAValue) -> str | None:
        """As a schema spells it; None unless it is known in full."""
        found = self._found.get(value) or spelling(self._facts.type_of(value))
        if found is None or ANY_DTYPE in found or found.startswith("!"):
            found = implied_spelling(value)
        return None if found is None or ANY_DTYPE in found else found

    def is_container(self, value: SSAValue) -> bool:
        """A sequence or an optional cannot be cast."""
        return self.type_of(value) != "f32"

    def takers(self, value: SSAValue) -> list[Unit | None]:
        return [self.taker.get(Operand(use.operation, use.index)) for use in value.uses]

    def _add_block(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            if op.regions and _has_known_regions(op):
                for region in op.regions:
                    self._add_block(ops_of(region.block))
                self._add_slots(op)
            elif type(op) is OperatorOp and not op.regions:
                self._add_operator(op)

    def _add_slots(self, op: Operation) -> None:
        for senders, receivers in _slots(op):
            values = [*(sender.value for sender in senders), *receivers]
            found = list(map(self.type_of, values))
            if is_operator(op, "onnx::SequenceMap"):
                is_float = all(each in _FLOATS for each in found)
            else:
                is_float = len(floats := set(filter(None, found))) == 1 and floats <= {*_FLOATS}
                self._found.update(dict.fromkeys(values, floats.pop()) if is_float else {})
            if is_float:
                self.all.append(Unit(op, senders, receivers))

    def _add_operator(self, op: OperatorOp) -> None:
        if (schema := op.onnx_schema) is None or not (schema.is_standard and is_well_formed(op)):
            return
        taken = [(parameter_at(schema.operands, n), v) for n, v in enumerate(op.operands)]
        given = [(parameter_at(schema.results, v.index), v) for v in op.results]
        self._share_types([*taken, *given])
        exact = EXACT_OPERANDS.get(op.kind, ())
        inputs = [
            Operand(op, position)
            for position, (parameter, value) in enumerate(taken)
            if parameter and self.type_of(value) in _FLOATS and parameter.name not in exact
        ]
        outputs = [v for _, v in given if self.type_of(v) in _FLOATS]
        if not (inputs or outputs):
            return
        narrow_inputs = [use for use in inputs if self._takes_half(*taken[use.position])]
        narrow_outputs = [v for v in outputs if self._takes_half(*given[v.index])]
        names_its_dtype = any(name in schema.attributes for name in DTYPE_ATTRIBUTES)
        is_made = op.kind in _MADE_FROM_ATTRIBUTES
        can_narrow = (
            op.kind.startswith("onnx::")
            and (is_made or (bool(narrow_inputs) and not names_its_dtype))
            and narrow_outputs[:1] == outputs[:1]
            and not (op.kind in KEPT or _lacks_half_form(op))
            and not any(map(is_reference, op.attrs.values()))
            and all(self.type_of(value) for value in op.results)
        )
        if can_narrow:
            inputs, outputs = narrow_inputs, narrow_outputs
        self.all.append(Unit(op, inputs, list(outputs), can_narrow))

    def _takes_half(self, parameter: Parameter | None, value: SSAValue) -> bool:
        half = (self.type_of(value) or "").replace("f32", "f16")
        return parameter is not None and half in parameter.allowed

    def _share_types(self, values: Sequence[tuple[Parameter | None, SSAValue]]) -> None:
        """The values of one type variable have one type."""
        present = [
            (parameter.variable, value)
            for parameter, value in values
            if parameter and parameter.variable and type(value.type) is not types.NoneType
        ]
        known = {variable: found for variable, value in present if (found := self.type_of(value))}
        for variable, value in present:
            if known.get(variable, OMITTED) != OMITTED:
                self._found[value] = known[variable]
