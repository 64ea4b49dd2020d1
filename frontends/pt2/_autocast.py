"""Spells out the casts that `torch.autocast` makes, which show only in the recorded dtypes."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.ir import SSAValue

from ...dialects.core.dtypes import DTYPES, HALVES
from ...dialects.schemas import Schema
from ...dialects.schemas.kinds import NARROWED_BY_AUTOCAST
from ._builder import BodyBuilder
from .program import Unsupported


def _cast(b: BodyBuilder, given: Any, sources: Sequence[str], dtype: str) -> Any:
    if isinstance(given, list):
        return [_cast(b, item, sources, dtype) for item in cast("list[Any]", given)]
    found = b.recorded_dtypes.get(cast(SSAValue, given))
    is_cast = found in sources and found != dtype
    return b.op("aten::to", given, DTYPES[dtype].torch_code) if is_cast else given


def autocast(b: BodyBuilder, schema: Schema, given: list[Any], results: Sequence[Any]) -> list[Any]:
    """The operands with which the operator gives its recorded dtype while autocast is off."""
    dtype = getattr(getattr(results[0], "type", None), "dtype", None) if results else None
    if schema.writes or schema.is_view or dtype not in ("f32", *HALVES):
        return given
    if dtype == "f32" or schema.kind in NARROWED_BY_AUTOCAST:
        return _cast(b, given, ("f32", *HALVES), dtype)
    items = (x for each in given for x in cast("list[Any]", each if type(each) is list else [each]))
    is_stated = "dtype" in schema.position and given[schema.position["dtype"]] is not None
    if not is_stated and dtype not in map(b.recorded_dtypes.get, items):
        cause = f"the casts that autocast makes inside {schema.kind} are not known"
        raise Unsupported(f"{cause}; decompose the program with run_decompositions()")
    return given
