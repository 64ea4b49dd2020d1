"""Domains, operator kinds and the module's record of its model."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote

from xdsl.dialects.builtin import ModuleOp

from ...core.function_info import MODEL_FACTS
from ...core.literals import LiteralAttr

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
