"""The table of the functions that lower operators, and the patterns that apply them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import nn
from ...dialects.core.dtypes import HALVES
from ...dialects.schemas.onnx_schema import parameter_at
from ._conversion import Conversion
from ._refusals import CannotLower
from ._structured import LinalgBuilder
from ._tensors import TensorValue

Lowering = Callable[..., TensorValue | Sequence[TensorValue]]
_Lowering = TypeVar("_Lowering", bound=Lowering)

OPSET = 28
"""The patterns for ONNX's own operators are written for this one."""


class _Registered(NamedTuple):
    function: Lowering
    signature: inspect.Signature
    in_f32: bool


PATTERNS: dict[str, _Registered] = {}


def linalg_pattern(*kinds: str, in_f32: bool = False) -> Callable[[_Lowering], _Lowering]:
    """Register `function(b, *operands, **attributes)` as the lowering of these operators.

    It gets a `LinalgBuilder`, a tensor or None for each operand, and the attributes that it has
    keyword-only parameters for; one named `results` gets their number. It returns a tensor for
    each result, or raises `CannotLower`. With `in_f32`, it sees 16-bit floats as f32, and its
    results are rounded back. It replaces any earlier pattern.
    """

    def register(function: _Lowering) -> _Lowering:
        PATTERNS.update(
            dict.fromkeys(kinds, _Registered(function, inspect.signature(function), in_f32))
        )
        return function

    return register


def onnx(names: str, in_f32: bool = False) -> Callable[[_Lowering], _Lowering]:
    """`linalg_pattern` for ONNX's own operators, with their names in one string."""
    return linalg_pattern(*(f"onnx::{name}" for name in names.split()), in_f32=in_f32)


def _attributes(op: nn.OperatorOp, signature: inspect.Signature) -> dict[str, Any]:
    """An attribute that the pattern does not ask for could change the meaning unnoticed."""
    schema, parameters = op.onnx_schema, signature.parameters
    for name, value in op.attrs.items():
        if name in parameters:
            continue
        if not (schema and name in schema.attributes and value == schema.attribute_default(name)):
            raise CannotLower(f"its pattern does not take the attribute {name!r}")
    found = {"results": len(op.results)}
    found |= {
        name: op.attribute(name) for name in (*op.attrs, *(schema.attributes if schema else ()))
    }
    return {
        name: found[name]
        for name, parameter in parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and found.get(name) is not None
    }


def _require_operands(op: nn.OperatorOp, operands: Sequence[TensorValue | None]) -> None:
    """The verifier sees only the dtypes that a model declares."""
    parameters = op.onnx_schema.operands if op.onnx_schema else ()
    for index, x in enumerate(operands):
        parameter = parameter_at(parameters, index) if parameters else None
        if x is None and parameter and not parameter.is_optional:
            raise CannotLower(f"its operand {parameter.name} is left out")
        if x and parameter and parameter.allowed and x.dtype not in parameter.allowed:
            raise CannotLower(f"its operand {parameter.name} cannot be of {x.dtype}")


def _widened(b: LinalgBuilder, x: TensorValue | None) -> TensorValue | None:
    is_half = x is not None and x.dtype in HALVES
    return replace(b.convert(x, "f32"), constant=x.constant) if x and is_half else x


@dataclass
class FoldOperator(RewritePattern):
    """An operator whose results are short and proved becomes those constants."""

    conversion: Conversion

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.OperatorOp, rewriter: PatternRewriter) -> None:
        weights = list(map(self.conversion.facts.literal_of, op.results))
        is_copy = op.kind == "onnx::Identity"  # That would store a weight twice.
        if weights and not is_copy and all(isinstance(each, nn.WeightAttr) for each in weights):
            origin = nn.origin_of(op)
            names = map(nn.name_of, op.results)
            new = [nn.ConstantOp(w, None, origin.named(name)) for w, name in zip(weights, names)]
            rewriter.replace(op, new, [constant.result for constant in new])


@dataclass
class LowerOperator(RewritePattern):
    """Calls the function that the table has for an operator."""

    conversion: Conversion

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.OperatorOp, rewriter: PatternRewriter) -> None:
        conversion, b, facts = self.conversion, self.conversion.builder, self.conversion.facts
        conversion.require_usable(op)
        if op.kind not in PATTERNS or op.regions:
            return
        function, signature, in_f32 = PATTERNS[op.kind]
        attributes = _attributes(op, signature)
        given = [None if v.type == nn.NONE else conversion.tensor(v) for v in op.operands]
        _require_operands(op, given)
        operands = [_widened(b, x) for x in given] if in_f32 else given
        shape = facts.shape_of(op.results[0]) if op.results else None
        b.proved_sizes = list(map(conversion.proved_size, shape or ()))
        try:
            signature.bind(b, *operands, **attributes)
        except TypeError as error:
            raise CannotLower(f"its pattern takes other arguments: {error}") from None
        found = function(b, *operands, **attributes)
        results = [found] if isinstance(found, TensorValue) else list(found)
        if in_f32:
            first = given[0].dtype if given[0] else "f32"
            for index, (old, new) in enumerate(zip(op.results, results)):
                dtype = facts.dtype_of(old) or first
                if new.dtype == "f32" and dtype in HALVES:
                    results[index] = b.convert(new, dtype)
        conversion.replace(op, results, rewriter)
