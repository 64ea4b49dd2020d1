"""A whole model, as a module."""

import os
import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import VerifyException

from ...dialects.core.function_info import MODEL_FACTS
from ...dialects.core.literals import LiteralAttr
from ...dialects.core.origins import SourceFile
from ...dialects.core.weight_files import WeightFile
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import paused_gc
from ...dialects.formats.onnx.attributes import attribute_from_proto
from ...dialects.formats.onnx.notes import other_fields, read_notes
from ...dialects.formats.onnx.opsets import kind_of
from ...dialects.formats.onnx.protos import Malformed, Proto, text, texts
from ...dialects.formats.onnx.types import type_from_proto
from ...dialects.nn import FuncOp, Origin, ReturnOp
from . import _parsing as parsing
from ._graphs import (
    BodyReader,
    FunctionHead,
    GraphScope,
    ModelContext,
    UndefinedName,
    domain_of,
    graph_notes,
)
from ._sorting import BadName, sort_graph, sort_nodes
from ._tensor_locator import TensorLocator


@paused_gc()
def read_model(source: Path | bytes | Proto, name: str, format: str = "onnx") -> ModuleOp:
    """Read a model in the format `onnx`, `onnxtxt` or `textproto`. Errors call it `name`.

    External data is looked for beside the path, or beside `name` if that is a file.
    """
    path = os.fspath(source) if isinstance(source, Path) else name
    storage = TensorLocator(path if os.path.isfile(path) else None)
    file = name
    if isinstance(source, Path | bytes):
        try:
            if format == "onnx" and isinstance(source, Path) and source.is_file():
                data = storage.skeleton(WeightFile(source))
            else:
                data = source.read_bytes() if isinstance(source, Path) else source
                data = storage.skeleton(data) if format == "onnx" else data
        except OSError as error:
            raise InputDiagnostic(f"cannot read: {error.strerror or error}", name) from None
        if format == "onnx":
            source = parsing.parse_binary(data, name)
        else:
            file = parsing.text_source(data, name)
            parse = parsing.parse_onnx_text if format == "onnxtxt" else parsing.parse_text_proto
            source = parse(file)
    return _read_module(source, file, storage)


def _read_module(proto: Proto, file: str, storage: TensorLocator) -> ModuleOp:
    if not proto.HasField("graph"):
        raise InputDiagnostic("the model has no graph: it is empty, truncated or not ONNX", file)
    opsets = _opsets(proto, file)
    if not opsets and proto.ir_version in (1, 2):
        opsets[""] = 1
    if not opsets:
        raise InputDiagnostic("the model imports no opset: it is truncated or incomplete", file)
    model = ModelContext(file, proto.ir_version or 4, storage, _callees(proto, file))
    functions = [_in_any_order(_read_main, proto.graph, model, opsets)]
    for function in proto.functions:
        imports = ChainMap(_opsets(function, file), opsets)
        functions.append(_in_any_order(_read_function, function, model, imports))
    for function in functions:
        if function.function_name in model.given_graphs:
            function.sym_visibility = None  # No nn.call shows that it is needed.
    facts = {
        "ir_version": proto.ir_version,
        "opsets": opsets,
        "producer_name": text(proto.producer_name),
        "producer_version": text(proto.producer_version),
        "domain": text(proto.domain),
        "model_version": proto.model_version,
        "notes": list(read_notes(proto) + other_fields(proto, "training_info", "configuration")),
        "external_data": storage.uses_external_data,
    }
    return ModuleOp(list(functions), {MODEL_FACTS: LiteralAttr(_stated(facts))})


def _stated(facts: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if value}


def _opsets(proto: Proto, file: str) -> dict[str, int]:
    opsets: dict[str, int] = {}
    for entry in proto.opset_import:
        if entry.version < 0:
            raise InputDiagnostic(f"{entry.version} is not an opset version", file)
        opsets[domain_of(entry)] = entry.version
    return opsets


def _key(function: Proto) -> tuple[str, str, str]:
    return domain_of(function), text(function.name), text(function.overload)


