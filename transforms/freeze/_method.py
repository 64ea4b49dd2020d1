"""Turns a method into a function of its arguments and its state."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...analysis.aliases.observers import computed_from, identity_queries, layout_observed
from ...analysis.attributes.accesses import MISSING, Accesses, is_created, is_script_object
from ...analysis.attributes.layouts import strided_tensors
from ...analysis.attributes.sharing import ModuleState
from ...analysis.attributes.storage_reach import sees_storage
from ...analysis.call_graph import CallGraph
from ...dialects.core import types
from ...dialects.core.literals import Tagged
from ...dialects.core.origins import source_name
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import copy_op, erase, ops_under, replace_uses, set_arguments
from ...dialects.formats.torchscript.saved_code import SavedCode
from ...dialects.formats.torchscript.stored_objects import (
    Instance,
    as_literal,
    encode,
    identity,
    root_object,
    tensors_in,
    walk,
)
from ...dialects.names import UNDERSCORED, Namespace
from ...dialects.nn import (
    ConstantOp,
    FuncOp,
    GetAttrOp,
    OperatorOp,
    is_operator,
    name_of,
    origin_of,
)
from ..forks import close_forks, open_forks
from ..inline_calls.inliner import SelectiveInliner, always, require_inlinable
from ..promote_state import Slot, erase_unused_objects, promote_state
from ._flags import settle_flags
from ._stored_values import Materializer

_MOST_LISTED = 8


def frozen_copy(module: ModuleOp, method: FuncOp) -> FuncOp:
    """A new function that does what `method` does. `module` is only read."""
    root = root_object(module)
    function = copy_op(method)
    SelectiveInliner(CallGraph(module)).inline(function, always)
    open_forks(function)
    settle_flags(function, root)
    _erase_unused_data(function)
    model = ModuleState(module, [function], root, unknown_ops_write=True)
    slots = _promote(module, function, root, model)
    scratch = [slot for slot in slots if slot.store and slot.member.path not in model.read_paths]
    for slot in _unread_by_others(module, method, root, scratch):
        _drop(slot)
    slots = [slot for slot in slots if slot.read or slot.store]

    own = len(function.block.args)
    finals = _pass_as_arguments(function, slots)
    _require_object_unused(function)
    arguments = dict(zip(slots, function.block.args[own:]))
    end, aliases = function.return_op, Aliases(function)
    state = [slot for slot in slots if slot.store or aliases.is_written(arguments[slot])]
    stateful = set(state)
    _require_values(slots, stateful)
    model.require_apart(frozen=True)
    _require_constants_alone(model, [slot for slot in slots if slot not in stateful])

    count = len(end.operands) - len(slots)
    observed = _strides_seen(function, aliases, slots, stateful)
    as_saved = _kept_as_saved({slot: arguments[slot] for slot in state}, aliases, observed)
    code = SavedCode.of(module)
    function.info = _interface(function, own, count, state, as_saved, code)
    end.operands = [*end.operands[:count], *(finals[slot] for slot in state)]
    _embed_constants(function, own, arguments, stateful, observed, root, code)
    close_forks(function)
    return function


def _promote(
    module: ModuleOp, function: FuncOp, root: Instance | None, model: ModuleState
) -> list[Slot]:
    """A slot for each attribute of the module that is used, in the order in which it has them."""
    accesses = Accesses(function, root)
    _require_no_new_submodule(module, accesses)
    if any(map(is_created, accesses.objects)):  # They may hold submodules, which shows afterwards.
        promote_state(module, function, accesses, lambda _: False, {})
        accesses = Accesses(function, root)
    this = function.block.args[0]
    promoted = promote_state(
        module, function, accesses, lambda op: accesses.reads[op].root is this, model.twins
    )
    erase_unused_objects(value.owner for value in accesses.objects)
    order = {path: index for index, (path, _) in enumerate(walk(root))}
    slots = (slot for slot in promoted if slot.member.root is this)
    return sorted(slots, key=lambda slot: order.get(slot.member.path, len(order)))


def _require_no_new_submodule(module: ModuleOp, accesses: Accesses) -> None:
    for op, member in accesses.stores.items():
        if is_script_object(stored := op.value.type) and not is_created(member.root):
            code, name = SavedCode.of(module), cast(types.ObjectType, stored).labels[0]
            if name not in code.classes or code.is_module(name):
                raise PassDiagnostic(f"cannot freeze {member.name}, which is set to an object", op)


def _unread_by_others(
    module: ModuleOp, method: FuncOp, root: Instance | None, slots: Sequence[Slot]
) -> list[Slot]:
    """What `reset` only sets is state all the same, since `forward` reads it."""
    graph = CallGraph(module)
    called = graph.reachable([method]) if slots else []
    others = [f for f in graph.functions.values() if slots and not f.is_private and f not in called]
    if not others:
        return list(slots)
    require_inlinable(graph, others)
    read = ModuleState(module, others, root).read_paths
    return [slot for slot in slots if slot.member.path not in read]


def _drop(slot: Slot) -> None:
    """Forget what a call leaves in an attribute that no call reads before setting it."""
    ops = [op for op in (slot.store, slot.read) if op]
    holders = [op.object.owner for op in ops]
    if slot.read and (block := slot.read.parent):
        unset = OperatorOp("prim::Uninitialized", (), (slot.type,), None, origin_of(slot.read))
        block.insert_op_before(unset, slot.read)
        replace_uses({slot.read.result: unset.results[0]})
    for op in ops:
        erase(op)
    erase_unused_objects(holders)
    slot.read = slot.store = None


def _erase_unused_data(function: FuncOp) -> None:
    for op in reversed(ops_under(function)):
        is_data = type(op) in (ConstantOp, GetAttrOp) or is_operator(op, "prim::unchecked_cast")
        if is_data and not op.results[0].uses:
            erase(op)


def _pass_as_arguments(function: FuncOp, slots: Sequence[Slot]) -> dict[Slot, SSAValue]:
    """Give each slot an argument in place of its read, and a result: the value it ends with."""
    own = function.block.args
    added = set_arguments(function.body, [*own, *(slot.type for slot in slots)]).args[len(own) :]
    for slot, argument in zip(slots, added):
        argument.location = origin_of(slot.accesses[0]).named(slot.member.name).location
    replace_uses({slot.read.result: value for slot, value in zip(slots, added) if slot.read})
    finals = {s: s.store.value if s.store else value for s, value in zip(slots, added)}
    function.return_op.operands = [*function.return_op.operands, *finals.values()]
    ops = [op for slot in slots for op in (slot.read, slot.store) if op]
    holders = [op.object.owner for op in ops]
    for op in ops:
        erase(op)
    erase_unused_objects(holders)
    return finals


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


def _require_values(slots: Sequence[Slot], state: Collection[Slot]) -> None:
    missing = [slot for slot in slots if slot not in state and slot.member.stored is MISSING]
    if missing:
        names = ", ".join(slot.member.name for slot in missing[:_MOST_LISTED])
        more = f" and {len(missing) - _MOST_LISTED} more" if missing[_MOST_LISTED:] else ""
        message = f"no value is given for {names}{more}: freeze the .pt file, which has them"
        raise PassDiagnostic(message, missing[0].accesses[0])
    for slot in (slot for slot in slots if not slot.store):
        for path, part in walk(slot.member.stored):
            if isinstance(part, Instance) and not part.pickled:
                name = ".".join((*slot.member.path, *path))
                message = f"cannot freeze {name}: which object is used is decided at run time"
                raise PassDiagnostic(message, slot.accesses[0])


def _strides_seen(
    function: FuncOp, aliases: Aliases, slots: Sequence[Slot], state: Collection[Slot]
) -> set[SSAValue]:
    """The values whose strides matter. Empty if no slot has strides that freezing could lose."""
    strided = ((slot, tensor) for slot in slots for tensor in strided_tensors(slot.member.stored))
    if not any(slot in state or tensor.has_gaps for slot, tensor in strided):
        return set()
    # `x.contiguous() is x` tells of strides too.
    return layout_observed(function) | computed_from(identity_queries(aliases.ops))


def _kept_as_saved(
    state_inputs: Mapping[Slot, SSAValue], aliases: Aliases, observed: set[SSAValue]
) -> set[Slot]:
    """The state whose first value needs its strides or its storage, and not just its elements.

    Attributes pass tensors on, so if the strides or storage of one matter, those of all do.
    """
    keeps_layout = not observed.isdisjoint(state_inputs.values())
    keeps_storage = any(map(sees_storage, aliases.ops))
    return {
        slot
        for slot in state_inputs
        for t in tensors_in(slot.member.stored)
        if (keeps_layout and not t.is_contiguous) or (keeps_storage and not t.fills_storage)
    }


def _require_constants_alone(model: ModuleState, constants: Sequence[Slot]) -> None:
    """A constant is only its own elements: the rest of its storage is left behind."""
    readers = {tensor: op for tensor, reach, op in model.slice_readers if reach.exceeds(tensor)}
    for slot in constants if readers else ():
        for op in filter(None, map(readers.get, tensors_in(slot.member.stored))):
            message = f"cannot freeze {slot.member.name}: it is a slice of a storage"
            raise PassDiagnostic(f"{message}, and this may see beyond it; clone the slice", op)


def _embed_constants(
    function: FuncOp,
    own: int,
    arguments: Mapping[Slot, SSAValue],
    state: Collection[Slot],
    observed: Collection[SSAValue],
    root: Instance | None,
    code: SavedCode,
) -> None:
    """Replace the arguments of the slots that are no state, and drop `self`."""
    written = {identity(s.member.stored): arguments[s] for s in state if not s.store}
    saved = (slot.member.stored for slot, value in arguments.items() if value in observed)
    laid_out = {identity(tensor) for stored in saved for tensor in tensors_in(stored)}
    materializer = Materializer(
        root, {key: v for key, v in written.items() if key is not None}, laid_out, code
    )
    replace_uses(
        {
            value: materializer.value(slot.member.stored, slot.type, origin_of(value))
            for slot, value in arguments.items()
            if slot not in state
        }
    )
    function.block.insert_ops_before(materializer.ops, cast(Operation, function.block.first_op))
    kept = (value for slot, value in arguments.items() if slot in state)
    set_arguments(function.body, [*function.block.args[1:own], *kept])
    for op in ops_under(function):
        if is_operator(op, "prim::unchecked_cast") and _is_idle_cast(op):
            replace_uses({op.results[0]: op.operands[0]})
            erase(op)


def _is_idle_cast(op: Operation) -> bool:
    given, wanted = op.operands[0].type, op.results[0].type
    return given == wanted or (
        type(given) is type(wanted) and isinstance(given, types.AnyTensorType)
    )


def _initial(stored: Any, as_saved: bool, code: SavedCode) -> Any:
    """A weight has no strides, so a value whose strides matter stays as it was saved."""
    return Tagged("stored", encode(stored)) if as_saved else as_literal(stored, code.enum_members)


def _interface(
    function: FuncOp,
    own: int,
    count: int,
    state: Sequence[Slot],
    as_saved: Collection[Slot],
    code: SavedCode,
) -> Mapping[str, Any]:
    """State is named by its path, so an argument or result of the same name gives way."""
    info = function.info
    written = map(name_of, function.block.args[:own])
    given: Sequence[str] = info.get("inputs", ())
    if len(given) != own:
        given = [source_name(name) or "input" for name in written]
    paths = [slot.member.name for slot in state]
    unique = Namespace(UNDERSCORED, paths).claim
    inputs = [unique(name) for name in given[1:]]
    outputs = ["output"] if count == 1 else [f"output_{index}" for index in range(count)]

    def renamed(by_input: Mapping[str, Any]) -> dict[str, Any]:
        return {new: by_input[old] for old, new in zip(given[1:], inputs) if old in by_input}

    entries: dict[str, Any] = {
        "inputs": inputs + paths,
        "outputs": [unique(name) for name in (*outputs, *(f"{path}.next" for path in paths))],
        "defaults": renamed(info.get("defaults", {})),
        "layouts": renamed(info.get("layouts", {})),
        "strided_samples": list(renamed(dict.fromkeys(info.get("strided_samples", ())))),
        "state": paths,
        "initial": {
            slot.member.name: _initial(slot.member.stored, slot in as_saved, code)
            for slot in state
            if slot.member.stored is not MISSING
        },
    }
    dropped = {"class", "method", "returns", *entries}
    kept = {key: value for key, value in info.items() if key not in dropped}
    return {key: value for key, value in entries.items() if value or key == "inputs"} | kept
