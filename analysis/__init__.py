"""Read-only facts about a graph."""

from .aliases.graph import Aliases
from .dominance import Dominance

__all__ = ["Aliases", "Dominance"]
