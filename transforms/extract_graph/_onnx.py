"""A part of an ONNX model."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, BlockArgument, SSAValue

from ...analysis.facts.calls import facts_of
from ...analysis.facts.lattice import map_sizes, map_tensors, meet
from ...dialects.core import types
from ...dialects.core.dtypes import DTYPES
from ...dialects.core.onnx_types import ANY_DTYPE, implied_spelling, spelling
from ...dialects.diagnostics import PassDiagnostic, warn
from ...dialects.editing import erase, ops_under
from ...dialects.nn import FuncOp
from ..simplify import SimplifyPass
from ..simplify.patterns import FOLD_LIMIT
from ._names import NewInterface


def _has_dtype(known: Attribute) -> bool:
    return ANY_DTYPE not in (spelling(known) or ANY_DTYPE)


def _erase_unused(func: FuncOp) -> bool:
    """Unlike `dce`, this takes calls and custom operators too: an ONNX node only gives results."""
    erased = False
    for op in reversed(ops_under(func)):
        if op.next_op is not None and all(result.first_use is None for result in op.results):
            erase(op)
            erased = True
    return erased


class OnnxPart:
    """The types of the inputs are asked for before the cut, and the rest after it."""

    def __init__(self, func: FuncOp, cut: NewInterface) -> None:
        self._func, self._cut = func, cut
        self._facts = facts_of(func, FOLD_LIMIT)

    def _proved_type(self, value: SSAValue, unproved: Attribute) -> Attribute:
        """A model's interface needs a rank, so that of `unproved` serves if none is proved."""
        self._facts.of(value)  # A constant has a fact only once it is asked for.
        declared = map_sizes(unproved, lambda _: None)
        known = meet(declared, self._facts.known_type(value) or declared)
        if not _has_dtype(known) and (dtype := implied_spelling(value)) in DTYPES:
            return types.tensor(dtype, getattr(known, "shape", None))
        return map_tensors(known, lambda tensor: types.tensor(tensor.dtype, tensor.shape))

    def _warn_if_incomplete(self, name: str, known: Attribute, value: SSAValue) -> None:
        if not _has_dtype(known) or getattr(known, "shape", ()) is None:
            missing = "rank" if _has_dtype(known) else "type"
            warn(f"the {missing} of {name!r} is not known, and ONNX's checker wants it", value)

    def input_type(self, name: str) -> Attribute:
        value = self._cut.inputs[name]
        known = self._cut.with_stated_type(
            name, self._proved_type(value, value.type), for_onnx=True
        )
        if not _has_dtype(known):
            cure = f'state it, as in inputs="{name}:f32[n,4]"'
            raise PassDiagnostic(f"the type of {name!r} is not known; {cure}", value)
        self._warn_if_incomplete(name, known, value)
        return known

    def declare_outputs(self) -> None:
        """An output that the model has already keeps its type. Others follow the new inputs."""
        info, returned = self._func.info, self._func.return_op.operands
        declared = dict(zip(info.get("outputs", ()), info.get("output_types", ())))
        uncut = [self._proved_type(value, value.type) for _, value in self._cut.outputs]
        self._facts = facts_of(self._func, FOLD_LIMIT)
        names, output_types = [name for name, _ in self._cut.outputs], list[Attribute]()
        for name, value, earlier in zip(names, returned, uncut):
            known = value.type if type(value) is BlockArgument else declared.get(name)
            if known is None:
                self._warn_if_incomplete(name, known := self._proved_type(value, earlier), value)
            output_types.append(known)
        self._func.info = {**info, "outputs": names, "output_types": output_types}

    def remove_the_rest(self, ctx: Context, module: ModuleOp) -> None:
        dead_code = SimplifyPass(only=("dce", "unused-results"))
        _erase_unused(self._func)
        dead_code.apply(ctx, module)
        while _erase_unused(self._func):
            dead_code.apply(ctx, module)
