"""Which names in the types of a model's inputs say that two sizes are equal."""

import re
from collections import Counter

from xdsl.ir import Attribute

from ....dialects.core import types
from ....dialects.core.function_info import is_onnx
from ....dialects.nn import FuncOp

_PLACEHOLDER = re.compile(
    r"[\W\d_]*(none|null|nil|nan|n/a|any|auto|dyn|dynamic|unk|unknown|undefined|unspecified|var"
    r"|variable)(.?(dim|dimension|axis|axes|size|shape))?[\W_]*|[\W\d_]*",
    re.IGNORECASE,
)


def is_placeholder(name: str) -> bool:
    """Whether a name only says that a size varies, as `None`, `dynamic`, `-1` and `*` do."""
    return _PLACEHOLDER.fullmatch(name) is not None


def size_names(declared: Attribute) -> list[str]:
    """Each occurrence of a named size in a type."""
    if isinstance(declared, types.CompositeType):
        return [name for element in declared.elements for name in size_names(element)]
    return [dim for dim in getattr(declared, "shape", None) or () if isinstance(dim, str)]


def repeated_names(declared: Attribute) -> set[str]:
    """The names that one input has more than once. A sequence has its item's names many times."""
    held = declared.element if type(declared) is types.OptionalType else declared
    counts = Counter(size_names(declared))
    return {name for name, n in counts.items() if n > 1 or type(held) is types.SequenceType}


def binding_names(func: FuncOp) -> frozenset[str]:
    """The names that stand for one size wherever the inputs of `func` have them.

    Any other name is as good as none. Exporters write one name for all the dynamic axes of an
    image, so in ONNX a name that one input has twice counts only if the user has stated it.
    """
    inputs = func.block.arg_types
    names = {name for type in inputs for name in size_names(type) if not is_placeholder(name)}
    doubted = {name for type in inputs for name in repeated_names(type)}
    if doubted and is_onnx(func):
        names -= doubted.difference(func.info.get("stated_sizes", ()))
    return frozenset(names)
