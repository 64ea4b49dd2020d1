"""Graphs and function bodies, as blocks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...dialects.core import types
from ...dialects.core.limits import MAX_DEPTH
from ...dialects.core.literals import LiteralAttr, Tagged
from ...dialects.core.operator_op import OperatorAttr, operator
from ...dialects.diagnostics import warn
from ...dialects.formats.onnx import tensors
from ...dialects.formats.onnx.attributes import OVERLOAD, attribute_from_proto, constant_value
from ...dialects.formats.onnx.notes import GRAPH_NAME, Notes, about, other_fields, read_notes
from ...dialects.formats.onnx.opsets import OUTPUT_NAMES, OUTPUT_TYPES, is_standard, kind_of
from ...dialects.formats.onnx.protos import Malformed, Proto, pb, text, texts
from ...dialects.formats.onnx.types import type_from_proto
from ...dialects.nn import (
    CallOp,
    ConstantOp,
    IfOp,
    InitializerOp,
    LoopOp,
    OperatorOp,
    Origin,
    YieldOp,
)
from ._sorting import BadName
from ._tensor_locator import TensorLocator


class UndefinedName(BadName):
    """A name is used before any definition: the nodes may only be out of order."""


class FunctionHead(NamedTuple):
    """What a call needs to know of a function: its symbol, and how many values go in and out."""

    symbol: str
    inputs: int
    outputs: int


@dataclass
class ModelContext:
    """What the graphs of one model share."""

    file: str
    ir_version: int
    storage: TensorLocator
    callees: dict[tuple[str, str, str], FunctionHead]
    given_graphs: set[str] = field(default_factory=set[str])
    """The functions that some node passes a subgraph to."""
    attributes: dict[tuple[bytes, ...], tuple[LiteralAttr, Notes]] = field(
        default_factory=lambda: {}
    )
    """The attributes of nodes, by their serialized messages. Many nodes have the same."""
    constants: dict[int, tuple[LiteralAttr, Attribute, object]] = field(default_factory=lambda: {})
    """By the `id` of a node's attributes, which the entry keeps alive."""


def _newest_revision(domain: str, op_type: str) -> int:
    """onnxruntime takes an operator of a domain that is not imported in its newest form."""
    from onnx import defs

    is_known = op_type.isascii() and domain.isascii() and defs.has(op_type, domain)
    return defs.get_schema(op_type, domain).since_version if is_known else 1


def domain_of(proto: Proto) -> str:
    domain = text(proto.domain)
    return "" if domain == "ai.onnx" else domain


class GraphScope:
    """One graph: its block, and what it declares of its values."""

    def __init__(self, declarations: Iterable[Proto]) -> None:
        self.block = Block()
        self.types: dict[str, Attribute] = {}
        self.notes: dict[str, Notes] = {}
        self.hidden: dict[str, SSAValue | None] = {}
        """For each name that the graph defines, what the name means outside."""
        self.outputs: list[str] = []
        self.none: SSAValue | None = None
        for value in declarations:
            name = text(value.name)
            if (type := type_from_proto(value.type)) is not types.UNKNOWN:
                self.types[name] = type
            if value.doc_string or value.metadata_props:
                self.notes[name] = read_notes(value, about("value", name))


def graph_notes(graph: Proto) -> Notes:
    name = ((GRAPH_NAME, text(graph.name)),) if graph.name else ()
    return name + read_notes(graph) + other_fields(graph, "quantization_annotation")


