"""What every `nn` op has in common: cheap construction and the frame of its syntax."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self, cast

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Operation, OpOperands, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.traits import HasCanonicalizationPatternsTrait

from . import _syntax as syntax
from .origins import Origin

if TYPE_CHECKING:
    from xdsl.pattern_rewriter import RewritePattern

Location = Origin | LocationAttr | None


class Canonicalizable(HasCanonicalizationPatternsTrait):
    """Gives xDSL's `canonicalize` the local rules of `nn-simplify`."""

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return _canonicalization_patterns()


@cache
def _canonicalization_patterns() -> tuple[RewritePattern, ...]:
    # The one import that points up: xDSL asks an op for its patterns, and knows no other way.
    from ...transforms.simplify.canonical import PATTERNS

    return PATTERNS


class NNOperation(IRDLOperation, ABC):
    """The base class of the dialect's ops."""

    # xDSL's own mean the same, but are written in Python, and every table of ops calls them.
    __eq__ = object.__eq__  # pyright: ignore[reportAssignmentType]
    __hash__ = object.__hash__

    # Every walk reads these two. xDSL's own getters are Python, and build the view anew each time.
    if not TYPE_CHECKING:
        next_op = property(attrgetter("_next_op"))
        operands = Operation.operands.getter(attrgetter("_operand_view"))

    def __post_init__(self) -> None:
        """For the ops that xDSL builds itself, as in `clone`."""
        self._operand_view = OpOperands(self)
        super().__post_init__()

    def fill(
        self,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        properties: dict[str, Attribute],
        location: Location,
        regions: Sequence[Region] = (),
    ) -> None:
        """Initialise a new op from its fields, at a sixth of the cost of IRDL's builder."""
        self._operand_view = OpOperands(self)
        if operands:
            uses: list[Use] = []
            for value in operands:
                uses.append(use := Use(self, len(uses)))
                value.add_use(use)
            self._operands, self._operand_uses = SSAValues(operands), tuple(uses)
        if len(result_types) == 1:
            self.results = SSAValues((OpResult(result_types[0], self, 0),))
        elif result_types:
            self.results = SSAValues([OpResult(t, self, i) for i, t in enumerate(result_types)])
        self.properties = properties
        self.attributes = {}
        self.location = UNKNOWN_LOC if location is None else cast(Any, location)
        for region in regions:
            self.add_region(region)
        Operation.__post_init__(self)  # xDSL's implicit builder hooks in here.

    @classmethod
    @abstractmethod
    def parse_fields(cls, parser: Parser) -> Self: ...

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        origin = syntax.position(parser)
        op = cls.parse_fields(parser)
        op.attributes.update(syntax.parse_attributes(parser))
        op.location = origin.location
        return op
