"""A part of a TorchScript graph, in which a write can matter to an op that does not use it."""

from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.aliases.classes import AliasClass, reachable
from ...analysis.aliases.graph import Aliases, captured_by
from ...analysis.aliases.observers import switches_mode
from ...analysis.facts.calls import facts_of
from ...analysis.facts.lattice import map_tensors
from ...dialects.core import types
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import ancestor_in, erase, ops_of, ops_under
from ...dialects.nn import CallOp, FuncOp, is_operator
from ..simplify.patterns import FOLD_LIMIT
from ._names import NewInterface


def _require_plain_function(module: ModuleOp, func: FuncOp) -> None:
    if any(isinstance(declared, types.ObjectType) for declared in func.block.arg_types[:1]):
        raise PassDiagnostic("a method of a module cannot be cut: run nn-freeze first", func)
    if func.info.get("state"):
        cure = "export it with convert-torch-to-onnx, and cut that"
        raise PassDiagnostic(f"a function that hands on state cannot be cut: {cure}", func)
    if call := next((op for op in ops_under(module) if type(op) is CallOp), None):
        raise PassDiagnostic("a call may write to anything: run inline-calls first", call)


def _readable(tensor: types.AnyTensorType) -> Attribute:
    """PyTorch cannot read a type that has a dtype and no rank, or a rank and no dtype."""
    is_whole = tensor.dtype is not None and tensor.shape is not None
    return tensor if is_whole else types.with_info(type(tensor), types.TensorInfo())


class TorchPart:
    """It refuses, and finds what the outputs need, before the cut."""

    def __init__(self, module: ModuleOp, func: FuncOp, cut: NewInterface) -> None:
        _require_plain_function(module, func)
        self._func, self._cut = func, cut
        self._facts = facts_of(func, FOLD_LIMIT)
        self._aliases = Aliases(func)
        self._positions = {op: position for position, op in enumerate(ops_of(func.block))}
        self._writers = self._find_writers()
        returned = set(func.return_op.operands)
        for value in func.return_op.operands:
            if is_operator(value.owner, "prim::TupleConstruct"):
                returned.update(value.owner.operands)
        new_outputs = [(name, value) for name, value in cut.outputs if value not in returned]
        for name, value in (*cut.new_inputs.items(), *new_outputs):
            self._require_final(name, value)
        self._needed = self._find_needed()

    def _classes(self, *values: SSAValue) -> list[AliasClass]:
        mutable = [value for value in values if types.is_mutable(value.type)]
        return list(reachable(map(self._aliases.class_of, mutable)))

    def _position(self, value: SSAValue) -> int:
        return self._positions.get(cast(Operation, value.owner), -1)

    def _find_writers(self) -> dict[AliasClass, list[Operation]]:
        """The outermost ops that may write each class, in order. The inputs may be one tensor."""
        block, aliases = self._func.block, self._aliases
        outside = set(self._classes(*block.args))
        unknown = {ancestor_in(block, op) for op, _ in aliases.exposures}
        values = (*block.args, *(result for op in self._positions for result in op.results))

        def in_order(groups: list[AliasClass]) -> list[Operation]:
            writers = {ancestor_in(block, op) for group in groups for op in group.writes}
            is_exposed = any(group.exposed_by for group in groups)
            return sorted(
                writers | unknown if is_exposed else writers, key=self._positions.__getitem__
            )

        shared = in_order(list(outside))
        return {g: shared if g in outside else in_order([g]) for g in self._classes(*values)}

    def _require_final(self, name: str, value: SSAValue) -> None:
        for group in self._classes(value):
            writers = self._writers[group]
            if writers and self._positions[writers[-1]] > self._position(value):
                cure = "name a value after the write, or run fix-inplace first"
                message = f"{name!r} may be written in place after it is computed: {cure}"
                raise PassDiagnostic(message, value, [("the write is here", writers[-1])])

    def _find_needed(self) -> set[Operation]:
        """What the outputs are computed from, and each later write to any of that."""
        needed: set[Operation] = set()
        seen = set(self._cut.new_inputs.values())
        pending = [value for _, value in self._cut.outputs]

        def need(op: Operation) -> None:
            if op not in needed:
                needed.add(op)
                pending.extend((*op.operands, *captured_by(op)))

        for op in filter(switches_mode, self._aliases.ops):
            need(ancestor_in(self._func.block, op))
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if isinstance(value.owner, Operation):
                need(value.owner)
            for group in self._classes(value):
                writers = self._writers[group]
                while writers and self._positions[writers[-1]] > self._position(value):
                    need(writers.pop())
        return needed

    def input_type(self, name: str) -> Attribute:
        value = self._cut.inputs[name]
        self._facts.of(value)  # A constant has a fact only once it is asked for.
        known = map_tensors(self._facts.known_type(value) or value.type, _readable)
        return self._cut.with_stated_type(name, known, for_onnx=False)

    def declare_outputs(self) -> None:
        info = {key: value for key, value in self._func.info.items() if key != "returns"}
        if "outputs" in info:
            info["outputs"] = [name for name, _ in self._cut.outputs]
        self._func.info = info

    def remove_the_rest(self, ctx: Context, module: ModuleOp) -> None:
        for op in reversed(ops_of(self._func.block)[:-1]):
            if op not in self._needed:
                erase(op)
