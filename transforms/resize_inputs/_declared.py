"""Renewing the shapes that a model declares, once its inputs have other sizes."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.facts.calls import facts_of
from ...analysis.facts.flow import Facts
from ...analysis.facts.lattice import map_sizes
from ...dialects.core import types
from ...dialects.core.literals import LiteralAttr
from ...dialects.core.types import Dim
from ...dialects.editing import functions, ops_under, retype
from ...dialects.formats.onnx.opsets import OUTPUT_TYPES
from ...dialects.nn import ConstantOp, FuncOp, IfOp, InitializerOp, LoopOp, TensorType
from ..interface import model_entry
from ..simplify import SimplifyPass
from ..simplify.patterns import FOLD_LIMIT
from ._failures import set_input_types
from ._request import Request


class _Renewal:
    """A proved size replaces the declared one. Any other stays only if it cannot be stale."""

    def __init__(self, facts: Facts | None, request: Request, keeps_numbers: bool) -> None:
        self._facts, self._renamed, self._keeps_numbers = facts, request.renamed, keeps_numbers

    def _unproved(self, dim: Dim) -> Dim:
        """A name may be wrong at no cost, but a runtime would fold a wrong number into `Shape`."""
        if isinstance(dim, str):
            renamed = self._renamed.get(dim, dim) if self._facts else dim
            return None if type(renamed) is int else renamed
        return dim if self._keeps_numbers else None

    def _merged(self, declared: Attribute, known: Attribute | None) -> Attribute:
        if isinstance(declared, types.CompositeType) and type(known) is type(declared):
            assert isinstance(known, types.CompositeType)
            elements = tuple(map(self._merged, declared.elements, known.elements))
            return types.composite(type(declared), elements, declared.labels)
        lasting = map_sizes(declared, self._unproved)
        if not (isinstance(lasting, TensorType) and isinstance(known, TensorType)):
            return lasting
        shape = known.shape
        if shape is not None and lasting.shape is not None and len(shape) == len(lasting.shape):
            shape = tuple(old if new is None else new for old, new in zip(lasting.shape, shape))
        shape = lasting.shape if shape is None else shape
        return types.with_info(TensorType, lasting.data._replace(shape=shape))

    def type(self, declared: Attribute, value: SSAValue) -> Attribute:
        if self._facts is None:
            return self._merged(declared, None)
        self._facts.of(value)  # A constant has a fact only once it is asked for.
        return self._merged(declared, self._facts.known_type(value))

    def _scanned_types(self, loop: LoopOp) -> dict[SSAValue, Attribute]:
        """If a loop never runs, the type of what it yields shapes its scan output."""
        pairs = zip(loop.scanned_yields, loop.scanned_results)
        stacked = {value: result.type for value, result in pairs if value.type == types.UNKNOWN}
        return {
            value: self.type(types.tensor(declared.dtype), value)
            for value, declared in stacked.items()
            if isinstance(declared, TensorType)
        }

    def _renew_outputs(self, end: Operation) -> None:
        stated = end.attributes.get(OUTPUT_TYPES)
        if isinstance(stated, LiteralAttr) and len(stated.data) == len(end.operands):
            end.attributes[OUTPUT_TYPES] = LiteralAttr(
                list(map(self.type, stated.data, end.operands))
            )

    def apply(self, func: FuncOp) -> None:
        values: list[SSAValue] = [] if self._facts else list(func.block.args)
        scanned: dict[SSAValue, Attribute] = {}
        for op in ops_under(func):
            if not isinstance(op, ConstantOp | InitializerOp):
                values += (*op.results, *(a for region in op.regions for a in region.block.args))
            if type(op) is LoopOp:
                scanned |= self._scanned_types(op)
            self._renew_outputs(op)
        declared, returned = func.info.get("output_types"), func.return_op.operands
        if declared and len(declared) == len(returned):
            renewed = list(map(self.type, declared, returned))
            func.info = {**func.info, "output_types": renewed}
        new_types = {value: self.type(value.type, value) for value in values} | scanned
        retype({value: new for value, new in new_types.items() if new != value.type})


def _has_decided_branch(func: FuncOp, facts: Facts) -> bool:
    branches = (op for op in ops_under(func) if type(op) is IfOp)
    return any(facts.truth_of(op.condition) is not None for op in branches)


def declare_anew(ctx: Context, module: ModuleOp, request: Request, keeps_numbers: bool) -> None:
    """With `keeps_numbers`, the inputs only got narrower, and what held for them still does."""
    entry = model_entry(module)
    set_input_types(entry, request.types)
    facts = facts_of(entry, FOLD_LIMIT)
    if _has_decided_branch(entry, facts):
        # A runtime infers the shapes in a dead branch too, and may then not load the model.
        SimplifyPass(only=("known-condition", "dce")).apply(ctx, module)
        facts = facts_of(entry, FOLD_LIMIT)
    for func in functions(module):
        _Renewal(facts if func is entry else None, request, keeps_numbers).apply(func)
