"""Decodes the JSON of an archive's graphs. A union is an object with one key, its tag."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...dialects.core import types
from ...dialects.core.dtypes import DTYPES
from ...dialects.core.limits import MAX_DEPTH
from ._size_text import parse_size
from .program import Device, FxGraph, FxNode, Unsupported, Value, ValueUse, is_contiguous

_T = TypeVar("_T")

# The schema numbers these in its own way.
_DTYPES = {
    **dict(enumerate("u8 i8 i16 i32 i64 f16 f32 f64 c32 c64 c128 bool bf16".split(), 1)),  # noqa: SIM905
    **dict(enumerate("u16 f8e4m3fn f8e5m2 f8e4m3fnuz f8e5m2fnuz f8e8m0 u32 u64".split(), 28)),  # noqa: SIM905
}
_LAYOUTS = {7: 0, 1: 1, 2: 2, 6: 3, 3: 4, 4: 5, 5: 6}
_MEMORY_FORMATS = {1: 0, 4: 1, 2: 2, 3: 3}
_STRIDED = 7
_KEYWORD = 2
_NUMBERS = {"as_sym_int": types.INT, "as_sym_float": types.FLOAT, "as_sym_bool": types.BOOL}


def _expected(kind: type[_T], value: Any) -> _T:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {value!r:.40}")
    return value


def text(value: Any) -> str:
    if not _expected(str, value).isascii():
        value.encode()  # JSON can spell half of a character.
    return value


def integer(value: Any) -> int:
    if not -(2**63) <= _expected(int, value) < 2**63:
        raise ValueError("an integer does not fit in 64 bits")
    return value


def _truth(value: Any) -> bool:
    return _expected(bool, value)


def variant(union: Any) -> tuple[str, Any]:
    if union.__class__ is not dict or len(union) != 1:
        raise ValueError("expected an object with one key")
    return next(iter(union.items()))


def dtype_of(code: Any) -> str:
    if code not in _DTYPES:
        raise Unsupported(f"the dtype with code {code!r:.40} is not supported")
    return _DTYPES[code]


def device_of(device: Any) -> str:
    index = device.get("index")
    return text(device["type"]) + ("" if index is None else f":{integer(index)}")


def require_dense(meta: Any, name: str) -> None:
    if meta["layout"] != _STRIDED:
        raise Unsupported(f"{name!r} is a sparse tensor, which is not supported")


def _size(size: Any) -> types.Dim:
    tag, content = variant(size)
    return integer(content) if tag == "as_int" else parse_size(text(content["expr_str"]))


def _each(decode: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda items: list(map(decode, items))


def _tensor(argument: Any) -> ValueUse:
    return ValueUse(text(argument["name"]))


def _refuse_object(argument: Any) -> None:
    raise Unsupported(f"the object {argument['name']!r} is pickled, and pickles are not read")


def operand(argument: Any) -> Any:
    tag, content = variant(argument)
    if tag not in _OPERANDS:
        raise Unsupported(f"an argument of the kind {tag!r:.40} is not supported")
    return _OPERANDS[tag](content)


_OPERANDS: dict[str, Callable[[Any], Any]] = {
    "as_none": lambda _: None,
    "as_tensor": _tensor,
    "as_name": lambda name: ValueUse(text(name)),
    "as_int": integer,
    "as_float": float,  # An infinity is spelled as text.
    "as_bool": _truth,
    "as_string": text,
    "as_operator": text,
    "as_complex": lambda parts: complex(float(parts["real"]), float(parts["imag"])),
    "as_scalar_type": lambda code: DTYPES[dtype_of(code)].torch_code,
    "as_memory_format": _MEMORY_FORMATS.__getitem__,
    "as_layout": _LAYOUTS.__getitem__,
    "as_device": lambda device: Device(device_of(device)),
    "as_custom_obj": _refuse_object,
    "as_string_to_argument": lambda entries: {text(k): operand(v) for k, v in entries.items()},
    **dict.fromkeys((*_NUMBERS, "as_optional_tensor"), operand),
    **dict.fromkeys((f"{tag}s" for tag in (*_NUMBERS, "as_optional_tensor")), _each(operand)),
    "as_tensors": _each(_tensor),
    "as_ints": _each(integer),
    "as_floats": _each(float),
    "as_bools": _each(_truth),
    "as_strings": _each(text),
    "as_nested_tensors": _each(_each(_tensor)),
    "as_int_lists": _each(_each(integer)),
    "as_float_lists": _each(_each(float)),
}


def input_value(argument: Any, graph: Any) -> Value:
    """An input of the model, with its sizes."""
    tag, name = variant(argument)[0], operand(argument).name
    if tag in _NUMBERS:
        return Value(name, _NUMBERS[tag])
    meta = graph["tensor_values"][name]
    require_dense(meta, name)
    shape = tuple(map(_size, meta["sizes"]))
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ValueError(f"{name!r} has a negative size")
    return Value(name, types.ref(dtype_of(meta["dtype"]), shape))


def _hint(size: Any) -> int:
    """The size in the sample; 1, which fits any stride, if that is not recorded."""
    tag, content = variant(size)
    if tag == "as_int":
        return integer(content)
    return integer(content["hint"]["as_int"]) if content.get("hint") else 1


def was_strided(name: str, graph: Any) -> bool:
    meta = graph["tensor_values"].get(name, {"sizes": (), "strides": ()})
    return not is_contiguous(*(tuple(map(_hint, meta[key])) for key in ("sizes", "strides")))


def _result(argument: Any, graph: Any) -> Any:
    def tensor(use: ValueUse) -> Value:
        return Value(use.name, types.ref(dtype_of(graph["tensor_values"][use.name]["dtype"])))

    tag, found = variant(argument)[0], operand(argument)
    if tag == "as_tensors":
        return list(map(tensor, found))
    if not isinstance(found, ValueUse):
        return None
    return Value(found.name, _NUMBERS[tag]) if tag in _NUMBERS else tensor(found)


def _module_paths(stack: str) -> tuple[str, ...]:
    """Each entry is `key,path,class`."""
    entries = (entry.split(",") for entry in stack.split(";"))
    return tuple(parts[1] for parts in entries if len(parts) == 3)


def _node(node: Any, graph: Any, depth: int) -> FxNode:
    arguments: list[Any] = []
    keywords: dict[str, Any] = {}
    for named in node["inputs"]:
        tag, content = variant(named["arg"])
        value = _graph(content["graph"], depth + 1) if tag == "as_graph" else operand(named["arg"])
        if integer(named["kind"]) == _KEYWORD:
            keywords[text(named["name"])] = value
        else:
            arguments.append(value)
    metadata = node["metadata"]
    return FxNode(
        text(node.get("name") or ""),
        text(node["target"]),
        arguments,
        keywords,
        [_result(output, graph) for output in node["outputs"]],
        text(metadata.get("stack_trace", "")),
        _module_paths(text(metadata.get("nn_module_stack", ""))),
    )


def nodes_of(graph: Any, depth: int = 0) -> list[FxNode]:
    if depth > MAX_DEPTH:
        raise Unsupported(f"graphs nest more than {MAX_DEPTH} deep")
    return [_node(node, graph, depth) for node in graph["nodes"]]


def _graph(graph: Any, depth: int) -> FxGraph:
    names = [getattr(operand(given), "name", "") for given in graph["inputs"]]
    return FxGraph(names, nodes_of(graph, depth), list(map(operand, graph["outputs"])))
