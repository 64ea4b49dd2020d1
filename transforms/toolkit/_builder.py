"""Builds operators from Python arguments, and infers the types of their results."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from xdsl.builder import Builder
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from ...analysis.facts.flow import Facts
from ...analysis.facts.lattice import is_recorded
from ...dialects import nn
from ...dialects.core import types
from ...dialects.core.dtypes import DTYPES
from ...dialects.core.onnx_types import implied_spelling
from ...dialects.core.operation import Location
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import function_around, retype
from ...dialects.formats.onnx.opsets import DEFAULT_OPSET, opset_in, split_kind
from ...dialects.schemas.onnx_catalog import newest_opset
from ._draft import BadArguments, Draft, as_weight, is_array
from ._onnx_arguments import bind_onnx, numbers_as_weight
from ._torch_arguments import bind_torch


class _DeclaredFacts(Facts):
    """Takes the operands at their word, and so needs no walk of the function."""

    def __init__(self) -> None:
        super().__init__(None)
        self.built: set[Operation] = set()

    def _trusted(self, value: SSAValue) -> Attribute:
        declared = value.type
        if is_recorded(declared):
            return super()._trusted(value)
        if declared in (nn.UNKNOWN, nn.TENSOR) and (dtype := implied_spelling(value)) in DTYPES:
            return nn.tensor(dtype)
        return declared

    def _given(self, value: SSAValue) -> tuple[Attribute, Any]:
        known, content = super()._given(value)
        may_be_edited = types.is_mutable(value.type) and value.owner not in self.built
        return known, nn.NOT_CONSTANT if may_be_edited else content


class OperatorBuilder:
    """Inserts operators through an xDSL builder, such as a pattern's rewriter, or at a point.

    `opset` is for a block that is not yet part of a model. With `writable`, PyTorch's operators
    give `!nn.ref` even where their operands are values.
    """

    def __init__(
        self, at: Builder | InsertPoint, *, opset: int | None = None, writable: bool = False
    ) -> None:
        self._builder = at if isinstance(at, Builder) else Builder(at)
        self._stated_opset, self._writable = opset, writable
        self._facts = _DeclaredFacts()

    @property
    def _place(self) -> Operation | None:
        point = self._builder.insertion_point
        return point.insert_before or point.block.parent_op()

    def _version(self, domain: str) -> int | None:
        place = self._place
        scope = self._builder.insertion_point.block if place is None else function_around(place)
        return opset_in(scope, domain, place)

    @cached_property
    def opset(self) -> int | None:
        """The version of ONNX's default domain in this model; None in TorchScript."""
        return self._stated_opset or self._version("")

    def _opset_of(self, kind: str) -> int | None:
        domain = split_kind(kind)[0]
        if not domain:
            return self.opset or DEFAULT_OPSET
        if domain in ("aten", "prim") or (self.opset is None and newest_opset(kind) is None):
            return None
        return self._version(domain) or newest_opset(kind) or 1

    def _new_draft(self) -> Draft:
        place = self._place
        origin = place and nn.origin_of(place)._replace(names=(), node="", notes=())
        return Draft(origin)

    def _insert(self, draft: Draft) -> None:
        self._builder.insert([op for op in draft.ops if op.parent is None])

    def constant(self, value: Any, dtype: str | None = None) -> SSAValue:
        """A numpy value is a tensor. So are Python's numbers in ONNX, or if they have a `dtype`."""
        draft = self._new_draft()
        is_tensor = is_array(value) or isinstance(value, nn.WeightAttr)
        try:
            if dtype or (self.opset and not is_tensor and value is not None):
                value = numbers_as_weight(value, dtype)
            elif is_tensor:
                value = as_weight(value)
        except BadArguments as error:
            raise PassDiagnostic(f"cannot build a constant: {error}", self._place) from None
        result = draft.constant(value)
        self._insert(draft)
        return result

    def op(
        self,
        kind: str,
        /,
        *operands: Any,
        results: int | Sequence[Attribute] | None = None,
        location: Location = None,
        **named: Any,
    ) -> Any:
        """Insert an operator, and return its result, or a tuple if it has not exactly one.

        Further operands and the attributes go by their names in the schema. `results` gives the
        number of results where that is free, or their types. An invalid operator raises
        `PassDiagnostic`, and nothing is inserted.
        """
        draft = self._new_draft()
        try:
            if "::" not in kind:
                raise BadArguments('a kind has a namespace, as in "onnx::Relu" or "aten::relu"')
            if (opset := self._opset_of(kind)) is None:
                call = bind_torch(draft, kind, operands, named, self._writable)
            else:
                call = bind_onnx(draft, kind, opset, operands, named, self.opset or DEFAULT_OPSET)
            stated = _stated_types(call.result_types, results, opset)
            where = location or draft.location
            op = nn.OperatorOp(call.operator, call.operands, stated, call.attrs, where)
            draft.ops.append(op)
            op.verify_()
        except (BadArguments, VerifyException) as error:
            draft.discard()
            raise PassDiagnostic(f"cannot build {kind}: {error}", self._place) from None
        self._facts.built.update(draft.ops)
        for new in draft.ops:
            self._facts.visit(new)
        if not isinstance(results, Sequence):
            self._declare_types(op)
        self._insert(draft)
        return op.results[0] if len(op.results) == 1 else tuple(op.results)

    def _declare_types(self, op: Operation) -> None:
        known = {value: self._facts.known_type(value) or value.type for value in op.results}
        retype({value: found for value, found in known.items() if found != value.type})
        self._facts.visit(op)  # The results are new values now.


def _stated_types(
    of_schema: Sequence[Attribute], results: int | Sequence[Attribute] | None, opset: int | None
) -> Sequence[Attribute]:
    if not isinstance(results, int):
        return of_schema if results is None else results
    further = [nn.REF if opset is None else nn.UNKNOWN] * results
    return [*of_schema, *further][:results]
