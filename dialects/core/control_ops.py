"""Functions, calls, branches and loops."""

from __future__ import annotations

from abc import ABC
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self, cast

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from . import _syntax as syntax
from . import types
from ._strings import text_attr, text_of
from .effects import DeclaredEffects, Effect, EffectfulOperation
from .function_info import FunctionInfo
from .literals import LiteralAttr, literal, parse_named_literals, print_named_literals
from .operation import Canonicalizable, Location, NNOperation

NO_ENTRIES: Mapping[str, Any] = {}


def entries_of(op: Operation, property_name: str) -> Mapping[str, Any]:
    attr = op.properties.get(property_name)
    return NO_ENTRIES if attr is None else cast(LiteralAttr, attr).data


def as_region(body: Block | Region) -> Region:
    return body if isinstance(body, Region) else Region(body)


def terminator(region: Region) -> Operation:
    """The `nn.yield` or `nn.return` that ends a region."""
    return cast(Operation, region.block.last_op)


class _Terminator(EffectfulOperation, ABC):
    """The last op of a region, whose operands are the values that the region gives."""

    values = var_operand_def()

    def __init__(self, *values: SSAValue, location: Location = None):
        self.fill(values, (), {}, location)

    @property
    def effect(self) -> Effect:
        return Effect.PURE

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        parse_list = parser.parse_optional_undelimited_comma_separated_list
        names = parse_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        if not names:
            return cls()
        parser.parse_punctuation(":")
        given = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls(*syntax.resolve(parser, names, given))

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
            printer.print_string(" : ")
            printer.print_list(self.operand_types, printer.print_attribute)
        syntax.print_attributes(printer, self)


@irdl_op_definition
class YieldOp(_Terminator):
    """Ends a branch, a loop body or the subgraph of an operator.

    nn.yield %a, %b : !nn.ref, !nn.int
    """

    name = "nn.yield"
    traits = traits_def(IsTerminator(), DeclaredEffects())


@irdl_op_definition
class ReturnOp(_Terminator):
    """Ends a function.

    nn.return %y : !nn.ref
    """

    name = "nn.return"
    traits = lazy_traits_def(lambda: (IsTerminator(), DeclaredEffects(), HasParent(FuncOp)))


@irdl_op_definition
class FuncOp(NNOperation):
    """A graph, a method or a local function. Its result types are those of its `nn.return`.

        nn.func @main(%x: !nn.ref) [inputs = ["x"]] {
          nn.return %x : !nn.ref
        }

    A `private` function is there only to be called. The entries in square brackets hold what the
    source format says of the function.
    """

    name = "nn.func"
    sym_name = prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    entries = opt_prop_def(LiteralAttr)
    body = region_def("single_block")
    traits = traits_def(Canonicalizable(), IsolatedFromAbove(), SymbolOpInterface())

    def __init__(
        self,
        name: str,
        body: Block | Region,
        info: Mapping[str, Any] = NO_ENTRIES,
        private: bool = False,
        location: Location = None,
    ):
        self.fill((), (), {"sym_name": text_attr(name)}, location, (as_region(body),))
        self.info = info
        if private:
            self.sym_visibility = StringAttr("private")

    @property
    def function_name(self) -> str:
        return text_of(self.sym_name)

    @property
    def is_private(self) -> bool:
        return self.sym_visibility == StringAttr("private")

    @property
    def info(self) -> FunctionInfo:
        """The entries in square brackets. To change one, assign a new mapping."""
        return cast(FunctionInfo, entries_of(self, "entries"))

    @info.setter
    def info(self, info: Mapping[str, Any]) -> None:
        self.entries = literal(dict(info)) if info else None

    @property
    def block(self) -> Block:
        return self.regions[0].block

    @property
    def return_op(self) -> Operation:
        return terminator(self.regions[0])

    def verify_(self) -> None:
        if not isinstance(self.block.last_op, ReturnOp):
            raise VerifyException("a function must end with nn.return")

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        private = parser.parse_optional_keyword("private") is not None
        name = text_of(parser.parse_symbol_name())
        arguments = syntax.parse_arguments(parser)
        info = parse_named_literals(parser)
        with syntax.function_scope():
            return cls(name, syntax.parse_body(parser, arguments), info, private)

    def print(self, printer: Printer) -> None:
        printer.print_string(" private " if self.is_private else " ")
        printer.print_symbol_name(self.sym_name)
        syntax.print_arguments(printer, self.body)
        if self.info:
            printer.print_string(" ")
            print_named_literals(printer, self.info)
        syntax.print_body(printer, self.body)
        syntax.print_attributes(printer, self)


