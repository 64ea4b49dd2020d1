"""The types and contents of values, propagated forwards through branches and loops."""

from .contents import UNKNOWN, Dims, Size
from .flow import Facts

__all__ = ["UNKNOWN", "Dims", "Facts", "Size"]
