"""What makes a pass of your own short.

`_builder` builds operators, whose arguments `_onnx_arguments` and `_torch_arguments` bind to a
schema. `_definitions` declares operators, and `_rewrites` matches chains and inlines regions.
"""

from ._builder import OperatorBuilder
from ._definitions import define_operator
from ._rewrites import inline_region, match_chain

__all__ = ["OperatorBuilder", "define_operator", "inline_region", "match_chain"]
