"""What ops read, write and allocate. xDSL's stock `cse` and `dce` rely on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Set
from enum import IntEnum

from xdsl.ir import Operation
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, get_effects

from .operation import NNOperation
from .types import is_mutable


class Effect(IntEnum):
    """What an op itself does, its regions aside. Each level allows fewer rewrites."""

    PURE = 0
    """May be merged, moved and erased."""
    READ = 1
    """Reads something that can be written: may be erased, and merged if no write is between."""
    ALLOCATE = 2
    """Makes something that has an identity: may be erased, never merged."""
    WRITE = 3
    """Writes, draws random numbers, prints or raises."""
    UNKNOWN = 4


class EffectfulOperation(NNOperation, ABC):
    """An `nn` op that states its own `Effect`."""

    @property
    @abstractmethod
    def effect(self) -> Effect: ...

    def effect_of_types(self) -> Effect:
        """The effect of an op that does nothing but compute its results."""
        for result in self.results:
            if is_mutable(result.type):
                return Effect.ALLOCATE
        for operand in self.operands:
            if is_mutable(operand.type):
                return Effect.READ
        return Effect.PURE


def effect_of(op: Operation) -> Effect:
    """The effect of any op, from any dialect. For an `nn` op, its regions do not count."""
    effect: Effect | None = getattr(op, "effect", None)
    if type(effect) is Effect:
        return effect
    effects = get_effects(op)
    return Effect.PURE if effects is not None and not effects else Effect.UNKNOWN


_READ = EffectInstance(MemoryEffectKind.READ)
_WRITE = EffectInstance(MemoryEffectKind.WRITE)


class DeclaredEffects(MemoryEffect):
    """Tells xDSL the `effect` of an op and of the ops in it."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        found: set[EffectInstance] = set()
        pending = [op]
        while pending:
            current = pending.pop()
            effect = effect_of(current)
            if effect is Effect.UNKNOWN:
                return None
            if effect is not Effect.PURE:
                found.add(_WRITE if effect is Effect.WRITE else _READ)
            if effect is Effect.ALLOCATE:
                found.update(EffectInstance(MemoryEffectKind.ALLOC, r) for r in current.results)
            pending += [o for region in current.regions for b in region.blocks for o in b.ops]
        return found
