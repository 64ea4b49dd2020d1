"""Emits TorchScript's ops at the end of a block. An operand is a value, a constant or a list."""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...analysis.facts.lattice import join, without_shapes
from ...dialects.core import types
from ...dialects.core.literals import literal_key
from ...dialects.core.operator_op import operator
from ...dialects.nn import ConstantOp, IfOp, LoopOp, OperatorOp, Origin, WeightAttr, YieldOp
from ...dialects.schemas.catalog import resolve
from .program import Device


def bare(type: Attribute) -> Attribute:
    """The type as TorchScript has it, in which all tensors are alike."""
    return without_shapes(type, dtypes=False)


def item_type(items: Sequence[Attribute]) -> Attribute:
    """The type of the items of a list or a dict that holds all of these."""
    if len(set(map(bare, items)) - {types.NONE}) > 1:
        return types.ANY
    return reduce(join, items) if items else types.REF


class BodyBuilder:
    """Builds the body of one function."""

    def __init__(self, block: Block, origin: Origin) -> None:
        self.origin = origin
        self.open_conditions = 0
        """How many conditions of loops are being read, one inside another."""
        self.autocasts = False
        self.recorded_dtypes: dict[SSAValue, str | None] = {}
        self._top = self._block = block
        self._constants: dict[Hashable, ConstantOp] = {}

    def add(self, op: Operation) -> Sequence[SSAValue]:
        self._block.add_op(op)
        return op.results

    def finish(self, end: Operation) -> None:
        """End the body. The constants go first, where every region can use them."""
        self._top.add_op(end)
        used = [op for op in self._constants.values() if op.result.first_use]
        self._top.insert_ops_before(used, cast(Operation, self._top.first_op))

    def value(self, operand: Any) -> SSAValue:
        if isinstance(operand, SSAValue):
            return cast(SSAValue, operand)
        if isinstance(operand, list):
            items = list(map(self.value, cast("list[Any]", operand)))
            return self.list_of(item_type([bare(item.type) for item in items]), items)
        if (key := literal_key(operand)) not in self._constants:
            self._constants[key] = _constant(operand)
        return self._constants[key].result

    def list_of(self, element: Attribute, items: Sequence[Any]) -> SSAValue:
        return self.op("prim::ListConstruct", *items, type=types.list_of(element))

    def multiple(
        self, kind: str, operands: Sequence[Any], results: Sequence[Attribute]
    ) -> Sequence[SSAValue]:
        """Apply the overload that fits. Operands that are left out take their defaults."""
        values = list(map(self.value, operands))
        schema = resolve(kind, tuple([value.type for value in values]), len(results))
        if schema is None:
            raise TypeError(f"there is no {kind}({', '.join(str(v.type) for v in values)})")
        values += (self.value(schema.default(i)) for i in range(len(values), len(schema.arguments)))
        chosen = operator(schema.kind, schema.overload)
        return self.add(OperatorOp(chosen, values, results, None, self.origin))

    def op(self, kind: str, *operands: Any, type: Attribute = types.REF) -> SSAValue:
        return self.multiple(kind, operands, [type])[0]

    def converted(self, operand: Any, type: Attribute) -> SSAValue:
        """A number, or a tensor of one element, as an int, a float or a bool."""
        if isinstance(operand, int | float):
            return self.value(types.PYTHON_TYPES[type](operand))
        value = self.value(operand)
        return value if value.type == type else self.op(types.CONVERSIONS[type], value, type=type)

    @property
    def is_in_region(self) -> bool:
        return self._block is not self._top

    def here(self) -> Block:
        return self._block

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        outer, self._block = self._block, block
        yield
        self._block = outer

    def branch(self, condition: Any, *bodies: Callable[[], Sequence[Any]]) -> Sequence[SSAValue]:
        test, blocks = self.converted(condition, types.BOOL), (Block(), Block())
        for block, body in zip(blocks, bodies, strict=True):
            with self.inside(block):
                self.add(YieldOp(*map(self.value, body())))
        yielded = cast(Operation, blocks[0].last_op).operand_types
        op = IfOp(test, list(map(bare, yielded)), *blocks, self.origin)
        op.verify_flow()
        return self.add(op)

    def loop(
        self, count: Any, condition: Any, initial: Sequence[Any], body: Callable[..., Sequence[Any]]
    ) -> Sequence[SSAValue]:
        """`body` takes the index and the carried values, and gives a condition and new ones."""
        test, values = self.converted(condition, types.BOOL), list(map(self.value, initial))
        carried = [bare(value.type) for value in values]
        block = Block(arg_types=[types.INT, types.BOOL, *carried])
        with self.inside(block):
            again, *following = body(block.args[0], *block.args[2:])
            self.add(YieldOp(self.converted(again, types.BOOL), *map(self.value, following)))
        op = LoopOp(self.value(count), test, values, carried, block, self.origin)
        op.verify_flow()
        return self.add(op)


def _constant(operand: Any) -> ConstantOp:
    if isinstance(operand, Device):
        return ConstantOp(operand.text, types.DEVICE)
    if isinstance(operand, WeightAttr):
        return ConstantOp(operand, types.ref(*operand.data[:2]))
    if operand is not None and not isinstance(operand, int | float | complex | str):
        raise TypeError(f"a {operand.__class__.__name__} cannot be an operand here")
    return ConstantOp(operand)
