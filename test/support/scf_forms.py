"""Spells the branches and loops of a TorchScript graph with `scf`, and back, so that it can run."""

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, UnrealizedConversionCastOp, i1
from xdsl.ir import Block, Region

from xdsl_nn.dialects import nn
from xdsl_nn.dialects.editing import OpCopier, erase, inline_block, ops_of, ops_under, replace_uses
from xdsl_nn.transforms.embedding import match_passed_types
from xdsl_nn.transforms.rewriting import Edits, rewriter_for

INDEX = IndexType()


def _before(point, op):
    point.parent.insert_op_before(op, point)
    return op.results[0] if op.results else None


def _as(type, value, point):
    return _before(point, UnrealizedConversionCastOp.get([value], [type]))


def _constant(value, point):
    return _before(point, nn.ConstantOp(value))


def _apply(kind, type, point, *operands):
    return _before(point, nn.OperatorOp(kind, operands, [type]))


def _block(terminator, *types):
    return Block([terminator], arg_types=types), terminator


def _pour(block, arguments, end):
    """Move the ops of `block` before `end`, and give what it yielded."""
    replace_uses(dict(zip(block.args, arguments)))
    return inline_block(block, end)


def _arms(op, new_terminator):
    for region in op.regions:
        block, end = _block(new_terminator())
        end.operands = _pour(region.block, (), end) if region.blocks else ()
        yield block


def _scf_if(op):
    then, otherwise = _arms(op, scf.YieldOp)
    is_idle = not op.results and len(ops_of(otherwise)) == 1
    regions = Region(then), None if is_idle else Region(otherwise)
    return scf.IfOp(_as(i1, op.condition, op), op.result_types, *regions)


def _scf_for(op):
    block, end = _block(scf.YieldOp(), INDEX, *op.result_types)
    index = _as(nn.INT, block.args[0], end)
    end.operands = _pour(op.block, [index, op.condition, *block.args[1:]], end)[1:]
    zero, one = (_before(op, arith.ConstantOp.from_int_and_width(n, INDEX)) for n in (0, 1))
    operands = [zero, _as(INDEX, op.trip_count, op), one, op.initial]
    return scf.ForOp.build(operands=operands, result_types=[op.result_types], regions=[[block]])


def _scf_while(op):
    """It passes on other values than it carries: the count, but not the condition."""
    types = [nn.INT, *op.result_types]
    first, end = _block(scf.ConditionOp.create(), nn.BOOL, *types)
    go, *passed = first.args
    more = _apply("aten::lt", nn.BOOL, end, passed[0], op.trip_count)
    end.operands = [_as(i1, _apply("aten::__and__", nn.BOOL, end, go, more), end), *passed]
    second, end = _block(scf.YieldOp(), *types)
    index, *carried = second.args
    go, *yielded = _pour(op.block, [index, _constant(True, end), *carried], end)
    end.operands = [go, _apply("aten::add", nn.INT, end, index, _constant(1, end)), *yielded]
    return scf.WhileOp([op.condition, _constant(0, op), *op.initial], types, [first], [second])


def _replace(op, new):
    _before(op, new)
    replace_uses(dict(zip(reversed(op.results), reversed(new.results))))
    erase(op)


def to_scf(module):
    """Of the loops with no early exit, every other becomes an `scf.for`."""
    for count, op in enumerate(o for o in ops_under(module) if isinstance(o, nn.IfOp | nn.LoopOp)):
        if isinstance(op, nn.IfOp):
            _replace(op, _scf_if(op))
        else:
            counts = nn.constant_of(op.condition) is nn.constant_of(op.next_condition) is True
            _replace(op, (_scf_for if counts and count % 2 == 0 else _scf_while)(op))
    for op in ops_under(module):
        if isinstance(op, scf.IfOp | scf.ForOp | scf.WhileOp):
            match_passed_types(op, Edits(rewriter_for(module)))


def _loop_of_for(op):
    block, end = _block(nn.YieldOp(), nn.INT, nn.BOOL, *op.result_types)
    go = _constant(True, op)
    end.operands = [go, *_pour(op.body.block, [block.args[0], *block.args[2:]], end)]
    return nn.LoopOp(op.ub, go, op.iter_args, op.result_types, block)


def _loop_of_while(op):
    """The first region runs once before the loop, and again at the end of each turn."""
    first, copier = op.before_region.block, OpCopier()
    copier.values.update(zip(first.args, op.operands))
    for inner in ops_of(first)[:-1]:
        _before(op, copier.copy(inner))
    go, *initial = (copier.values.get(value, value) for value in first.last_op.operands)
    block, end = _block(nn.YieldOp(), nn.INT, nn.BOOL, *op.result_types)
    end.operands = _pour(first, _pour(op.after_region.block, block.args[2:], end), end)
    return nn.LoopOp(_constant(2**62, op), go, initial, op.result_types, block)


def from_scf(module):
    for op in reversed(ops_under(module)):
        if isinstance(op, UnrealizedConversionCastOp):
            replace_uses({op.results[0]: op.operands[0]})
            erase(op)
    for op in reversed(ops_under(module)):
        if isinstance(op, scf.IfOp):
            _replace(op, nn.IfOp(op.cond, op.result_types, *_arms(op, nn.YieldOp)))
        elif isinstance(op, scf.ForOp | scf.WhileOp):
            _replace(op, (_loop_of_for if isinstance(op, scf.ForOp) else _loop_of_while)(op))
    for op in ops_under(module):
        if isinstance(op, arith.ConstantOp):
            erase(op)
