"""Running TorchScript in PyTorch."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from enum import Enum
from pathlib import Path
from typing import Any, cast

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.function_info import FunctionInfo
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import functions, ops_under
from ...dialects.formats.torchscript.pytorch import import_torch
from ...dialects.formats.torchscript.stored_objects import Instance, root_object
from ...dialects.nn import WeightAttr, is_operator
from ...targets.pt.writer import to_script_module
from ...targets.torchscript.writer import write_text
from .._examples import Example, entry_of, inputs_of
from .comparison import OPAQUE, map_leaves
from .exported_model import ExportedModel
from .runs import Invocation, Original, Outcome, RunFailed, is_method

_SCALARS = (types.INT, types.FLOAT, types.BOOL, types.STR)


def pytorch() -> Any:
    return import_torch("checking TorchScript", InputDiagnostic)


def to_torch(value: Any) -> Any:
    """A copy of `value` with PyTorch tensors in place of arrays."""
    torch = pytorch()

    def convert(leaf: Any) -> Any:
        leaf = leaf.numpy() if isinstance(leaf, WeightAttr) else leaf
        if isinstance(leaf, torch.Tensor):
            return leaf.detach().clone()
        if not isinstance(leaf, np.ndarray):
            return leaf
        array = cast(Any, leaf)
        if array.dtype.kind == "V":  # One of ml_dtypes.
            return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, array.dtype.name))
        return torch.from_numpy(array.copy())

    return map_leaves(convert, value)


def saved_arguments(arguments: Example) -> bytes:
    """Unlike a copy, this keeps the strides of tensors, and the storages that they share."""
    torch, file = pytorch(), io.BytesIO()

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return leaf.detach()
        with suppress(TypeError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The array may be read-only.
            return torch.from_numpy(leaf)
        return to_torch(leaf)

    torch.save(map_leaves(convert, arguments), file)
    return file.getvalue()


def torch_arguments(call: Invocation) -> Example:
    """A new copy of the arguments, with PyTorch's tensors."""
    if call.saved:
        return pytorch().load(io.BytesIO(call.saved), map_location="cpu", weights_only=False)
    return to_torch(call.arguments)


def to_numpy(value: Any) -> Any:
    """`value` with arrays in place of PyTorch tensors, whose memory they may share."""
    torch = pytorch()

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, torch._C.ScriptList):
            return to_numpy(list(leaf))
        if isinstance(leaf, torch._C.ScriptDict):
            return to_numpy(dict(leaf.items()))
        if isinstance(leaf, torch._C.ScriptObject):
            return OPAQUE
        if not isinstance(leaf, torch.Tensor):
            return leaf.numpy() if isinstance(leaf, WeightAttr) else leaf
        if leaf.is_nested:
            return to_numpy(list(leaf.unbind()))
        tensor = leaf.dequantize() if leaf.is_quantized else leaf.detach().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            return tensor.float().numpy(force=True).astype(_narrow_float(tensor.dtype))
        return tensor.numpy(force=True)

    return map_leaves(convert, value)


def _narrow_float(dtype: Any) -> Any:
    return getattr(ml_dtypes, str(dtype).removeprefix("torch."), np.float16)


