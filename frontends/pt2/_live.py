"""The program of a live `ExportedProgram`, even one that PyTorch cannot save."""

import operator
from importlib import import_module
from typing import Any, cast

from xdsl.ir import Attribute

from ...dialects.core import types
from ...dialects.core.dtypes import BY_TORCH_NAME
from ...dialects.formats.torchscript.stored_objects import SavedStorage, StoredTensor
from ._size_text import parse_size
from .nesting import Nest, by_argument, container
from .program import (
    TRAINING,
    Device,
    FlatProgram,
    FxGraph,
    FxNode,
    Role,
    Unsupported,
    Value,
    ValueUse,
    is_contiguous,
)

_LIFTED: dict[str, Role] = {
    "PARAMETER": "parameter",
    "BUFFER": "buffer",
    "CONSTANT_TENSOR": "constant",
}
_CODES = {
    f"torch.{name}": code
    for names in (
        "strided sparse_coo sparse_csr _mkldnn sparse_csc sparse_bsr sparse_bsc",
        "contiguous_format preserve_format channels_last channels_last_3d",
    )
    for code, name in enumerate(names.split())
}
"""Of layouts and memory formats."""


def _nest(spec: Any) -> Nest:
    if spec.is_leaf():
        return Nest()
    parts = list(map(_nest, spec.children()))
    return container(spec.type.__name__, spec.context, parts, getattr(spec.context, "_fields", ()))


def _dtype(dtype: Any) -> Any:
    if str(dtype) not in BY_TORCH_NAME:
        raise Unsupported(f"{dtype} is not supported")
    return BY_TORCH_NAME[str(dtype)]


def _size(size: Any) -> types.Dim:
    if isinstance(size, int):
        return size
    return parse_size(import_module("sympy").srepr(size.node.expr))


def _hint(size: Any) -> int:
    return size if isinstance(size, int) else size.node.hint or 1


def _bound(bound: Any) -> int | None:
    return int(bound) if isinstance(bound, import_module("sympy").Integer) else None


def _uses(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_uses, cast("list[Any]", result)))
    return result and ValueUse(result.name)


