"""What the user asks of the export, and the names of the inputs, outputs and nodes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...analysis.attributes.layouts import initial_values
from ...dialects.diagnostics import PassDiagnostic
from ...dialects.editing import ops_under
from ...dialects.nn import FuncOp, IfOp, LoopOp, OperatorOp, origin_of
from ._kernels import OPSET


class ExportOptions(NamedTuple):
    """The options of the pass, which documents them."""

    input_types: Sequence[str]
    method: str
    input_names: Sequence[str]
    output_names: Sequence[str]
    fix_defaults: Sequence[str]
    reset_state: bool
    opset: int

    def shape_the_model(self) -> bool:
        """Whether any asks for another interface or opset than the default one."""
        given = self.input_names, self.output_names, self.fix_defaults, self.reset_state
        return any(given) or self.opset != OPSET


def saved_state(function: FuncOp) -> dict[int, Any]:
    """The first value of each piece of a frozen method's state, by its position."""
    paths, initial = function.info.get("state", ()), initial_values(function)
    for path in paths:
        if path not in initial:
            raise PassDiagnostic(f"cannot reset the state {path!r}: it has no value", function)
    first = len(function.block.args) - len(paths)
    return {position: initial[path] for position, path in enumerate(paths, first)}


def rename_interface(function: FuncOp, options: ExportOptions) -> None:
    """Give the first inputs and outputs the user's names."""
    info: dict[str, Any] = dict(function.info)
    renamed: dict[str, str] = {}
    for key, given in (("inputs", options.input_names), ("outputs", options.output_names)):
        if len(given) > len(info[key]):
            known = ", ".join(info[key]) or "none"
            message = f"{len(given)} names are given, but the {key} are: {known}"
            raise PassDiagnostic(message, function)
        renamed |= zip(info[key], given)
        info[key] = [*given, *info[key][len(given) :]]
    for name, count in Counter([*info["inputs"], *info["outputs"]]).items():
        if count > 1 or not name:
            raise PassDiagnostic(f"each input and output needs its own name: {name!r}", function)
    if not renamed:
        return
    for argument, name in zip(function.block.args, info["inputs"]):
        argument.location = origin_of(argument).named(name).location
    if state := info.get("state_inputs"):
        info["state_inputs"] = {renamed.get(name, name): value for name, value in state.items()}
    info["renamed"] = {new: old for old, new in renamed.items()}
    function.info = info  # pyright: ignore[reportAttributeAccessIssue]


def name_nodes(function: FuncOp) -> None:
    """Name each node that came from a submodule as in `/encoder/layers.0/MatMul`."""
    for op in ops_under(function):
        origin = origin_of(op)
        if origin.scope and isinstance(op, OperatorOp | IfOp | LoopOp):
            control = "If" if isinstance(op, IfOp) else "Loop"
            kind = op.kind.rpartition("::")[2] if isinstance(op, OperatorOp) else control
            op.location = origin._replace(node=f"{_folder(origin.scope)}/{kind}").location


def _folder(scope: str) -> str:
    """A traced scope lists every enclosing module, as in `__module.a/__module.a.b`."""
    steps = scope.rpartition("/")[2].removeprefix("__module.").split(".")
    return "".join(f".{s}" if i and s.isdecimal() else f"/{s}" for i, s in enumerate(steps))