class BodyReader:
    """Reads the main graph or one function, with its subgraphs."""

    def __init__(self, model: ModelContext, opsets: Mapping[str, int]) -> None:
        self._model = model
        self._opsets = opsets
        self._values: dict[str, SSAValue] = {}
        self._operators: dict[tuple[str, str, str], OperatorAttr | FunctionHead] = {}
        self._depth = 0
        kinds = pb().AttributeProto
        self._may_hold_graphs = kinds.UNDEFINED, kinds.GRAPH, kinds.GRAPHS
        self.node: Proto = None
        """The node being read, for errors."""

    def read_graph(
        self, graph: Proto, all_fed: bool
    ) -> tuple[GraphScope, list[SSAValue], dict[str, Any]]:
        """The graph's scope, its outputs, and the initializers of its inputs.

        Unless `all_fed`, an input that has an initializer is only that initializer.
        """
        # Slicing a repeated field is faster than iterating over it.
        given, returned = graph.input[:], graph.output[:]
        scope = GraphScope(graph.value_info[:] + returned + given)
        has_tensors = graph.initializer or graph.sparse_initializer
        stored = self._stored_tensors(graph, scope) if has_tensors else {}
        inputs = [text(value.name) for value in given]
        if not all_fed:
            inputs = [name for name in inputs if name not in stored]
        defaults = {name: stored.pop(name) for name in inputs if name in stored}
        if inputs:
            self.add_arguments(scope, inputs)
        for name, value in stored.items():
            type = tensors.dense_type(value)
            if tensors.is_sparse(value):
                type = types.with_info(types.SparseType, type.data)
            origin = Origin((name,), self._model.file, notes=scope.notes.get(name, ()))
            scope.block.add_op(op := InitializerOp(name, value, type, origin))
            self._define(scope, name, op.results[0])
        scope.outputs = [text(value.name) for value in returned]
        return scope, self.add_nodes(scope, graph.node, scope.outputs), defaults

    def _stored_tensors(self, graph: Proto, scope: GraphScope) -> dict[str, Any]:
        locate = self._model.storage.locate
        found: list[tuple[Proto, Any]] = [
            (tensor, tensors.weight_from_proto(tensor, locate)) for tensor in graph.initializer[:]
        ]
        found += [
            (s.values, tensors.sparse_from_proto(s, locate)) for s in graph.sparse_initializer
        ]
        stored: dict[str, Any] = {}
        for tensor, value in found:
            name = text(tensor.name)
            if stored.setdefault(name, value) != value:
                raise BadName(f"two initializers are called {name!r}", name)
            if tensor.doc_string or tensor.metadata_props:
                notes = read_notes(tensor, about("tensor", name))
                scope.notes[name] = scope.notes.get(name, ()) + notes
        return stored

    def add_arguments(self, scope: GraphScope, names: Sequence[str]) -> None:
        scope.block = Block(arg_types=[scope.types.get(name, types.UNKNOWN) for name in names])
        for name, argument in zip(names, scope.block.args):
            notes = scope.notes.get(name, ())
            argument.location = Origin((name,), self._model.file, notes=notes).location
            self._define(scope, name, argument)

    def add_nodes(self, scope: GraphScope, nodes: Proto, outputs: Sequence[str]) -> list[SSAValue]:
        """Read the nodes and leave the scope. Return the values that `outputs` name."""
        outer_node = self.node
        for node in nodes[:]:
            self.node = node
            self._add_node(scope, node)
        self.node = outer_node
        results = [self._lookup(name) for name in outputs]
        for name, outer in scope.hidden.items():
            if outer is None:
                del self._values[name]
            else:
                self._values[name] = outer
        return results

    def _define(self, scope: GraphScope, name: str, value: SSAValue) -> None:
        if name in scope.hidden:
            raise BadName(f"{name!r} is defined twice", name)
        if name:
            scope.hidden[name] = self._values.get(name)
            self._values[name] = value

    def _lookup(self, name: str) -> SSAValue:
        if name not in self._values:
            raise UndefinedName(f"{name!r} is used, but nothing defines it", name)
        return self._values[name]

    def _none(self, scope: GraphScope) -> SSAValue:
        if scope.none is None:
            scope.block.add_op(op := ConstantOp(None, types.NONE))
            scope.none = op.results[0]
        return scope.none

    def _add_node(self, scope: GraphScope, node: Proto) -> None:
        values, inputs, names = self._values, node.input[:], texts(node.output)
        try:
            operands = [values[name] for name in inputs]
        except KeyError:
            operands = [self._lookup(text(n)) if n else self._none(scope) for n in inputs]
        declared = scope.types
        result_types = [declared.get(n, types.UNKNOWN) if n else types.NONE for n in names]
        regions: list[Subgraph] = []
        protos = node.attribute[:]
        attrs, notes = self._attributes(protos, regions) if protos else (None, ())
        if node.doc_string or node.metadata_props or node.device_configurations:
            notes += read_notes(node) + other_fields(node, "device_configurations")
        if scope.notes:
            notes += tuple([note for name in names for note in scope.notes.get(name, ())])
        origin = Origin(tuple(names), self._model.file, 0, 0, "", "", text(node.name), notes)
        key = node.domain, node.op_type, node.overload
        target = self._operators.get(key) or self._operators.setdefault(key, self._resolve(node))
        if key[2] and (regions or type(target) is OperatorAttr):
            attrs = LiteralAttr({**(attrs.data if attrs else {}), OVERLOAD: text(key[2])})
        if regions:
            if isinstance(target, FunctionHead):
                self._model.given_graphs.add(target.symbol)
                target = self._operator(node, 1)
            op = self._control(scope, target, operands, result_types, attrs, origin, regions)
            if op is None:
                blocks = [region.block for region in regions]
                op = OperatorOp(target, operands, result_types, attrs, origin, blocks)
                for region in regions:
                    region.record_outputs(with_names=not is_standard(domain_of(node)))
        elif isinstance(target, FunctionHead):
            op = self._call(scope, target, operands, result_types, attrs, origin)
        else:
            is_constant = not inputs and len(names) == 1 and target.data.kind == "onnx::Constant"
            op = self._constant(attrs, origin) if is_constant and attrs else None
            op = op or OperatorOp(target, operands, result_types, attrs, origin)
        scope.block.add_op(op)
        for name, result in zip(names, op.results):
            self._define(scope, name, result)

    def _resolve(self, node: Proto) -> OperatorAttr | FunctionHead:
        key = domain_of(node), text(node.op_type), text(node.overload)
        return self._model.callees.get(key) or self._operator(node, None)

    def _operator(self, node: Proto, default_opset: int | None) -> OperatorAttr:
        domain, op_type = domain_of(node), text(node.op_type)
        opset = self._opsets.get(domain, default_opset)
        if not op_type:
            raise Malformed("a node has no operator type")
        if opset is None:
            opset = _newest_revision(domain, op_type)
            which = f"domain {domain!r}" if domain else "the default domain"
            message = f"{op_type} is in {which}, for which no opset is imported; taking {opset}"
            warn(message, self._model.file)
        return operator(kind_of(domain, op_type), None, opset)

    def _attributes(
        self, protos: list[Proto], regions: list[Subgraph]
    ) -> tuple[LiteralAttr, Notes]:
        for proto in protos:
            if proto.type in self._may_hold_graphs:
                return self._read_attributes(protos, regions)
        key = tuple([proto.SerializeToString() for proto in protos])
        known = self._model.attributes
        return known.get(key) or known.setdefault(key, self._read_attributes(protos, regions))

    def _read_attributes(
        self, protos: Sequence[Proto], regions: list[Subgraph]
    ) -> tuple[LiteralAttr, Notes]:
        def read_subgraph(graph: Proto) -> Tagged:
            regions.append(self._subgraph(graph))
            return Tagged("region", len(regions) - 1)

        attrs: dict[str, Any] = {}
        notes: Notes = ()
        for proto in protos:
            name = text(proto.name)
            if name in attrs:
                raise Malformed(f"attribute {name!r} is given twice")
            attrs[name] = attribute_from_proto(proto, self._model.storage.locate, read_subgraph)
            if proto.doc_string:
                notes += ((about("attribute", name) + "doc", text(proto.doc_string)),)
        return LiteralAttr(attrs), notes

    def _subgraph(self, graph: Proto) -> Subgraph:
        self._depth += 1
        if self._depth > MAX_DEPTH // 2:
            raise Malformed(f"graphs nest more than {MAX_DEPTH // 2} deep")
        all_fed = self.node.op_type != "If" and len(graph.input) <= len(self.node.input)
        scope, outputs, _ = self.read_graph(graph, all_fed)
        self._depth -= 1
        origin = Origin((), self._model.file, notes=graph_notes(graph))
        scope.block.add_op(YieldOp(*outputs, location=origin))
        names = scope.outputs
        return Subgraph(scope.block, names, [scope.types.get(n, types.UNKNOWN) for n in names])

    def _constant(self, attrs: LiteralAttr, origin: Origin) -> Operation | None:
        known = self._model.constants
        if (found := known.get(id(attrs))) is None:
            if (value := constant_value(attrs.data)) is None:
                return None
            found = known[id(attrs)] = LiteralAttr(value), tensors.dense_type(value), attrs
        literal, type, _ = found
        return ConstantOp(literal, type, origin)

    def _call(
        self,
        scope: GraphScope,
        callee: FunctionHead,
        operands: list[SSAValue],
        result_types: list[Attribute],
        attrs: LiteralAttr | None,
        origin: Origin,
    ) -> Operation:
        if len(operands) > callee.inputs or len(result_types) > callee.outputs:
            raise Malformed(
                f"{callee.symbol} has {callee.inputs} input(s) and {callee.outputs} output(s), "
                f"but is called with {len(operands)} and {len(result_types)}"
            )
        operands += [self._none(scope) for _ in range(callee.inputs - len(operands))]
        result_types += [types.NONE] * (callee.outputs - len(result_types))
        return CallOp(callee.symbol, operands, result_types, attrs.data if attrs else {}, origin)

    def _control(
        self,
        scope: GraphScope,
        target: OperatorAttr,
        operands: list[SSAValue],
        result_types: list[Attribute],
        attrs: LiteralAttr | None,
        origin: Origin,
        regions: list[Subgraph],
    ) -> Operation | None:
        """An `nn.if` or `nn.loop`, if the node is one whose subgraphs are all there."""
        entries: dict[str, Any] = attrs.data if attrs else {}
        bodies = {
            name: regions[int(value.value)]
            for name, value in entries.items()
            if type(value) is Tagged and value.tag == "region"
        }
        kind = target.data.kind if len(bodies) == len(entries) else ""
        result_types = [types.UNKNOWN if t is types.NONE else t for t in result_types]
        if kind == "onnx::If" and bodies.keys() == {"then_branch", "else_branch"}:
            if len(operands) != 1:
                raise Malformed("an If takes one input")
            then, otherwise = bodies["then_branch"], bodies["else_branch"]
            op = IfOp(operands[0], result_types, then.block, otherwise.block, origin)
        elif kind == "onnx::Loop" and bodies.keys() == {"body"}:
            operands = operands + [self._none(scope) for _ in range(2 - len(operands))]
            body = bodies["body"]
            for index in range(len(operands) - 2, min(len(result_types), len(body.declared) - 1)):
                result_types[index] = _stacked(body.declared[index + 1], result_types[index])
            op = LoopOp(operands[0], operands[1], operands[2:], result_types, body.block, origin)
        else:
            return None
        op.verify_flow()
        return op


class Subgraph(NamedTuple):
    """A graph that was read from an attribute."""

    block: Block
    outputs: list[str]
    declared: list[Attribute]
    """The types that the graph states for its outputs."""

    def record_outputs(self, with_names: bool) -> None:
        attributes = cast(Operation, self.block.last_op).attributes
        attributes[OUTPUT_TYPES] = LiteralAttr(self.declared)
        if with_names:
            attributes[OUTPUT_NAMES] = LiteralAttr(self.outputs)


def _stacked(element: Attribute, stated: Attribute) -> Attribute:
    """The type of a scan output. If the loop never runs, only the body declares its shape."""
    if stated is types.UNKNOWN and isinstance(element, types.TensorType):
        return types.tensor(
            element.dtype, None if element.shape is None else (None, *element.shape)
        )
    return stated
