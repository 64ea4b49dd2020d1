"""What a function records of its source: the entries in its square brackets, and its format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import TYPE_CHECKING, Any, TypedDict, cast

from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.utils.exceptions import VerifyException

from ..diagnostics import did_you_mean
from .literals import Tagged
from .origins import name_of

if TYPE_CHECKING:
    from typing_extensions import ReadOnly

    from .control_ops import FuncOp
    from .operator_op import OperatorOp

MODEL_FACTS = "nn.onnx"
"""The module attribute that holds the IR version, the opset imports and the model's metadata."""

_TorchMethod = TypedDict("_TorchMethod", {"class": "ReadOnly[str]"}, total=False)
"""`class`, a keyword in Python, is the qualified name of the class that a method belongs to."""


class FunctionInfo(_TorchMethod, total=False):
    """The known keys of `FuncOp.info`. Any may be absent, and a file may have others."""

    inputs: ReadOnly[Sequence[str]]
    """The name of each argument, with a method's `self`."""
    outputs: ReadOnly[Sequence[str]]
    """The name of each result. An ONNX graph and a frozen method have them."""
    defaults: ReadOnly[Mapping[str, Any]]
    """The value of each input that a caller may leave out, by name."""

    # TorchScript
    method: ReadOnly[str]
    """The name of a method in its `class`."""
    returns: ReadOnly[Attribute]
    """The result type that the source declares, which may be wider than that of the value."""
    state: ReadOnly[Sequence[str]]
    """The attributes that a frozen method changes, by path: its last inputs and last results."""
    initial: ReadOnly[Mapping[str, Any]]
    """The value of each path in `state` before the first call."""

    # `torch.export`
    layouts: ReadOnly[Mapping[str, Any]]
    """For each input with lists or dicts in it, such containers with a type for each item."""
    strided_samples: ReadOnly[Sequence[str]]
    """The inputs that were not contiguous when the graph recorded strides as constants."""
    size_ranges: ReadOnly[Mapping[str, Sequence[int | None]]]
    """The least and the greatest value of each named size of the inputs; None for no bound."""
    derived_sizes: ReadOnly[Mapping[str, Sequence[Any]]]
    """For a size such as `"2*s0 + 1"`, the name, the factor and the offset that it is made of."""

    # ONNX
    output_types: ReadOnly[Sequence[Attribute]]
    """The type that the main graph declares for each result."""
    stated_sizes: ReadOnly[Sequence[str]]
    """The names of sizes that one input has twice, and that the user has stated to be equal."""
    state_inputs: ReadOnly[Mapping[str, Any]]
    """The inputs of an export that hold a module's state, each with its first value."""
    renamed: ReadOnly[Mapping[str, str]]
    """For each input and output that the user named, the name that the export would have given."""
    notes: ReadOnly[Sequence[Any]]
    """Doc strings, metadata and other fields that are only written back, as (key, text) pairs."""

    # A local function of ONNX, which is identified by its domain, name and overload.
    domain: ReadOnly[str]
    name: ReadOnly[str]
    overload: ReadOnly[str]
    opsets: ReadOnly[Mapping[str, int]]
    """The version of each domain that the function imports."""
    attributes: ReadOnly[Mapping[str, Any]]
    """The attributes that a call may set, each with its default or None."""


_Test = Callable[[Any], bool]


def _of(kind: type) -> _Test:
    return lambda value: isinstance(value, kind)


def _list_of(fits: _Test) -> _Test:
    return lambda value: isinstance(value, list | tuple) and all(map(fits, cast(Any, value)))


def _dict_of(fits: _Test) -> _Test:
    def test(value: Any) -> bool:
        return all(isinstance(key, str) and fits(item) for key, item in value.items())

    return lambda value: isinstance(value, Mapping) and test(value)


def _items_of(*kinds: type | UnionType) -> _Test:
    def test(items: Any) -> bool:
        return len(items) == len(kinds) and all(map(isinstance, items, kinds))

    return lambda value: isinstance(value, list | tuple) and test(value)


def _is_layout(value: Any) -> bool:
    parts: Any = cast(Any, value).values() if isinstance(value, Mapping) else value
    is_container = isinstance(value, list | tuple | Mapping)
    return all(map(_is_layout, parts)) if is_container else isinstance(value, TypeAttribute)


