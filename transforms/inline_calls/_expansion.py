"""The copy of a callee's body that takes the place of one call."""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue

from ...analysis.facts.lattice import meet
from ...dialects.core import types
from ...dialects.core.function_info import is_onnx_function
from ...dialects.core.operation import NNOperation
from ...dialects.editing import OpCopier, ops_of
from ...dialects.nn import (
    CallOp,
    ConstantOp,
    FuncOp,
    GetAttrOp,
    InitializerOp,
    Origin,
    name_of,
    origin_of,
)
from ._onnx_functions import bind, gives_other_dtypes, without_dim_names, without_type

_MOST_CALL_SITES = 32


@lru_cache(maxsize=1 << 12)
def _with_stated(own: Attribute, stated: Attribute) -> Attribute:
    """The type of a callee's result, with what its call says of it."""
    becomes_reference = (type(own), type(stated)) == (types.TensorType, types.RefType)
    if becomes_reference or type(own) in (type(stated), types.UnknownType):
        return meet(stated, own)
    return meet(own, stated) if isinstance(own, types.AnyTensorType) else own


def _call_site(call: CallOp) -> Origin:
    """The call's origin. Of a long chain of calls, the outermost and the innermost are kept."""
    site = origin_of(call)
    length, outer = 0, site.caller
    while outer is not None:
        length, outer = length + 1, outer.caller
    if site.caller is not None and length >= _MOST_CALL_SITES:
        return site._replace(caller=site.caller.caller)
    return site


def _called_from(inner: Origin | None, site: Origin, room: int = _MOST_CALL_SITES) -> Origin:
    if inner is None or not room:
        return site
    return inner._replace(caller=_called_from(inner.caller, site, room - 1))


def _attribute_path(value: SSAValue) -> str:
    """Where a submodule is, seen from the object whose method is being rewritten."""
    steps: list[str] = []
    while isinstance(owner := value.owner, GetAttrOp):
        steps.append(owner.attribute_name)
        value = owner.operands[0]
    return ".".join(reversed(steps)) if isinstance(value, BlockArgument) else ""


class Expansion(OpCopier):
    """Builds the ops, and inserts none of them."""

    def __init__(self, call: CallOp, callee: FuncOp, operands: Sequence[SSAValue]) -> None:
        super().__init__()
        self.ops: list[Operation] = []
        self.calls: list[CallOp] = []
        """The calls among the new ops, at any depth."""
        self._call, self._callee = call, callee
        self._is_onnx = is_onnx_function(callee)
        is_other_use = self._is_onnx and gives_other_dtypes(call, callee)
        self._kept_of = without_type if is_other_use else without_dim_names
        self._site = _call_site(call)
        self._callers: dict[Origin, Origin] = {}
        """Each chain of calls inside the callee, continued to this call."""
        is_method = "class" in callee.info and operands
        self._scope = (_attribute_path(operands[0]) if is_method else "") or self._site.scope

        *body, end = ops_of(callee.block)
        arguments = callee.block.args
        self.values.update(zip(arguments, operands))
        if len(operands) < len(arguments):
            self.ops.append(omitted := ConstantOp(None, None, self._site.named()))
            self.values.update(dict.fromkeys(arguments[len(operands) :], omitted.results[0]))

        returned = list(end.operands)
        self._stand_ins: dict[Operation, dict[int, SSAValue]] = {}
        for value, result in zip(returned, call.results):
            is_omitted = self._is_onnx and type(result.type) is types.NoneType
            if type(value) is OpResult and not is_omitted:
                self._stand_ins.setdefault(value.op, {}).setdefault(value.index, result)
        self.ops += map(self.copy, body)
        self.results = [self.values[value] for value in returned[: len(call.results)]]

    def types_and_location(self, op: Operation) -> tuple[Sequence[Attribute], Origin]:
        results = op.results
        origin = origin_of(op)
        names = origin.names or tuple([result.name_hint or "" for result in results])
        result_types = [result.type for result in results]
        if self._is_onnx:
            is_stored = type(op) is ConstantOp or type(op) is InitializerOp
            result_types = list(
                map(without_dim_names if is_stored else self._kept_of, result_types)
            )
        if op in self._stand_ins:
            renamed = [name_of(result) for result in results]
            for index, result in self._stand_ins[op].items():
                renamed[index] = name_of(result) or renamed[index]
                result_types[index] = _with_stated(result_types[index], result.type)
            names = tuple(renamed)
        return result_types, self._inlined(origin, names)

    def empty_block(self, old: Block) -> Block:
        arg_types = map(self._kept_of, old.arg_types) if self._is_onnx else old.arg_types
        block = Block(arg_types=arg_types)
        for source, target in zip(old.args, block.args):
            target.location = self._inlined(origin_of(source), (name_of(source),)).location
        return block

    def finish(self, op: Operation, new: Operation) -> Operation:
        if not isinstance(new, NNOperation):
            self.calls += (inner for inner in new.walk() if type(inner) is CallOp)
            return new
        if type(new) is CallOp:
            self.calls.append(new)
        return bind(new, self._call, self._callee) if self._is_onnx else new

    def _inlined(self, origin: Origin, names: tuple[str, ...]) -> Origin:
        _, file, line, column, source, scope, node, notes, caller = origin
        if caller is None:
            return Origin(
                names, file, line, column, source, scope or self._scope, node, notes, self._site
            )
        scope = ".".join(filter(None, (self._scope, scope)))
        if caller not in self._callers:
            self._callers[caller] = _called_from(caller, self._site)
        return Origin(names, file, line, column, source, scope, node, notes, self._callers[caller])
