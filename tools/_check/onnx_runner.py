"""Running ONNX in onnxruntime."""

import ctypes
import os
import re
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.dtypes import BY_ONNX_CODE, DTYPES
from ...dialects.core.weights import Weight
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.formats.onnx.protos import pb
from ...dialects.nn import WeightAttr
from ...targets.onnx.writer import write_model
from .._examples import entry_of, inputs_of
from .runs import Invocation, Original, Outcome, RunFailed

_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object_"}


def onnxruntime() -> Any:
    try:
        return import_module("onnxruntime")
    except ImportError:
        raise InputDiagnostic("checking ONNX needs onnxruntime: pip install onnxruntime") from None


def _cause(error: Exception) -> str:
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error).strip())
    return re.sub(r"/\S+:\d+ .*?\) (?=[A-Z])", "", text.partition("\n")[0])[:400]


def _path_text(path: Path) -> str:
    """onnxruntime encodes a path as UTF-8, whatever the locale."""
    return os.fsencode(path.absolute()).decode()


def _binary(original: Original) -> str | bytes:
    content = original.content
    if original.format == "onnx":
        return _path_text(content) if isinstance(content, Path) else content
    text = original.text()
    if original.format == "onnxtxt":
        return import_module("onnx.parser").parse_model(text).SerializeToString()
    parse = import_module("google.protobuf.text_format").Parse
    return parse(text, pb().ModelProto()).SerializeToString()


def _element(declared: str) -> str:
    return declared.rstrip(")").rpartition("(")[2]


def _numpy_lacks(declared: str) -> bool:
    """Whether a type is a tensor of bfloat16 or the like, which passes only as an `OrtValue`."""
    name = _element(declared)
    return declared.startswith("tensor(") and not hasattr(np, _NUMPY_NAMES.get(name, name))


def _as_ort_value(array: Any) -> Any:
    weight = WeightAttr.from_numpy(array)
    code = DTYPES[weight.data.dtype].onnx
    value = onnxruntime().OrtValue.ortvalue_from_shape_and_type(list(array.shape), code)
    if weight.nbytes:
        ctypes.memmove(value.data_ptr(), bytes(weight.read()), weight.nbytes)
    return value


def _from_ort_value(value: Any) -> Any:
    size = value.tensor_size_in_bytes()
    content = ctypes.string_at(value.data_ptr(), size) if size else b""
    dtype = BY_ONNX_CODE[value.element_type()].name
    return WeightAttr(Weight(dtype, tuple(value.shape()), content)).numpy()


def _fed(value: Any, declared: str) -> Any:
    """Python's numbers and lists take the input's dtype. Arrays keep theirs."""
    if isinstance(value, dict):
        return cast(Any, value)
    if "seq(" in declared:
        return [_fed(item, declared.replace("seq(", "", 1)) for item in value]
    element = _element(declared)
    if not hasattr(value, "dtype") or element == "string":
        value = np.array(value, _NUMPY_NAMES.get(element, element))
    return _as_ort_value(value) if _numpy_lacks(declared) else np.asarray(value)


class OnnxRunner:
    """Runs one ONNX model in an onnxruntime session."""

    def __init__(
        self, module: ModuleOp, libraries: Sequence[str], original: Original | None = None
    ) -> None:
        ort = onnxruntime()
        self.names = [name for name, _ in inputs_of(entry_of(module))]
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if original and isinstance(original.content, Path) and original.format != "onnx":
            setting = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(setting, _path_text(original.content.parent))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            source = _binary(original) if original else str(Path(folder, "model.onnx"))
            if original is None:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # Writing the user's output warns already.
                    write_model(module, cast(str, source))
            try:
                for library in libraries:
                    options.register_custom_ops_library(_path_text(Path(library)))
                self._session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
            except Exception as error:  # Its errors have no common base.
                raise RunFailed(_cause(error).replace(f"{folder}/", "")) from None
        given = (*self._session.get_inputs(), *self._session.get_overridable_initializers())
        self.types: dict[str, str] = {value.name: value.type for value in given}

    def call(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        session, outputs = self._session, self._session.get_outputs()
        plain = [output.name for output in outputs if not _numpy_lacks(output.type)]
        others = [output.name for output in outputs if _numpy_lacks(output.type)]
        try:
            present = {n: v for n, v in feeds.items() if v is not None and n in self.types}
            fed = {name: _fed(value, self.types[name]) for name, value in present.items()}
            results = dict(zip(plain, session.run(plain, fed) if plain else ()))
            if others:
                fed = {n: _as_ort_value(v) if hasattr(v, "dtype") else v for n, v in fed.items()}
                values = session.run_with_ort_values(others, fed)
                results |= zip(others, map(_from_ort_value, values))
        except Exception as error:
            raise RunFailed(_cause(error)) from None
        return {output.name: results[output.name] for output in outputs}

    def run(self, call: Invocation) -> Outcome:
        return Outcome(self.call(dict(zip(self.names, call.arguments))))

    def state(self) -> Mapping[str, Any]:
        return {}
