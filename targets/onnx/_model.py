"""A module, as a serialized `ModelProto`. Numbers in `wire` calls are those of onnx.proto."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue

from ...dialects.diagnostics import OutputDiagnostic, warn
from ...dialects.editing import first_public, ops_of
from ...dialects.formats.onnx import notes, tensors, wire
from ...dialects.formats.onnx.attributes import encode_attribute
from ...dialects.formats.onnx.notes import about, encode_notes
from ...dialects.formats.onnx.opsets import declared_opsets, model_facts
from ...dialects.formats.onnx.protos import Malformed, pb
from ...dialects.formats.onnx.types import type_bytes, type_from_proto
from ...dialects.nn import FuncOp, WeightAttr, name_of
from ._graphs import BodyWriter
from ._parts import MALFORMED, FunctionId, Graph, ModelParts, refusal, value_info, value_notes
from ._subgraphs import has_rank
from .versions import choose_opsets, encode_opsets, ir_version_for

_LOCAL_DOMAIN = "local"
_SURELY_READABLE_DEPTH = 24


def _left_out(weight: WeightAttr) -> bytes:
    return wire.integer(14, 1)


class ModelEncoder:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        functions: list[FuncOp] = []
        for op in ops_of(module.body.block):
            if type(op) is not FuncOp:
                raise OutputDiagnostic(f"cannot write ONNX: {op.name} is not an nn.func", op)
            functions.append(op)
        main = first_public(module)
        if main is None:
            raise OutputDiagnostic("cannot write ONNX: the module has no public function")
        self.main = main
        self._functions = [func for func in functions if func is not main]
        self._output_types: Sequence[Attribute] | None = None

    def encode(self, store: tensors.Store = tensors.inline) -> wire.Encoded:
        try:
            if self._output_types is None:
                self._settle_output_types()
            encoded, depth = self._encode(store)
            if depth > _SURELY_READABLE_DEPTH:
                self._skeleton()
        except MALFORMED as error:
            raise refusal(error, self.main) from None
        return encoded

    def _skeleton(self) -> Any:
        """The model without its large weights."""
        try:
            return pb().ModelProto.FromString(wire.flatten(self._encode(_left_out)[0]))
        except DecodeError:
            raise Malformed("graphs and types nest deeper than protobuf can read back") from None

    def _settle_output_types(self) -> None:
        """The declared types; else those of the values; else what ONNX's inference finds."""
        outputs = self.main.return_op.operands
        declared = self.main.info.get("output_types", ())
        if len(declared) == len(outputs):
            pairs = zip(declared, outputs)
            self._output_types = [stated if type_bytes(stated) else v.type for stated, v in pairs]
            return
        known = self._output_types = [value.type for value in outputs]
        if all(map(has_rank, known)):
            return
        skeleton = self._skeleton()
        import onnx.shape_inference

        try:
            inferred = onnx.shape_inference.infer_shapes(skeleton, data_prop=True).graph.output
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            inferred = skeleton.graph.output
        for index, output in enumerate(inferred):
            if not has_rank(known[index]):
                known[index] = type_from_proto(output.type)
            if not has_rank(known[index]):
                warn(f"ONNX's checker wants the type and rank of output {output.name!r}", self.main)

    def _encode(self, store: tensors.Store) -> tuple[wire.Encoded, int]:
        facts, declared = model_facts(self._module), declared_opsets(self._module)
        ids = {func.function_name: _function_id(func) for func in self._functions}
        model = ModelParts(store, ids, declared.get(""))
        writer = BodyWriter(model, self.main)
        graph, encoded_graph = self._main_graph(writer)
        opsets = _imports(writer, declared, declared, ids)
        model.default_opset = opsets.get("")
        fields: list[wire.Encoded] = []
        calls: dict[str, list[str]] = {}
        for func in self._functions:
            writer = BodyWriter(model, func)
            try:
                body = _function_body(writer, func, ids[func.function_name])
            except MALFORMED as error:
                raise refusal(error, func) from None
            imports = _imports(writer, func.info.get("opsets", {}), opsets, ids)
            fields.append(wire.message(25, body + encode_opsets(9, imports)))
            opsets |= {domain: v for domain, v in imports.items() if domain not in opsets}
            calls[func.function_name] = list(writer.calls)
        self._refuse_recursion(calls)
        opsets = opsets or {"": writer.default_opset}
        version = facts.get("ir_version") or max(
            ir_version_for(opsets.get("", 0)), 10 if self._functions else 0
        )
        if version < 4 and (model.has_subgraph_initializers or self.main.info.get("defaults")):
            version = 4
        if version < 4:  # There, every initializer is also an input.
            listed = [wire.blob(11, value_info(name, t)) for name, t in graph.stored.items()]
            encoded_graph += b"".join(listed)
        head = wire.integer(1, max(version, 3)) + _description(facts) + encode_opsets(8, opsets)
        return wire.join([head, wire.message(7, encoded_graph), *fields]), model.depth

    def _refuse_recursion(self, calls: Mapping[str, list[str]]) -> None:
        try:
            TopologicalSorter(calls).prepare()
        except CycleError as error:
            chain = " -> ".join(reversed(error.args[1]))
            raise Malformed(f"functions cannot be recursive: {chain}") from None

    def _main_graph(self, writer: BodyWriter) -> tuple[Graph, wire.Encoded]:
        info, block, graph = self.main.info, self.main.block, Graph()
        found = info.get("notes", ())
        by_subject = _by_subject(found)
        fields: list[bytes] = []

        def declare(field: int, name: str, type: Attribute) -> None:
            subject = about("value", name)
            described = encode_notes(by_subject.get(subject, ()), notes.VALUE, subject)
            fields.append(wire.blob(field, value_info(name, type, described)))

        named: dict[tuple[str, SSAValue], str] = {}
        for argument, wanted in zip(block.args, _interface(info, "inputs", block.args)):
            name = named[wanted, argument] = writer.define(argument, wanted, "input")
            declare(11, name, argument.type)
            if not has_rank(argument.type) and not model_facts(self._module).get("ir_version"):
                warn(f"ONNX's checker wants the type and rank of input {name!r}", argument)
            if (default := info.get("defaults", {}).get(wanted)) is not None:
                described = by_subject.get(about("tensor", name), ())
                writer.add_initializer(graph, name, default, described, name)
        outputs = list(self.main.return_op.operands)
        copies: list[tuple[SSAValue, str]] = []
        for value, wanted, type in zip(
            outputs, _interface(info, "outputs", outputs), self._output_types or ()
        ):
            if (wanted, value) not in named or not wanted:
                name = named[wanted, value] = writer.claim(wanted, "output")
                if not writer.reserve(value, name):
                    copies.append((value, name))
            declare(12, named[wanted, value], type)
        writer.add_block(graph, block)
        for value, name in copies:
            writer.add_copy(graph, value, name)
        title = dict(found).get(notes.GRAPH_NAME) or self.main.function_name
        fields += wire.string(2, title), encode_notes(found, notes.GRAPH)
        return graph, graph.encode(outputs) + b"".join(fields)


