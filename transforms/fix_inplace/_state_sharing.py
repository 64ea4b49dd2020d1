"""Refuses a module in which two attributes can share a storage that one of them writes.

Each attribute gets a current value of its own, so a write to one would be missed by the other.
Attributes that hold the very same tensor from the start are read as one, and are no trouble.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...analysis._aliases import Aliases
from ...analysis._observers import aliased_from
from ...dialects import nn
from ...dialects._state import AttributePath, overlapping_tensors
from ...dialects.diagnostics import PassDiagnostic
from ._plan import Plan
from ._refs import Storage
from ._state import Slot, path_of


class StateSharing:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._written: dict[AttributePath, Operation] = {}
        self._stores: list[list[nn.SetAttrOp]] = []
        self._reads: list[dict[AttributePath, Operation]] = []

    def note(self, aliases: Aliases, slots: Sequence[Slot], plan: Plan | None) -> None:
        for slot in slots:
            storage = plan.refs.get(slot.read.result) if plan and slot.read else None
            if plan and type(storage) is Storage and storage in plan.reached:
                self._written[slot.path.names] = plan.write_to(storage)
        self._stores.append([op for op in aliases.writers if type(op) is nn.SetAttrOp])
        if plan is not None and slots:
            reads = (op for op in aliases.ops if type(op) is nn.GetAttrOp)
            self._reads.append({path_of(op).names: op for op in reads})

    def require_apart(self) -> None:
        if not self._written:
            return
        for group in overlapping_tensors(self._module):
            for reads in self._reads:
                used = [path for path in group if path in reads]
                for path in used if len(used) > 1 else ():
                    other = next(item for item in used if item != path)
                    self._refuse(path, other, reads[other], "is read here")
        for stores in self._stores:
            self._check_stores(stores)

    def _check_stores(self, stores: Sequence[nn.SetAttrOp]) -> None:
        """What a call leaves in two attributes is shared when the next call starts."""
        rebound = {path_of(store).names for store in stores}
        holders: dict[SSAValue, AttributePath] = {}
        for store in stores:
            path = path_of(store).names
            for source in aliased_from([store.value]):
                other = holders.setdefault(source, path)
                if (
                    type(source.owner) is nn.GetAttrOp
                    and path_of(source.owner).names not in rebound
                ):
                    other = path_of(source.owner).names
                if other != path:
                    self._refuse(path, other, store, "may come to share it here")
                    self._refuse(other, path, store, "may come to share it here")

    def _refuse(self, path: AttributePath, other: AttributePath, at: Operation, how: str) -> None:
        if path in self._written:
            name, other_name = ".".join(path), ".".join(other)
            message = (
                f"cannot remove this write to {name}, which shares its storage with {other_name}"
            )
            raise PassDiagnostic(message, self._written[path], [(f"{other_name} {how}", at)])
