"""`nn.func` becomes `func.func`. The type conversion then retypes its arguments."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import builtin, func
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ...dialects import nn
from ...dialects.core.function_info import input_names
from ._conversion import Conversion
from ._refusals import Blocked, CannotLower, Leftover
from ._tensors import TensorValue
from ._types import type_fault, width

_HOW_TO_DESCRIBE = "; give its type with --input-types"


def _port(name: str, tensor: TensorValue | None) -> builtin.DictionaryAttr:
    """What a signature cannot say of an input or an output: its name, and that it has no sign."""
    entries: dict[str, Attribute] = {}
    if name:  # xDSL cannot read back a string that is not ASCII.
        entries["onnx.name"] = builtin.StringAttr(name.encode("ascii", "backslashreplace").decode())
    if (
        tensor
        and tensor.dtype.startswith("u")
        and isinstance(held := tensor.value.type, builtin.TensorType)
    ):
        unsigned = builtin.IntegerType(width(tensor.dtype), builtin.Signedness.UNSIGNED)
        entries["iree.abi.encoding"] = builtin.TensorType(unsigned, held.get_shape())
    return builtin.DictionaryAttr(entries)


def _ports(
    names: Sequence[str], tensors: Sequence[TensorValue | None]
) -> builtin.ArrayAttr[builtin.DictionaryAttr]:
    names = names if len(names) == len(tensors) else [""] * len(tensors)
    return builtin.ArrayAttr(map(_port, names, tensors))


@dataclass
class LowerFunction(RewritePattern):
    """An input or an output that has no builtin type keeps ours, and is noted as refused."""

    conversion: Conversion

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.FuncOp, rewriter: PatternRewriter) -> None:
        names, end = input_names(op), op.return_op
        inputs = [self._input(op, *pair) for pair in zip(op.block.args, names)]
        outputs = [self._output(op, value) for value in end.operands]
        taken = [new.value if new else old for old, new in zip(op.block.args, inputs)]
        given = [new.value if new else old for old, new in zip(end.operands, outputs)]
        rewriter.insert(func.ReturnOp(*given), InsertPoint.before(end)).location = end.location
        rewriter.erase(end)
        lowered = func.FuncOp(
            op.function_name,
            ([value.type for value in taken], [value.type for value in given]),
            rewriter.move_region_contents_to_new_regions(op.body),
            "private" if op.is_private else None,
            arg_attrs=_ports(names, inputs),
            res_attrs=_ports(op.info.get("outputs", ()), outputs),
        )
        lowered.location = op.location
        rewriter.replace(op, lowered)

    def _input(self, function: nn.FuncOp, argument: SSAValue, name: str) -> TensorValue | None:
        if fault := type_fault(argument.type):
            cure = _HOW_TO_DESCRIBE if "no known" in fault else ""
            self.conversion.refusals.append(Leftover.of(function, f"input {name!r} {fault}{cure}"))
        return self.conversion.arguments.get(argument)

    def _output(self, function: nn.FuncOp, value: SSAValue) -> TensorValue | None:
        try:
            tensor = self.conversion.tensor(value)
            if fault := type_fault(nn.tensor(tensor.dtype, ())):
                raise CannotLower(f"an output {fault}")
            return tensor
        except CannotLower as refusal:
            self.conversion.refusals.append(Leftover.of(function, str(refusal)))
        except Blocked:
            pass
        return None
