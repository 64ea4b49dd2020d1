"""Running ONNX in onnxruntime."""

import re
import tempfile
import threading
import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import ops_under
from ...dialects.formats.onnx.protos import pb
from ...dialects.nn import LoopOp, WeightAttr
from ...targets.onnx.writer import write_model
from .._examples import Example, entry_of, inputs_of
from .comparison import flattened
from .runs import Endless, Original, Outcome, RunFailed

_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}


def _onnxruntime() -> Any:
    try:
        return import_module("onnxruntime")
    except ImportError:
        raise InputDiagnostic("checking ONNX needs onnxruntime: pip install onnxruntime") from None


def _cause(error: Exception) -> str:
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error).strip())
    return re.sub(r"/\S+:\d+ .*?\) (?=[A-Z])", "", text.partition("\n")[0])[:400]


def _binary(original: Original) -> str | bytes:
    content = original.content
    if original.format == "onnx":
        return str(content) if isinstance(content, Path) else content
    text = original.text()
    if original.format == "onnxtxt":
        return import_module("onnx.parser").parse_model(text).SerializeToString()
    parse = import_module("google.protobuf.text_format").Parse
    return parse(text, pb().ModelProto()).SerializeToString()


def _fed(value: Any, declared: str) -> Any:
    """Python's numbers and lists take the input's dtype. Arrays keep theirs."""
    if isinstance(value, WeightAttr):
        return value.numpy()
    if isinstance(value, dict):
        return cast(Any, value)
    if "seq(" in declared:
        return [_fed(item, declared.replace("seq(", "", 1)) for item in value]
    element = declared.rstrip(")").rpartition("(")[2]
    if hasattr(value, "dtype") and element != "string":
        return np.asarray(value)
    return np.array(value, _NUMPY_NAMES.get(element, element))


class OnnxRunner:
    """Runs one ONNX model in an onnxruntime session."""

    def __init__(self, module: ModuleOp, original: Original | None = None) -> None:
        self._runtime = ort = _onnxruntime()
        self.names = [name for name, _ in inputs_of(entry_of(module))]
        self.patience: float | None = None
        """After how many seconds a run with loops is given up."""
        self._has_loops = any(type(op) is LoopOp for op in ops_under(module))
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        if original and isinstance(original.content, Path):
            setting = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(setting, str(original.content.resolve().parent))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            source = _binary(original) if original else str(Path(folder, "model.onnx"))
            if original is None:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # Writing the user's output warns already.
                    write_model(module, cast(str, source))
            try:
                self._session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
            except Exception as error:  # Its errors have no common base.
                raise RunFailed(_cause(error).replace(f"{folder}/", "")) from None
        given = (*self._session.get_inputs(), *self._session.get_overridable_initializers())
        self.types: dict[str, str] = {value.name: value.type for value in given}

    def call(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        options = self._runtime.RunOptions()
        options.log_severity_level = 4
        timer = threading.Timer(self.patience or 0, setattr, (options, "terminate", True))
        try:
            if self.patience and self._has_loops:
                timer.start()
            present = {n: v for n, v in feeds.items() if v is not None and n in self.types}
            fed = {name: _fed(value, self.types[name]) for name, value in present.items()}
            results = self._session.run(None, fed, options)
        except Exception as error:
            raise Endless() if options.terminate else RunFailed(_cause(error)) from None
        finally:
            timer.cancel()
        return {value.name: result for value, result in zip(self._session.get_outputs(), results)}

    def run(self, example: Example) -> Outcome:
        # A weight in an example is the input's default, which the model has to supply itself.
        pairs = zip(self.names, example)
        return Outcome(self.call({n: v for n, v in pairs if type(v) is not WeightAttr}), (), {})


class ExportRunner:
    """Calls an exported model as if it were the TorchScript one. Its results are a flat tuple."""

    def __init__(self, model: OnnxRunner, names: Sequence[str], state: Mapping[str, Any]) -> None:
        self.model, self._names = model, names
        parts = (part for path, value in state.items() for part in flattened(path, value))
        self._state = {name: value for name, value in parts if name in model.types}

    def _feeds(self, example: Example) -> dict[str, Any]:
        given = dict(part for item in zip(self._names, example) for part in flattened(*item))
        wanted = [name for name in self.model.names if name not in self._state]
        if all(name in given for name in wanted):
            return {name: given[name] for name in wanted}
        values = [v for v in given.values() if v is not None or len(given) == len(wanted)]
        return dict(zip(wanted, values))

    def run(self, example: Example) -> Outcome:
        results: list[Any] = []
        for name, value in self.model.call(self._feeds(example) | self._state).items():
            path, mark, part = name.rpartition(".next")
            if mark and path + part in self._state:
                self._state[path + part] = value
            else:
                results.append(value)
        return Outcome(tuple(results), example, self._state)
