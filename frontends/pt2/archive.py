"""The program in a `.pt2` archive, read without running anything in it."""

import json
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...dialects.core.types import UNKNOWN
from ...dialects.diagnostics import InputDiagnostic, warn
from ...dialects.formats.torchscript.stored_objects import SavedStorage, StoredTensor
from ...dialects.formats.torchscript.type_text import MAX_TYPE_DEPTH
from ..records import Records
from ._saved_graphs import (
    device_of,
    dtype_of,
    input_value,
    integer,
    nodes_of,
    operand,
    require_dense,
    text,
    variant,
    was_strided,
)
from .nesting import Nest, by_argument, container
from .program import MALFORMED, TRAINING, FlatProgram, Role, Unsupported, Value, why_malformed

_MAJOR, _NEWEST_MINOR = 8, 20
"""The version of the schema. A higher minor one only adds to it."""
_ARCHIVE_VERSION = b"0"
_SAVE_AGAIN = "load it in PyTorch 2.13 and save it again"
_LIFTED: dict[str, Role] = {
    "parameter": "parameter",
    "buffer": "buffer",
    "tensor_constant": "constant",
}


class ProgramArchive(Records):
    """An open `.pt2` file."""

    def __init__(self, source: Path | bytes, name: str) -> None:
        super().__init__(source, name)
        if not self.is_exported:
            raise InputDiagnostic("this archive is not one of torch.export", name)
        if "archive_format" not in self:
            raise InputDiagnostic(f"this archive pickles its weights: {_SAVE_AGAIN}", name)
        if self.record("archive_format") != b"pt2":
            raise self.damaged_at("archive_format")
        if "archive_version" in self and self.record("archive_version") != _ARCHIVE_VERSION:
            version = self.record("archive_version").decode(errors="replace")
            raise InputDiagnostic(f"the archive version {version!r:.40} is not known", name)
        self.require_little_endian()
        self.model = self._model_name()

    def why_no_archive(self, start: bytes) -> str:
        return "this is not a .pt2 archive from torch.export"

    def _model_name(self) -> str:
        records = (record for record in self.under("models/") if record.endswith(".json"))
        names = [record.removeprefix("models/").removesuffix(".json") for record in records]
        if "model" in names or len(names) == 1:
            return "model" if "model" in names else names[0]
        if names:
            cause = f"the archive has several programs, {', '.join(map(repr, names))}"
            raise InputDiagnostic(f"{cause}: save one with torch.export.save", self.name)
        if self.under("data/aotinductor/") or self.under("executorch/"):
            cause = "this is a compiled package, as AOTInductor makes, which holds no graph"
            raise InputDiagnostic(f"{cause}: save the program with torch.export.save", self.name)
        raise InputDiagnostic("the archive holds no program", self.name)

    @contextmanager
    def _reading(self, record: str) -> Generator[Any]:
        try:
            yield json.loads(self.record(record))
        except Unsupported as error:
            raise InputDiagnostic(str(error), self.name) from None
        except MALFORMED as error:
            raise self.damaged_at(record, why_malformed(error)) from None

    def program(self) -> FlatProgram:
        with self._reading(f"models/{self.model}.json") as saved:
            self._require_known_schema(saved["schema_version"])
            tensors = self._tensors("weights") | self._tensors("constants")
            program = _program(saved["graph_module"])
            program.tensors, program.extra_files = tensors, self.extra_files()
            for size, bounds in saved["range_constraints"].items():
                low, high = bounds["min_val"], bounds["max_val"]
                program.ranges[size] = low and integer(low), high and integer(high)
            return program

    def samples(self) -> bytes:
        """The pickled inputs that the program was exported with; empty if there are none."""
        record = f"data/sample_inputs/{self.model}.pt"
        return self.record(record) if record in self else b""

    def _require_known_schema(self, version: Any) -> None:
        major, minor = integer(version["major"]), integer(version["minor"])
        found = f"the schema version is {major}.{minor}"
        if major != _MAJOR:
            raise Unsupported(f"{found}, and only {_MAJOR}.x is known, which PyTorch 2.13 writes")
        if minor > _NEWEST_MINOR:
            warn(f"{found}; what was added after {_MAJOR}.{_NEWEST_MINOR} is not known", self.name)

    def _tensors(self, kind: str) -> dict[str, StoredTensor]:
        if f"data/{kind}/{self.model}.pt" in self:
            raise Unsupported(f"this archive pickles its {kind}: {_SAVE_AGAIN}")
        storages: dict[str, SavedStorage] = {}
        with self._reading(f"data/{kind}/{self.model}_{kind}_config.json") as saved:
            return {
                text(path): self._tensor(path, payload, f"data/{kind}", storages)
                for path, payload in saved["config"].items()
            }

    def _tensor(
        self, path: str, payload: Any, folder: str, storages: dict[str, SavedStorage]
    ) -> StoredTensor:
        if payload["use_pickle"]:
            cause = f"{path!r} is pickled, as a tensor subclass or an object is"
            raise Unsupported(f"{cause}, and pickles are not read: export plain tensors")
        meta, record = payload["tensor_meta"], f"{folder}/{text(payload['path_name'])}"
        require_dense(meta, path)
        dtype, device = dtype_of(meta["dtype"]), device_of(meta["device"])
        shape, strides = (tuple(map(_count, meta[key])) for key in ("sizes", "strides"))
        if len(shape) != len(strides):
            raise ValueError(f"{path!r} needs a stride for each size")
        if 0 in shape:  # Empty tensors share one record, whatever their dtypes.
            storage, offset = SavedStorage.holding(dtype, b"", device), 0
        else:
            if record not in storages:
                storages[record] = SavedStorage.holding(dtype, self.storage(record), device)
            storage, offset = storages[record], _count(meta["storage_offset"])
        tensor = StoredTensor(storage, offset, shape, strides, bool(meta["requires_grad"]))
        if storage.weight.data.dtype != dtype:
            raise Unsupported(f"{path!r} shares its memory with a tensor of another dtype")
        if not tensor.is_inside_storage and not storage.weight.size:
            raise Unsupported(f"{path!r} was saved without data, as a fake or meta tensor is")
        if not tensor.is_inside_storage:
            raise ValueError(f"{path!r} reaches past the end of {record}")
        return tensor


