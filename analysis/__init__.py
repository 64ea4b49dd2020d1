"""Read-only facts about a graph."""

from ._aliases import Aliases
from ._dominance import Dominance

__all__ = ["Aliases", "Dominance"]
