"""What a function records of its source: the entries in its square brackets, and its format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, cast

from xdsl.ir import Attribute, Operation

from .literals import Tagged

if TYPE_CHECKING:
    from typing_extensions import ReadOnly

    from .control_ops import FuncOp
    from .operator_op import OperatorOp

MODEL_FACTS = "nn.onnx"
"""The module attribute that holds the IR version, the opset imports and the model's metadata."""

_TorchMethod = TypedDict("_TorchMethod", {"class": "ReadOnly[str]"}, total=False)
"""`class`, a keyword in Python, is the qualified name of the class that a method belongs to."""


class FunctionInfo(_TorchMethod, total=False):
    """The known keys of `FuncOp.info`. Any may be absent, and a file may have others.

    Nothing verifies them, since files that are already written must keep loading.
    """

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

    # ONNX
    output_types: ReadOnly[Sequence[Attribute]]
    """The type that the main graph declares for each result."""
    stated_sizes: ReadOnly[Sequence[str]]
    """The names of sizes that one input has twice, and that the user has stated to be equal."""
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


def is_onnx_function(function: FuncOp) -> bool:
    """Whether this is a local function of ONNX. It takes any shapes, whatever it declares."""
    return "domain" in function.info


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