def _count(size: Any) -> int:
    if integer(size["as_int"]) < 0:
        raise ValueError("a size, a stride or an offset is negative")
    return size["as_int"]


def _nest(spec: Any, records: Any, depth: int = 0) -> Nest:
    if spec["type"] is None:
        return Nest()
    if depth >= MAX_TYPE_DEPTH:
        raise Unsupported(f"the arguments or results nest more than {MAX_TYPE_DEPTH} deep")
    context, fields = spec["context"], list[str]()
    if spec["type"] == "collections.namedtuple":
        fields = list(map(text, records.get(context, {}).get("field_names", ())))
    elif isinstance(context, str):
        with suppress(ValueError):  # A class may spell its context in any way.
            context = json.loads(context)
    parts = [_nest(child, records, depth + 1) for child in spec["children_spec"]]
    nest = container(text(spec["type"]), context, parts, fields)
    for key in nest.keys:  # A key becomes a constant, so it has to be fit for one.
        if not isinstance(key, float):
            (text if isinstance(key, str) else integer)(key)
    return nest


def _program(module: Any) -> FlatProgram:
    graph, call = module["graph"], module["module_call_graph"][0]["signature"]
    records = module.get("treespec_namedtuple_fields", {})
    inputs, result = (_nest(json.loads(call[key])[1], records) for key in ("in_spec", "out_spec"))
    names = list(map(text, call.get("forward_arg_names") or ()))
    program = FlatProgram(nodes_of(graph), by_argument(inputs, names), result)
    for tag, spec in map(variant, module["signature"]["input_specs"]):
        if tag in _LIFTED:
            program.lift(text(spec["arg"]["name"]), text(spec[f"{tag}_name"]), _LIFTED[tag])
        elif tag == "user_input":
            program.arguments.append(input_value(spec["arg"], graph))
        elif tag == "constant_input":
            program.arguments.append(Value(text(spec["name"]), UNKNOWN, operand(spec["value"])))
        elif tag == "token":
            program.tokens.append(text(spec["arg"]["name"]))
        else:
            raise Unsupported(f"an input of the kind {tag!r:.40} is not supported")
    program.strided = {leaf.name for leaf in program.arguments if was_strided(leaf.name, graph)}
    by_path = {path: name for name, path in program.lifted.items()}
    specs = map(variant, module["signature"]["output_specs"])
    for (tag, spec), value in zip(specs, map(operand, graph["outputs"]), strict=True):
        if tag == "user_output":
            program.results.append(value)
        elif tag == "user_input_mutation":
            program.writes.append((text(spec["user_input_name"]), value))
        elif tag in ("buffer_mutation", "parameter_mutation"):
            program.writes.append((by_path[spec[tag.replace("mutation", "name")]], value))
        elif tag != "token":
            raise Unsupported(TRAINING)
    return program
