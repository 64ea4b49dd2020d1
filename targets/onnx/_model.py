"""A module, as a `ModelProto`."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue

from ...dialects.diagnostics import OutputDiagnostic, warn
from ...dialects.editing import first_public, ops_of
from ...dialects.formats.onnx import notes, tensors
from ...dialects.formats.onnx.attributes import write_attribute
from ...dialects.formats.onnx.notes import Notes, about, notes_about, write_notes
from ...dialects.formats.onnx.opsets import declared_opsets, ir_version_for, model_facts
from ...dialects.formats.onnx.protos import Malformed, Proto, pb, set_text, set_texts
from ...dialects.formats.onnx.types import type_bytes
from ...dialects.nn import FuncOp, WeightAttr, name_of
from ._graphs import BodyWriter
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
from ._subgraphs import has_rank
from .versions import choose_opsets, write_opsets

_LOCAL_DOMAIN = "local"
_SURELY_READABLE_DEPTH = 24


def _leave_out(tensor: Proto, weight: WeightAttr) -> None:
    tensor.data_location = tensor.EXTERNAL


class ModelEncoder:
    """Builds the `ModelProto` of a module, once for each way of storing its weights."""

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

    def encode(self, stores: tensors.Stores) -> Proto:
        try:
            if self._output_types is None:
                self._settle_output_types()
            proto, depth = self._encode(stores)
            if depth > _SURELY_READABLE_DEPTH:
                self._skeleton()
        except MALFORMED as error:
            raise refusal(error, self.main) from None
        return proto

    def _skeleton(self) -> Proto:
        """The model without its large weights, read back to make sure that protobuf can."""
        proto, _ = self._encode(tensors.Stores(_leave_out, tensors.copy_in))
        try:
            return pb().ModelProto.FromString(proto.SerializeToString())
        except DecodeError:
            raise Malformed("graphs and types nest deeper than protobuf can read back") from None

    def _settle_output_types(self) -> None:
        """The declared types; else those of the values; else what inference finds."""
        outputs = self.main.return_op.operands
        declared = self.main.info.get("output_types", ())
        if len(declared) == len(outputs):
            pairs = zip(declared, outputs)
            self._output_types = [stated if type_bytes(stated) else v.type for stated, v in pairs]
            return
        known = self._output_types = [value.type for value in outputs]
        if all(map(has_rank, known)):
            return
        from ...analysis.facts.flow import Facts

        facts = Facts(None)
        for op in ops_of(self.main.block):
            facts.visit(op)
        for index, name in enumerate(_interface(self.main.info, "outputs", outputs)):
            if not has_rank(known[index]):
                known[index] = facts.known_type(outputs[index]) or known[index]
            if not has_rank(known[index]):
                warn(f"ONNX's checker wants the type and rank of output {name!r}", self.main)

    def _encode(self, stores: tensors.Stores) -> tuple[Proto, int]:
        """The model, and how deep its graphs nest."""
        facts, declared = model_facts(self._module), declared_opsets(self._module)
        ids = {func.function_name: _function_id(func) for func in self._functions}
        model = ModelParts(stores, ids, declared.get(""))
        writer = BodyWriter(model, self.main)
        proto = pb().ModelProto()
        graph = Graph(proto.graph)
        self._write_main(graph, writer)
        opsets = _imports(writer, declared, declared, ids)
        model.default_opset = opsets.get("")
        calls: dict[str, list[str]] = {}
        for func in self._functions:
            writer, function = BodyWriter(model, func), proto.functions.add()
            try:
                _write_function(function, writer, func, model)
            except MALFORMED as error:
                raise refusal(error, func) from None
            imports = _imports(writer, func.info.get("opsets", {}), opsets, ids)
            write_opsets(function, imports)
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
            for name, value in graph.stored.items():
                declare(proto.graph.input, name, type_bytes(tensors.dense_type(value)))
        proto.ir_version = max(version, 3)
        _write_description(proto, facts)
        write_opsets(proto, opsets)
        return proto, model.depth

    def _refuse_recursion(self, calls: Mapping[str, list[str]]) -> None:
        try:
            TopologicalSorter(calls).prepare()
        except CycleError as error:
            chain = " -> ".join(reversed(error.args[1]))
            raise Malformed(f"functions cannot be recursive: {chain}") from None

    def _write_main(self, graph: Graph, writer: BodyWriter) -> None:
        info, block, proto = self.main.info, self.main.block, graph.proto
        found = info.get("notes", ())
        by_subject = _by_subject(found)

        def described(what: str, name: str) -> Notes:
            subject = about(what, name)
            return notes_about(by_subject.get(subject, ()), subject)

        named: dict[tuple[str, SSAValue], str] = {}
        for argument, wanted in zip(block.args, _interface(info, "inputs", block.args)):
            name = named[wanted, argument] = writer.define(argument, wanted, "input")
            declare(proto.input, name, type_bytes(argument.type), described("value", name))
            if not has_rank(argument.type) and not model_facts(self._module).get("ir_version"):
                warn(f"ONNX's checker wants the type and rank of input {name!r}", argument)
            if (default := info.get("defaults", {}).get(wanted)) is not None:
                writer.add_initializer(graph, name, default, described("tensor", name))
        outputs = list(self.main.return_op.operands)
        copies: list[tuple[SSAValue, str]] = []
        for value, wanted, type in zip(
            outputs, _interface(info, "outputs", outputs), self._output_types or ()
        ):
            if (wanted, value) not in named or not wanted:
                name = named[wanted, value] = writer.claim(wanted, "output")
                if not writer.reserve(value, name):
                    copies.append((value, name))
            name = named[wanted, value]
            declare(proto.output, name, type_bytes(type), described("value", name))
        writer.add_block(graph, block)
        for value, name in copies:
            writer.add_copy(graph, value, name)
        title = dict(found).get(notes.GRAPH_NAME) or self.main.function_name
        set_text(proto, "name", title)
        write_notes(proto, found)
        graph.write_value_infos(outputs)


def _by_subject(found: Sequence[Sequence[str]]) -> dict[str, list[Sequence[str]]]:
    grouped: dict[str, list[Sequence[str]]] = {}
    for note in found:
        grouped.setdefault(notes.subject_of(note[0]), []).append(note)
    return grouped


def _interface(info: Mapping[str, Any], key: str, values: Sequence[SSAValue]) -> Sequence[str]:
    names = info.get(key, ())
    return names if len(names) == len(values) else [name_of(value) for value in values]


def _write_description(model: Proto, facts: Mapping[str, Any]) -> None:
    for field in ("producer_name", "producer_version", "domain"):
        if field in facts:
            set_text(model, field, facts[field])
    if "model_version" in facts:
        model.model_version = facts["model_version"]
    write_notes(model, facts.get("notes", ()))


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


def _write_function(proto: Proto, writer: BodyWriter, func: FuncOp, model: ModelParts) -> None:
    graph, id = Graph(proto, is_function=True), model.functions[func.function_name]
    set_text(proto, "name", id.name)
    set_text(proto, "domain", id.domain)
    if id.overload:
        set_text(proto, "overload", id.overload)
    inputs: list[str] = []
    for argument in func.block.args:
        inputs.append(name := writer.define(argument, name_of(argument), "input"))
        if (described := value_notes(argument)) or type_bytes(argument.type):
            graph.value_infos[argument] = name, type_bytes(argument.type), described
    outputs: list[str] = []
    returned: set[SSAValue] = set()
    for value in writer.add_block(graph, func.block).operands:
        needs_copy = isinstance(value.owner, Block) or value in returned
        outputs.append(writer.output_name(graph, value, needs_copy))
        returned.add(value)
    set_values(proto, inputs, outputs)
    defaults = func.info.get("attributes", {})
    set_texts(proto, "attribute", [name for name, value in defaults.items() if value is None])
    for name, value in defaults.items():
        if value is not None:
            write_attribute(proto.attribute_proto.add(), name, value, model.stores.only_inside())
    write_notes(proto, func.info.get("notes", ()))
    graph.write_value_infos(())
