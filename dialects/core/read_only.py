"""The entries of an op as its users see them. Many ops share one set, so none may change it."""

from collections.abc import Mapping
from typing import Any, NoReturn, cast


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "attributes are shared between ops, and cannot be changed in place: assign new ones, as in "
        "op.attrs = {**op.attrs, 'axis': 1}, or to function.info"
    )


class ReadOnlyList(list[Any]):
    """A copy of it is a plain list."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class ReadOnlyDict(dict[str, Any]):
    """A copy of it is a plain dict."""

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def read_only(entries: Mapping[str, Any]) -> ReadOnlyDict:
    return ReadOnlyDict({k: ReadOnlyList(v) if type(v) is list else v for k, v in entries.items()})  # pyright: ignore


def plain_entries(entries: Mapping[str, Any]) -> dict[str, Any]:
    """A copy to store, which shares no list with whoever gave the entries."""
    return {
        name: list(cast("list[Any]", value)) if isinstance(value, list) else value
        for name, value in entries.items()
    }
