"""Read-only facts about a graph.

`dominance` orders ops and says where a value is in scope, and `call_graph` which function calls
which. `aliases` finds what may share storage and what writes it. `facts` infers types, shapes and
constants, and `inferred_types` is its public view. `verification` runs xDSL's verifier and locates
its errors.
"""

from .aliases.graph import Aliases
from .dominance import Dominance, LiveOrder
from .facts import sizes
from .inferred_types import Types, type_rule

__all__ = ["Aliases", "Dominance", "LiveOrder", "Types", "sizes", "type_rule"]
