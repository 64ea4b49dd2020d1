"""Emits TorchScript operators, and threads variables through branches and loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..dialects import nn
from ..dialects.core.control_ops import terminator
from ..dialects.core.operator_op import operator
from ..dialects.core.origins import NO_ORIGIN
from ..dialects.diagnostics import PassDiagnostic
from ..dialects.editing import set_results
from ..dialects.nn import Origin
from ..dialects.schemas.catalog import resolve
from ..dialects.schemas.schema import Schema

Operand = Any
"""A value, or a Python scalar or list of integers that stands for a constant."""

INTS = nn.list_of(nn.INT)
REFS = nn.list_of(nn.REF)


class Variable:
    """Something whose value changes as the graph runs, to be put in SSA form."""

    __slots__ = ("last", "name", "type")

    def __init__(self, type: Attribute, name: str = "") -> None:
        self.type = type
        self.name = name
        self.last: float = math.inf
        """The position of its last use."""


class Emitter:
    """Inserts ops at one point, and knows the value that each variable has there."""

    def __init__(self, block: Block, autocasts: bool = False) -> None:
        self._top, self._autocasts = block, autocasts
        self.point = cast(Operation, block.first_op)
        """New ops go before this one."""
        self._origin: Origin | Operation = NO_ORIGIN
        self.last_of_preamble: Operation | None = None
        self.current: dict[Any, Any] = {}
        """Values by variable, and whatever else must be forgotten when a region ends."""
        self.names: dict[Variable, str] = {}
        self.types: dict[Variable, Attribute] = {}
        """Like `names`, what variables go by where that is not what they were declared with."""
        self._undo: list[tuple[Any, Any]] = []
        self._constants: dict[tuple[object, Any], SSAValue] = {}

    def before(self, op: Operation) -> None:
        """Emit before `op`, and with its location."""
        self.point = self._origin = op

    @property
    def origin(self) -> Origin:
        """The location of new ops. Most ops that are visited emit none, so it waits."""
        if not isinstance(self._origin, Origin):
            self._origin = nn.origin_of(self._origin).named()
        return self._origin

    @origin.setter
    def origin(self, origin: Origin) -> None:
        self._origin = origin

    def insert(self, op: Operation) -> Operation:
        cast(Block, self.point.parent).insert_op_before(op, self.point)
        return op

    def value(self, operand: Operand) -> SSAValue:
        kind: type[object] = operand.__class__
        if kind is list:
            return self.list_of(INTS, *operand)
        if kind not in (int, bool, float, str) and operand is not None:
            return operand
        found = self._constants.get((kind, operand))
        if found is None:
            op = nn.ConstantOp(operand)
            if self.last_of_preamble is None:
                self._top.insert_op_before(op, cast(Operation, self._top.first_op))
            else:
                self._top.insert_op_after(op, self.last_of_preamble)
            self.last_of_preamble = op
            found = self._constants[kind, operand] = op.results[0]
        return found

    def apply(
        self, schema: Schema, operands: Sequence[SSAValue], types: Sequence[Attribute]
    ) -> Sequence[SSAValue]:
        chosen = operator(schema.kind, schema.overload)
        return self.insert(nn.OperatorOp(chosen, operands, types, None, self.origin)).results

    def multiple(
        self, kind: str, operands: Iterable[Operand], types: Sequence[Attribute]
    ) -> Sequence[SSAValue]:
        """Apply the overload that fits. Operands that are left out take their defaults."""
        values = list(map(self.value, operands))
        schema = resolve(kind, tuple([value.type for value in values]), len(types))
        if schema is None:
            given = ", ".join(str(value.type) for value in values)
            raise PassDiagnostic(f"this needs {kind}({given}), which PyTorch lacks", self.origin)
        for index in range(len(values), len(schema.arguments)):
            values.append(self.value(schema.default(index)))
        return self.apply(schema, values, types)

    def op(self, kind: str, *operands: Operand, type: Attribute = nn.REF) -> SSAValue:
        return self.multiple(kind, operands, (type,))[0]

    def unwidened(self, new: SSAValue, like: SSAValue) -> SSAValue:
        """For the result of `cat` or `index_put`, which TorchScript's autocast may widen."""
        return self.op("aten::type_as", new, like) if self._autocasts else new

    def integer(self, kind: str, *operands: Operand) -> SSAValue:
        return self.op(kind, *operands, type=nn.INT)

    def test(self, kind: str, *operands: Operand) -> SSAValue:
        return self.op(kind, *operands, type=nn.BOOL)

    def list_of(self, type: Attribute, *items: Operand) -> SSAValue:
        return self.op("prim::ListConstruct", *items, type=type)

    def copy_of(
        self, op: Operation, operands: Sequence[SSAValue], types: Sequence[Attribute]
    ) -> Sequence[SSAValue]:
        """The same operator as `op`, on other operands."""
        source = cast(nn.OperatorOp, op)
        origin, notes = self.origin, nn.origin_of(op).notes
        if notes != origin.notes:
            origin = origin._replace(notes=notes)
        new = nn.OperatorOp(source.operator, operands, types, source.attrs, origin)
        return self.insert(new).results

    def set(self, key: object, value: object) -> None:
        self._undo.append((key, self.current.get(key)))
        self.current[key] = value

    def _run_region(
        self, end: Operation, body: Callable[[], Sequence[Operand]]
    ) -> tuple[list[SSAValue], dict[Any, Any]]:
        """Run `body` before `end`. Give its values and its assignments, which are undone."""
        mark, point, origin = len(self._undo), self.point, self._origin
        self.point = end
        values = [self.value(operand) for operand in body()]
        assigned = {key: self.current[key] for key, _ in self._undo[mark:]}
        while len(self._undo) > mark:
            key, old = self._undo.pop()
            if old is None:
                del self.current[key]
            else:
                self.current[key] = old
        self.point, self._origin = point, origin
        return values, assigned

    def apart(self, point: Operation, body: Callable[[], None]) -> None:
        """Run `body` before `point`, in a region that passes nothing on."""
        self._run_region(point, lambda: body() or ())

    def _name(self, variable: Variable) -> str:
        return self.names.get(variable, variable.name)

    def _type(self, variable: Variable) -> Attribute:
        return self.types.get(variable, variable.type)

    def thread_if(
        self,
        op: Operation,
        results: Sequence[Any],
        bodies: Sequence[Callable[[], Sequence[Operand]]],
        end: float = -1,
    ) -> Sequence[SSAValue]:
        """Let the bodies yield `results` (old results, or types), and what they assign.

        Variables whose last use is not after the position `end` are left out.
        """
        if (otherwise := op.regions[-1]).first_block is None:  # As in an `scf.if`.
            otherwise.add_block(Block([type(terminator(op.regions[0])).create()]))
        ends = [terminator(region) for region in op.regions]
        runs = [self._run_region(*region) for region in zip(ends, bodies)]
        variables = [
            key
            for key in {key: None for _, assigned in runs for key in assigned}
            if isinstance(key, Variable) and key.last > end and key in self.current
        ]
        for last, (values, assigned) in zip(ends, runs):
            last.operands = values + [assigned.get(v) or self.current[v] for v in variables]
        return self._add_results(op, results, variables)

    def thread_loop(
        self,
        op: Operation,
        results: Sequence[Any],
        variables: Iterable[Variable],
        *bodies: Callable[[], Sequence[Operand]],
    ) -> Sequence[SSAValue]:
        """Like `thread_if`, given the variables that the bodies assign."""
        carried = [variable for variable in variables if variable in self.current]

        def run(block: Block, body: Callable[[], Sequence[Operand]]) -> list[Operand]:
            for variable in carried:
                where = self.origin.named(self._name(variable)).location
                self.set(variable, block.insert_arg(self._type(variable), len(block.args), where))
            return [*body(), *(self.current[variable] for variable in carried)]

        for region, body in zip(op.regions, bodies):
            end = terminator(region)
            end.operands = self._run_region(end, partial(run, region.block, body))[0]
        if carried:
            op.operands = [*op.operands, *(self.current[variable] for variable in carried)]
        return self._add_results(op, results, carried)

    def _add_results(
        self, op: Operation, results: Sequence[Any], variables: Sequence[Variable]
    ) -> Sequence[SSAValue]:
        values = set_results(op, [*results, *map(self._type, variables)])
        for variable, value in zip(variables, values[len(results) :]):
            self.set(variable, value)
        if variables:
            names = [nn.name_of(value) for value in values[: len(results)]]
            op.location = nn.origin_of(op).named(*names, *map(self._name, variables)).location
        return values[: len(results)]

    def branch(
        self,
        condition: SSAValue,
        types: Sequence[Attribute],
        then: Callable[[], Sequence[Operand]],
        otherwise: Callable[[], Sequence[Operand]],
    ) -> Sequence[SSAValue]:
        """Emit an `if`, or just one side if the condition is a constant."""
        known = nn.constant_of(condition)
        if type(known) is bool:
            return [self.value(operand) for operand in (then() if known else otherwise())]
        blocks = Block([nn.YieldOp()]), Block([nn.YieldOp()])
        op = self.insert(nn.IfOp(condition, (), *blocks, self.origin))
        return self.thread_if(op, types, (then, otherwise))

    def repeat(
        self,
        count: SSAValue,
        initial: Sequence[Operand],
        body: Callable[..., Sequence[Operand]],
        variables: Iterable[Variable] = (),
    ) -> Sequence[SSAValue]:
        """Emit a `for` loop. `body` takes the index and the carried values."""
        go, values = self.value(True), [self.value(operand) for operand in initial]
        types = [value.type for value in values]
        block = Block([nn.YieldOp()], arg_types=[nn.INT, nn.BOOL, *types])
        index, _, *carried = block.args
        op = nn.LoopOp(count, go, values, (), block, self.origin)
        self.insert(op)
        return self.thread_loop(op, types, variables, lambda: [go, *body(index, *carried)])
