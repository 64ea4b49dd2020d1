"""What writes and aliases allow a rewrite to do with a value."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Flag, auto
from functools import cache

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects.core.types import ObjectType, is_mutable
from ...dialects.nn import FuncOp, OperatorOp, SetAttrOp, is_operator
from ...dialects.schemas.kinds import SHAPE_CHANGING_WRITES
from ..facts.lattice import without_shapes
from .classes import AliasClass, reachable
from .graph import Aliases
from .observers import (
    aliased_from,
    computed_from,
    enters_autocast,
    gradient_queries,
    identity_queries,
    layout_observed,
    possible_observers,
    stores,
    switches_mode,
)


def reshapes(op: Operation) -> bool:
    """Whether a write can change the shape of a tensor, as `unsqueeze_` and `out=` do."""
    schema = op.schema if type(op) is OperatorOp else None
    if schema is None or schema.is_generic or not schema.writes:
        return False
    in_place = schema.writes == (0,) and schema.kind.endswith("_")
    return not in_place or schema.kind in SHAPE_CHANGING_WRITES


class _Use(Flag):
    """What may happen to a value or its aliases."""

    EDITED = auto()
    """The tensor or container itself may be written."""
    WRITTEN = auto()
    """It, or something that it holds, may be written."""
    RESHAPED = auto()
    RETYPED = auto()
    IDENTIFIED = auto()
    """It leaves the function, or is compared by identity."""


_UNUSED = _Use(0)
_ANY_USE = ~_UNUSED
_CHANGED = _ANY_USE & ~_Use.IDENTIFIED
_HELD = _Use.WRITTEN | _Use.RESHAPED | _Use.RETYPED


def _changes(group: AliasClass) -> _Use:
    if group.exposed_by is not None or any(is_operator(w, "aten::set_data") for w in group.writes):
        return _CHANGED
    if not group.writes:
        return _UNUSED
    reshaped = _Use.RESHAPED if any(map(reshapes, group.writes)) else _UNUSED
    return _Use.EDITED | _Use.WRITTEN | reshaped


class Permissions:
    """The aliases of a function, kept true while values are replaced.

    Without a function, every value that can be written is taken to be. Unlike `Aliases`, this
    allows for a caller who passes one tensor twice.
    """

    def __init__(
        self,
        function: FuncOp | None = None,
        ops: Iterable[Operation] = (),
        is_pure: Callable[[Operation], bool] = lambda op: False,
        is_called: bool = False,
    ) -> None:
        """`is_called` says that a function of the module calls this one."""
        self._uses: dict[SSAValue, _Use] = {}
        self._aliases = aliases = None if function is None else Aliases(function, is_pure)
        self._told_apart: set[SSAValue] | None = None
        self._assigned: set[str] | None = None
        self.switches_modes = function is None
        """Whether gradients or autocast may be switched, so that it matters where an op runs."""
        self.autocasts = False
        """Whether the function is seen to switch autocast, which changes the dtypes of results."""
        if function is None or aliases is None:
            return
        ops = list(ops)
        observers = possible_observers(ops)
        if not aliases.exposures:
            self._assigned = {op.attribute_name for op in aliases.writers if type(op) is SetAttrOp}
        self.switches_modes = any(map(switches_mode, observers))
        self.autocasts = self.switches_modes and any(map(enters_autocast, observers))
        self._compared = set(reachable(map(aliases.class_of, identity_queries(observers))))
        arguments = [value for value in function.block.args if is_mutable(value.type)]
        self._outside = set(reachable(map(aliases.class_of, arguments)))
        if any(is_operator(op, "aten::clone") for op in ops):
            # A later call may view what this one leaves in the caller's objects and containers.
            left = (v for into, v in stores(aliases) if aliases.class_of(into) in self._outside)
            self._told_apart = layout_observed(function, is_called) | computed_from(left)
            self._told_apart |= aliased_from(gradient_queries(ops))
        self._outside_changes = _UNUSED
        for group in self._outside:
            if group.exposed_by or not all(type(op) is SetAttrOp for op in group.writes):
                self._outside_changes |= _changes(group)
        self._use_of_class = cache(self._find_use_of_class)
        self._own_changes = cache(self._find_own_changes)

    def _find_own_changes(self, group: AliasClass) -> _Use:
        return _changes(group) | (self._outside_changes if group in self._outside else _UNUSED)

    def _find_use_of_class(self, group: AliasClass) -> _Use:
        use = self._own_changes(group)
        for held in reachable(group.fields.values()):
            use |= self._own_changes(held) & _HELD
        return use | _Use.IDENTIFIED if group.escapes or group in self._compared else use

    def _use(self, value: SSAValue) -> _Use:
        if not is_mutable(value.type):
            return _UNUSED
        if self._aliases is None:
            return _ANY_USE
        use = self._uses.get(value)
        if use is None:
            group = self._aliases.known_class(value)
            use = _UNUSED if group is None else self._use_of_class(group)
            if is_operator(owner := value.owner, "prim::ListConstruct"):
                for item in owner.operands:
                    use |= self._use(item) & _HELD
            self._uses[value] = use
        return use

    def replaced(self, old: SSAValue, new: SSAValue) -> None:
        """Note that `new` takes over the uses of `old`."""
        if self._aliases is not None:
            if use := self._use(old):
                self._uses[new] = self._use(new) | use
            if self._told_apart and old in self._told_apart:
                self._told_apart.add(new)

    def is_edited(self, container: SSAValue) -> bool:
        """Whether items may be added, removed or replaced."""
        return _Use.EDITED in self._use(container)

    def is_written(self, value: SSAValue) -> bool:
        return _Use.WRITTEN in self._use(value)

    def is_reshaped(self, value: SSAValue) -> bool:
        return _Use.RESHAPED in self._use(value)

    def is_private(self, value: SSAValue) -> bool:
        """Whether an equal value that is never written could stand in for this one."""
        return not self._use(value)

    def is_told_apart(self, cloned: SSAValue) -> bool:
        """Whether its layout or its gradient may show that a tensor is a clone."""
        return self._told_apart is None or cloned in self._told_apart

    def is_assigned(self, attribute: str) -> bool:
        """Whether an attribute of this name may be set, on any object."""
        return self._assigned is None or attribute in self._assigned

    def lasting_type(self, value: SSAValue, known: Attribute) -> Attribute:
        """The part of what is known of a new value that no later write can change."""
        if type(known) is ObjectType:  # It has no shapes, and finding its use visits all it holds.
            return known
        use = self._use(value)
        if _Use.RESHAPED not in use:
            return known
        return without_shapes(known, dtypes=_Use.RETYPED not in use)