def _callees(proto: Proto, file: str) -> dict[tuple[str, str, str], FunctionHead]:
    callees: dict[tuple[str, str, str], FunctionHead] = {}
    symbols: set[str] = set()
    for function in proto.functions:
        domain, name, overload = key = _key(function)
        symbol = kind_of(domain, f"{name}::{overload}" if overload else name)
        if symbol in symbols:
            raise InputDiagnostic(f"function {symbol} is defined twice", file)
        symbols.add(symbol)
        callees[key] = FunctionHead(symbol, len(function.input), len(function.output))
    return callees


def _in_any_order(
    read: Callable[[Proto, ModelContext, BodyReader], FuncOp],
    proto: Proto,
    model: ModelContext,
    opsets: Mapping[str, int],
) -> FuncOp:
    """Nodes are nearly always in order, so they are sorted only after reading them has failed."""
    reader = BodyReader(model, opsets)
    try:
        try:
            return read(proto, model, reader)
        except UndefinedName:
            reader = BodyReader(model, opsets)
            copy = type(proto)()
            copy.CopyFrom(proto)
            if read is _read_main:
                sort_graph(copy)
            else:
                sort_nodes(copy.node, ())
            return read(copy, model, reader)
    except (Malformed, VerifyException) as error:
        raise _diagnostic(error, reader.node, model.file) from None


def _diagnostic(error: Exception, node: Proto, file: str) -> InputDiagnostic:
    message, origin = str(error), Origin(file=file)
    output = "" if node is None else next(filter(None, texts(node.output)), "")
    name = error.name if isinstance(error, BadName) else output
    if isinstance(file, SourceFile) and name:
        # ONNX's parsers keep no positions, so point at the first mention outside a comment.
        pattern = rf"^[ \t]*#.*|(?<![\w.])({re.escape(name)})(?!\w)"
        mentions = (m for m in re.finditer(pattern, file.text, re.MULTILINE) if m[1])
        origin = next((file.at(mention.start()) for mention in mentions), origin)
    if node is not None and output:
        message += f" (in the {text(node.op_type)} node that gives {output!r})"
    return InputDiagnostic(message, origin._replace(node="" if node is None else text(node.name)))


def _read_main(graph: Proto, model: ModelContext, reader: BodyReader) -> FuncOp:
    scope, results, defaults = reader.read_graph(graph, all_fed=model.ir_version >= 4)
    origin = Origin(file=model.file)
    scope.block.add_op(ReturnOp(*results, location=origin))
    inputs = [name for name, _ in zip(scope.hidden, scope.block.args)]  # They are defined first.
    if len(inputs) < len(scope.block.args) or not all(value.name for value in graph.input):
        raise Malformed("an input of the graph has no name")
    outputs = [text(value.name) for value in graph.output]
    described = [
        note for name in dict.fromkeys(inputs + outputs) for note in scope.notes.get(name, ())
    ]
    info = {
        "inputs": inputs,
        "outputs": outputs,
        "output_types": [type_from_proto(value.type) for value in graph.output],
        "defaults": defaults,
        "notes": [*graph_notes(graph), *described],
    }
    return FuncOp("main", scope.block, _stated(info), location=origin)


def _read_function(function: Proto, model: ModelContext, reader: BodyReader) -> FuncOp:
    scope = GraphScope(function.value_info)
    reader.add_arguments(scope, texts(function.input))
    results = reader.add_nodes(scope, function.node, texts(function.output))
    origin = Origin(file=model.file)
    scope.block.add_op(ReturnOp(*results, location=origin))
    attributes: dict[str, Any] = dict.fromkeys(texts(function.attribute))
    for default in function.attribute_proto:
        attributes[text(default.name)] = attribute_from_proto(default, model.storage.locate)
    domain, name, overload = key = _key(function)
    details = {
        "overload": overload,
        "opsets": _opsets(function, model.file),
        "attributes": attributes,
        "notes": list(read_notes(function)),
    }
    info = {"domain": domain, "name": name, **_stated(details)}
    return FuncOp(model.callees[key].symbol, scope.block, info, True, origin)
