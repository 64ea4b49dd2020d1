"""The fixed sizes that change, as symbols in the arithmetic of `analysis.facts.sizes`."""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.ir import Attribute

from ...analysis.facts import sizes
from ...analysis.facts.lattice import map_sizes
from ...dialects.core import types
from ...dialects.core.types import Dim
from ...dialects.nn import TensorType


def exact_quotient(whole: Dim, part: Dim) -> Dim:
    """None unless `part` divides `whole`, whatever the names stand for."""
    quotient = sizes.floor_divide(whole, part)
    return quotient if quotient is not None and sizes.multiply(quotient, part) == whole else None


class Changes:
    """Axes that had the same size, and get the same, share a symbol."""

    def __init__(self, old_types: Sequence[Attribute], new_types: Sequence[Attribute]) -> None:
        self.old: dict[str, int] = {}
        self.new: dict[str, Dim] = {}
        self.places: dict[str, tuple[int, int]] = {}
        """An argument and an axis that have each symbol."""
        self.batches: set[str] = set()
        """The symbols that count samples, which a model is expected to keep apart."""
        self.only_narrows = True
        """Whether no fixed size changes, not even a 0, which gets no symbol."""
        self._types = [self._symbolic(*entry) for entry in enumerate(zip(old_types, new_types))]
        self._numbers = {name: size for name, size in self.new.items() if type(size) is int}

    def _symbolic(self, position: int, pair: tuple[Attribute, Attribute]) -> Attribute:
        old, new = pair
        if not (isinstance(old, TensorType) and isinstance(new, TensorType) and old.shape):
            return new
        shape = list(new.shape or ())
        for axis, (was, now) in enumerate(zip(old.shape, shape)):
            if type(was) is not int or was < 0 or was == now:
                continue
            self.only_narrows = False
            if was:
                symbol = shape[axis] = f"\1size {was} to {now}"
                self.old[symbol], self.new[symbol] = was, now
                self.places.setdefault(symbol, (position, axis))
                if was == 1 or (axis == 0 and len(shape) > 1):
                    self.batches.add(symbol)
        return types.tensor(new.dtype, tuple(shape))

    def input_types(self, values: Mapping[str, Dim]) -> list[Attribute]:
        """The new types of the arguments, with these values for symbols."""
        return [map_sizes(t, lambda dim: sizes.substitute(dim, values)) for t in self._types]

    def symbols_in(self, dim: Dim) -> set[str]:
        return sizes.names_in(dim) & self.old.keys()

    def touches(self, dim: Dim) -> bool:
        return isinstance(dim, str) and bool(self.symbols_in(dim))

    def batch_axes(self, shape: Iterable[Dim] | None) -> list[int]:
        return [axis for axis, dim in enumerate(shape or ()) if sizes.names_in(dim) & self.batches]

    def before(self, dim: Dim) -> Dim:
        return sizes.substitute(dim, self.old)

    def after(self, dim: Dim) -> Dim:
        """A symbol that becomes a name stays a symbol."""
        return sizes.substitute(dim, self._numbers)

    def describe(self, dim: Dim) -> str:
        """Such as `a size that changes from 1 to 4`."""
        old, new = self.before(dim), sizes.substitute(dim, self.new)
        if old is None or sizes.is_invented(old):
            return "a size that changes"
        return f"a size that changes from {old} to {'any' if new is None else new}"
