"""The alias classes that are written, and the values that can reach one."""

from xdsl.ir import Attribute, SSAValue

from ...analysis.aliases.classes import AliasClass
from ...analysis.aliases.graph import Aliases
from ...dialects import nn
from ...dialects.core import types

Group = AliasClass
"""A class of tensors, lists or dicts of which at least one is written."""


def without_optional(type: Attribute) -> Attribute:
    return type.element if isinstance(type, types.OptionalType) else type


def is_tensor(type: Attribute) -> bool:
    return type is nn.REF or isinstance(type, nn.AnyTensorType)


def is_group(found: AliasClass) -> bool:
    return bool(found.writes) and type(found.writes[0]) is not nn.SetAttrOp


class Groups:
    """The groups of one function."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self._within: dict[AliasClass, tuple[Group, ...]] = {}
        self.exposing = {op for op, _ in aliases.exposures if not aliases.is_pure(op)}
        self.tracked: dict[SSAValue, AliasClass] = {}
        """The values that are in a group or hold something that is, with their classes."""
        for value, found in aliases.classes() if aliases.writers else ():
            if self.within(found):
                self.tracked[value] = found

    def within(self, found: AliasClass) -> tuple[Group, ...]:
        """The groups in a class and in its items. Attributes of objects are not looked into."""
        groups = self._within.get(found)
        if groups is None:
            groups = self._within[found] = (found,) if is_group(found) else ()
            for key, held in found.fields.items():
                if not (isinstance(key, str) and key.startswith(".")):
                    groups += self.within(held.find())
            groups = self._within[found] = tuple(dict.fromkeys(groups))
        return groups
