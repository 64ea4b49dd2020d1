"""Which units take float16, given those that must not."""

from collections.abc import Callable, Collection, Iterable, Iterator

from ...dialects.nn import is_operator
from ._operators import QUANTIZING
from ._units import Unit, Units, is_stored


def _closure(start: Iterable[Unit], neighbours: Callable[[Unit], Iterable[Unit]]) -> set[Unit]:
    found = set(start)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


def _tied(units: Units, unit: Unit) -> Iterator[Unit | None]:
    """The units that share a sequence or an optional with this one. None is anything else."""
    for use in unit.inputs:
        if units.is_container(use.value):
            yield units.maker.get(use.value)
    for value in filter(units.is_container, unit.outputs):
        yield from units.takers(value)


def _is_quantized(unit: Unit) -> bool:
    users = (use.operation for value in unit.outputs for use in value.uses)
    neighbours = (*(use.value.owner for use in unit.inputs), *users)
    return any(is_operator(op, *QUANTIZING) for op in neighbours)


def half_units(units: Units, pinned: Collection[Unit]) -> set[Unit]:
    """A unit that computes takes float16. One that only moves data does if it is given that."""

    def must_stay(unit: Unit) -> bool:
        is_exposed = None in _tied(units, unit)
        return unit in pinned or not unit.can_narrow or is_exposed or _is_quantized(unit)

    def starts_half(unit: Unit) -> bool:
        values = [use.value for use in unit.inputs]
        moves_weights = bool(values and unit.outputs) and all(map(is_stored, values))
        return not unit.only_moves or moves_weights

    def followers(unit: Unit) -> Iterator[Unit]:
        takers = (taker for value in unit.outputs for taker in units.takers(value))
        return (u for u in (*takers, *_tied(units, unit)) if u is not None and u not in kept)

    kept = _closure(filter(must_stay, units.all), lambda unit: filter(None, _tied(units, unit)))
    return _closure((u for u in units.all if u not in kept and starts_half(u)), followers)
