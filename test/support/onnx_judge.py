"""Decide whether a rewritten ONNX model still means what the original meant.

The original is a case file whose `# run: {...}` header lines give the inputs to try.
"""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from google.protobuf import text_format

from .onnx_runs import session

Feed = dict[str, Any]

RUN_PREFIX = "# run:"
RUN_SECONDS = 10.0
# A rewritten model may take SIZE_FACTOR * original + SIZE_SLACK bytes.
SIZE_FACTOR = 4
SIZE_SLACK = 16 * 1024


def load(path: str | Path) -> onnx.ModelProto:
    """Read a `.onnxtxt`, `.textproto` or binary model."""
    path = Path(path)
    if path.suffix == ".onnxtxt":
        return onnx.parser.parse_model(path.read_text(encoding="utf-8"))
    if path.suffix == ".textproto":
        return text_format.Parse(path.read_text(encoding="utf-8"), onnx.ModelProto())
    return onnx.load(path)


def runs(path: str | Path) -> list[Feed]:
    """Return one feed per header line, typed after the model's inputs.

    A sequence is a list of tensors and `null` is an empty optional.
    """
    types = {value.name: value.type for value in load(path).graph.input}
    feeds = [
        {
            name: _typed(value, types[name])
            for name, value in json.loads(line.removeprefix(RUN_PREFIX)).items()
        }
        for line in Path(path).read_text("utf-8", errors="replace").splitlines()
        if line.startswith(RUN_PREFIX)
    ]
    if not feeds:
        raise ValueError(f"{path} has no '{RUN_PREFIX}' line")
    return feeds


def count(model: onnx.ModelProto) -> int:
    """Count nodes, including those in subgraphs and function bodies."""
    return sum(1 for _ in _all_nodes(model))


def judge(before_path: str | Path, after_model: onnx.ModelProto) -> str:
    """Return "" if `after_model` is right, else "<kind>: <detail>".

    Kinds, in the order tried: invalid (checker), unrunnable (onnxruntime),
    interface, values, random, metadata, size. A broken original raises.
    """
    before, feeds = load(before_path), runs(before_path)
    expected = _execute(before, feeds)
    try:
        onnx.checker.check_model(after_model, full_check=True)
    except Exception as error:  # The checker raises several unrelated types.
        return f"invalid: {_brief(error)}"
    interface = next(_interface_faults(before, after_model), "")
    try:
        actual = _execute(after_model, feeds)
    except Exception as error:  # So does onnxruntime.
        return interface or f"unrunnable: {_brief(error)}"
    names = [value.name for value in before.graph.output]
    faults = itertools.chain(
        _output_faults(names, expected, actual),
        _metadata_faults(before, after_model),
        _size_faults(before, after_model),
    )
    return interface or next(faults, "")


