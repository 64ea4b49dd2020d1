"""The lowered form of each `nn` value, and the casts that join the two forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from ...analysis.facts.contents import integers_of
from ...analysis.region_flow import is_foreign
from ...dialects import nn
from ...dialects.core.types import Dim
from ...dialects.editing import erase, ops_under, replace_uses
from ._facts import LoweringFacts
from ._names import suggest_name
from ._refusals import Blocked, CannotLower, Leftover
from ._scalars import ScalarValue
from ._sizes import Size, equal
from ._structured import LinalgBuilder
from ._tensors import TensorValue
from ._types import TensorTypeConversion
from ._weights import Weights

_CONSTANTS = (nn.ConstantOp, nn.InitializerOp)


def _blocks_around(op: Operation) -> list[Block]:
    """From the function's block inwards."""
    blocks: list[Block] = []
    while type(op) is not nn.FuncOp and op.parent is not None:
        blocks.append(op.parent)
        op = cast(Operation, op.parent_op())
    return blocks[::-1] if type(op) is nn.FuncOp else []


class Conversion:
    """What the patterns share while they lower a module."""

    def __init__(
        self, functions: Sequence[nn.FuncOp], obstacles: Mapping[Operation, str], has_checks: bool
    ) -> None:
        self.facts = LoweringFacts(functions)
        self._obstacles = obstacles
        """Why some operators could not be taken to the opset that the patterns are written for."""
        self.builder = LinalgBuilder(has_checks)
        self.refusals: list[Leftover] = []
        self.first_blocked: Operation | None = None
        self.arguments: dict[SSAValue, TensorValue] = {}
        """For a block argument, the result of the cast that is now its only user."""
        self._tensors: dict[SSAValue, TensorValue] = {}
        self._entered: set[Block] = set()
        self._weights = Weights(self.builder)

    def start(self, op: Operation, rewriter: PatternRewriter) -> bool:
        """Get ready to emit in front of `op`. False if it is nothing to lower."""
        scope = [op.block] if type(op) is nn.FuncOp else _blocks_around(op)
        owners = (cast(Operation, block.parent_op()) for block in scope)
        if any(
            self.facts.only_branch.get(o, block) is not block for o, block in zip(owners, scope)
        ):
            return False
        for depth, block in enumerate(scope, 1):
            if block not in self._entered:
                self._entered.add(block)
                self.builder.start(cast(Operation, block.parent_op()), rewriter, scope[:depth])
                with self.builder.at(InsertPoint.at_start(block), scope[:depth]):
                    self._enter(block)
        self.builder.start(op, rewriter, scope)
        return bool(scope) and not isinstance(op, (*_CONSTANTS, nn.YieldOp, nn.ReturnOp))

    def _enter(self, block: Block) -> None:
        """Put each argument behind casts, so that its owner can give it a builtin type later."""
        owner, stand_ins = cast(Operation, block.parent_op()), dict[SSAValue, SSAValue]()
        is_input, casts = type(owner) is nn.FuncOp, dict[SSAValue, Operation]()
        for argument in () if is_foreign(owner) else block.args:
            known = argument.type if is_input else self.facts.type_of(argument)
            if (tensor := self._cast_in(argument, known)) is not None:
                self.arguments[argument] = tensor
                casts[argument] = cast(Operation, tensor.value.owner)
                suggest_name(tensor.value, nn.name_of(argument))
                if is_input:
                    self._check_named_sizes(argument, tensor)
                stand_ins[argument] = self._cast_out(argument, self._refined(argument, tensor))
        replace_uses(stand_ins)
        for argument, first_cast in casts.items():
            first_cast.operands = [argument]
        for argument, first in zip(block.args, owner.operands):  # A loop may never change a fill.
            given = self._tensors.get(first)
            if given and given.value in self.builder.fills and argument in stand_ins:
                self.builder.fills.add(self._tensors[stand_ins[argument]].value)

    def _check_named_sizes(self, argument: SSAValue, tensor: TensorValue) -> None:
        for dim, size in zip(self.facts.shape_of(argument) or (), tensor.sizes):
            if isinstance(dim, str):
                if (earlier := self.proved_size(dim)) is None:
                    self.builder.remember(("size", dim), cast(ScalarValue, size))
                else:
                    self.builder.check(equal(earlier, size), f"the inputs differ in size {dim!a}")

    def _cast_in(self, value: SSAValue, known: Attribute) -> TensorValue | None:
        if (target := TensorTypeConversion().convert_type(known)) is None:
            return None
        op = self.builder.insert(UnrealizedConversionCastOp.get([value], [target]))
        return self.builder.wrap(op.results[0], cast(nn.TensorType, known).dtype or "")

    def _cast_out(self, old: SSAValue, tensor: TensorValue) -> SSAValue:
        op = self.builder.insert(UnrealizedConversionCastOp.get([tensor.value], [old.type]))
        self._tensors[op.results[0]] = tensor
        return op.results[0]

    def require_usable(self, op: nn.OperatorOp) -> None:
        if op in self._obstacles:
            raise CannotLower(f"it has {self._obstacles[op] or 'no definition'}")
        if op in self.facts.failing:
            raise CannotLower("the shapes of its operands never fit")

    def proved_size(self, dim: Dim) -> Size | None:
        return dim if dim is None or isinstance(dim, int) else self.builder.recall(("size", dim))

    def _refined(self, old: SSAValue, tensor: TensorValue) -> TensorValue:
        """With what is proved of `old`. Sizes that are proved equal become one scalar."""
        shape = self.facts.shape_of(old)
        dims = (None,) * tensor.rank if shape is None else shape
        if len(dims) != tensor.rank or self.facts.dtype_of(old) not in (None, tensor.dtype):
            raise CannotLower(f"its pattern gives a {tensor.value.type}, which is not its type")
        sizes = list(tensor.sizes)
        for axis, (dim, own) in enumerate(zip(dims, tensor.sizes)):
            proved = self.proved_size(dim)
            if isinstance(proved, int) or (proved is not None and isinstance(own, ScalarValue)):
                sizes[axis] = proved
            elif dim is not None and isinstance(own, ScalarValue):
                self.builder.remember(("size", dim), own)
        tensor = self.builder.with_sizes(tensor, sizes)
        if isinstance(weight := self.facts.literal_of(old), nn.WeightAttr):
            tensor = replace(tensor, constant=weight)
        if tensor.items and (known := integers_of(self.facts.content_of(old))):
            items = (dim if type(dim) is int else own for dim, own in zip(known, tensor.items))
            tensor = replace(tensor, items=tuple(items))
        return tensor

    def tensor(self, value: SSAValue) -> TensorValue:
        """The lowered form of an operand. A constant is lowered when it is first needed."""
        if value not in self._tensors and isinstance(op := value.owner, _CONSTANTS):
            if not isinstance(weight := nn.constant_of(value), nn.WeightAttr):
                raise CannotLower("an operand is not a dense tensor")
            name = op.weight_name if type(op) is nn.InitializerOp else nn.name_of(value)
            # Its users are not known yet, so it may share only the function's scalar constants.
            with self.builder.at(InsertPoint.before(op), [_blocks_around(op)[0], Block()]):
                tensor = self._tensors[value] = self._weights.constant(weight, name)
            cast(Operation, tensor.value.owner).location = nn.origin_of(op).named(name).location
            suggest_name(tensor.value, name)
        if value not in self._tensors:
            raise Blocked
        return self._tensors[value]

    def replace(
        self, op: Operation, tensors: Sequence[TensorValue], rewriter: PatternRewriter
    ) -> None:
        """Results that are not used may be left out at the end."""
        if any(result.first_use for result in op.results[len(tensors) :]):
            raise CannotLower(f"only its first {len(tensors)} result(s) can be computed")
        refined = {
            old: self._refined(old, new) for old, new in zip(op.results, tensors) if old.first_use
        }
        for old, new in refined.items():
            suggest_name(new.value, nn.name_of(old))
        casts = [
            self._cast_out(old, refined[old]) if old in refined else None for old in op.results
        ]
        rewriter.replace(op, [], casts)

    def leave(self, op: Operation) -> None:
        """`op` stays. The ops after it go on from casts of its results, where the rank is known.

        A rank that is only declared will do, since the cast states it for whoever lowers `op`.
        """
        with self.builder.at(InsertPoint.after(op), _blocks_around(op)):
            for result in op.results:
                known, declared = self.facts.type_of(result), getattr(result.type, "shape", None)
                if getattr(known, "shape", None) is None and declared is not None:
                    known = nn.tensor(self.facts.dtype_of(result), (None,) * len(declared))
                if (tensor := self._cast_in(result, known)) is not None:
                    self._tensors[result] = self._refined(result, tensor)

    def remove_scaffolding(self, module: ModuleOp) -> None:
        """Remove the casts that convert nothing, and what was emitted in case it was needed."""
        ops = ops_under(module)
        for op in ops:
            is_cast = type(op) is UnrealizedConversionCastOp and op in self.builder.inserted
            if is_cast and op.operands[0].type == op.results[0].type:
                op.operands[0].name_hint = op.operands[0].name_hint or op.results[0].name_hint
                op.results[0].replace_all_uses_with(op.operands[0])
        for op in reversed(ops):
            is_ours = op in self.builder.inserted or isinstance(op, _CONSTANTS)
            is_pure = op.results and not isinstance(op, scf.IfOp | scf.WhileOp)
            if is_ours and is_pure and not any(result.first_use for result in op.results):
                erase(op)


@dataclass
class LowerOrLeave(RewritePattern):
    """Offers an op to the patterns, and notes why it stays if none of them replaces it."""

    conversion: Conversion
    patterns: Sequence[RewritePattern]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        conversion = self.conversion
        if not conversion.start(op, rewriter):
            return
        try:
            for pattern in self.patterns:
                pattern.match_and_rewrite(op, rewriter)
                if op.parent is None:
                    return
            types = (*op.operand_types, *op.result_types)
            if not is_foreign(op) or any(each.name.startswith("nn.") for each in types):
                raise CannotLower("there is no pattern for it")
        except CannotLower as refusal:
            conversion.refusals.append(Leftover.of(op, str(refusal)))
        except Blocked:
            conversion.first_blocked = conversion.first_blocked or op
        conversion.leave(op)
