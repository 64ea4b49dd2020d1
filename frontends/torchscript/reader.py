"""Builds `nn` ops from graph text."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.core import types
from ...dialects.core.literals import LiteralAttr, Tagged, literal
from ...dialects.core.operator_op import OperatorAttr, operator
from ...dialects.core.torch_verifier import CONTAINERS
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import paused_gc, replace_uses
from ...dialects.formats.torchscript.type_text import TypeSyntaxError, parse_torch_type
from ...dialects.nn import (
    ConstantOp,
    FuncOp,
    GetAttrOp,
    IfOp,
    LoopOp,
    OperatorOp,
    Origin,
    ReturnOp,
    SetAttrOp,
    YieldOp,
    origin_of,
)
from ...dialects.schemas.catalog import resolve
from ._lines import Lines, pointing_at
from ._literals import read_attributes, read_constant
from ._old_operands import complete_operands
from ._syntax import Body, Node, graphs


@paused_gc()
def read_text(text: str, name: str = "<text>") -> ModuleOp:
    """A module with a function for each graph in `text`: `@main`, then `@graph2` and so on."""
    memo = _Memo()
    functions = [
        FuncOp(
            f"graph{number}" if number > 1 else "main",
            _GraphBuilder(graph, memo).build(ReturnOp),
            location=graph.origin,
        )
        for number, graph in enumerate(graphs(Lines(text, name)), 1)
    ]
    return ModuleOp(functions)


class _Memo:
    """Caches what pieces of text parse to. It keeps alive the types whose ids are its keys."""

    def __init__(self) -> None:
        self.types: dict[str, Attribute] = {}
        self.results: dict[tuple[str, ...], list[Attribute]] = {}
        self.constants: dict[tuple[str | None, str], LiteralAttr] = {}
        self.attributes: dict[str, LiteralAttr] = {}
        self.operators: dict[tuple[Any, ...], OperatorAttr] = {}


def _definitions(body: Body) -> Iterator[tuple[str, str, Origin]]:
    yield from body.arguments
    for node in body.nodes:
        yield from ((name, type, node.origin) for name, type in zip(node.origin.names, node.types))
        for block in node.blocks:
            yield from _definitions(block)


def _same_types(first: Sequence[SSAValue], second: Sequence[SSAValue]) -> bool:
    return [id(value.type) for value in first] == [id(value.type) for value in second]


class _GraphBuilder:
    """Builds one graph or `with` section, which has names of its own."""

    def __init__(self, graph: Body, memo: _Memo) -> None:
        self.graph, self.memo = graph, memo
        self.values: dict[str, SSAValue] = {}
        self.open_blocks: list[Block] = []
        self.declared: dict[str, tuple[str, Origin]] = {}
        self.stand_ins: dict[str, SSAValue] = {}
        """Stand-ins for values used before their definition, so that a pass can repair them."""

    def build(self, terminator: type[ReturnOp | YieldOp]) -> Block:
        block = self.block(self.graph, terminator)
        replace_uses({old: self.values[name] for name, old in self.stand_ins.items()})
        return block

    def read_type(self, text: str, origin: Origin) -> Attribute:
        if (known := self.memo.types.get(text)) is None:
            try:
                known = self.memo.types[text] = parse_torch_type(text)
            except TypeSyntaxError as error:
                at = pointing_at(origin, text)
                raise InputDiagnostic(f"cannot read this type: {error}", at) from None
        return known

    def check_redefinition(self, name: str, origin: Origin) -> None:
        """Hand-written text may use a name again once its block has ended."""
        earlier = self.values[name]
        owner = earlier.owner
        home = owner if isinstance(owner, Block) else owner.parent
        if name in self.stand_ins or any(home is block for block in self.open_blocks):
            at = pointing_at(origin, f"%{name}")
            notes = [("it is first defined here", origin_of(earlier))]
            raise InputDiagnostic(f"%{name} is defined twice", at, notes)

    def operands(self, text: str, origin: Origin) -> list[SSAValue]:
        if not text:
            return []
        values = self.values
        try:
            return list(map(values.__getitem__, text[1:].split(", %")))
        except KeyError:
            return [self.operand(item.strip(), origin) for item in text.split(",")]

    def operand(self, item: str, origin: Origin) -> SSAValue:
        name = item[1:]
        if not name or item[0] != "%":
            message = f"expected a value such as %x, found {item[:40]!r}"
            raise InputDiagnostic(message, pointing_at(origin, item))
        if name in self.values:
            return self.values[name]
        if name not in self.stand_ins:
            self.declared = self.declared or {d[0]: d[1:] for d in _definitions(self.graph)}
            if name not in self.declared:
                raise InputDiagnostic(f"{item} is not defined", pointing_at(origin, item))
            self.stand_ins[name] = Block(arg_types=[self.read_type(*self.declared[name])]).args[0]
        return self.stand_ins[name]

    def block(
        self, body: Body, terminator: type[ReturnOp | YieldOp] = YieldOp, is_loop: bool = False
    ) -> Block:
        argument_types = [self.read_type(type, origin) for _, type, origin in body.arguments]
        if is_loop:
            argument_types.insert(1, types.BOOL)
        block = Block(arg_types=argument_types)
        self.open_blocks.append(block)
        values = self.values
        named = (block.args[0], *block.args[2:]) if is_loop else block.args
        for argument, (name, _, origin) in zip(named, body.arguments):
            if name in values:
                self.check_redefinition(name, origin)
            argument.location = origin.location
            values[name] = argument
        for node in body.nodes:
            op = self.op(node, block)
            block.add_op(op)
            for name, result in zip(node.origin.names, op.results):
                if name in values:
                    self.check_redefinition(name, node.origin)
                values[name] = result
        end = cast(Origin, body.end)
        block.add_op(terminator(*self.operands(body.results, end), location=end))
        self.open_blocks.pop()
        return block

    def op(self, node: Node, block: Block) -> Operation:
        kind, origin = node.kind, node.origin
        if (result_types := self.memo.results.get(node.types)) is None:
            result_types = [self.read_type(text, origin) for text in node.types]
            self.memo.results[node.types] = result_types
        operands = self.operands(node.operands, origin)
        if kind in _STRUCTURE:
            return _STRUCTURE[kind](self, node, operands, result_types)
        attrs = self.attributes(node) if node.attributes else None
        if node.blocks or node.section or node.python:
            return self.operator_with_extras(node, operands, result_types, attrs)
        key = (kind, node.attributes, len(result_types), *[id(value.type) for value in operands])
        if (chosen := self.memo.operators.get(key)) is None:
            given: dict[str, Any] = attrs.data if attrs else {}
            if completed := complete_operands(kind, operands, given, len(result_types), origin):
                block.add_ops(completed[1])
                return OperatorOp(kind, completed[0], result_types, None, origin)
            chosen = self.memo.operators[key] = _operator(kind, operands, len(result_types))
        return OperatorOp(chosen, operands, result_types, attrs, origin)

    def container(
        self, node: Node, operands: list[SSAValue], results: list[Attribute]
    ) -> Operation:
        """The passes look inside a container, so it must be of the kind that the op expects."""
        op = self.operator_with_extras(node, operands, results, self.attributes(node))
        return _verified(op, node)

    def attributes(self, node: Node) -> LiteralAttr | None:
        text = node.attributes or ""
        if text not in self.memo.attributes:
            try:
                self.memo.attributes[text] = literal(read_attributes(text))
            except ValueError as error:
                at = pointing_at(node.origin, node.kind)
                raise InputDiagnostic(f"cannot read the attributes: {error}", at) from None
        found = self.memo.attributes[text]
        return found if found.data else None

    def operator_with_extras(
        self,
        node: Node,
        operands: list[SSAValue],
        result_types: list[Attribute],
        attrs: LiteralAttr | None,
    ) -> OperatorOp:
        entries: dict[str, Any] = dict(attrs.data) if attrs else {}
        if node.blocks and node.kind.startswith("aten::"):
            raise InputDiagnostic(f"{node.kind} takes no block", node.blocks[0].origin)
        bodies = [self.block(body) for body in node.blocks]
        if node.python:
            entries["python_name"], entries["python_arguments"] = node.python
        if node.section:
            entries["Subgraph"] = Tagged("region", len(bodies))
            bodies.append(_GraphBuilder(node.section, self.memo).build(YieldOp))
        chosen = _operator(node.kind, operands, len(result_types))
        return OperatorOp(chosen, operands, result_types, entries, node.origin, bodies)

    def constant(self, node: Node, operands: list[SSAValue], results: list[Attribute]) -> Operation:
        if operands or len(results) != 1 or node.blocks:
            raise InputDiagnostic("prim::Constant has one result and no operand", node.origin)
        key = node.attributes, node.types[0]
        if (value := self.memo.constants.get(key)) is None:
            try:
                value = literal(read_constant(node.attributes, results[0]))
            except ValueError as error:
                message = f"cannot read this constant of type {node.types[0]}: {error}"
                raise InputDiagnostic(message, pointing_at(node.origin, node.kind)) from None
            self.memo.constants[key] = value
        return ConstantOp(value, results[0], node.origin)

    def access(self, node: Node, operands: list[SSAValue], results: list[Attribute]) -> Operation:
        attrs = self.attributes(node)
        name = attrs.data.get("name") if attrs else None
        reads = node.kind == "prim::GetAttr"
        counts = len(operands), len(results), len(node.blocks)
        if type(name) is not str or counts != ((1, 1, 0) if reads else (2, 0, 0)):
            form = '%a : T = {}[name="a"](%object)' if reads else '= {}[name="a"](%object, %a)'
            raise InputDiagnostic(f"expected `{form.format(node.kind)}`", node.origin)
        if reads:
            return GetAttrOp(operands[0], name, results[0], node.origin)
        return SetAttrOp(operands[0], name, operands[1], node.origin)

    def branch(self, node: Node, operands: list[SSAValue], results: list[Attribute]) -> Operation:
        if len(operands) != 1 or len(node.blocks) != 2:
            raise InputDiagnostic("prim::If takes one condition and two blocks", node.origin)
        blocks = self.block(node.blocks[0]), self.block(node.blocks[1])
        op = IfOp(operands[0], results, *blocks, node.origin)
        plain = operands[0].type is types.BOOL and all(
            not block.args and _same_types(_yielded(block), op.results) for block in blocks
        )
        return op if plain else _verified(op, node)

    def loop(self, node: Node, operands: list[SSAValue], results: list[Attribute]) -> Operation:
        if len(operands) < 2 or len(node.blocks) != 1 or not node.blocks[0].arguments:
            message = "prim::Loop takes a trip count, a condition and one block with an index"
            raise InputDiagnostic(message, node.origin)
        if len(results) != len(operands) - 2:
            message = f"prim::Loop carries {len(operands) - 2} value(s) but has {len(results)}"
            raise InputDiagnostic(f"{message} result(s)", node.origin)
        block = self.block(node.blocks[0], is_loop=True)
        op = LoopOp(operands[0], operands[1], operands[2:], results, block, node.origin)
        plain = (
            _same_types(operands[1:], block.args[1:])
            and _same_types(operands[1:], _yielded(block))
            and _same_types(operands[2:], op.results)
        )
        return op if plain else _verified(op, node)


_STRUCTURE = {
    "prim::Constant": _GraphBuilder.constant,
    "prim::GetAttr": _GraphBuilder.access,
    "prim::SetAttr": _GraphBuilder.access,
    "prim::If": _GraphBuilder.branch,
    "prim::Loop": _GraphBuilder.loop,
    **dict.fromkeys(CONTAINERS, _GraphBuilder.container),
}


def _yielded(block: Block) -> Sequence[SSAValue]:
    return cast(Operation, block.last_op).operands


def _verified(op: Operation, node: Node) -> Operation:
    try:
        op.verify_()
    except VerifyException as error:
        # An operator's own faults name it already.
        message = str(error) if type(op) is OperatorOp else f"{node.kind}: {error}"
        raise InputDiagnostic(message, node.origin) from None
    return op


def _operator(kind: str, operands: Sequence[SSAValue], results: int) -> OperatorAttr:
    schema = resolve(kind, tuple(value.type for value in operands), results)
    fits = schema is not None and len(schema.arguments) <= len(operands)
    return operator(kind, schema.overload if schema and fits else None)