@lru_cache(maxsize=1 << 14)
def _symbol(name: str) -> SymbolRefAttr:
    return SymbolRefAttr(text_attr(name))


@irdl_op_definition
class CallOp(EffectfulOperation):
    """Calls a function of the module. The entries are the attributes of an ONNX call.

        %y = nn.call @gate[alpha = 0.25](%x) : (!nn.tensor) -> !nn.tensor

    A call whose body is not in the file is an `nn.op`, such as `prim::CallMethod`.
    """

    name = "nn.call"
    callee = prop_def(SymbolRefAttr)
    entries = opt_prop_def(LiteralAttr)
    inputs = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(DeclaredEffects())

    def __init__(
        self,
        callee: str,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        attrs: Mapping[str, Any] = NO_ENTRIES,
        location: Location = None,
    ):
        properties: dict[str, Attribute] = {"callee": _symbol(callee)}
        if attrs:
            properties["entries"] = literal(dict(attrs))
        self.fill(operands, result_types, properties, location)

    @property
    def callee_name(self) -> str:
        return text_of(self.callee.root_reference)

    @property
    def attrs(self) -> Mapping[str, Any]:
        return entries_of(self, "entries")

    @property
    def effect(self) -> Effect:
        return Effect.UNKNOWN

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        callee = text_of(parser.parse_symbol_name())
        attrs = parse_named_literals(parser)
        return cls(callee, *syntax.parse_application(parser), attrs)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.callee)
        print_named_literals(printer, self.attrs)
        syntax.print_application(printer, self)
        syntax.print_attributes(printer, self)


_SCALARS = (types.IntType, types.FloatType, types.ComplexType, types.BoolType, types.NumberType)
_FITS_ANYTHING = (types.UnknownType, types.OpaqueType, types.OptionalType, types.NoneType)


def _may_flow(given: Attribute, into: Attribute) -> bool:
    """Whether a value of one type may be yielded or carried as another.

    TorchScript and ONNX both let such types differ in detail, so only their kinds are compared.
    """
    if isinstance(given, _FITS_ANYTHING) or isinstance(into, _FITS_ANYTHING):
        return True
    if isinstance(given, types.AnyTensorType) and isinstance(into, types.AnyTensorType):
        return True
    if isinstance(given, _SCALARS) and isinstance(into, types.NumberType):
        return True
    return type(given) is type(into)


def _verify_flow(what: str, given: Sequence[SSAValue], into: Sequence[SSAValue]) -> None:
    if len(given) != len(into):
        raise VerifyException(f"{what}: expected {len(into)} value(s), found {len(given)}")
    for index, (source, target) in enumerate(zip(given, into)):
        if not _may_flow(source.type, target.type):
            raise VerifyException(f"{what}: value {index} is {source.type}, not {target.type}")


def _yielded(region: Region) -> Sequence[SSAValue]:
    if not isinstance(region.block.last_op, YieldOp):
        raise VerifyException("a region must end with nn.yield")
    return tuple(region.block.last_op.operands)


def _verify_condition(value: SSAValue) -> None:
    # Early TorchScript has no bool, and branches on an int or a tensor.
    allowed = (types.BoolType, types.IntType, types.AnyTensorType, types.UnknownType)
    if not isinstance(value.type, allowed):
        raise VerifyException(f"a condition cannot have type {value.type}")


@irdl_op_definition
class IfOp(EffectfulOperation):
    """Runs one of two regions, and gives what that region yields.

    %r = nn.if(%c) : (!nn.bool) -> !nn.ref {
      nn.yield %a : !nn.ref
    } else {
      nn.yield %b : !nn.ref
    }
    """

    name = "nn.if"
    condition = operand_def()
    outputs = var_result_def()
    then_region = region_def("single_block")
    else_region = region_def("single_block")
    traits = traits_def(DeclaredEffects(), Canonicalizable())

    def __init__(
        self,
        condition: SSAValue,
        result_types: Sequence[Attribute],
        then_body: Block | Region,
        else_body: Block | Region,
        location: Location = None,
    ):
        regions = as_region(then_body), as_region(else_body)
        self.fill((condition,), result_types, {}, location, regions)

    @property
    def effect(self) -> Effect:
        return Effect.PURE

    def verify_(self) -> None:
        self.verify_flow()

    def verify_flow(self) -> None:
        """What `verify_` checks beyond IRDL's constraints, which cost several times as much."""
        _verify_condition(self.condition)
        for which, region in zip(("then", "else"), self.regions):
            if region.block.args:
                raise VerifyException("a branch takes no arguments")
            _verify_flow(f"the {which} branch", _yielded(region), self.results)

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        operands, result_types = syntax.parse_application(parser)
        if len(operands) != 1:
            parser.raise_error("nn.if takes one condition")
        then_region = syntax.parse_body(parser)
        parser.parse_keyword("else")
        return cls(operands[0], result_types, then_region, syntax.parse_body(parser))

    def print(self, printer: Printer) -> None:
        syntax.print_application(printer, self)
        syntax.print_body(printer, self.then_region)
        printer.print_string(" else")
        syntax.print_body(printer, self.else_region)
        syntax.print_attributes(printer, self)


