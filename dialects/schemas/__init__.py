"""PyTorch's operator schemas, as data: what each overload takes, returns, writes and aliases."""

from .catalog import register_schema
from .schema import Schema

__all__ = ["Schema", "register_schema"]
