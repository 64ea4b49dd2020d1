"""Blocks, as the nodes of graphs and functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.dominance import require_dominance
from ...dialects.core import types
from ...dialects.core.literals import LiteralAttr, Tagged
from ...dialects.core.weights import Weight, byte_count
from ...dialects.diagnostics import OutputDiagnostic, warn
from ...dialects.editing import ops_of, ops_under
from ...dialects.formats.onnx import notes, tensors
from ...dialects.formats.onnx.attributes import OVERLOAD, write_attribute
from ...dialects.formats.onnx.notes import Notes, about, notes_about, write_notes
from ...dialects.formats.onnx.opsets import DEFAULT_OPSET, OUTPUT_NAMES, split_kind
from ...dialects.formats.onnx.protos import MOST_NESTED_GRAPHS, Malformed, Proto, pb, set_text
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
    Origin,
    WeightAttr,
    name_of,
    origin_of,
)
from . import _subgraphs as subgraphs
from ._parts import (
    MALFORMED,
    FunctionId,
    Graph,
    ModelParts,
    declare,
    refusal,
    set_values,
    value_notes,
)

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
        self._in_scope: dict[int, str] = {}
        """The name by which a node takes each value that it can see. That of none is empty."""
        self._operators_seen: set[int] = set()
        self._model_outputs: set[str] = set()
        self._depth = 0
        self.uses: dict[tuple[str, str, int], Operation] = {}
        self.calls: dict[str, Operation] = {}
        self.needs_default_domain = False

    def _source_names(self) -> list[str]:
        names: list[str] = []
        for op in ops_under(self._func):
            names += origin_of(op).names
            for region in op.regions:
                names += map(name_of, region.block.args)
        return names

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
        self._in_scope[key] = name
        return name

    def _input_names(self, op: Operation, operands: Sequence[SSAValue]) -> list[str]:
        try:
            return [self._in_scope[id(operand)] for operand in operands]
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
        self._input_names(last, last.operands)
        for value in last.operands:
            if type(value.type) is types.NoneType:
                raise OutputDiagnostic("an ONNX graph cannot return none", last)
        return last

    def _add_op(self, graph: Graph, op: Operation) -> None:
        if type(op) is OperatorOp:
            operator = id(op.properties["operator"])
            if operator not in self._operators_seen:
                self._note_use(op)
            self._add_operator(graph, op, operator, op.operands)
        elif type(op) is ConstantOp or type(op) is InitializerOp:
            self._add_constant(graph, op)
        elif type(op) is IfOp:
            self._add_control(graph, op, "If", ("then_branch", "else_branch"))
        elif type(op) is LoopOp:
            self._add_control(graph, op, "Loop", ("body",))
        elif type(op) is CallOp:
            callee = op.callee_name
            if callee not in self._model.functions:
                raise Malformed(f"@{callee} is not a function that a graph can call")
            self.calls[callee] = op
            self._add_operator(graph, op, callee, _given(op.operands))
        else:
            raise NotAnOnnxType(f"{op.name} is not an ONNX operation")

    def _note_use(self, op: OperatorOp) -> None:
        if op.opset is None:
            raise NotAnOnnxType(f"{op.kind} is not an ONNX operator")
        self.uses[*split_kind(op.kind), op.opset] = op
        self._operators_seen.add(id(op.properties["operator"]))

    def _standard_node(self, graph: Graph, op_type: str) -> Proto:
        self.needs_default_domain = True
        node = graph.add_node()
        node.op_type = op_type
        return node

    def _add_control(self, graph: Graph, op: Operation, op_type: str, names: Sequence[str]) -> None:
        if not op.results:
            return  # ONNX has no node without outputs, and this one could have no effect.
        node = self._standard_node(graph, op_type)
        for name, region in zip(names, op.regions):
            attribute = node.attribute.add(name=name, type=pb().AttributeProto.GRAPH)
            self._write_subgraph(attribute.g, op, region.block)
        self._connect(graph, op, op.operands, node, origin_of(op))

    def _add_operator(
        self, graph: Graph, op: OperatorOp | CallOp, callee: int | str, operands: Sequence[SSAValue]
    ) -> None:
        """`callee` is the name of a function, or the `id` of an operator."""
        node, origin = graph.add_node(), origin_of(op)
        described, key = origin.notes, (callee, id(op.properties.get("entries")))
        if op.regions or (described and any(k.startswith("attribute ") for k, _ in described)):
            self._write_operator(node, op, described)
        elif template := self._model.templates.get(key):
            node.MergeFromString(template)
        else:
            self._write_operator(node, op, ())
            self._model.templates[key] = node.SerializeToString()
        self._connect(graph, op, operands, node, origin)

    def _write_operator(self, node: Proto, op: OperatorOp | CallOp, described: Notes) -> None:
        if isinstance(op, CallOp):
            self._model.functions[op.callee_name].write_to(node)
        else:
            FunctionId(*split_kind(op.kind)).write_to(node)
        attrs = op.attrs
        graphs = [pb().GraphProto() for _ in op.regions]
        for proto, region in zip(graphs, op.regions):
            self._write_subgraph(proto, op, region.block)
        if graphs and not subgraphs.names_its_regions(attrs):
            attrs = {**attrs, **_DEFAULT_SUBGRAPH}
        for name, value in attrs.items():
            if name == OVERLOAD:
                set_text(node, "overload", str(value))
                continue
            attribute = node.attribute.add()
            write_attribute(attribute, name, value, self._model.stores, graphs)
            if described:
                write_notes(attribute, notes_about(described, about("attribute", name)))

    def _connect(
        self, graph: Graph, op: Operation, operands: Sequence[SSAValue], node: Proto, origin: Origin
    ) -> None:
        """Give a node its inputs, outputs, name and notes."""
        wanted, inputs = origin.names, self._input_names(op, operands)
        outputs: list[str] = []
        for result in op.results:
            index, result_type = result.index, result.type
            if type(result_type) is types.NoneType and not op.regions:
                self._in_scope[id(result)] = ""
                outputs.append("")
                continue
            name = wanted[index] if index < len(wanted) else result.name_hint or ""
            outputs.append(name := self.define(result, name))
            described = value_notes(result) if origin.notes else ()
            typed = result_type is not types.UNKNOWN and type(op) is not ConstantOp
            if (described or typed) and ((stated := type_bytes(result_type)) or described):
                graph.value_infos[result] = name, stated, described
        while type(op) is CallOp and outputs and not outputs[-1]:
            outputs.pop()
        set_values(node, inputs, outputs)
        if origin.node:
            set_text(node, "name", self._node_names.claim(origin.node))
        if origin.notes:
            write_notes(node, origin.notes)

    def _add_constant(self, graph: Graph, op: ConstantOp | InitializerOp) -> None:
        literal = cast(LiteralAttr, op.properties["literal"])
        value, result = literal.data, op.results[0]
        if value is None:
            self._in_scope[id(result)] = ""
            return
        is_dense = type(value) is WeightAttr
        if not (is_dense or tensors.is_sparse(value)):
            raise NotAnOnnxType(f"a constant of type {result.type} is not an ONNX tensor")
        is_node = type(op) is ConstantOp
        if is_node and is_dense and self.default_opset < 9:
            is_node = value.data.dtype in _FLOATS  # The only ones that Constant then allowed.
        if is_node or graph.is_function:
            node = self._standard_node(graph, "Constant")
            if template := self._model.templates.get(id(literal)):
                node.MergeFromString(template)
            else:
                name = "value" if is_dense else "sparse_value"
                write_attribute(node.attribute.add(), name, value, self._model.stores)
                self._model.templates[id(literal)] = node.SerializeToString()
            self._connect(graph, op, (), node, origin_of(op))
            return
        wanted = op.weight_name if type(op) is InitializerOp else name_of(result)
        name = self.define(result, wanted, "weight")
        found = origin_of(op).notes
        of_tensor = notes_about(found, about("tensor", name_of(result))) if found else ()
        self.add_initializer(graph, name, value, of_tensor)
        if found and (described := value_notes(result)):
            graph.value_infos[result] = name, type_bytes(result.type), described

    def add_initializer(self, graph: Graph, name: str, value: Any, described: Notes) -> None:
        graph.stored[name] = value
        if type(value) is not WeightAttr:
            sparse = graph.proto.sparse_initializer.add()
            tensors.write_sparse(sparse, value, name, self._model.stores)
            return
        tensor = graph.proto.initializer.add()
        tensors.write_tensor(tensor, value, name, self._model.stores.anywhere)
        if described:
            write_notes(tensor, described)

    def _add_helper(self, graph: Graph, op_type: str, inputs: list[str], output: str) -> Proto:
        """Add a node that stands for no op."""
        node = self._standard_node(graph, op_type)
        set_values(node, inputs, [output])
        return node

    def add_copy(self, graph: Graph, value: SSAValue, name: str) -> str:
        """Write an Identity of `value` that has the claimed `name`, or else compute it again."""
        source = self._in_scope[id(value)]
        if not subgraphs.identity_takes(value.type, self.default_opset):
            op = value.owner
            if type(op) is OperatorOp and len(op.results) == 1 and not (op.regions or op.is_random):
                self._write_operator(node := graph.add_node(), op, ())
                set_values(node, self._input_names(op, op.operands), [name])
                return name
            warn(f"{name!r} needs an Identity, which ONNX does not define for its type", value)
        element = value.type.element if isinstance(value.type, types.SequenceType) else None
        if self.default_opset >= 14 or not isinstance(element, types.TensorType):
            self._add_helper(graph, "Identity", [source], name)
            return name
        # Before opset 14, Identity takes no sequences: append a tensor, and erase it again.
        dtype = element.dtype or "f32"
        shape = tuple(size if isinstance(size, int) else 0 for size in element.shape or ())
        content = (
            (b"",) * (0 not in shape) if dtype == "string" else bytes(byte_count(dtype, shape))
        )
        item, longer = self.claim("", "filler"), self.claim("", "longer")
        filler = self._add_helper(graph, "Constant", [], item).attribute.add()
        write_attribute(filler, "value", WeightAttr(Weight(dtype, shape, content)))
        self._add_helper(graph, "SequenceInsert", [source, item], longer)
        self._add_helper(graph, "SequenceErase", [longer], name)
        return name

    def output_name(self, graph: Graph, value: SSAValue, needs_copy: bool) -> str:
        name = self._names[id(value)]
        return self.add_copy(graph, value, self.claim(name)) if needs_copy else name

    def _fix_interface(self, block: Block) -> dict[int, str]:
        """Keep the input and output names of a custom operator's subgraph: it may look for them.

        A name is given up if it would hide an outer value. Return the names of the outputs that
        are to be copies, by position.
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
        blocked.update(self._names.get(key, "") for key in self._in_scope)
        blocked.update(self._model_outputs)
        copies: dict[int, str] = {}
        for index, (value, name) in enumerate(zip(end.operands, wanted)):
            if name not in blocked:
                blocked.add(self._namespace.share(name))
                is_own = isinstance(value.owner, Operation) and value.owner.parent is block
                if not (is_own and self._reserved.setdefault(id(value), name) == name):
                    copies[index] = name
        return copies

    def _write_subgraph(self, proto: Proto, op: Operation, block: Block) -> None:
        self._depth += 1
        self._model.depth = max(self._model.depth, self._depth)
        if self._depth > MOST_NESTED_GRAPHS:
            limit = MOST_NESTED_GRAPHS
            raise Malformed(f"graphs nest more than {limit} deep, which protobuf cannot read back")
        graph, scope_start = Graph(proto), len(self._in_scope)
        input_types = subgraphs.input_types(op, block) if block.args else []
        fixed_names = self._fix_interface(block)
        for argument, type in zip(block.args, input_types):
            name = self.define(argument, name_of(argument))
            declare(proto.input, name, type_bytes(type), value_notes(argument))
        end = self.add_block(graph, block)
        outputs = list(end.operands)
        copies = subgraphs.needed_copies(op, end, input_types)
        output_types = subgraphs.output_types(op, end, input_types)
        for index, (value, copied, type) in enumerate(zip(outputs, copies, output_types)):
            if copied and index in fixed_names:
                name = self.add_copy(graph, value, fixed_names[index])
            else:
                name = self.output_name(graph, value, copied)
            described = () if copied else value_notes(value)
            declare(proto.output, name, type_bytes(type), described)
        while len(self._in_scope) > scope_start:
            self._in_scope.popitem()
        self._depth -= 1
        self._model.has_subgraph_initializers |= bool(graph.stored)
        found = origin_of(end).notes
        title = dict(found).get(notes.GRAPH_NAME) or self._graph_names.claim("", "graph")
        set_text(proto, "name", title)
        write_notes(proto, found)
        graph.write_value_infos(value for value, copied in zip(outputs, copies) if not copied)


def _given(values: Sequence[SSAValue]) -> Sequence[SSAValue]:
    """The inputs of a call, without the omitted ones at the end."""
    given = list(values)
    while given and type(given[-1].type) is types.NoneType:
        given.pop()
    return given