def _by_subject(found: Sequence[Sequence[str]]) -> dict[str, list[Sequence[str]]]:
    grouped: dict[str, list[Sequence[str]]] = {}
    for note in found:
        grouped.setdefault(notes.subject_of(note[0]), []).append(note)
    return grouped


def _interface(info: Mapping[str, Any], key: str, values: Sequence[SSAValue]) -> Sequence[str]:
    names = info.get(key, ())
    return names if len(names) == len(values) else [name_of(value) for value in values]


def _description(facts: Mapping[str, Any]) -> bytes:
    texts = ((2, "producer_name"), (3, "producer_version"), (4, "domain"))
    fields = [wire.string(number, facts[key]) for number, key in texts if key in facts]
    if "model_version" in facts:
        fields.append(wire.integer(5, facts["model_version"]))
    return b"".join(fields) + encode_notes(facts.get("notes", ()), notes.MODEL)


def _function_id(func: FuncOp) -> FunctionId:
    info = func.info
    name = info.get("name", func.function_name)
    return FunctionId(info.get("domain", _LOCAL_DOMAIN), name, info.get("overload", ""))


def _imports(
    writer: BodyWriter,
    declared: Mapping[str, int],
    of_model: Mapping[str, int],
    ids: Mapping[str, FunctionId],
) -> dict[str, int]:
    imports = choose_opsets(writer.uses, declared)
    if writer.needs_default_domain:
        imports.setdefault("", writer.default_opset)
    for callee in writer.calls:
        domain = ids[callee].domain
        imports.setdefault(domain, of_model.get(domain, 1))
    return imports


def _function_body(writer: BodyWriter, func: FuncOp, id: FunctionId) -> wire.Encoded:
    graph = Graph(is_function=True)
    fields: list[wire.Encoded] = [wire.string(1, id.name), wire.string(10, id.domain)]
    if id.overload:
        fields.append(wire.string(13, id.overload))
    for argument in func.block.args:
        name = writer.define(argument, name_of(argument), "input")
        fields.append(wire.string(4, name))
        if (described := value_notes(argument)) or type_bytes(argument.type):
            graph.value_infos[argument] = value_info(name, argument.type, described)
    returned: set[SSAValue] = set()
    for value in writer.add_block(graph, func.block).operands:
        needs_copy = isinstance(value.owner, Block) or value in returned
        fields.append(wire.string(5, writer.output_name(graph, value, needs_copy)))
        returned.add(value)
    for name, default in func.info.get("attributes", {}).items():
        if default is None:
            fields.append(wire.string(6, name))
        else:
            fields.append(wire.message(11, encode_attribute(name, default)))
    fields.append(encode_notes(func.info.get("notes", ()), notes.FUNCTION))
    return wire.join([*fields, graph.encode(())])
