"""PyTorch's operator schemas, as data: what each overload takes, returns, writes and aliases."""

from ._schema import Schema
from ._table import register_schema

__all__ = ["Schema", "register_schema"]
