"""The pieces of custom syntax that the ops share."""

import re
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from .limits import MAX_DEPTH
from .origins import Origin, SourceFile, name_of

_NOT_IN_A_HINT = re.compile(r"[^A-Za-z0-9_.]+|_(?=\d+$)")


@dataclass
class _Scopes:
    """What the parser keeps track of while it reads the regions of one function."""

    depth: int = 0
    closed: dict[str, tuple[SSAValue, ...]] = field(default_factory=dict[str, tuple[SSAValue, ...]])
    """Values of regions that have ended. A graph that breaks dominance still refers to them."""


_scopes: ContextVar[_Scopes | None] = ContextVar("scopes", default=None)


def position(parser: Parser) -> Origin:
    """The start of the line that the parser has reached."""
    input = parser.lexer.input
    file: SourceFile | None = getattr(parser, "nn_source_file", None)
    if file is None:
        file = SourceFile(input.name, input.content)
        setattr(parser, "nn_source_file", file)  # noqa: B010 (the parser has no such field)
    # The parser is one token ahead, which may be on the next line.
    offset = min(parser.pos, len(file.text)) - 1
    while offset > 0 and file.text[offset].isspace():
        offset -= 1
    origin = file.at(offset)
    line = file.line(origin.line)
    return origin._replace(column=len(line) - len(line.lstrip()) + 1)


def resolve(
    parser: Parser, operands: Sequence[UnresolvedOperand], types: Sequence[Attribute]
) -> list[SSAValue]:
    if len(operands) != len(types):
        parser.raise_error(f"{len(operands)} operand(s) but {len(types)} type(s)")
    scopes = _scopes.get()
    values: list[SSAValue] = []
    for operand, type in zip(operands, types):
        name = operand.operand_name
        closed = scopes.closed.get(name, ()) if scopes and name not in parser.ssa_values else ()
        if operand.index < len(closed) and closed[operand.index].type == type:
            values.append(closed[operand.index])
        else:
            values.append(parser.resolve_operand(operand, type))
    return values


def defined(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    """The value of an operand that is written without its type."""
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        message = f"{operand.span.text} is not defined here, so its type is not known"
        parser.raise_error(message, operand.span)
    return values[operand.index]


def parse_application(parser: Parser) -> tuple[list[SSAValue], Sequence[Attribute]]:
    """Parse `(%a, %b) : (A, B) -> R` into operands and result types."""
    return parse_signature(parser, parser.parse_op_args_list())


def parse_signature(
    parser: Parser, operands: Sequence[UnresolvedOperand]
) -> tuple[list[SSAValue], Sequence[Attribute]]:
    """Parse what follows the operands in an application."""
    parser.parse_punctuation(":")
    signature = parser.parse_function_type()
    return resolve(parser, operands, signature.inputs.data), signature.outputs.data


def print_application(printer: Printer, op: Operation) -> None:
    printer.print_operands(op.operands)
    printer.print_string(" : ")
    printer.print_function_type(op.operand_types, op.result_types)


def parse_attributes(parser: Parser) -> dict[str, Attribute]:
    found = parser.parse_optional_attr_dict_with_keyword()
    return {} if found is None else dict(found.data)


def print_attributes(printer: Printer, op: Operation) -> None:
    printer.print_op_attributes(op.attributes, print_keyword=True)


def parse_arguments(parser: Parser) -> list[Parser.Argument]:
    """Parse `(%a: A, %b: B)`, if it is there."""

    def parse_argument() -> Parser.Argument:
        argument = parser.parse_argument()
        argument.location = parser.parse_optional_location()
        return argument

    return parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_argument) or []


def print_arguments(printer: Printer, region: Region) -> None:
    _hint_names(region.block.args)
    with printer.in_parens():
        printer.print_list(region.block.args, printer.print_block_argument)


@contextmanager
def function_scope() -> Generator[None]:
    token = _scopes.set(_Scopes())
    try:
        yield
    finally:
        _scopes.reset(token)


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    """Parse `{ ops }`.

    xDSL's own region parser is not used, since it copies every visible name for every region.
    """
    scopes = _scopes.get() or _Scopes()
    if scopes.depth > MAX_DEPTH:
        parser.raise_error(f"regions nest more than {MAX_DEPTH} deep")
    visible = parser.ssa_values
    outer_count = len(visible)
    block = Block(arg_types=[argument.type for argument in arguments])
    for value, argument in zip(block.args, arguments):
        name = argument.name.text[1:]
        if name in visible:
            parser.raise_error(f"SSA value %{name} is already defined", argument.name)
        visible[name] = (value,)
        value.name_hint = name if SSAValue.is_valid_name(name) else None
        value.location = argument.location or value.location
    parser.parse_punctuation("{")
    scopes.depth += 1
    while not parser.parse_optional_punctuation("}"):
        block.add_op(parser.parse_operation())
    scopes.depth -= 1
    while len(parser.ssa_values) > outer_count:
        name, values = parser.ssa_values.popitem()
        scopes.closed[name] = values
    return Region(block)


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" {")
    with printer.indented():
        for op in region.block.ops:
            _hint_names(op.results)
            printer.print_string("\n")
            printer.print_op(op)
    printer.print_string("\n}")


def _hint_names(values: Sequence[SSAValue]) -> None:
    """Let values print under their source names. Only printing MLIR needs this, so it waits."""
    for value in values:
        name = name_of(value)
        hint = _NOT_IN_A_HINT.sub(".", name).strip(".")
        if name != value.name_hint:
            value.name_hint = hint if hint and not hint[0].isdigit() else None