def _typed(value: Any, kind: onnx.TypeProto) -> Any:
    if kind.HasField("optional_type"):
        return None if value is None else _typed(value, kind.optional_type.elem_type)
    if kind.HasField("sequence_type"):
        return [_typed(item, kind.sequence_type.elem_type) for item in value]
    tensor = kind.tensor_type
    array = np.array(value, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    if array.size == 0:  # Nested lists cannot spell the axes after an empty one.
        rest = [dim.dim_value for dim in tensor.shape.dim[array.ndim :]]
        return array.reshape(*array.shape, *rest)
    return array


def _walk(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _walk(graph.node)


def _all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from _walk(model.graph.node)
    for function in model.functions:
        yield from _walk(function.node)


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:400]


def _execute(model: onnx.ModelProto, feeds: list[Feed]) -> list[tuple[Any, Any]]:
    """Run every feed twice; an output that changes in between is random."""
    runner = session(model)
    control = ort.RunOptions()
    control.log_severity_level = 4
    watchdog = threading.Timer(RUN_SECONDS, setattr, (control, "terminate", True))
    watchdog.start()
    try:
        return [
            (runner.run(None, feed, control), runner.run(None, feed, control)) for feed in feeds
        ]
    finally:
        watchdog.cancel()


def _defaults(model: onnx.ModelProto) -> set[str]:
    """Names of the inputs that also have an initializer."""
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    stored |= {tensor.values.name for tensor in graph.sparse_initializer}
    return stored & {value.name for value in graph.input}


def _interface_faults(before: onnx.ModelProto, after: onnx.ModelProto) -> Iterator[str]:
    inputs = [list(model.graph.input) for model in (before, after)]
    if before.ir_version < 4:  # There, an input with an initializer is a constant.
        inputs = [
            [value for value in model.graph.input if value.name not in _defaults(model)]
            for model in (before, after)
        ]
    elif _defaults(before) != _defaults(after):
        was, now = sorted(_defaults(before)), sorted(_defaults(after))
        yield f"interface: overridable initializers {was} became {now}"
    outputs = [list(model.graph.output) for model in (before, after)]
    for role, (old, new) in (("input", inputs), ("output", outputs)):
        was, now = [value.name for value in old], [value.name for value in new]
        if was != now:
            yield f"interface: {role}s {was} became {now}"
        for a, b in zip(old, new):
            if not _keeps_type(a.type, b.type, may_refine=role == "output"):
                yield f"interface: type of {role} {a.name!r} changed"


def _keeps_type(old: onnx.TypeProto, new: onnx.TypeProto, may_refine: bool) -> bool:
    """An unknown axis may gain a name, and if `may_refine` also a size."""
    kind = old.WhichOneof("value")
    if kind != new.WhichOneof("value"):
        return False
    if kind in ("sequence_type", "optional_type"):
        inner = getattr(old, kind).elem_type, getattr(new, kind).elem_type
        return _keeps_type(*inner, may_refine)
    if kind != "tensor_type":
        return old == new
    a, b = old.tensor_type, new.tensor_type
    if a.elem_type != b.elem_type:
        return False
    if not a.HasField("shape"):
        return may_refine or not b.HasField("shape")
    if not b.HasField("shape") or len(a.shape.dim) != len(b.shape.dim):
        return False
    return all(
        x == y if x.WhichOneof("value") else may_refine or not y.HasField("dim_value")
        for x, y in zip(a.shape.dim, b.shape.dim)
    )


def _same(a: Any, b: Any, shape_only: bool = False) -> bool:
    """Exact equality, where -0.0 differs from 0.0 and any NaN equals any NaN."""
    if a is None or b is None:
        return a is b
    if isinstance(a, list) or isinstance(b, list):
        return (
            type(a) is type(b)
            and len(a) == len(b)
            and all(_same(x, y, shape_only) for x, y in zip(a, b))
        )
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    if shape_only:
        return True
    if a.dtype.kind != "f":
        return bool(np.array_equal(a, b))
    equal = (a == b) & (np.signbit(a) == np.signbit(b))
    return bool(np.all(equal | (np.isnan(a) & np.isnan(b))))


def _show(value: Any) -> str:
    return " ".join(repr(value).split())[:100]


def _output_faults(
    names: list[str], expected: list[tuple[Any, Any]], actual: list[tuple[Any, Any]]
) -> Iterator[str]:
    for run, ((old, old_again), (new, new_again)) in enumerate(zip(expected, actual)):
        random = [i for i in range(len(names)) if not _same(old[i], old_again[i])]
        for i, (name, want, got) in enumerate(zip(names, old, new)):
            if not _same(want, got, shape_only=i in random):
                yield f"values: run {run}, {name!r} is {_show(got)}, not {_show(want)}"
            if (i in random) == _same(got, new_again[i]):
                change = "no longer varies" if i in random else "now varies"
                yield f"random: run {run}, {name!r} {change}"
        for i, j in itertools.combinations(random, 2):
            if _same(old[i], old[j]) != _same(new[i], new[j]):
                change = "merged" if _same(new[i], new[j]) else "drawn separately"
                yield f"random: run {run}, {names[i]!r} and {names[j]!r} were {change}"


def _metadata_faults(before: onnx.ModelProto, after: onnx.ModelProto) -> Iterator[str]:
    """Notes may be added, not lost. A node is matched by its name and operator."""
    pairs: list[tuple[str, Any, Any]] = [
        ("the model", before, after),
        ("the graph", before.graph, after.graph),
    ]
    values = {v.name: v for v in (*after.graph.input, *after.graph.output)}
    for value in (*before.graph.input, *before.graph.output):
        if value.name in values:
            pairs.append((f"value {value.name!r}", value, values[value.name]))
    nodes = {(n.name, n.op_type): n for n in _all_nodes(after) if n.name}
    for node in _all_nodes(before):
        if (node.name, node.op_type) in nodes:
            pairs.append((f"node {node.name!r}", node, nodes[node.name, node.op_type]))
    for label, old, new in pairs:
        kept = {(entry.key, entry.value) for entry in new.metadata_props}
        for entry in old.metadata_props:
            if (entry.key, entry.value) not in kept:
                yield f"metadata: {label} lost its property {entry.key!r}"
        if old.doc_string and old.doc_string != new.doc_string:
            yield f"metadata: {label} lost its doc string"


def _size_faults(before: onnx.ModelProto, after: onnx.ModelProto) -> Iterator[str]:
    if after.ByteSize() > SIZE_FACTOR * before.ByteSize() + SIZE_SLACK:
        yield f"size: {before.ByteSize()} bytes became {after.ByteSize()}"
