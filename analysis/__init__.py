"""Read-only facts about a graph."""

from ._dominance import Dominance

__all__ = ["Dominance"]
