"""One walk that follows the sizes that change through a function, and repairs it on the way."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ...analysis.facts.contents import integers_of
from ...analysis.facts.flow import Facts
from ...analysis.facts.onnx.node import GIVING_UP
from ...dialects.core.control_ops import terminator
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.nn import FuncOp, IfOp, LoopOp, OperatorOp, WeightAttr, is_operator
from ..interface import inputs_by_name
from ._changes import Changes
from ._emit import SymbolFacts, label
from ._failures import Doubt, set_input_types
from ._hazards import Hazards
from ._partners import Partners, carried_values
from ._reshapes import Factors, Reshapes


def _listed_sizes(func: FuncOp) -> list[Doubt]:
    """A caller may feed another value for an initializer that is an input, so none is followed."""
    for name, default in func.info.get("defaults", {}).items():
        if type(default) is WeightAttr and default.data.dtype == "i64" and default.size:
            cause = f"input {name!r} has an initializer that may hold an old size"
            return [(f"{cause}: run freeze-initializers first", func)]
    return []


class SymbolWalk(SymbolFacts):
    """A loop's body is visited several times. A repair lasts, and the last doubt counts."""

    def __init__(self, func: FuncOp, changes: Changes, before: Facts, has_batch: bool) -> None:
        """With `has_batch`, the user has said that the first axis counts samples."""
        super().__init__(changes, before)
        self._func = func
        self._reshapes, self._partners = Reshapes(self), Partners(self)
        self._hazards = Hazards(self, has_batch)
        self._entered: set[Operation] = set()

    def run(self) -> list[Doubt]:
        func = self._func
        set_input_types(func, self.changes.input_types({}))
        info, defaults = func.info, func.info.get("defaults", {})
        func.info = {**info, "stated_sizes": [*info.get("stated_sizes", ()), *self.changes.old]}
        self.from_inputs.update(
            v for name, v in inputs_by_name(func).items() if name not in defaults
        )
        self.visit(func)
        func.info = info
        doubts = [(message, op) for op, message in self.doubts.items()]
        return [*_listed_sizes(func), *(doubts or self._hazards.of_outputs(func.return_op))]

    def visit(self, op: Operation) -> None:
        if self.is_looking_ahead or not (op.operands and op.results):
            return self.infer(op)
        try:
            if op.regions:
                self._visit_with_regions(op)
            elif type(op) is OperatorOp:
                self._visit_operator(op)
            else:
                self.infer(op)
        except GIVING_UP as error:
            raise PassDiagnostic(f"{label(op)} does not fit its operands", op) from error
        self._note_sources(op)

    def _visit_operator(self, op: OperatorOp) -> None:
        self.doubts.pop(op, None)
        if is_operator(op, "onnx::Reshape", "onnx::Flatten"):
            return self._reshapes.visit(op)
        self._partners.of_operator(op)
        self.infer(op)
        self._hazards.of_operator(op)
        self._pass_factors(op, op.operands, op.results)

    def _visit_with_regions(self, op: Operation) -> None:
        arguments = [argument for region in op.regions for argument in region.block.args]
        self.from_inputs.update(arguments)
        self._pass_factors(None, op.operands, arguments)
        if carried_values(op) and op not in self._entered:
            self._entered.add(op)
            self._repair_first_values(op)
        self.infer(op)
        if type(op) is IfOp and self.truth_of(op.condition) is None:
            self._partners.of_branches(op)
            self.leave(op)
        elif type(op) is LoopOp:
            self._hazards.of_loop(op)
        yielded = [value for region in op.regions for value in terminator(region).operands]
        self._pass_factors(None, yielded, op.results)

    def _repair_first_values(self, loop: Operation) -> None:
        """Only the first turn shows that a first value has the old size: then sizes are joined."""
        given = None
        while given != list(loop.operands):
            given = list(loop.operands)
            self.visit_first_turn(loop)
            self._partners.of_turn(loop)

    def _pass_factors(
        self, op: Operation | None, sources: Sequence[SSAValue], results: Sequence[SSAValue]
    ) -> None:
        """A merged size keeps its order. `op` mixes samples if its operands differ in that."""
        known, found = self._reshapes.factors, Factors()
        for source in sources:
            shape = self.shape_of(source) or ()
            for dim, factors in known.get(source, {}).items():
                if dim in shape and found.setdefault(dim, factors) != factors and op:
                    self._hazards.mixes_samples(op, dim)
        if found:
            known.update(dict.fromkeys(results, found))

    def _note_sources(self, op: Operation) -> None:
        reads_elements = not is_operator(op, "onnx::Shape", "onnx::Size")
        if op.regions or (reads_elements and not self.from_inputs.isdisjoint(op.operands)):
            self.from_inputs.update(op.results)
        for result in op.results:
            if (items := integers_of(self.content_of(result))) is not None:
                follows = any(map(self.changes.touches, items))
            else:
                follows = self.dtype_of(result) in ("i64", "i32") and self._counts_up(op)
            if follows:
                self.from_symbols.add(result)

    def _counts_up(self, op: Operation) -> bool:
        """A size that only shapes a tensor, as in `Expand`, does not get into its elements."""
        only_shapes = is_operator(op, "onnx::Expand", "onnx::Reshape", "onnx::Tile")
        if is_operator(op, "onnx::ConstantOfShape"):
            return False
        return not self.from_symbols.isdisjoint(op.operands[:1] if only_shapes else op.operands)
