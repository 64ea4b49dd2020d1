"""PyTorch's operator schemas, as data: what each overload takes, returns, writes and aliases.

`schema` parses one, and `catalog` finds it in the generated `torch_schemas.txt` or among those that
users register. `matching` says whether operands fit an overload, and `corrections` holds what
PyTorch's schemas leave out or get wrong. `kinds` has the sets of operators that passes share.
"""

from .catalog import register_schema
from .schema import Schema

__all__ = ["Schema", "register_schema"]
