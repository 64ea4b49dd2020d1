"""The operators that wrap another, so that it has no side effect in the graph."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from ...dialects.schemas import Schema
from ._builder import BodyBuilder
from ._operators import bound, call, call_by_schema, call_unknown, kind_of, own_schema, schema_of

Results = Sequence[Any]


def _with_effects(b: BodyBuilder, results: Results, arguments: list[Any], keywords: Any) -> Results:
    """The token is dropped: the order of the ops says as much."""
    _, target, *operands = arguments
    schema = own_schema(target)
    if schema is None:  # PyTorch's own schema would not say that the call must stay.
        return [None, *call_unknown(b, kind_of(target), operands, keywords, results[1:])]
    return [None, *call(b, target, operands, keywords, results[1:])]


def _copies(b: BodyBuilder, given: Any) -> Any:
    if isinstance(given, list):
        return [_copies(b, item) for item in cast("list[Any]", given)]
    return given and b.op("aten::clone", given)


def _on_copies(b: BodyBuilder, schema: Schema, keywords: dict[str, Any]) -> list[Any]:
    """Put a copy of each written operand in `keywords`, and give the copies."""
    names = [schema.arguments[index].name for index in schema.writes]
    keywords.update({name: _copies(b, keywords[name]) for name in names})
    return [keywords[name] for name in names]


def _view(b: BodyBuilder, prefix: str, keywords: dict[str, Any], bases: Sequence[Any]) -> Any:
    def take(*names: str) -> list[Any]:
        return [keywords.pop(f"{prefix}_{name}") for name in names]

    if f"{prefix}_length" in keywords:
        (length,) = take("length")
        if length is None:
            return None
        return [_view(b, f"{prefix}_{index}", keywords, bases) for index in range(length)]
    (index,) = take("base_index")
    if index is None:
        return None
    if f"{prefix}_storage_offset" in keywords:
        operands = [bases[index], *take("size", "stride", "storage_offset")]
        return call(b, "torch.ops.aten.as_strided.default", operands, {}, [])[0]
    if f"{prefix}_slice_dim" in keywords:
        return b.op("aten::slice", bases[index], *take("slice_dim", "slice_start", "slice_end"))
    keywords.pop(f"{prefix}_alias", None)
    return bases[index]


def _on_views_of_copies(b: BodyBuilder, schema: Schema, keywords: dict[str, Any]) -> list[Any]:
    """Like `_on_copies`, where the keywords describe each written operand as a view of a base."""
    bases = _copies(b, keywords.pop("_all_bases"))
    for name in (schema.arguments[index].name for index in schema.writes):
        keywords[name] = _view(b, f"_{name}", keywords, bases)
    return bases


def _functionalized(name: str, copy: Callable[..., list[Any]]) -> Callable[..., Results]:
    def read(b: BodyBuilder, results: Results, arguments: list[Any], keywords: Any) -> Results:
        (target,) = arguments
        if (schema := schema_of(target)) is None:  # Only that says what the operator writes.
            kind = f"higher_order::{name}"
            return call_unknown(b, kind, [], keywords, results, operator=kind_of(target))
        copies = copy(b, schema, keywords)
        returned = call_by_schema(b, schema, bound(schema, [], keywords), results)
        return [*(returned or [None]), *copies]

    return read


WITH_OPERATORS: dict[str, Callable[..., Results]] = {
    "with_effects": _with_effects,
    "auto_functionalized": _functionalized("auto_functionalized", _on_copies),
    "auto_functionalized_v2": _functionalized("auto_functionalized_v2", _on_views_of_copies),
}