_FORMS: dict[str, tuple[str, _Test]] = {
    **dict.fromkeys(("class", "method", "domain", "name", "overload"), ("a string", _of(str))),
    **dict.fromkeys(
        ("inputs", "outputs", "state", "stated_sizes", "strided_samples"),
        ("a list of names", _list_of(_of(str))),
    ),
    **dict.fromkeys(
        ("defaults", "initial", "attributes", "state_inputs"),
        ("a dict of values by name", _dict_of(_of(object))),
    ),
    "renamed": ("a dict of names by name", _dict_of(_of(str))),
    "layouts": ("a dict of nested types by name", _dict_of(_is_layout)),
    "size_ranges": ("a dict of pairs of bounds", _dict_of(_items_of(int | None, int | None))),
    "derived_sizes": ("a dict of (name, factor, offset)", _dict_of(_items_of(str, int, int))),
    "returns": ("a type", _of(TypeAttribute)),
    "output_types": ("a list of types", _list_of(_of(TypeAttribute))),
    "notes": ("a list of pairs of strings", _list_of(_items_of(str, str))),
    "opsets": ("a dict of versions by domain", _dict_of(_of(int))),
}
_LIKENESS_OF_A_SLIP = 0.8


def verify_info(function: FuncOp) -> None:
    """A key that is not known is the user's own, unless it is nearly a known one."""
    info = cast("Mapping[str, Any]", function.info)
    for key, value in info.items():
        if key in _FORMS:
            form, fits = _FORMS[key]
            if not fits(value):
                raise VerifyException(f"the entry {key!r} must be {form}")
        elif hint := did_you_mean(key, _FORMS.keys() - info.keys(), _LIKENESS_OF_A_SLIP):
            raise VerifyException(f"a function has no entry {key!r}{hint}")
    _verify_counts(function, info)
    for name, count in Counter[str](info.get("inputs", ())).items():
        if count > 1:
            raise VerifyException(f"the entry 'inputs' has {name!r} {count} times")
    for key, among in (("defaults", "inputs"), ("state", "inputs"), ("initial", "state")):
        known = set(info.get(among, ()))
        names: Sequence[str] = info.get(key, ()) if among in info else ()
        for name in names:
            if name not in known:
                hint = did_you_mean(name, known)
                raise VerifyException(
                    f"{name!r} is in the entry {key!r}, but not in {among!r}{hint}"
                )


def _verify_counts(function: FuncOp, info: Mapping[str, Any]) -> None:
    """A pass may change the signature of a model and leave its lists, which are then ignored."""
    module = function.parent_op()
    is_of_model = "class" in info or (module is not None and MODEL_FACTS in module.attributes)
    if is_of_model and "state" not in info:
        return
    arguments, results = len(function.block.args), len(function.return_op.operands)
    for key, count, what in (
        ("inputs", arguments, "argument"),
        ("outputs", results, "result"),
        ("output_types", results, "result"),
    ):
        if key not in info or (listed := len(info[key])) == count:
            continue
        # `fix-inplace{inputs=return}` adds results without names to a frozen method.
        if not (key == "outputs" and listed < count and not is_onnx(function)):
            message = f"the entry {key!r} has {listed} item(s), but there are {count} {what}(s)"
            raise VerifyException(message)


def input_names(function: FuncOp) -> Sequence[str]:
    """The entry `inputs`; or the arguments' own names, if it is absent or was left behind."""
    names, arguments = function.info.get("inputs", ()), function.block.args
    return names if len(names) == len(arguments) else list(map(name_of, arguments))


def is_onnx_function(function: FuncOp) -> bool:
    """Whether this is a local function of ONNX. It takes any shapes, whatever it declares."""
    return "domain" in function.info


def takes_any_dtypes(function: FuncOp) -> bool:
    """Whether this is a local function in a model. onnxruntime ignores the types it declares."""
    module = function.parent_op()
    return is_onnx_function(function) and module is not None and MODEL_FACTS in module.attributes


def is_reference(value: Any) -> bool:
    return type(value) is Tagged and value.tag == "ref"


def bound_attributes(attrs: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`attrs` with the `given` values for references. A reference that has none is dropped."""
    bound = {k: given.get(v.value[0]) if is_reference(v) else v for k, v in attrs.items()}
    return {name: value for name, value in bound.items() if value is not None}


def is_onnx(function: Operation) -> bool:
    """Whether a function is ONNX rather than TorchScript.

    Its first operator tells. If it has none, it is ONNX if its module records an ONNX model.
    """
    for op in function.walk():
        if op.name == "nn.op":
            return cast("OperatorOp", op).opset is not None
    module = function.parent_op()
    return module is not None and MODEL_FACTS in module.attributes
