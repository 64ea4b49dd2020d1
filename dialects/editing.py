"""Walking and editing IR in linear time, without recursion where xDSL's own helpers recurse."""

import gc
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from operator import is_not
from typing import TypeVar, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    Operation,
    OpResult,
    Region,
    SSAValue,
    SSAValues,
)
from xdsl.rewriter import Rewriter

from .core.control_ops import FuncOp
from .core.operation import Location, NNOperation
from .core.origins import origin_of

_LARGE_GRAPH_OBJECTS = 20_000

_Op = TypeVar("_Op", bound=Operation)


@contextmanager
def paused_gc() -> Generator[None]:
    """The collector would rescan a growing graph again and again. Also usable as a decorator."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if gc.get_count()[0] > _LARGE_GRAPH_OBJECTS and not gc.get_freeze_count():
                # This moves the graph to the oldest generation, which spares it two scans.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


def functions(module: ModuleOp) -> list[FuncOp]:
    return [op for op in ops_of(module.body.block) if type(op) is FuncOp]


def first_public(module: ModuleOp) -> FuncOp | None:
    """The entry function, whose inputs are the model's."""
    return next((function for function in functions(module) if not function.is_private), None)


def function_around(op: Operation) -> Operation:
    """The function that holds `op`, or the outermost op if none does."""
    while type(op) is not FuncOp and (outer := op.parent_op()) is not None:
        op = outer
    return op


def ancestor_in(block: Block, op: Operation) -> Operation:
    """The op of `block` that is `op`, or holds it."""
    while op.parent is not block:
        op = cast(Operation, op.parent_op())
    return op


def ops_of(block: Block) -> list[Operation]:
    """The ops of a block, as a list that stays valid while the block is edited."""
    ops: list[Operation] = []
    op = block.first_op
    while op is not None:
        ops.append(op)
        op = op.next_op
    return ops


def _first_ops(op: Operation) -> list[Operation | None]:
    """The first op of each block of `op`, from the last block to the first."""
    found: list[Operation | None] = []
    for region in reversed(op.regions):
        block = region.last_block
        while block is not None:
            found.append(block.first_op)
            block = block.prev_block
    return found


def ops_under(root: Operation) -> list[Operation]:
    """The ops inside `root`, at any depth, in the order of a dump."""
    ops: list[Operation] = []
    pending = _first_ops(root)
    while pending:
        op = pending.pop()
        while op is not None:
            ops.append(op)
            if op.regions:
                pending.append(op.next_op)
                pending += _first_ops(op)
                break
            op = op.next_op
    return ops


def erase(op: Operation) -> None:
    """Remove an op whose results are unused, or are used only by ops that are removed too."""
    cast(Block, op.parent).detach_op(op)
    op.drop_all_references()


def move_before(op: Operation, before: Operation) -> None:
    cast(Block, op.parent).detach_op(op)
    cast(Block, before.parent).insert_op_before(op, before)


def inline_block(block: Block, before: Operation) -> list[SSAValue]:
    """Move all but the terminator out of a block, and give the values that it yields."""
    *ops, end = ops_of(block)
    for op in ops:
        move_before(op, before)
    return list(end.operands)


def remap_operands(op: Operation, replacements: Mapping[SSAValue, SSAValue]) -> None:
    old = list(op.operands)
    new = list(map(replacements.get, old, old))
    if any(map(is_not, new, old)):
        op.operands = new


def replace_uses(replacements: Mapping[SSAValue, SSAValue]) -> Iterable[Operation]:
    """Replace many values at once, and give their users. Replacements are not chained."""
    users = {use.operation: None for old in replacements for use in old.uses}
    for user in users:
        user.operands = [replacements.get(operand, operand) for operand in user.operands]
    return users


def set_type(value: SSAValue, type: Attribute) -> None:
    """A tenth of the cost of `retype`, for when nobody has kept the old type of the value."""
    value._type = type  # pyright: ignore[reportPrivateUsage]


def retype(new_types: Mapping[SSAValue, Attribute]) -> dict[SSAValue, SSAValue]:
    """Give values new types. xDSL needs a new value for that: the result maps old ones to new."""
    renewed: dict[SSAValue, SSAValue] = {}
    results: dict[Operation, list[OpResult]] = {}
    arguments: list[BlockArgument] = []
    for old, new_type in new_types.items():
        if type(old) is OpResult:
            op = old.op
            new = renewed[old] = OpResult(new_type, op, old.index)
            if old.name_hint is not None:
                new.name_hint = old.name_hint
            if op not in results:
                results[op] = list(op.results)
            results[op][old.index] = new
        elif isinstance(old, BlockArgument):
            # A stand-in: xDSL would move the uses one by one, copying the user's operands for each.
            renewed[old] = BlockArgument(new_type, old.block, old.index)
            arguments.append(old)
    for op, values in results.items():
        op.results = SSAValues(values)
    replace_uses(renewed)
    stand_ins: dict[SSAValue, SSAValue] = {}
    for old in arguments:
        argument = Rewriter.replace_value_with_new_type(old, new_types[old])
        cast(BlockArgument, argument).location = old.location
        stand_ins[renewed[old]] = argument
        renewed[old] = argument
    replace_uses(stand_ins)
    return renewed


