"""Functions, calls, branches and loops."""

from __future__ import annotations

from abc import ABC
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self, cast

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.interfaces import (
    ConditionallySpeculatableInterface,
    RegionBranchOpInterface,
    RegionBranchTerminatorOpInterface,
)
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
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import (
    AlwaysSpeculatable,
    CallableOpInterface,
    ConstantLike,
    HasParent,
    InvocationBounds,
    IsolatedFromAbove,
    IsTerminator,
    RecursivelySpeculatable,
    RegionBranchPoint,
    RegionSuccessor,
    ReturnLike,
    SymbolOpInterface,
    SymbolUserOpInterface,
)
from xdsl.utils.exceptions import VerifyException

from ..diagnostics import did_you_mean
from . import _syntax as syntax
from . import types
from ._strings import text_attr, text_of
from ._symbols import callee_of
from .effects import DeclaredEffects, Effect, EffectfulOperation
from .function_info import FunctionInfo, is_onnx_function, takes_any_dtypes, verify_info
from .literals import (
    LiteralAttr,
    entries_literal,
    literal,
    parse_named_literals,
    print_named_literals,
)
from .onnx_flow import verify_onnx_dtypes
from .operation import Canonicalizable, Location, NNOperation
from .weights import WeightAttr, unpack

NO_ENTRIES: Mapping[str, Any] = literal({}).entries
_MOST_SPECULATED_TRIPS = 1 << 16


def entries_of(op: Operation, property_name: str) -> Mapping[str, Any]:
    attr = op.properties.get(property_name)
    return NO_ENTRIES if attr is None else cast(LiteralAttr, attr).entries


def _has_named_entries(op: Operation) -> bool:
    """The generic syntax allows any attribute there."""
    data: Any = (
        getattr(op.properties["entries"], "data", None) if "entries" in op.properties else {}
    )
    return isinstance(data, dict) and all(type(key) is str for key in cast("dict[Any, Any]", data))


def verify_entries(op: Operation) -> None:
    if not _has_named_entries(op):
        raise VerifyException("the entries must be a dict of values by name")


def as_region(body: Block | Region) -> Region:
    return Region(body) if isinstance(body, Block) else body


def terminator(region: Region) -> Operation:
    """The `nn.yield` or `nn.return` that ends a region."""
    return cast(Operation, region.block.last_op)


class _Terminator(EffectfulOperation, ABC):
    """The last op of a region, whose operands are the values that the region gives."""

    values = var_operand_def()
    traits = traits_def(IsTerminator(), ReturnLike(), DeclaredEffects())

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
        if not parser.parse_optional_punctuation(":"):
            return cls(*(syntax.defined(parser, name) for name in names))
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
class YieldOp(_Terminator, RegionBranchTerminatorOpInterface):
    """Ends a branch, a loop body or the subgraph of an operator. The types may be left out.

    nn.yield %a, %b : !nn.ref, !nn.int
    """

    name = "nn.yield"
    traits = traits_def(AlwaysSpeculatable())


@irdl_op_definition
class ReturnOp(_Terminator):
    """Ends a function. The types may be left out.

    nn.return %y : !nn.ref
    """

    name = "nn.return"
    traits = lazy_traits_def(lambda: (HasParent(FuncOp),))


class _Callable(CallableOpInterface):
    @classmethod
    def get_callable_region(cls, op: Operation) -> Region:
        return op.regions[0]

    @classmethod
    def get_argument_types(cls, op: Operation) -> tuple[Attribute, ...]:
        return tuple(op.regions[0].block.arg_types)

    @classmethod
    def get_result_types(cls, op: Operation) -> tuple[Attribute, ...]:
        return tuple(terminator(op.regions[0]).operand_types)


