"""What a module's methods read, set and write, and which attributes may share a storage.

A pass gives each attribute a current value of its own. That is right unless a call writes memory
that two attributes hold when it starts, and the write has to be seen through both.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import nn
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.formats.torchscript.stored_objects import (
    AttributePath,
    Container,
    Instance,
    StoredTensor,
    identity,
    tensors_in,
    walk,
)
from ...dialects.schemas.kinds import RESIZES, STORAGE_SWAPS, VIEWS_IN_PLACE
from ..aliases.classes import ITEM
from ._flow import Flow, Held, Run
from ._sources import CALL_START, Ref, Saved, Sources, Steps
from .accesses import Field
from .storage_reach import Reach

_CHANGE_THE_VIEW = VIEWS_IN_PLACE | RESIZES | STORAGE_SWAPS


def _held(ref: Ref) -> Held:
    return cast(Held, ref.node)


def _name(ref: Ref) -> str:
    name = _held(ref).name
    for step in ref.steps:
        name += "[...]" if step == ITEM else f".{str(step).lstrip('.')}"
    return name


def _saved_leaves(node: Saved) -> Iterator[Steps]:
    if isinstance(node.value, StoredTensor | Container):
        yield ()
    for step, part in () if isinstance(node.value, Instance) else node.parts():
        yield from ((step, *steps) for steps in _saved_leaves(cast(Saved, part)))


def _tensors(ends: Iterable[Ref]) -> Iterator[StoredTensor]:
    saved = (end.node.value for end in ends if isinstance(end.node, Saved))
    return (value for value in saved if isinstance(value, StoredTensor))


class ModuleState:
    """The attributes of `root`, under any sequence of calls of `methods`.

    An op of unknown behaviour may return what it is given, unless `is_pure`. With
    `unknown_ops_write`, it is also taken to write that.
    """

    def __init__(
        self,
        module: ModuleOp,
        methods: Sequence[nn.FuncOp],
        root: Instance | None,
        is_pure: Callable[[Operation], bool] = lambda op: False,
        unknown_ops_write: bool = False,
    ) -> None:
        try:
            self._flow = flow = Flow(module, methods, root, is_pure)
        except RecursionError:
            message = "the calls nest too deep to follow the module's state"
            raise PassDiagnostic(message, methods[0]) from None
        self._objects: dict[Instance, AttributePath] = {}
        for path, holder in walk(root):
            if isinstance(holder, Instance):
                self._objects.setdefault(holder, path)
        for holder, path in self._objects.items():
            for name, stored in holder.attributes.items():
                if isinstance(stored, StoredTensor | Container | tuple):
                    flow.held(holder, (*path, name))
        flow.close()
        self._sources = Sources()
        for run in flow.runs if unknown_ops_write else ():
            run.writes += run.exposures
        self._rebound = {held for run in flow.runs for held in run.rebinds}

    def _at_start(self, uses: Iterable[tuple[Ref, Operation]]) -> dict[Ref, Operation]:
        """What `uses` reach of that which the attributes hold when the call starts."""
        found: dict[Ref, Operation] = {}
        seen: set[Ref] = set()
        for ref, op in uses:
            ends = self._sources.ends([ref], seen, CALL_START)
            found.update((end, op) for end in ends if isinstance(end.node, Held))
        return found

    def _reads(self, run: Run) -> dict[Ref, Operation]:
        return self._at_start((Ref(node), op) for node, op in run.reads)

    @cached_property
    def read_paths(self) -> set[AttributePath]:
        """The attributes that some call may read before it has set them."""
        flow = self._flow
        read = [_held(ref) for run in flow.runs for ref in self._reads(run)]
        read += (held for held in flow.attributes.values() if held.field in flow.read_in_any_object)
        return {path for held in read for path in held.paths}

    @cached_property
    def eval_classes(self) -> set[str]:
        """The classes whose objects are all saved in evaluation mode, which no method changes."""
        modes = [(found.class_name, found.attributes.get("training")) for found in self._objects]
        others = {name for name, mode in modes if mode is not False}
        return {
            name for name, _ in modes if (name, "training") not in self.changing_fields
        } - others

    def _leaves(self, held: Held) -> list[Ref]:
        first = held.choices[0]
        saved = _saved_leaves(first) if isinstance(first, Saved) else ()
        declared = self._flow.leaves(held.type) if held.type else ()
        return [Ref(held, steps) for steps in dict.fromkeys((*saved, *declared))]

    @cached_property
    def _holders(self) -> dict[Hashable, list[Ref]]:
        """For each origin of memory that is written, the parts of attributes that ever hold it."""
        return self._holders_of(ref for run in self._flow.runs for ref, _ in run.writes)

    def _holders_of(self, refs: Iterable[Ref]) -> dict[Hashable, list[Ref]]:
        origins = self._sources.origins(refs)
        holders: dict[Hashable, list[Ref]] = {}
        for held in self._flow.attributes.values() if origins else ():
            for leaf in self._leaves(held):
                ever = [Ref(node, leaf.steps) for node in (held, *held.later)]
                for origin in self._sources.origins(ever) & origins:
                    holders.setdefault(origin, []).append(leaf)
        return holders

    @cached_property
    def _may_share(self) -> dict[Ref, dict[Ref, None]]:
        """For each part of an attribute, the others that ever hold memory of the same origin."""
        found: dict[Ref, dict[Ref, None]] = {}
        for leaves in self._holders.values():
            for leaf in leaves:
                found.setdefault(leaf, {}).update((o, None) for o in leaves if o != leaf)
        order = {held: index for index, held in enumerate(self._flow.attributes.values())}
        return {
            leaf: dict.fromkeys(sorted(others, key=lambda r: (order[_held(r)], str(r.steps))))
            for leaf, others in found.items()
        }

    @cached_property
    def written_fields(self) -> set[Field]:
        """The attributes that ever hold something that is written in place."""
        return {_held(leaf).field for leaf in self._may_share}

    @cached_property
    def handed_over_fields(self) -> set[Field]:
        """The attributes that hold something which a call through an interface may write."""
        reached = {held for run in self._flow.runs for held in run.handed_over}
        holders = self._holders_of(leaf for held in reached for leaf in self._leaves(held))
        return {_held(leaf).field for leaves in holders.values() for leaf in leaves}

    @cached_property
    def changing_fields(self) -> set[Field]:
        return self.written_fields | {held.field for held in self._rebound}

    @cached_property
    def entangled_fields(self) -> set[Field]:
        """The attributes whose changes may be seen by another path, or through another value."""
        found = {
            _held(leaf).field
            for leaf, others in self._may_share.items()
            if others or leaf.steps or leaf.node in self._rebound
        }
        twice = {held.field for held in self._flow.attributes.values() if len(held.paths) > 1}
        return found | (twice & self.changing_fields)

    @cached_property
    def _turned_fields(self) -> set[Field]:
        """The attributes on which an operator such as `t_` changes the shape or the strides."""
        return self.fields_written_by(lambda op: nn.is_operator(op, *_CHANGE_THE_VIEW))

    def fields_written_by(self, is_chosen: Callable[[Operation], bool]) -> set[Field]:
        writes = (write for run in self._flow.runs for write in run.writes if is_chosen(write[1]))
        return {_held(leaf).field for leaf in self._at_start(writes)}

    @cached_property
    def shared_fields(self) -> set[Field]:
        """The attributes to write back into the memory that they hold, since others may hold it."""
        shared = {_held(leaf).field for leaf, others in self._may_share.items() if others}
        return shared - self._turned_fields

    @cached_property
    def twins(self) -> dict[Hashable, Hashable]:
        """One value for the `Member.key`s of attributes that always hold one tensor or list."""
        groups: dict[Hashable, list[Held]] = {}
        for held in self._flow.attributes.values():
            key = identity(held.stored)
            if not (key is None or held in self._rebound or held.field in self._turned_fields):
                groups.setdefault(key, []).append(held)
        return {held.key: key for key, group in groups.items() if group[1:] for held in group}

    @cached_property
    def slice_readers(self) -> list[tuple[StoredTensor, Reach, Operation]]:
        """The saved slices of a storage, each with the ops that reach furthest into it."""
        reads = [
            (Reach.of(op), ref, op) for run in self._flow.runs for ref, op in run.storage_reads
        ]
        found: list[tuple[StoredTensor, Reach, Operation]] = []
        seen: dict[tuple[Reach, bool], set[Ref]] = {}
        for reach, ref, op in sorted(reads, key=lambda read: -read[0].length):
            # Gaps prove a copy only in the saved tensor itself: one of its rows may have none.
            closes_gaps = op in self._flow.reads_contiguous_attribute and not self._turned_fields
            kind = reach._replace(length=0), closes_gaps
            for tensor in _tensors(self._sources.ends([ref], seen.setdefault(kind, set()))):
                is_copied = closes_gaps and tensor.has_gaps and not tensor.is_contiguous
                if not (is_copied or tensor.fills_storage):
                    found.append((tensor, reach, op))
        return found

    def _require_slices_unseen(self, frozen: bool) -> None:
        """A write is no longer made in the storage, where `as_strided` would have seen it."""
        for tensor, reach, op in self.slice_readers:
            if reach.sees_elements and (holders := self._holders.get(tensor.storage)):
                held = _tensors(self._sources.ends(holders, set()))
                has_others = len({identity(t) for t in held if t.storage is tensor.storage}) > 1
                if has_others or (reach.exceeds(tensor) and not frozen):
                    message = f"the storage of {_name(holders[0])} is written"
                    raise PassDiagnostic(f"{message}, and this may reach outside a slice of it", op)

    def require_apart(self, frozen: bool) -> None:
        """Refuse a write that another attribute, or another part of the same one, would miss.

        A `frozen` method has no attributes but those that it reads.
        """
        self._require_slices_unseen(frozen)
        for run, written in self._written.items():
            self._require_kept_from_interfaces(run, written)
            reads = self._reads(run) if written else {}
            for leaf, write in written.items():
                if getattr(write, "written", ()) and self._sources.overlaps_itself(leaf):
                    what = "two of its items" if ITEM in leaf.steps else "its elements"
                    message = f"{_name(leaf)} is written, and {what} may share their memory"
                    raise PassDiagnostic(message, write, self._where_set(leaf))
                held = _held(leaf)
                is_copied_back = held.field in self.shared_fields and held not in run.rebinds
                for other in self._may_share.get(leaf, ()):
                    read = reads.get(Ref(other.node))
                    if read is None and (frozen or self._replaces(run, other)):
                        continue
                    if read is None and is_copied_back and leaf not in self._may_be_parted:
                        continue
                    is_one = self._are_twins(leaf, other) or (
                        frozen and self._only_lists(other, leaf, written)
                    )
                    if not is_one and self._sources.may_share(leaf, other):
                        raise self._refusal(leaf, write, other, read)

    @cached_property
    def _written(self) -> dict[Run, dict[Ref, Operation]]:
        return {run: self._at_start(run.writes) for run in self._flow.runs}

    def _require_kept_from_interfaces(self, run: Run, written: dict[Ref, Operation]) -> None:
        """A method that is called through an interface would not see the current values."""
        changes = [*written.items(), *((Ref(held), op) for held, op in run.rebinds.items())]
        for leaf, change in changes if run.handed_over else ():
            others = self._may_share.get(leaf, ()) if leaf in written else ()
            itself = [leaf] if len(_held(leaf).paths) > 1 else []
            for other in (*itself, *others):
                call = run.handed_over.get(_held(other))
                if call and (other is leaf or self._sources.may_share(leaf, other)):
                    message = f"{_name(leaf)} is changed, and is also reached through an interface"
                    note = f"this reaches it as {_name(other)}"
                    raise PassDiagnostic(message, change, [(note, call)])

    @cached_property
    def _may_be_parted(self) -> set[Ref]:
        """The parts of attributes that may share less in the pure form than in the original.

        If two holders of some memory come apart, so may all: one may pass its tensor to the next.
        """
        groups = dict.fromkeys(tuple(leaves) for leaves in self._holders.values() if leaves[1:])
        parted = (g for g in groups if any(self._come_apart(g, run) for run in self._flow.runs))
        return {leaf for group in parted for leaf in group}

    def _come_apart(self, holders: Sequence[Ref], run: Run) -> bool:
        """Whether the call may leave two of them sharing memory that it has written and stored.

        The pure form stores a new tensor there, which the other one does not share.
        """
        written, may_share = self._written[run], self._sources.may_share
        last = {ref: Ref(run.left_in(_held(ref)), ref.steps) for ref in holders}
        stored = (
            ref
            for ref in holders
            if ref.node in run.rebinds
            or any(Ref(ref.node, ref.steps[:i]) in written for i in range(len(ref.steps)))
        )
        return any(
            any(may_share(last[ref], target) for target, _ in run.writes)
            and any(may_share(last[ref], last[other]) for other in holders if other != ref)
            for ref in stored
        )

    def _are_twins(self, first: Ref, second: Ref) -> bool:
        keys = [self.twins.get(_held(ref).key) for ref in (first, second)]
        return first.steps == second.steps and keys[0] is not None and keys[0] == keys[1]

    def _replaces(self, run: Run, leaf: Ref) -> bool:
        """Whether the call always binds the attribute to another value."""
        last = run.final.get(leaf.node, leaf.node)
        return leaf not in self._sources.ends([Ref(last, leaf.steps)], set(), CALL_START)

    def _only_lists(self, other: Ref, leaf: Ref, written: Iterable[Ref]) -> bool:
        """Whether `other` is in a constant container that can be built from the tensor `leaf`."""
        tensor: Any = _held(leaf).stored
        if leaf.steps or not other.steps or {leaf.node, other.node} & self._rebound:
            return False
        parts = tensors_in(_held(other).stored)
        return (
            isinstance(tensor, StoredTensor)
            and all(ref.node is not other.node for ref in written)
            and all(identity(part) == identity(tensor) for part in parts if part.overlaps(tensor))
        )

    def _where_set(self, *leaves: Ref) -> list[tuple[str, Operation]]:
        stores = {_held(r): run.rebinds.get(_held(r)) for r in leaves for run in self._flow.runs}
        return [(f"{held.name} is set here", op) for held, op in stores.items() if op]

    def _refusal(
        self, leaf: Ref, write: Operation, other: Ref, read: Operation | None
    ) -> PassDiagnostic:
        first, second = (Ref(_held(ref).choices[0], ref.steps) for ref in (leaf, other))
        from_the_start = self._sources.may_share(first, second)
        how = "shares" if from_the_start else "after a call it may share"
        message = f"{_name(leaf)} is written, and {how} its storage with {_name(other)}"
        notes = [(f"{_held(other).name} is read here", read)] if read else []
        return PassDiagnostic(
            message, write, notes + ([] if from_the_start else self._where_set(leaf, other))
        )
