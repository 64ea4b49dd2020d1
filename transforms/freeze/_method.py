"""Turns a method into a function of its arguments and its state."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...dialects.core import types
from ...dialects.core.origins import source_name
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import copy_op, erase, ops_under, replace_uses, set_arguments
from ...dialects.formats.torchscript.stored_objects import Instance, root_object, walk
from ...dialects.names import UNDERSCORED, Namespace
from ...dialects.nn import ConstantOp, FuncOp, GetAttrOp, is_operator, name_of, origin_of
from ..fix_inplace.promote_state import promote_state
from ..forks import close_forks, open_forks
from ..inline_calls.inliner import inline_selected
from ._attributes import MISSING, Attributes
from ._flags import settle_flags
from ._slots import FrozenSlot, find_slots, require_separate_at_first, require_separate_at_last
from ._stored_values import Materializer, as_literal, identity
from ._writes import drop_idle_write_backs, protect_inputs

_MOST_LISTED = 8


def frozen_copy(module: ModuleOp, method: FuncOp) -> FuncOp:
    """A new function that does what `method` does. `module` is only read."""
    root = root_object(module)
    function = copy_op(method)
    inline_selected(module, function, lambda _: True)
    open_forks(function)
    settle_flags(function, root)
    _erase_unused_data(function)
    Attributes(function, root).require_plain_stores()
    set_types: dict[Hashable, Attribute] = {
        slot.path.names: slot.type
        for slot in promote_state(module, function)
        if slot.path.root is function.block.args[0]
    }
    attributes = Attributes(function, root)
    slots = find_slots(attributes, set_types)
    if root is not None:
        order = {path: index for index, (path, _) in enumerate(walk(root))}
        slots.sort(key=lambda slot: order.get(slot.place.path, len(order)))

    own = len(function.block.args)
    _pass_as_arguments(function, attributes, slots)
    _require_object_unused(function)
    drop_idle_write_backs(function)
    aliases = Aliases(function)
    end = function.return_op
    count = len(end.operands) - len(slots)
    finals = dict(zip(slots, end.operands[count:]))
    for slot, argument in zip(slots, function.block.args[own:]):
        slot.is_written = aliases.is_written(argument)
    _require_values(slots)
    require_separate_at_first(slots)
    require_separate_at_last(finals, aliases)

    state = [slot for slot in slots if slot.is_state]
    function.info = _interface(function, own, count, state)
    end.operands = [*end.operands[:count], *(finals[slot] for slot in state)]
    _embed_constants(function, own, slots, root)
    close_forks(function)
    arguments = function.block.args[own - 1 :]
    protect_inputs(function, [value for slot, value in zip(state, arguments) if slot.is_written])
    return function


def _erase_unused_data(function: FuncOp) -> None:
    for op in reversed(ops_under(function)):
        is_data = type(op) in (ConstantOp, GetAttrOp) or is_operator(op, "prim::unchecked_cast")
        if is_data and not op.results[0].uses:
            erase(op)


def _pass_as_arguments(
    function: FuncOp, attributes: Attributes, slots: Sequence[FrozenSlot]
) -> None:
    """Give each slot an argument in place of its reads, and a result: the value it ends with."""
    own = function.block.args
    added = set_arguments(function.body, [*own, *(slot.type for slot in slots)]).args[len(own) :]
    for slot, argument in zip(slots, added):
        argument.location = origin_of(slot.first_access).named(slot.place.name).location
    replace_uses({read: value for slot, value in zip(slots, added) for read in slot.reads})
    finals = [s.first_access.operands[1] if s.is_set else value for s, value in zip(slots, added)]
    function.return_op.operands = [*function.return_op.operands, *finals]
    for op in (*attributes.reads, *attributes.stores):
        erase(op)
    for value in reversed(attributes.objects):
        if isinstance(value.owner, Operation) and not value.uses:
            erase(value.owner)


def _require_object_unused(function: FuncOp) -> None:
    value: SSAValue = function.block.args[0]
    path = ["self"]
    while (use := value.first_use) is not None:
        user = use.operation
        if type(user) is not GetAttrOp:
            message = f"cannot freeze {'.'.join(path)}: {_whole_use(user)}"
            raise PassDiagnostic(message, user if origin_of(user).file else value)
        path.append(user.attribute_name)
        value = user.result


def _whole_use(user: Operation) -> str:
    if is_operator(user, "prim::CallMethod"):
        return f"the body of its method {user.attrs.get('name')} is missing"
    return f"{getattr(user, 'kind', user.name)} uses the object as a whole"


def _require_values(slots: Sequence[FrozenSlot]) -> None:
    missing = [slot for slot in slots if not slot.is_state and slot.place.stored is MISSING]
    if missing:
        names = ", ".join(slot.place.name for slot in missing[:_MOST_LISTED])
        more = f" and {len(missing) - _MOST_LISTED} more" if missing[_MOST_LISTED:] else ""
        message = f"no value is given for {names}{more}: freeze the .pt file, which has them"
        raise PassDiagnostic(message, missing[0].first_access)
    for slot in slots:
        for path, part in walk(slot.place.stored):
            if isinstance(part, Instance) and not part.pickled:
                name = ".".join((*slot.place.path, *path))
                message = f"cannot freeze {name}: which object is used is decided at run time"
                raise PassDiagnostic(message, slot.first_access)


def _embed_constants(
    function: FuncOp, own: int, slots: Sequence[FrozenSlot], root: Instance | None
) -> None:
    """Replace the arguments of the slots that are no state, and drop `self`."""
    arguments = function.block.args
    values = dict(zip(slots, arguments[own:]))
    written = {identity(s.place.stored): v for s, v in values.items() if s.is_written}
    materializer = Materializer(root, {key: v for key, v in written.items() if key is not None})
    replace_uses(
        {
            value: materializer.value(slot.place.stored, slot.type, origin_of(value))
            for slot, value in values.items()
            if not slot.is_state
        }
    )
    function.block.insert_ops_before(materializer.ops, cast(Operation, function.block.first_op))
    set_arguments(function.body, [*arguments[1:own], *(v for s, v in values.items() if s.is_state)])
    for op in ops_under(function):
        if is_operator(op, "prim::unchecked_cast") and _is_idle_cast(op):
            replace_uses({op.results[0]: op.operands[0]})
            erase(op)


def _is_idle_cast(op: Operation) -> bool:
    given, wanted = op.operands[0].type, op.results[0].type
    return given == wanted or (
        type(given) is type(wanted) and isinstance(given, types.AnyTensorType)
    )


def _interface(
    function: FuncOp, own: int, count: int, state: Sequence[FrozenSlot]
) -> Mapping[str, Any]:
    """State is named by its path, so an argument or result of the same name gives way."""
    info = function.info
    written = map(name_of, function.block.args[:own])
    given = info.get("inputs") or [source_name(name) or "input" for name in written]
    paths = [slot.place.name for slot in state]
    unique = Namespace(UNDERSCORED, paths).claim
    inputs = [unique(name) for name in given[1:]]
    outputs = ["output"] if count == 1 else [f"output_{index}" for index in range(count)]
    defaults = info.get("defaults", {})
    entries: dict[str, Any] = {
        "inputs": inputs + paths,
        "outputs": [unique(name) for name in (*outputs, *(f"{path}.next" for path in paths))],
        "defaults": {new: defaults[old] for old, new in zip(given[1:], inputs) if old in defaults},
        "state": paths,
        "initial": {
            slot.place.name: as_literal(slot.place.stored)
            for slot in state
            if slot.place.stored is not MISSING
        },
    }
    dropped = {"class", "method", "returns", *entries}
    kept = {key: value for key, value in info.items() if key not in dropped}
    return {key: value for key, value in entries.items() if value or key == "inputs"} | kept