@irdl_op_definition
class FuncOp(NNOperation):
    """A graph, a method or a local function. Its result types are those of its `nn.return`.

        nn.func @main(%x: !nn.ref) [inputs = ["x"]] {
          nn.return %x : !nn.ref
        }

    A `private` function is there only to be called. The entries in square brackets hold what the
    source format says of the function. `inputs` and `outputs` have a name for each argument and
    result, and `defaults` gives values to some of the inputs. A key of your own is kept, unless it
    looks like a known one misspelt.
    """

    name = "nn.func"
    sym_name = prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    entries = opt_prop_def(LiteralAttr)
    body = region_def("single_block")
    traits = traits_def(Canonicalizable(), IsolatedFromAbove(), SymbolOpInterface(), _Callable())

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
        self.entries = entries_literal(info) if info else None

    @property
    def block(self) -> Block:
        return self.regions[0].block

    @property
    def return_op(self) -> Operation:
        return terminator(self.regions[0])

    def verify_(self) -> None:
        if not isinstance(self.block.last_op, ReturnOp):
            raise VerifyException("a function must end with nn.return")
        verify_entries(self)
        verify_info(self)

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


class _FitsCallee(SymbolUserOpInterface):
    def verify(self, op: Operation) -> None:
        call = cast(CallOp, op)
        verify_entries(call)
        if (callee := callee_of(call, call.callee)) is not None:
            _verify_call(call, callee)


@irdl_op_definition
class CallOp(EffectfulOperation):
    """Calls a function of the module. The entries are the attributes of an ONNX call.

        %y = nn.call @gate[alpha = 0.25](%x) : (!nn.tensor) -> !nn.tensor

    The operands and results must fit the callee. An ONNX call may leave out the last ones.
    A call whose body is not in the file is an `nn.op`, such as `prim::CallMethod`.
    """

    name = "nn.call"
    callee = prop_def(SymbolRefAttr)
    entries = opt_prop_def(LiteralAttr)
    inputs = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(DeclaredEffects(), _FitsCallee())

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
            properties["entries"] = entries_literal(attrs)
        self.fill(operands, result_types, properties, location)

    @property
    def callee_name(self) -> str:
        return text_of(self.callee.root_reference)

    @property
    def attrs(self) -> Mapping[str, Any]:
        return entries_of(self, "entries")

    @attrs.setter
    def attrs(self, attrs: Mapping[str, Any]) -> None:
        self.entries = entries_literal(attrs) if attrs else None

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


def may_flow(given: Attribute, into: Attribute) -> bool:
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
        if not may_flow(source.type, target.type):
            raise VerifyException(f"{what}: value {index} is {source.type}, not {target.type}")


def _sides(
    call: CallOp, callee: Operation
) -> list[tuple[str, Sequence[Attribute], Sequence[Attribute]]]:
    """The types that the call has and that the callee declares, for arguments and for results."""
    interface = cast(CallableOpInterface, callee.get_trait(CallableOpInterface))
    return [
        ("argument", call.operand_types, interface.get_argument_types(callee)),
        ("result", call.result_types, interface.get_result_types(callee)),
    ]


def count_fault(call: CallOp, callee: Operation) -> str | None:
    """Why the call has too many or too few values. ONNX may omit the last inputs and outputs."""
    may_omit = type(callee) is FuncOp and is_onnx_function(callee)
    for what, given, declared in _sides(call, callee):
        if len(given) > len(declared) or (len(given) < len(declared) and not may_omit):
            name = call.callee_name
            return f"{name} has {len(declared)} {what}(s), but the call has {len(given)}"
    return None