@irdl_op_definition
class LoopOp(EffectfulOperation):
    """Runs its body while the condition holds, at most as often as the trip count says.

        %sum = nn.loop(%n, %go, %zero) : (!nn.int, !nn.bool, !nn.int) -> !nn.int
            do(%i: !nn.int, %going: !nn.bool, %acc: !nn.int) {
          %next = nn.op "aten::add"(%acc, %i) : (!nn.int, !nn.int) -> !nn.int
          nn.yield %go, %next : !nn.bool, !nn.int
        }

    The trip count and the first condition may be of type `!nn.none`. The body takes the iteration
    number, the condition and the carried values. It yields the next condition, the next carried
    values and then any scan outputs, which are stacked into the last results.
    """

    name = "nn.loop"
    trip_count = operand_def()
    condition = operand_def()
    initial = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(DeclaredEffects(), Canonicalizable())

    def __init__(
        self,
        trip_count: SSAValue,
        condition: SSAValue,
        initial: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        body: Block | Region,
        location: Location = None,
    ):
        self.fill((trip_count, condition, *initial), result_types, {}, location, (as_region(body),))

    @property
    def block(self) -> Block:
        return self.regions[0].block

    @property
    def carried(self) -> tuple[BlockArgument, ...]:
        """The block arguments of the carried values."""
        return self.block.args[2:]

    @property
    def carried_count(self) -> int:
        return len(self.operands) - 2

    def carried_position(self, argument: BlockArgument) -> int | None:
        """Which carried value an argument of the body is; None for the index and the condition."""
        return argument.index - 2 if argument.index >= 2 else None

    @property
    def scanned_results(self) -> Sequence[OpResult]:
        return self.results[self.carried_count :]

    @property
    def next_condition(self) -> SSAValue:
        return terminator(self.regions[0]).operands[0]

    @property
    def yields(self) -> Sequence[SSAValue]:
        """What the body yields for each result: the carried values, then the scan outputs."""
        return terminator(self.regions[0]).operands[1:]

    @property
    def carried_yields(self) -> Sequence[SSAValue]:
        return self.yields[: self.carried_count]

    def sources_of(self, position: int) -> list[SSAValue]:
        """What flows into one result: its initial value if it is carried, and its yield."""
        yielded = terminator(self.regions[0]).operands[1 + position]
        if position < self.carried_count:
            return [self.operands[2 + position], yielded]
        return [yielded]

    @property
    def effect(self) -> Effect:
        return Effect.PURE

    def verify_(self) -> None:
        self.verify_flow()

    def verify_flow(self) -> None:
        """What `verify_` checks beyond IRDL's constraints, which cost several times as much."""
        yielded = _yielded(self.body)
        if len(self.block.args) < 2 or not yielded:
            raise VerifyException("a loop body takes an index and a condition, and yields one")
        if not isinstance(self.condition.type, types.NoneType):
            _verify_condition(self.condition)
        _verify_condition(yielded[0])
        _verify_flow("the initial values", self.initial, self.carried)
        _verify_flow("the loop body", self.yields, self.results)
        _verify_flow("the carried values", self.carried_yields, self.carried)

    @classmethod
    def parse_fields(cls, parser: Parser) -> Self:
        operands, result_types = syntax.parse_application(parser)
        if len(operands) < 2:
            parser.raise_error("nn.loop takes a trip count and a condition")
        parser.parse_keyword("do")
        body = syntax.parse_body(parser, syntax.parse_arguments(parser))
        return cls(operands[0], operands[1], operands[2:], result_types, body)

    def print(self, printer: Printer) -> None:
        syntax.print_application(printer, self)
        printer.print_string(" do")
        syntax.print_arguments(printer, self.body)
        syntax.print_body(printer, self.body)
        syntax.print_attributes(printer, self)
