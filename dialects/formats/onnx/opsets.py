"""Domains, operator kinds and the module's record of its model."""

from collections.abc import Mapping
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import unquote

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ...core.function_info import MODEL_FACTS
from ...core.literals import LiteralAttr

if TYPE_CHECKING:
    from ...core.operator_op import OperatorOp

DEFAULT_OPSET = 18
"""For a model that states none."""

OUTPUT_TYPES, OUTPUT_NAMES = "nn.output_types", "nn.output_names"
"""What the subgraph of an `nn.op` declares, as attributes of its `nn.yield`.

A runtime may need the types. Only a custom operator can depend on the names.
"""

# The last opset that came with each IR version.
_LAST_OPSETS = {7: 14, 8: 18, 9: 20, 10: 22, 11: 23, 12: 24, 13: 27}


def ir_version_for(opset: int) -> int:
    return next((version for version, last in _LAST_OPSETS.items() if opset <= last), 14)


def is_standard(domain: str) -> bool:
    return not domain or domain.startswith("ai.onnx.")


def model_facts(module: ModuleOp) -> Mapping[str, Any]:
    facts = module.attributes.get(MODEL_FACTS)
    return facts.data if isinstance(facts, LiteralAttr) else {}


def declared_opsets(module: ModuleOp) -> Mapping[str, int]:
    """The version of each domain that the model imports; "" is the default domain."""
    return model_facts(module).get("opsets", {})


def kind_of(domain: str, op_type: str) -> str:
    # A custom domain that is called "onnx" must not be mistaken for the default one.
    escaped = "%6Fnnx" if domain == "onnx" else domain.replace("%", "%25").replace(":", "%3A")
    return f"{escaped or 'onnx'}::{op_type}"


@cache
def split_kind(kind: str) -> tuple[str, str]:
    """The domain and the operator type."""
    domain, _, op_type = kind.partition("::")
    return "" if domain == "onnx" else unquote(domain), op_type


def opset_in(scope: Operation | Block, domain: str, near: Operation | None = None) -> int | None:
    """The version of a domain for a new op in a function, or a loose block; None if nothing tells.

    It is that which the function or the model imports, or else which `near` or another op uses.
    """
    module = scope.get_toplevel_object()
    imports = declared_opsets(module) if isinstance(module, ModuleOp) else dict[str, int]()
    own: Mapping[str, int] = getattr(scope, "info", {}).get("opsets", {})
    if domain in own or domain in imports:
        return own.get(domain, imports.get(domain))
    is_onnx = isinstance(module, ModuleOp) and bool(model_facts(module))
    for op in () if imports else chain([near] if near else [], scope.walk()):
        if op.name == "nn.op":
            op = cast("OperatorOp", op)
            if op.opset is None or split_kind(op.kind)[0] == domain:
                return op.opset
            is_onnx = True
    return DEFAULT_OPSET if is_onnx and not domain else None