def _verify_call(call: CallOp, callee: Operation) -> None:
    name = call.callee_name
    if callee.get_trait(CallableOpInterface) is None:
        raise VerifyException(f"{name} is a {callee.name}, not a function")
    is_ours = type(callee) is FuncOp
    if is_ours and not _is_well_formed(callee):
        return  # The error is the callee's.
    info = callee.info if is_ours else FunctionInfo()
    if fault := count_fault(call, callee):
        raise VerifyException(fault)
    if is_ours and takes_any_dtypes(callee):
        return  # onnxruntime also ignores an attribute that the function does not declare.
    is_traced = "inputs" in info  # A saved method may record the dtypes of one run.
    for what, given, declared in _sides(call, callee):
        for index, pair in enumerate(zip(given, declared)):
            flows = may_flow(*pair) if what == "argument" else may_flow(*pair[::-1])
            if not flows or (not is_traced and _dtypes_differ(*pair)):
                message = f"{what} {index} of {name} is {pair[1]}, but the call has {pair[0]}"
                raise VerifyException(message)
    known = cast("Mapping[str, Any]", info).get("attributes")
    for key in call.attrs:
        if isinstance(known, Mapping) and key not in known:
            hint = did_you_mean(key, map(str, cast(Any, known)))
            raise VerifyException(f"{name} has no {key!r} in its entry 'attributes'{hint}")


def _is_well_formed(function: FuncOp) -> bool:
    if len(function.regions) != 1 or len(function.regions[0].blocks) != 1:
        return False
    return _has_named_entries(function) and type(function.block.last_op) is ReturnOp


def _dtypes_differ(a: Attribute, b: Attribute) -> bool:
    if type(a) is not types.TensorType or type(b) is not types.TensorType:
        return False
    return len({a.dtype, b.dtype} - {None}) > 1


def _yielded(region: Region) -> Sequence[SSAValue]:
    if not isinstance(region.block.last_op, YieldOp):
        raise VerifyException("a region must end with nn.yield")
    return tuple(region.block.last_op.operands)


def _verify_condition(value: SSAValue) -> None:
    # Early TorchScript has no bool, and branches on an int or a tensor.
    allowed = (types.BoolType, types.IntType, types.AnyTensorType, types.UnknownType)
    if not isinstance(value.type, allowed):
        raise VerifyException(f"a condition cannot have type {value.type}")


def _is_one_element(value: SSAValue) -> bool:
    """Whether a condition cannot make its op raise. A computed tensor's shape may be stale."""
    if not isinstance(value.type, types.AnyTensorType):
        return isinstance(value.type, types.BoolType | types.IntType | types.NoneType)
    if _integer_in(ConstantLike.get_constant_value(value)) is not None:
        return True
    function = value.owner.parent_op() if isinstance(value, BlockArgument) else None
    is_input = type(function) is FuncOp and not function.is_private
    return is_input and type(value.type) is types.TensorType and value.type.shape in ((), (1,))


def _integer_in(constant: Attribute | None) -> int | None:
    """The count or the truth that a constant stands for."""
    value = constant.data if isinstance(constant, LiteralAttr) else constant
    if isinstance(value, WeightAttr) and value.size == 1 and value.data.dtype in ("bool", "i64"):
        value = unpack(value.data.dtype, value.read())[0]
    return int(value) if isinstance(value, int) else None


class _ControlFlow(
    EffectfulOperation, RegionBranchOpInterface, ConditionallySpeculatableInterface, ABC
):
    """An op that does nothing but run its regions."""

    traits = traits_def(DeclaredEffects(), Canonicalizable())

    @property
    def effect(self) -> Effect:
        return Effect.PURE

    def are_types_compatible(self, lhs: Attribute, rhs: Attribute) -> bool:
        return may_flow(lhs, rhs)


