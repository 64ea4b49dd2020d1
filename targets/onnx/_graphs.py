"""Blocks, as the nodes of graphs and functions. Numbers in `wire` calls are those of onnx.proto."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.dominance import require_dominance
from ...dialects.core import types
from ...dialects.core.literals import LiteralAttr, Tagged
from ...dialects.core.operator_op import OperatorAttr
from ...dialects.core.weights import Weight, byte_count
from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.editing import ops_of, ops_under
from ...dialects.formats.onnx import notes, tensors, wire
from ...dialects.formats.onnx.attributes import OVERLOAD, encode_attribute
from ...dialects.formats.onnx.notes import Notes, about, encode_notes
from ...dialects.formats.onnx.opsets import OUTPUT_NAMES, split_kind
from ...dialects.formats.onnx.protos import MOST_NESTED_GRAPHS, Malformed
from ...dialects.formats.onnx.types import NotAnOnnxType, type_bytes
from ...dialects.names import NUMBERED, Namespace
from ...dialects.nn import (
    CallOp,
    ConstantOp,
    FuncOp,
    IfOp,
    InitializerOp,
    LoopOp,
    OperatorOp,
    WeightAttr,
    name_of,
    origin_of,
)
from . import _subgraphs as subgraphs
from ._parts import MALFORMED, FunctionId, Graph, ModelParts, refusal, value_info, value_notes
from .versions import DEFAULT_OPSET

_OMITTED_INPUT = wire.string(1, "")
_OMITTED_OUTPUT = wire.string(2, "")
_FLOATS = ("f16", "f32", "f64")
_DEFAULT_SUBGRAPH = {"body": Tagged("region", 0)}


class BodyWriter:
    """Writes one `nn.func`, with its regions."""

    def __init__(self, model: ModelParts, func: FuncOp) -> None:
        self._model = model
        self._func = func
        self._namespace = Namespace(NUMBERED, wanted=self._source_names)
        self._node_names = Namespace(NUMBERED)
        self._graph_names = Namespace(NUMBERED)
        # Values are keyed by `id`, which is several times faster than xDSL's hash of them.
        self._names: dict[int, str] = {}
        self._reserved: dict[int, str] = {}
        self._inputs: dict[int, bytes] = {}
        """For each value in scope, the field that makes it an input of a node."""
        self._headers: dict[int, bytes] = {}
        self._model_outputs: set[str] = set()
        self._depth = 0
        self.uses: dict[tuple[str, str, int], Operation] = {}
        self.calls: dict[str, Operation] = {}
        self.needs_default_domain = False

    def _source_names(self) -> Iterator[str]:
        for op in ops_under(self._func):
            yield from origin_of(op).names
            for region in op.regions:
                yield from map(name_of, region.block.args)

    @cached_property
    def default_opset(self) -> int:
        if self._model.default_opset is not None:
            return self._model.default_opset
        operators = [op for op in ops_under(self._func) if type(op) is OperatorOp]
        versions = [op.opset or 0 for op in operators if op.kind.startswith("onnx::")]
        return max(versions, default=DEFAULT_OPSET)

    def claim(self, name: str, fallback: str = "value") -> str:
        return self._namespace.claim(name, fallback)

    def reserve(self, value: SSAValue, name: str) -> bool:
        """Give a claimed name to a value that is yet to be written, unless it has one."""
        self._model_outputs.add(name)
        return id(value) not in self._names and self._reserved.setdefault(id(value), name) == name

    def define(self, value: SSAValue, name: str, fallback: str = "value") -> str:
        key = id(value)
        name = self._names[key] = self._reserved.get(key) or self._namespace.claim(name, fallback)
        self._inputs[key] = wire.string(1, name)
        return name

    def _input_fields(self, op: Operation, operands: Sequence[SSAValue]) -> bytes:
        try:
            return b"".join([self._inputs[id(operand)] for operand in operands])
        except KeyError:
            require_dominance(self._func, OutputDiagnostic)
            raise OutputDiagnostic("an operand is defined outside the function", op) from None

    def add_block(self, graph: Graph, block: Block) -> Operation:
        """Write all but the terminator, and return that."""
        *ops, last = ops_of(block)
        for op in ops:
            try:
                self._add_op(graph, op)
            except MALFORMED as error:
                raise refusal(error, op) from None
        self._input_fields(last, last.operands)
        for value in last.operands:
            if type(value.type) is types.NoneType:
                raise OutputDiagnostic("an ONNX graph cannot return none", last)
        return last

    def _add_op(self, graph: Graph, op: Operation) -> None:
        if type(op) is OperatorOp:
            header = self._headers.get(id(op.properties["operator"])) or self._header(op)
            self._add_node(graph, op, op.operands, header + self._attributes(op))
        elif type(op) is ConstantOp or type(op) is InitializerOp:
            self._add_constant(graph, op)
        elif type(op) is IfOp:
            if op.results:  # Without any, ONNX has no If, and it could have no effect.
                then, otherwise = (self._subgraph(op, region.block) for region in op.regions)
                branches = _graph_field("then_branch", then) + _graph_field(
                    "else_branch", otherwise
                )
                self._add_node(graph, op, op.operands, self._standard("If") + branches)
        elif type(op) is LoopOp:
            if op.results:
                body = _graph_field("body", self._subgraph(op, op.block))
                self._add_node(graph, op, op.operands, self._standard("Loop") + body)
        elif type(op) is CallOp:
            self._add_call(graph, op)
        else:
            raise NotAnOnnxType(f"{op.name} is not an ONNX operation")

    def _standard(self, op_type: str) -> bytes:
        self.needs_default_domain = True
        return wire.string(4, op_type)

    def _header(self, op: OperatorOp) -> bytes:
        operator = cast(OperatorAttr, op.properties["operator"])
        if op.opset is None:
            raise NotAnOnnxType(f"{op.kind} is not an ONNX operator")
        domain, op_type = split_kind(op.kind)
        self.uses[domain, op_type, op.opset] = op
        header = self._headers[id(operator)] = _node_header(FunctionId(domain, op_type))
        return header

    def _attributes(self, op: OperatorOp | CallOp) -> wire.Encoded:
        entries = op.properties.get("entries")
        if entries is None and not op.regions:
            return b""
        described = origin_of(op).notes
        if op.regions or (described and any(key.startswith("attribute ") for key, _ in described)):
            return self._encode_attributes(op, described)
        known = self._model.encoded
        return known.get(id(entries)) or known.setdefault(id(entries), self._encode_attributes(op))

    def _encode_attributes(self, op: OperatorOp | CallOp, described: Notes = ()) -> wire.Encoded:
        attrs = op.attrs
        graphs = [self._subgraph(op, region.block) for region in op.regions]
        if graphs and not subgraphs.names_its_regions(attrs):
            attrs = {**attrs, **_DEFAULT_SUBGRAPH}
        fields: list[wire.Encoded] = []
        for name, value in attrs.items():
            if name == OVERLOAD:
                fields.append(wire.string(8, str(value)))
                continue
            encoded = encode_attribute(name, value, self._model.store, graphs)
            if described:
                encoded += encode_notes(described, notes.ATTRIBUTE, about("attribute", name))
            fields.append(wire.message(5, encoded))
        return wire.join(fields)

    def _add_node(
        self, graph: Graph, op: Operation, operands: Sequence[SSAValue], rest: wire.Encoded
    ) -> None:
        origin = origin_of(op)
        wanted = origin.names
        fields = [self._input_fields(op, operands)]
        for index, result in enumerate(op.results):
            if type(result.type) is types.NoneType and not op.regions:
                self._inputs[id(result)] = _OMITTED_INPUT
                fields.append(_OMITTED_OUTPUT)
                continue
            name = wanted[index] if index < len(wanted) else result.name_hint or ""
            name = self.define(result, name)
            fields.append(wire.string(2, name))
            described = value_notes(result) if origin.notes else b""
            typed = result.type is not types.UNKNOWN and type(op) is not ConstantOp
            if described or (typed and type_bytes(result.type)):
                graph.value_infos[result] = value_info(name, result.type, described)
        while type(op) is CallOp and fields[-1] is _OMITTED_OUTPUT:
            fields.pop()
        if origin.node:
            fields.append(wire.string(3, self._node_names.claim(origin.node)))
        if origin.notes:
            fields.append(encode_notes(origin.notes, notes.NODE))
        graph.add_node(b"".join(fields) + rest)

    def _add_call(self, graph: Graph, op: CallOp) -> None:
        callee = op.callee_name
        if callee not in self._model.functions:
            raise Malformed(f"@{callee} is not a function that a graph can call")
        self.calls[callee] = op
        header = _node_header(self._model.functions[callee])
        self._add_node(graph, op, _given(op.operands), header + self._attributes(op))

    def _add_constant(self, graph: Graph, op: ConstantOp | InitializerOp) -> None:
        literal = cast(LiteralAttr, op.properties["literal"])
        value, result = literal.data, op.results[0]
        if value is None:
            self._inputs[id(result)] = _OMITTED_INPUT
            return
        is_dense = type(value) is WeightAttr
        if not (is_dense or tensors.is_sparse(value)):
            raise NotAnOnnxType(f"a constant of type {result.type} is not an ONNX tensor")
        is_node = type(op) is ConstantOp
        if is_node and is_dense and self.default_opset < 9:
            is_node = value.data.dtype in _FLOATS  # The only ones that Constant then allowed.
        if is_node or graph.is_function:
            known = self._model.encoded
            if id(literal) not in known:
                name = "value" if is_dense else "sparse_value"
                known[id(literal)] = wire.message(
                    5, encode_attribute(name, value, self._model.store)
                )
            self._add_node(graph, op, (), self._standard("Constant") + known[id(literal)])
            return
        wanted = op.weight_name if type(op) is InitializerOp else name_of(result)
        name = self.define(result, wanted, "weight")
        found = origin_of(op).notes
        self.add_initializer(graph, name, value, found, name_of(result))
        if found and (described := value_notes(result)):
            graph.value_infos[result] = value_info(name, result.type, described)

    def add_initializer(
        self, graph: Graph, name: str, value: Any, found: Sequence[Sequence[str]], source_name: str
    ) -> None:
        graph.stored[name] = tensors.dense_type(value)
        if type(value) is not WeightAttr:
            sparse = tensors.encode_sparse(value, name)
            graph.initializers.append(wire.message(15, sparse))
            return
        tensor = tensors.encode_tensor(value, name, self._model.store)
        if found:
            tensor += encode_notes(found, notes.TENSOR, about("tensor", source_name))
        graph.initializers.append(wire.message(5, tensor))

    def add_copy(self, graph: Graph, value: SSAValue, name: str) -> str:
        """Write an Identity of `value` that has the claimed `name`."""
        source, target = self._inputs[id(value)], wire.string(2, name)
        element = value.type.element if isinstance(value.type, types.SequenceType) else None
        if self.default_opset >= 14 or not isinstance(element, types.TensorType):
            graph.add_node(source + target + self._standard("Identity"))
            return name
        # Identity takes no sequences yet: append a tensor, and erase it again.
        dtype = element.dtype or "f32"
        shape = tuple(size if isinstance(size, int) else 0 for size in element.shape or ())
        content = (
            (b"",) * (0 not in shape) if dtype == "string" else bytes(byte_count(dtype, shape))
        )
        filler = encode_attribute("value", WeightAttr(Weight(dtype, shape, content)))
        item, longer = self.claim("", "filler"), self.claim("", "longer")
        graph.add_node(wire.string(2, item) + self._standard("Constant") + wire.message(5, filler))
        insert = source + wire.string(1, item) + wire.string(2, longer)
        graph.add_node(insert + self._standard("SequenceInsert"))
        graph.add_node(wire.string(1, longer) + target + self._standard("SequenceErase"))
        return name

    def output_name(self, graph: Graph, value: SSAValue, needs_copy: bool) -> str:
        name = self._names[id(value)]
        return self.add_copy(graph, value, self.claim(name)) if needs_copy else name

    def _fix_interface(self, block: Block) -> dict[int, str]:
        """Keep the names that a custom operator may look for, where they hide nothing needed.

        Return the names of the outputs that are to be copies, by position.
        """
        end = cast(Operation, block.last_op)
        wanted = subgraphs.declared(end, OUTPUT_NAMES)
        if wanted is None:
            return {}
        inner = [o for op in block.ops for o in (op, *ops_under(op))]
        blocked = {self._names.get(id(value), "") for op in inner for value in op.operands}
        for argument in block.args:
            if (name := name_of(argument)) and name not in blocked:
                self._reserved[id(argument)] = self._namespace.share(name)
                blocked.add(name)
        blocked.update(self._names.get(key, "") for key in self._inputs)
        blocked.update(self._model_outputs)
        copies: dict[int, str] = {}
        for index, (value, name) in enumerate(zip(end.operands, wanted)):
            if name not in blocked:
                blocked.add(self._namespace.share(name))
                is_own = isinstance(value.owner, Operation) and value.owner.parent is block
                if not (is_own and self._reserved.setdefault(id(value), name) == name):
                    copies[index] = name
        return copies

    def _subgraph(self, op: Operation, block: Block) -> wire.Encoded:
        self._depth += 1
        self._model.depth = max(self._model.depth, self._depth)
        if self._depth > MOST_NESTED_GRAPHS:
            limit = MOST_NESTED_GRAPHS
            raise Malformed(f"graphs nest more than {limit} deep, which protobuf cannot read back")
        graph, scope_start = Graph(), len(self._inputs)
        fields: list[bytes] = []
        input_types = subgraphs.input_types(op, block)
        fixed_names = self._fix_interface(block)
        for argument, type in zip(block.args, input_types):
            name = self.define(argument, name_of(argument))
            fields.append(wire.blob(11, value_info(name, type, value_notes(argument))))
        end = self.add_block(graph, block)
        outputs = list(end.operands)
        copies = subgraphs.needed_copies(op, end, input_types)
        output_types = subgraphs.output_types(op, end, input_types)
        for index, (value, copied, type) in enumerate(zip(outputs, copies, output_types)):
            if copied and index in fixed_names:
                name = self.add_copy(graph, value, fixed_names[index])
            else:
                name = self.output_name(graph, value, copied)
            described = b"" if copied else value_notes(value)
            fields.append(wire.blob(12, value_info(name, type, described)))
        while len(self._inputs) > scope_start:
            self._inputs.popitem()
        self._depth -= 1
        self._model.has_subgraph_initializers |= bool(graph.stored)
        found = origin_of(end).notes
        title = dict(found).get(notes.GRAPH_NAME) or self._graph_names.claim("", "graph")
        fields += wire.string(2, title), encode_notes(found, notes.GRAPH)
        uncopied = [value for value, copied in zip(outputs, copies) if not copied]
        return graph.encode(uncopied) + b"".join(fields)


def _node_header(callee: FunctionId) -> bytes:
    domain = wire.string(7, callee.domain) if callee.domain else b""
    overload = wire.string(8, callee.overload) if callee.overload else b""
    return wire.string(4, callee.name) + domain + overload


def _graph_field(name: str, graph: wire.Encoded) -> wire.Encoded:
    return wire.message(5, wire.string(1, name) + wire.message(6, graph) + wire.integer(20, 5))


def _given(values: Sequence[SSAValue]) -> Sequence[SSAValue]:
    """The inputs of a call, without the omitted ones at the end."""
    given = list(values)
    while given and type(given[-1].type) is types.NoneType:
        given.pop()
    return given