def _cause(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    return lines[-1] if "TorchScript interpreter" in lines[0] else lines[0]


def parsed_graph(text: str) -> Any:
    """The graph as PyTorch parses it; None for those that it prints but cannot parse."""
    torch = pytorch()
    text = re.sub(r"(?m)^( *) = ", r"\1", re.sub(r"(?m)^(?:#|//).*\n", "", text))
    try:
        graph = torch._C.parse_ir(text.replace("\r\n", "\n"))
        graph.lint()
        return torch._C._create_function_from_graph("forward", graph)
    except Exception:  # PyTorch maps its C++ errors to unrelated classes.
        return None


def _from_file(original: Original) -> Any:
    content = original.content
    if original.format == "torchscript":
        return parsed_graph(original.text())
    if original.format == "pt2":
        return ExportedModel(content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch has deprecated it.
        with open(content, "rb") if isinstance(content, Path) else io.BytesIO(content) as file:
            return pytorch().jit.load(file, map_location="cpu")


def _by_reference(value: Any, declared: Attribute) -> Any:
    """PyTorch copies Python's own containers on the way in, which would hide writes to them."""
    if not (isinstance(declared, types.ListType | types.DictType) and value):
        return value
    if not all(t in _SCALARS or isinstance(t, types.AnyTensorType) for t in declared.elements):
        return value
    native = pytorch()._C
    return (native.ScriptList if isinstance(declared, types.ListType) else native.ScriptDict)(value)


def _is_python_object(value: Any) -> bool:
    """PyTorch hands out an object of a script class as one of Python's, if Python has the class."""
    return not isinstance(value, Enum) and type(value) in pytorch().jit._state._script_classes


def _attributes(stored: Instance, live: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, held in stored.attributes.items():
        try:
            value = live.getattr(name)
        except (RuntimeError, AttributeError):  # It cannot hand out some objects.
            if held is None:
                yield prefix + name, OPAQUE
            continue
        if isinstance(held, Instance):
            yield from _attributes(held, value, f"{prefix}{name}.")
        elif held is None and _is_python_object(value):
            yield prefix + name, OPAQUE
        else:
            yield prefix + name, value


class TorchRunner:
    """Runs one TorchScript model in PyTorch."""

    def __init__(
        self,
        module: ModuleOp,
        seed: int,
        *,
        original: Original | None = None,
        as_text: bool = False,
        frozen: bool = False,
    ) -> None:
        """`frozen` says that the function's last inputs and results are a module's state."""
        function = entry_of(module)
        self._torch, self._seed = pytorch(), seed
        self._root = root_object(module)
        model = _from_file(original) if original else None
        if model is None and as_text and not is_method(module) and len(functions(module)) == 1:
            model = parsed_graph(write_text(module))
        self._model = to_script_module(module) if model is None else model
        method = function.info.get("method")
        self._entry = getattr(self._model, method) if method else self._model
        self._functions = {"": function} | {f.function_name: f for f in functions(module)}
        info: FunctionInfo = function.info if frozen else {}
        initial = info.get("initial", {})
        self._state = {path: to_torch(initial[path]) for path in info.get("state", ())}
        self._first_state = len(info.get("outputs", ())) - len(self._state)

    def state(self) -> dict[str, Any]:
        holder = getattr(self._model, "_c", self._model)
        live = _attributes(self._root, holder) if self._root else ()
        return to_numpy(self._state or dict(live))

    def arguments_of(self, call: Invocation) -> Any:
        return torch_arguments(call)

    def invoke(self, callee: Any, arguments: Any) -> Any:
        return callee(*arguments)

    def run(self, call: Invocation) -> Outcome:
        torch = self._torch
        declared = [type for _, type in inputs_of(self._functions[call.method])]
        arguments = tuple(map(_by_reference, self.arguments_of(call), declared))
        callee = getattr(self._model, call.method) if call.method else self._entry
        with (
            torch.random.fork_rng(devices=[]),
            torch.set_grad_enabled(call.gradients),
            torch.jit.optimized_execution(False),
            redirect_stdout(io.StringIO()),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            torch.default_generator.manual_seed(self._seed)
            try:
                results = self.invoke(callee, (*arguments, *self._state.values()))
            except Exception as error:
                raise RunFailed(_cause(error)) from None
        if self._state:
            results = self._take_state(cast("tuple[Any, ...]", results))
        return Outcome(to_numpy(results), to_numpy(arguments))

    def _take_state(self, results: tuple[Any, ...]) -> Any:
        start, end = self._first_state, self._first_state + len(self._state)
        self._state = dict(zip(self._state, results[start:end]))
        rest = (*results[:start], *results[end:])
        return rest[0] if len(rest) == 1 else rest


def asks_for_gradients(module: ModuleOp) -> bool:
    return any(is_operator(op, "aten::is_grad_enabled") for op in ops_under(module))