@irdl_op_definition
class IfOp(_ControlFlow):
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

    def is_speculatable(self) -> bool:
        return _is_one_element(self.condition) and RecursivelySpeculatable.is_speculatable(self)

    def successor_regions(self, point: RegionBranchPoint) -> Sequence[RegionSuccessor]:
        if point.is_parent():
            return self.entry_successor_regions([None])
        return [RegionSuccessor(self)]

    def entry_successor_regions(
        self, operands: Sequence[Attribute | None]
    ) -> Sequence[RegionSuccessor]:
        bounds = zip(self.regions, self.region_invocation_bounds(operands))
        return [RegionSuccessor(region) for region, runs in bounds if runs.upper]

    def successor_inputs(self, successor: RegionSuccessor) -> Sequence[SSAValue]:
        return () if successor.is_region() else self.results

    def region_invocation_bounds(
        self, operands: Sequence[Attribute | None]
    ) -> Sequence[InvocationBounds]:
        if (truth := _integer_in(operands[0])) is None:
            return [InvocationBounds(0, 1)] * 2
        once, never = InvocationBounds(1, 1), InvocationBounds(0, 0)
        return [once, never] if truth else [never, once]

    def verify_(self) -> None:
        self.verify_flow()
        flows = zip(self.results, *map(_yielded, self.regions))
        results = ((f"result {index} in each branch", flow) for index, flow in enumerate(flows))
        verify_onnx_dtypes(self, [("the condition", ("bool", self.condition)), *results])

    def verify_flow(self) -> None:
        """The checks that a reader makes. IRDL's constraints cost several times as much."""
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
class LoopOp(_ControlFlow):
    """Runs its body while the condition holds, at most as often as the trip count says.

        %sum = nn.loop(%n, %go, %zero) : (!nn.int, !nn.bool, !nn.int) -> !nn.int
            do(%i: !nn.int, %going: !nn.bool, %acc: !nn.int) {
          %next = nn.op "aten::add"(%acc, %i) : (!nn.int, !nn.int) -> !nn.int
          nn.yield %go, %next : !nn.bool, !nn.int
        }

    The trip count and the first condition may be of type `!nn.none`. The body takes the iteration
    number, the condition and the carried values. It yields the next condition, the next carried
    values and then any scan outputs, which are stacked into the last results.

    By hand, the header may instead bind each argument, which takes the type of its operand. The
    results have the types of the carried values, unless `-> (types)` follows the bindings.

        %sum = nn.loop(%i < %n, %going = %go, %acc = %zero) {
          %next = nn.op "aten::add"(%acc, %i) : (!nn.int, !nn.int) -> !nn.int
          nn.yield %go, %next
        }

    The parts have names: `iteration`, `current_condition` and `carried` are the arguments of the
    body; `next_condition`, `carried_yields` and `scanned_yields` are what it yields; and
    `carried_results` and `scanned_results` are the results.
    """

    name = "nn.loop"
    trip_count = operand_def()
    condition = operand_def()
    initial = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")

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
    def iteration(self) -> BlockArgument:
        """The block argument that counts the iterations from 0."""
        return self.block.args[0]

    @property
    def current_condition(self) -> BlockArgument:
        return self.block.args[1]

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
    def carried_results(self) -> Sequence[OpResult]:
        return self.results[: self.carried_count]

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

    @property
    def scanned_yields(self) -> Sequence[SSAValue]:
        return self.yields[self.carried_count :]

    def sources_of(self, position: int) -> list[SSAValue]:
        """What flows into one result: its initial value if it is carried, and its yield."""
        yielded = terminator(self.regions[0]).operands[1 + position]
        if position < self.carried_count:
            return [self.operands[2 + position], yielded]
        return [yielded]

    def is_speculatable(self) -> bool:
        """A loop may never end, and its scan outputs may fail to stack."""
        trips = _integer_in(ConstantLike.get_constant_value(self.trip_count))
        if trips is None or trips > _MOST_SPECULATED_TRIPS or self.scanned_results:
            return False
        conditions = {self.condition, self.next_condition} - {self.current_condition}
        return all(map(_is_one_element, conditions)) and RecursivelySpeculatable.is_speculatable(
            self
        )

    def successor_regions(self, point: RegionBranchPoint) -> Sequence[RegionSuccessor]:
        return [RegionSuccessor(self.body), RegionSuccessor(self)]

    def entry_successor_regions(
        self, operands: Sequence[Attribute | None]
    ) -> Sequence[RegionSuccessor]:
        (runs,) = self.region_invocation_bounds(operands)
        entered = [] if runs.upper == 0 else [RegionSuccessor(self.body)]
        return entered if runs.lower else [*entered, RegionSuccessor(self)]

    def successor_inputs(self, successor: RegionSuccessor) -> Sequence[SSAValue]:
        return self.carried if successor.is_region() else self.carried_results

    def region_invocation_bounds(
        self, operands: Sequence[Attribute | None]
    ) -> Sequence[InvocationBounds]:
        trips, truth = _integer_in(operands[0]), _integer_in(operands[1])
        if truth == 0 or (trips is not None and trips <= 0):
            return [InvocationBounds(0, 0)]
        has_room = trips is not None or self.trip_count.type == types.NONE
        starts = truth is not None or self.condition.type == types.NONE
        return [InvocationBounds(int(has_room and starts), trips)]

    def verify_(self) -> None:
        self.verify_flow()
        conditions = self.condition, self.current_condition, self.next_condition
        carried = zip(self.initial, self.carried, self.carried_yields, self.carried_results)
        scanned = zip(self.scanned_yields, self.scanned_results)
        agreements = [
            ("the trip count and the iteration number", ("i64", self.trip_count, self.iteration)),
            ("each condition", ("bool", *conditions)),
            *((f"carried value {index}", flow) for index, flow in enumerate(carried)),
            *((f"scan output {index}", flow) for index, flow in enumerate(scanned)),
        ]
        verify_onnx_dtypes(self, agreements)

    def verify_flow(self) -> None:
        """The checks that a reader makes. IRDL's constraints cost several times as much."""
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
        parser.parse_punctuation("(")
        names = [first] if (first := parser.parse_optional_unresolved_operand()) else []
        if first and parser.parse_optional_punctuation("<"):
            return cls._parse_bindings(parser, first)
        while first and parser.parse_optional_punctuation(","):
            names.append(parser.parse_unresolved_operand())
        parser.parse_punctuation(")")
        operands, result_types = syntax.parse_signature(parser, names)
        if len(operands) < 2:
            parser.raise_error("nn.loop takes a trip count and a condition")
        parser.parse_keyword("do")
        body = syntax.parse_body(parser, syntax.parse_arguments(parser))
        return cls(operands[0], operands[1], operands[2:], result_types, body)

    @classmethod
    def _parse_bindings(cls, parser: Parser, iteration: UnresolvedOperand) -> Self:
        """Parse the short form, from where `(%i <` ends."""
        names, operands = [iteration], [syntax.defined(parser, parser.parse_unresolved_operand())]
        while parser.parse_optional_punctuation(","):
            names.append(parser.parse_unresolved_operand())
            parser.parse_punctuation("=")
            operands.append(syntax.defined(parser, parser.parse_unresolved_operand()))
        if len(operands) < 2:
            parser.raise_error("nn.loop takes a trip count and a condition")
        parser.parse_punctuation(")")
        bound = [value.type for value in operands]
        is_torch = any(isinstance(given, _SCALARS) for given in bound[:2])
        usual = (
            (types.INT, types.BOOL) if is_torch else (types.tensor(d, ()) for d in ("i64", "bool"))
        )
        bound[:2] = [u if given == types.NONE else given for given, u in zip(bound, usual)]
        result_types = bound[2:]
        if parser.parse_optional_punctuation("->"):
            listed = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, parser.parse_type
            )
            result_types = [parser.parse_type()] if listed is None else listed
        arguments = [Parser.Argument(name.span, given) for name, given in zip(names, bound)]
        body = syntax.parse_body(parser, arguments)
        return cls(operands[0], operands[1], operands[2:], result_types, body)

    def print(self, printer: Printer) -> None:
        syntax.print_application(printer, self)
        printer.print_string(" do")
        syntax.print_arguments(printer, self.body)
        syntax.print_body(printer, self.body)
        syntax.print_attributes(printer, self)
