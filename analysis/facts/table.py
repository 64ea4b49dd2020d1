"""The fact of each value: what its declared type and its aliases leave of what a rule finds."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...dialects.core import types
from ...dialects.core.function_info import is_onnx_function, takes_any_dtypes
from ...dialects.core.types import Dim, TensorInfo
from ...dialects.editing import function_around
from ...dialects.nn import (
    NOT_CONSTANT,
    AnyTensorType,
    ConstantOp,
    FuncOp,
    InitializerOp,
    WeightAttr,
    constant_of,
)
from .contents import (
    Described,
    Dims,
    Fact,
    integers_of,
    is_enum_member,
    map_content_sizes,
)
from .lattice import NEVER, is_recorded, map_sizes, map_tensors, meet, without_shapes
from .onnx.input_sizes import binding_names
from .queries import FactQueries
from .sizes import INVENTED, SizeExpression, is_invented, names_in

if TYPE_CHECKING:
    from ..aliases.permissions import Permissions

NOTHING: Fact = (types.UNKNOWN, NOT_CONSTANT)
_SCALARS = (bool, int, float, str)
_PLAIN_TYPES = {types.BoolType, types.IntType, types.FloatType, types.StrType, types.ObjectType}
"""Nothing can be learnt or lost of these types, which most values of TorchScript have."""
_MAY_HOLD_TENSORS = (AnyTensorType, types.CompositeType)


def _after_writes(content: Any, is_reshaped: bool) -> Any:
    """What lasts of a content, if the tensor, or one in the container, is written."""
    if type(content) is not tuple:
        return NOT_CONSTANT if type(content) is Dims else content

    def lasting(item: Described) -> Any:
        is_tensor = isinstance(item.type, AnyTensorType)
        return Described(item.type) if is_tensor and not is_reshaped else NOT_CONSTANT

    items = cast("tuple[Any, ...]", content)
    return tuple(lasting(item) if type(item) is Described else item for item in items)


def _promised(declared: Attribute, names: Collection[str]) -> Attribute:
    """What a caller must keep to, of the type of an input. Only these `names` of sizes count."""

    def size(dim: Dim) -> Dim:
        return dim if dim in names or (type(dim) is int and dim >= 0) else None

    def promised(tensor: AnyTensorType) -> Attribute:
        shape = tensor.shape and tuple(
            None if is_recorded(tensor) else size(d) for d in tensor.shape
        )
        return types.with_info(type(tensor), TensorInfo(tensor.dtype, shape))

    return map_tensors(declared, promised)


@lru_cache(maxsize=1 << 12)
def _stated_dtypes(declared: Attribute, is_stored: bool) -> Attribute:
    return map_tensors(declared, lambda t: without_shapes(t, is_stored or not is_recorded(t)))


class FactTable(FactQueries):
    """Keeps the facts that are found. Of any other value, it knows what is declared."""

    def __init__(self, sharing: Permissions | None) -> None:
        self.sharing = sharing
        self._known: dict[SSAValue, Fact] = {}
        self._follows_writable_sizes = True
        """False where `sharing` does not see every write to the items of a tensor."""
        self._inventors: dict[str, SSAValue] = {}
        self._binding_names: dict[FuncOp, Collection[str]] = {}
        self._is_generic: dict[Block | None, bool] = {}

    def of(self, value: SSAValue) -> Fact:
        fact = self._known.get(value)
        return self._record(value, *self._given(value)) if fact is None else fact

    def assume(self, value: SSAValue, known: Attribute, content: Any = NOT_CONSTANT) -> None:
        """Put what a caller has proved in place of the fact of a value, until it is visited."""
        self._known[value] = known, content

    def _given(self, value: SSAValue) -> Fact:
        literal = constant_of(value)
        if type(literal) is WeightAttr:
            is_value = type(value.type) is types.TensorType
            return literal.type, literal if is_value else self._stored_sizes(value, literal)
        if literal is None:
            return types.NONE, None
        if is_enum_member(literal):
            return types.UNKNOWN, literal
        if type(literal) in (list, tuple):
            return types.UNKNOWN, tuple(i if type(i) in _SCALARS else NOT_CONSTANT for i in literal)
        if type(literal) in _SCALARS and not isinstance(value.type, AnyTensorType):
            return types.UNKNOWN, NOT_CONSTANT if type(value.type) is types.OpaqueType else literal
        return NOTHING

    def _stored_sizes(self, value: SSAValue, weight: WeightAttr) -> Any:
        """The tracer keeps the constants of size arithmetic in tensors, which could be written."""
        items = integers_of(weight) if weight.data.dtype == "i64" else None
        is_fixed = items and self.sharing and self.sharing.is_private(value)
        return Dims(items) if items and is_fixed and len(weight.data.shape) < 2 else NOT_CONSTANT

    def _trusted(self, value: SSAValue) -> Attribute:
        """The part of a declared type that is relied on. Shapes inside a model are often stale."""
        declared, owner = value.type, value.owner
        if not isinstance(declared, _MAY_HOLD_TENSORS):
            return declared
        func = owner.parent_op() if type(owner) is Block else None
        if type(func) is not FuncOp or is_onnx_function(func):
            is_stored = type(owner) is ConstantOp or type(owner) is InitializerOp
            if not is_stored and self._is_in_generic_function(owner):
                return without_shapes(declared, dtypes=False)
            return _stated_dtypes(declared, is_stored)
        if func not in self._binding_names:
            self._binding_names[func] = binding_names(func)
        return _promised(declared, self._binding_names[func])

    def _is_in_generic_function(self, owner: Block | Operation) -> bool:
        block = owner if type(owner) is Block else cast(Operation, owner).parent
        if block not in self._is_generic:
            outer = None if block is None else block.parent_op()
            function = None if outer is None else function_around(outer)
            self._is_generic[block] = type(function) is FuncOp and takes_any_dtypes(function)
        return self._is_generic[block]

    def _record(self, value: SSAValue, found: Attribute, content: Any) -> Fact:
        if type(declared := value.type) in _PLAIN_TYPES and found is types.UNKNOWN:
            fact = self._known[value] = declared, content
            return fact
        known = meet(self._trusted(value), found)
        if self.sharing and known is not NEVER and types.is_mutable(known):
            held = known.element if isinstance(known, types.OptionalType) else known
            if type(held) in (types.ListType, types.DictType) and self.sharing.is_edited(value):
                known, content = without_shapes(value.type, dtypes=False), NOT_CONSTANT
            known = self.sharing.lasting_type(value, known)
            if content is not NOT_CONSTANT and (
                self.sharing.is_written(value) or not self._follows_writable_sizes
            ):
                content = _after_writes(content, self.sharing.is_reshaped(value))
        elif type(known) is types.TensorType and known.shape and None in known.shape:
            shape = [
                self._invent(value, axis) if dim is None else dim
                for axis, dim in enumerate(known.shape)
            ]
            known = types.tensor(known.dtype, tuple(shape))
        fact = self._known[value] = known, None if type(known) is types.NoneType else content
        return fact

    def _invent(self, value: SSAValue, axis: int) -> str:
        name = f"{INVENTED}{id(value)}.{axis}"
        self._inventors[name] = value
        return name

    def _record_all(self, values: Sequence[SSAValue], facts: Sequence[Fact] | None) -> None:
        if facts is None or len(facts) != len(values):
            facts = [NOTHING] * len(values)
        for value, (found, content) in zip(values, facts):
            self._record(value, found, content)

    def outside(self, loop: Operation, fact: Fact) -> Fact:
        """A name that is invented in the body of a loop means another size in each turn."""

        def is_inner(name: str) -> bool:
            return name in self._inventors and loop.is_ancestor(self._inventors[name].owner)

        def lasting(dim: Dim) -> Dim:
            return None if any(map(is_inner, names_in(dim))) else dim

        if not self._inventors:
            return fact
        return map_sizes(fact[0], lasting), map_content_sizes(fact[1], lasting)

    def known_type(self, value: SSAValue) -> Attribute | None:
        """The type of a value that has been visited, as a graph may declare it.

        Invented sizes are unknown there, and an expression is a name: its text.
        """

        def declarable(dim: Dim) -> Dim:
            if type(dim) is SizeExpression and not is_invented(dim):
                return None if str(dim) in _input_size_names(value) else str(dim)
            return None if is_invented(dim) else dim

        fact = self._known.get(value)
        return None if fact is None or fact[0] is NEVER else map_sizes(fact[0], declarable)


def _input_size_names(value: SSAValue) -> set[Dim]:
    """The sizes that the inputs of the function around a value declare."""
    owner = value.owner
    op = owner.parent_op() if isinstance(owner, Block) else owner
    while op is not None and type(op) is not FuncOp:
        op = op.parent_op()
    inputs = () if op is None else op.regions[0].block.arg_types
    return {dim for declared in inputs for dim in getattr(declared, "shape", None) or ()}