def set_results(op: Operation, results: Iterable[OpResult | Attribute]) -> Sequence[OpResult]:
    """Keep, reorder, drop or add results in place: give an old result, or the type of a new one.

    The names in `op.location` follow their results.
    """
    origin = origin_of(op)
    old_names = origin.names
    names: list[str] = []
    values: list[OpResult] = []
    for index, item in enumerate(results):
        if isinstance(item, OpResult):
            named = item.index < len(old_names)
            names.append(old_names[item.index] if named else item.name_hint or "")
            item.index = index
            values.append(item)
        else:
            names.append("")
            values.append(OpResult(item, op, index))
    op.results = SSAValues(values)
    if old_names:
        op.location = origin.named(*names).location
    return values


def set_arguments(region: Region, arguments: Sequence[SSAValue | Attribute]) -> Block:
    """Like `set_results`, for the arguments of a region's block, which is built anew."""
    old = region.block
    new = Block(arg_types=[a.type if isinstance(a, SSAValue) else a for a in arguments])
    kept: dict[SSAValue, SSAValue] = {}
    for given, argument in zip(arguments, new.args):
        if isinstance(given, SSAValue):
            kept[given] = argument
            argument.location = given.location  # pyright: ignore
            argument.name_hint = given.name_hint
    replace_uses(kept)
    for op in ops_of(old):
        new.add_op(old.detach_op(op))
    region.detach_block(old)
    region.add_block(new)
    return new


class OpCopier:
    """Copies ops several times faster than `clone`. A subclass may alter the copies."""

    def __init__(self) -> None:
        self.values: dict[SSAValue, SSAValue] = {}
        """The copy of each value so far. An operand that has none is used as it is."""

    def copy(self, op: Operation) -> Operation:
        values = self.values
        if not isinstance(op, NNOperation):
            return self.finish(op, op.clone(values))
        regions = [self._copy_region(region) for region in op.regions] if op.regions else ()
        operands = [values.get(operand, operand) for operand in op.operands]
        result_types, location = self.types_and_location(op)
        new = object.__new__(type(op))
        new.fill(operands, result_types, op.properties.copy(), location, regions)
        if op.attributes:
            new.attributes.update(op.attributes)
        finished = self.finish(op, new)
        values.update(zip(op.results, finished.results))
        return finished

    def _copy_region(self, region: Region) -> Region:
        old = region.block
        block = self.empty_block(old)
        self.values.update(zip(old.args, block.args))
        for op in ops_of(old):
            block.add_op(self.copy(op))
        return Region(block)

    def types_and_location(self, op: Operation) -> tuple[Sequence[Attribute], Location]:
        """The result types and the location that the copy of `op` gets."""
        return [result.type for result in op.results], op.location

    def empty_block(self, old: Block) -> Block:
        """A block with the arguments that the copy of `old` gets."""
        block = Block(arg_types=old.arg_types)
        for source, target in zip(old.args, block.args):
            target.location, target.name_hint = source.location, source.name_hint
        return block

    def finish(self, op: Operation, new: Operation) -> Operation:
        """The op that stands for `op`, given its copy."""
        for source, target in zip(op.results, new.results):
            if source.name_hint is not None:
                target.name_hint = source.name_hint
        return new


def copy_op(op: _Op) -> _Op:
    """A copy of `op` and of all that it holds, which shares the weights."""
    copier = OpCopier()
    new = copier.copy(op)
    for inner in ops_under(new):  # Where dominance is broken, a use may precede its definition.
        remap_operands(inner, copier.values)
    return cast(_Op, new)


def copy_module(module: ModuleOp, first: str = "") -> ModuleOp:
    """A copy that shares the weights, with the function named `first` as its entry."""
    chosen = [function for function in functions(module) if function.function_name == first]
    ops = sorted(ops_of(module.body.block), key=lambda op: op not in chosen)
    return ModuleOp([copy_op(op) for op in ops], module.attributes.copy())


def replace_contents(module: ModuleOp, source: ModuleOp) -> None:
    """Move the ops and attributes of `source` to `module`, in the place of its own."""
    for op in ops_of(module.body.block):
        erase(op)
    module.body.block.add_ops([source.body.block.detach_op(op) for op in ops_of(source.body.block)])
    module.attributes = source.attributes
