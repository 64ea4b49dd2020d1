"""Operator schemas, as data: what each operator takes, returns, writes and aliases.

`schema` parses one, and `catalog` finds it in the generated `torch_schemas.txt` or among those that
users register. `matching` says whether operands fit an overload, and `corrections` holds what
PyTorch's schemas leave out or get wrong. `onnx_schema` and `onnx_catalog` do the same for ONNX,
with `onnx_schemas.txt`. `kinds` has the sets of operators that passes share.
"""

from .catalog import find_schema, register_schema
from .schema import Schema

__all__ = ["Schema", "find_schema", "register_schema"]