class LiveReader:
    """Reads PyTorch's own objects."""

    def __init__(self) -> None:
        self._torch: Any = import_module("torch")
        self._storages: dict[int, SavedStorage] = {}
        self._operands: dict[Any, Any] = {}
        """What stands for each node of PyTorch's graphs where it is used."""

    def program(self, exported: Any) -> FlatProgram:
        call, graph = exported.module_call_graph[0].signature, self._graph(exported.graph_module)
        nests = by_argument(_nest(call.in_spec), call.forward_arg_names or ())
        program = FlatProgram(graph.nodes, nests, _nest(call.out_spec))
        for path, tensor in {**exported.state_dict, **exported.constants}.items():
            program.tensors[path] = self._tensor(path, tensor)
        placeholders = exported.graph.find_nodes(op="placeholder")
        for spec, node in zip(exported.graph_signature.input_specs, placeholders, strict=True):
            if spec.kind.name in _LIFTED:
                program.lift(node.name, spec.target, _LIFTED[spec.kind.name])
            elif spec.kind.name == "TOKEN":
                program.tokens.append(node.name)
            elif hasattr(spec.arg, "value"):
                program.arguments.append(Value(node.name, types.UNKNOWN, spec.arg.value))
            else:
                program.arguments.append(self._argument(node.name, node.meta["val"]))
                if self._was_strided(node.meta["val"]):
                    program.strided.add(node.name)
        by_path = {path: name for name, path in program.lifted.items()}
        for spec, value in zip(exported.graph_signature.output_specs, graph.outputs, strict=True):
            if spec.kind.name == "USER_OUTPUT":
                program.results.append(value)
            elif spec.kind.name.endswith("MUTATION"):
                is_input = spec.kind.name == "USER_INPUT_MUTATION"
                program.writes.append((spec.target if is_input else by_path[spec.target], value))
            elif spec.kind.name != "TOKEN":
                raise Unsupported(TRAINING)
        for size, bounds in exported.range_constraints.items():
            program.ranges[str(size)] = _bound(bounds.lower), _bound(bounds.upper)
        return program

    def _tensor(self, path: str, tensor: Any) -> StoredTensor:
        """Parameters share their memory with the program. A run may write the others: they copy."""
        torch = self._torch
        is_plain = isinstance(tensor, torch.Tensor) and type(tensor.data) is torch.Tensor
        if not is_plain or tensor.is_meta or tensor.is_quantized or tensor.layout != torch.strided:
            raise Unsupported(f"{path!r} is not a plain dense tensor with data")
        dtype, plain = _dtype(tensor.dtype).name, tensor.resolve_conj().resolve_neg()
        memory = plain.untyped_storage()
        storage = self._storages.get(memory._cdata)
        if storage is None:
            raw = torch.empty(0, dtype=torch.uint8).set_(memory.cpu()).numpy()
            is_shared = isinstance(tensor, torch.nn.Parameter)
            content = memoryview(raw).toreadonly() if is_shared else raw.tobytes()
            storage = SavedStorage.holding(dtype, content, str(tensor.device))
            if plain is tensor:  # The address of a temporary may come again.
                self._storages[memory._cdata] = storage
        if storage.weight.data.dtype != dtype:
            raise Unsupported(f"{path!r} shares its memory with a tensor of another dtype")
        layout = plain.storage_offset(), tuple(plain.shape), tuple(plain.stride())
        return StoredTensor(storage, *layout, tensor.requires_grad)

    def _type(self, example: Any) -> Attribute:
        torch = self._torch
        if isinstance(example, torch.Tensor):
            return types.ref(_dtype(example.dtype).name)
        if isinstance(example, bool | torch.SymBool):
            return types.BOOL
        if isinstance(example, int | torch.SymInt):
            return types.INT
        if isinstance(example, float | torch.SymFloat):
            return types.FLOAT
        raise Unsupported(f"a value of the class {example.__class__.__name__} is not supported")

    def _argument(self, name: str, example: Any) -> Value:
        if not isinstance(example, self._torch.Tensor):
            return Value(name, self._type(example))
        if example.layout != self._torch.strided or example.is_nested:
            raise Unsupported(f"{name!r} is a sparse or nested tensor, which is not supported")
        return Value(name, types.ref(_dtype(example.dtype).name, tuple(map(_size, example.shape))))

    def _was_strided(self, example: Any) -> bool:
        if not isinstance(example, self._torch.Tensor):
            return False
        shape, strides = (tuple(map(_hint, each)) for each in (example.shape, example.stride()))
        return not is_contiguous(shape, strides)

    def _result(self, name: str, example: Any) -> Any:
        if isinstance(example, list | tuple):
            items = enumerate(cast("list[Any]", example))
            return [self._result(f"{name}.{index}", item) for index, item in items]
        return None if example is None else Value(name, self._type(example))

    def _target(self, target: Any) -> str:
        if isinstance(target, self._torch._ops.OpOverload):
            return f"torch.ops.{target}"
        if isinstance(target, self._torch._ops.HigherOrderOperator):
            return f"torch.ops.higher_order.{target.name()}"
        return f"{target.__module__}.{target.__name__}"

    def _operand(self, given: Any) -> Any:
        torch = self._torch
        if given is None or type(given) in (bool, int, float, complex, str):
            return given
        if isinstance(given, torch.fx.Node):
            return self._operands[given]
        if isinstance(given, list | tuple):
            return list(map(self._operand, cast("list[Any]", given)))
        if isinstance(given, dict):
            return {key: self._operand(x) for key, x in cast("dict[str, Any]", given).items()}
        if isinstance(given, torch.fx.GraphModule):
            return self._graph(given)
        if isinstance(given, torch.Tensor):
            return self._tensor("a constant", given).weight()
        if isinstance(given, torch.dtype):
            return _dtype(given).torch_code
        if isinstance(given, torch.layout | torch.memory_format):
            return _CODES[str(given)]
        if isinstance(given, torch.device):
            return Device(str(given))
        if isinstance(given, torch._ops.OperatorBase):
            return self._target(given)
        raise Unsupported(f"an argument of the class {given.__class__.__name__} is not supported")

    def _call(self, node: Any) -> FxNode:
        result = self._result(node.name, node.meta.get("val"))
        self._operands[node] = _uses(result)
        schema = getattr(node.target, "_schema", None)
        is_single = len(schema.returns) == 1 if schema else not isinstance(result, list)
        stack: Any = node.meta.get("nn_module_stack") or {}
        return FxNode(
            node.name,
            self._target(node.target),
            self._operand(node.args),
            self._operand(node.kwargs),
            [result] if is_single else cast("list[Any]", result or []),
            node.meta.get("stack_trace") or "",
            tuple(path for path, _ in stack.values()),
        )

    def _graph(self, module: Any) -> FxGraph:
        graph = FxGraph([], [], [])
        for node in module.graph.nodes:
            if node.op == "placeholder":
                graph.inputs.append(node.name)
                self._operands[node] = ValueUse(node.name)
            elif node.op == "get_attr":
                self._operands[node] = self._operand(operator.attrgetter(node.target)(module))
            elif node.op == "output":
                outputs = self._operand(node.args[0])
                graph.outputs = cast("list[Any]", outputs if type(outputs) is list else [outputs])
            elif node.target is operator.getitem:
                self._operands[node] = self._operands[node.args[0]][node.args[1]]
            else:
                graph.nodes.append(self._call(node))
        return graph
