"""The one op for all the operators of PyTorch and ONNX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Self, TypeGuard, cast

from xdsl.ir import Attribute, Block, Data, Region, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ..schemas import corrections
from ..schemas.catalog import lookup, parse_schema, resolve, split_overload
from ..schemas.kinds import RANDOM_IN_ONNX
from ..schemas.onnx_catalog import DEFINED, onnx_schema
from ..schemas.onnx_schema import OnnxSchema
from ..schemas.schema import Schema
from . import _syntax as syntax
from ._strings import parse_text, print_text
from .control_ops import YieldOp, as_region, entries_of, verify_entries
from .data_ops import constant_of, is_elided
from .effects import DeclaredEffects, Effect, EffectfulOperation
from .kind import KindAttr
from .literals import LiteralAttr, entries_literal, parse_named_literals, print_named_literals
from .onnx_verifier import onnx_fault
from .operation import Canonicalizable, Location
from .raising import SpeculatableIfSafe
from .torch_verifier import torch_fault
from .types import NoneType
from .weights import WeightAttr

_STANDARD_DOMAINS = ("onnx::", "ai.onnx.ml::", "ai.onnx.preview::")


class Operator(NamedTuple):
    """Which operator an `nn.op` applies."""

    kind: str
    """`aten::add`, or an ONNX domain and type; `onnx` stands for the default domain."""
    overload: str | None = None
    """None where no schema fits."""
    opset: int | None = None
    """The version of an ONNX operator's domain; None for PyTorch's."""
    signature: str | None = None
    """The schema of a custom operator, where the source gave one."""


@irdl_attr_definition
class OperatorAttr(Data[Operator]):
    """Names an operator: `"aten::add.Tensor"`, or `"onnx::Add"<18>` with the opset."""

    name = "nn.operator"

    @staticmethod
    def parse_bare(parser: AttrParser) -> Operator:
        name = parse_text(parser)
        if parser.parse_optional_punctuation("<"):
            opset = parser.parse_integer(allow_boolean=False, allow_negative=False)
            parser.parse_punctuation(">")
            return Operator(name, None, opset)
        if parser.parse_optional_keyword("schema"):
            schema = parse_schema(parse_text(parser))
            return Operator(schema.kind, schema.overload, None, schema.text)
        kind, overload = split_overload(name)
        return Operator(kind, overload) if "::" in name and kind != name else Operator(name)

    def print_bare(self, printer: Printer) -> None:
        kind, overload, opset, signature = self.data
        print_text(printer, f"{kind}.{overload}" if overload else kind)
        if opset is not None:
            printer.print_string(f"<{opset}>")
        if signature is not None:
            printer.print_string(" schema ")
            print_text(printer, signature)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Operator:
        with parser.in_angle_brackets():
            return cls.parse_bare(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.print_bare(printer)


@cache
def operator(
    kind: str, overload: str | None = None, opset: int | None = None, signature: str | None = None
) -> OperatorAttr:
    return OperatorAttr(Operator(kind, overload, opset, signature))


def resolve_operator(kind: str, operand_types: tuple[Attribute, ...], results: int) -> OperatorAttr:
    """The PyTorch operator of this kind that takes these operands."""
    schema = resolve(kind, operand_types, results)
    return operator(kind, None if schema is None else schema.overload)


@irdl_op_definition
class OperatorOp(EffectfulOperation):
    """Applies an operator of PyTorch or ONNX, with its attributes in square brackets.

        %y = nn.op "aten::add.Tensor"(%a, %b, %one) : (!nn.ref, !nn.ref, !nn.int) -> !nn.ref
        %t = nn.op "onnx::Transpose"<18>[perm = [1, 0]](%x) : (!nn.tensor) -> !nn.tensor

    An overload that is left out is found from the operand types. Subgraphs follow the types, each
    as `with(arguments) { ... }`. An operator that has a schema is [verified](verifier.md) by it.
    """

    name = "nn.op"
    operator = prop_def(OperatorAttr)
    entries = opt_prop_def(LiteralAttr)
    inputs = var_operand_def()
    outputs = var_result_def()
    subgraphs = var_region_def("single_block")
    traits = traits_def(DeclaredEffects(), Canonicalizable(), SpeculatableIfSafe())

    def __init__(
        self,
        kind: str | OperatorAttr,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        attrs: Mapping[str, Any] | LiteralAttr | None = None,
        location: Location = None,
        subgraphs: Sequence[Block | Region] = (),
        *,
        opset: int | None = None,
    ):
        if not isinstance(kind, str):
            chosen = kind
        elif opset is not None:
            chosen = operator(kind, None, opset)
        else:
            chosen = resolve_operator(kind, tuple([v.type for v in operands]), len(result_types))
        properties: dict[str, Attribute] = {"operator": chosen}
        if attrs:
            properties["entries"] = entries_literal(attrs)
        regions = [as_region(body) for body in subgraphs] if subgraphs else ()
        self.fill(operands, result_types, properties, location, regions)

    @classmethod
    def create(cls, **fields: Any) -> Self:
        """PDL builds its ops here. A `#nn.kind` gets the opset or the overload that fits."""
        op = super().create(**fields)
        if type(named := op.properties.get("operator")) is KindAttr:
            if (opset := named.opset_beside(op.operands)) is None:
                op.operator = resolve_operator(named.data, tuple(op.operand_types), len(op.results))
            else:
                op.operator = operator(named.data, None, opset)
        return op

    @property
    def kind(self) -> str:
        return self.properties["operator"].data.kind  # pyright: ignore

    @property
    def opset(self) -> int | None:
        """The version of an ONNX operator's domain; None for a PyTorch operator."""
        return self.properties["operator"].data.opset  # pyright: ignore

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The operator's attributes, as Python values. To change one, assign a new mapping."""
        return entries_of(self, "entries")

    @attrs.setter
    def attrs(self, attrs: Mapping[str, Any]) -> None:
        self.entries = entries_literal(attrs) if attrs else None

    @property
    def schema(self) -> Schema | None:
        """The PyTorch schema; None for an ONNX operator and for an unknown one."""
        named: Any = self.properties["operator"]  # This is asked too often to call `cast`.
        kind, overload, opset, signature = named.data
        if signature is not None:
            defined = lookup(kind, overload) if kind in DEFINED else None
            return defined or parse_schema(signature)
        if overload is not None:
            return lookup(kind, overload)
        if opset is not None:
            return None
        # It may have been registered since the op was built.
        schema = resolve(kind, tuple(self.operand_types), len(self.results))
        return schema if schema and len(schema.arguments) <= len(self.operands) else None

    @property
    def onnx_schema(self) -> OnnxSchema | None:
        """The schema of an ONNX operator at its opset; None for any other, or an unknown one."""
        named: Any = self.properties["operator"]
        kind, _, opset, _ = named.data
        return None if opset is None else onnx_schema(kind, opset)

    @property
    def keywords(self) -> Sequence[str]:
        """The names of the last operands, where no schema says which arguments those are."""
        names: Any = self.attrs.get("keywords") if self.opset is None else None
        is_valid = isinstance(names, list) and len(cast("list[Any]", names)) <= len(self.operands)
        return list(map(str, cast("list[Any]", names))) if is_valid and not self.schema else ()

    def argument(self, name: str) -> SSAValue | None:
        """The operand that the schema calls `name`; None if there is none, or ONNX omits it."""
        if (schema := self.schema) is not None:
            index = schema.position.get(name)
            return None if index is None else self.operands[index]
        of_onnx = self.onnx_schema
        index = None if of_onnx is None else of_onnx.operand_position.get(name)
        if index is None or index >= len(self.operands):
            return None
        return None if type(self.operands[index].type) is NoneType else self.operands[index]

    def attribute(self, name: str) -> Any:
        """The attribute's value, or else its default at this opset; None if it has neither.

        A name that the schema lacks raises `KeyError`.
        """
        if name in self.attrs or (schema := self.onnx_schema) is None:
            return self.attrs.get(name)
        if name not in schema.attributes:
            known = ", ".join(schema.attributes) or "none"
            raise KeyError(f"{self.kind}<{self.opset}> has no attribute {name}; it has {known}")
        return schema.attribute_default(name)

    @property
    def written(self) -> tuple[int, ...]:
        """The positions of the operands that a known operator may write."""
        schema = self.schema
        if schema is None:
            return ()
        if not schema.writes_statistics:
            return schema.writes
        switch = self.argument(corrections.UNDECLARED_WRITES[schema.kind] or "")
        if switch is not None and constant_of(switch) in (False, 0):
            return schema.writes
        positions = [schema.position[name] for name in corrections.STATISTICS]
        return *schema.writes, *(i for i in positions if constant_of(self.operands[i]) is not None)

    @property
    def is_random(self) -> bool:
        """Whether the op may draw random numbers."""
        if self.opset is not None:
            if self.kind in DEFINED:
                return DEFINED[self.kind].is_random
            return self.kind in RANDOM_IN_ONNX or (self.kind == "onnx::Dropout" and self._trains())
        schema = self.schema
        if schema is None or not schema.is_random:
            return False
        switches = [self.argument(name) for name in corrections.RANDOM_SWITCHES]
        return not any(s is not None and constant_of(s) in (False, 0) for s in switches)

    def _trains(self) -> bool:
        if (self.opset or 0) < 7:
            return self.attrs.get("is_test", 0) != 1
        mode = constant_of(self.operands[2]) if len(self.operands) > 2 else None
        return any(mode.read()) if isinstance(mode, WeightAttr) else mode is not None

    @property
    def effect(self) -> Effect:
        kind, _, opset, _ = cast(OperatorAttr, self.properties["operator"]).data
        if opset is not None:
            if (defined := DEFINED.get(kind)) is not None:
                acts = defined.is_random or defined.has_side_effect or defined.writes
                return Effect.WRITE if acts else Effect.PURE
            if not kind.startswith(_STANDARD_DOMAINS):
                return Effect.UNKNOWN
            random = kind in RANDOM_IN_ONNX or (kind == "onnx::Dropout" and self._trains())
            return Effect.WRITE if random else Effect.PURE
        schema = self.schema
        if schema is None:
            return Effect.UNKNOWN
        if schema.writes or schema.has_side_effect:
            return Effect.WRITE
        if (schema.writes_statistics and self.written) or (schema.is_random and self.is_random):
            return Effect.WRITE
        if "entries" in self.properties and is_elided(self.attrs):
            return Effect.ALLOCATE
        if kind in corrections.READ_GLOBAL_STATE:
            return Effect.READ
        return self.effect_of_types()

    def verify_(self) -> None:
        for region in self.regions:
            if not isinstance(region.block.last_op, YieldOp):
                raise VerifyException("a subgraph must end with nn.yield")
        verify_entries(self)
        opset = self.opset
        if fault := torch_fault(self) if opset is None else onnx_fault(self, opset):
            raise VerifyException(fault)

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        named = OperatorAttr.parse_bare(parser)
        attrs = parse_named_literals(parser)
        operands, result_types = syntax.parse_application(parser)
        subgraphs: list[Region] = []
        while parser.parse_optional_keyword("with"):
            subgraphs.append(syntax.parse_body(parser, syntax.parse_arguments(parser)))
        chosen = named.kind if named == Operator(named.kind) else operator(*named)
        return cls(chosen, operands, result_types, attrs, None, subgraphs)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.operator.print_bare(printer)
        print_named_literals(printer, self.attrs)
        syntax.print_application(printer, self)
        for region in self.regions:
            printer.print_string(" with")
            syntax.print_arguments(printer, region)
            syntax.print_body(printer, region)
        syntax.print_attributes(printer, self)


def is_operator(op: object, *kinds: str) -> TypeGuard[OperatorOp]:
    """Whether `op` applies an operator of one of these kinds, such as `"onnx::Conv"`."""
    return type(op) is OperatorOp and op.kind in kinds


def constant_ints(value: SSAValue) -> list[int] | None:
    """The items of a list of integers that is written out in the graph."""
    owner, found = value.owner, constant_of(value)
    if is_operator(owner, "prim::ListConstruct"):
        found = [constant_of(operand) for operand in owner.operands]
    items = cast("list[object]", found) if type(found) is list else [None]
    return cast("list[int]", items) if all(type(item) is int for item in items) else None
