"""Generated TorchScript programs through random passes and the export, judged by PyTorch."""

import io
import re
import typing
from contextlib import redirect_stdout

import torch

from xdsl_nn.dialects import nn
from xdsl_nn.dialects.core.data_ops import is_elided
from xdsl_nn.dialects.editing import ops_under
from xdsl_nn.frontends import load
from xdsl_nn.frontends.torchscript.reader import read_text
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.targets.torchscript.writer import write_text

from . import programs
from .torchscript import difference, gist, parse, walk, writes
from .trials import FROM_SCF, TO_SCF, Case, Invalid, slow_steps, some_passes, transformed, trial

RUNS = programs.arguments()
CLONE, COPY_BACK = "fix-inplace", "fix-inplace{inputs=copy-back}"
TYPED = 'nn-simplify{input-types="f32[4,4]","f32[4]"}'
EXPORT = 'convert-torch-to-onnx{input-types="f32[?,?]","f32[?]"}'


def torch_case(pick):
    before, after = (some_passes(pick, 0, 1, [TYPED] * 2) for _ in range(2))
    steps = *before, pick([CLONE, COPY_BACK]), *after
    steps = *pick([steps] * 4 + [(TO_SCF, *steps, FROM_SCF)]), *slow_steps(pick)
    excluded = ["t_()"] if COPY_BACK in steps else []  # An input's strides cannot be copied back.
    form = pick([{}] * 9 + [{"saved": True}] + [{"traced": True}] * 2)
    return Case(programs.program(pick, excluded), steps, **form)


def export_case(pick):
    steps = *pick([[]] * 3 + [[CLONE], ["nn-simplify"], [TYPED]]), EXPORT
    return Case(programs.program(pick, programs.NOT_EXPORTABLE), steps)


def _run(function):
    """The results of each run, and its arguments as they are afterwards."""
    runs = programs.restrided(RUNS)
    with torch.jit.optimized_execution(False):
        return [function(*arguments) for arguments in runs], runs


def _reference(source):
    try:
        unit = torch.jit.CompilationUnit(source)
        return unit.f, *_run(unit.f)
    except RuntimeError as error:
        raise Invalid(gist(error)) from None


def _traced(source):
    """A traced graph, read before a run can change its constants, and what `_run` gives for it.

    It keeps the flags of the first run, and only the results that are tensors. It is read from its
    text, which has the recorded types, unless that leaves out a constant.
    """
    names = {"torch": torch, "Tensor": torch.Tensor, "Optional": typing.Optional}
    exec(re.sub(r"\w+\.unbind\(0\)", r"list(\g<0>)", source), names)  # Python gives a tuple.
    x, y, *flags = RUNS[0]

    def function(x, y):
        return tuple(r for r in names["f"](x, y, *flags) if isinstance(r, torch.Tensor))

    try:
        traced = torch.jit.trace(function, (x.clone(), y.clone()), check_trace=False)
        module = read_text(str(traced.graph), "traced")
        if any(type(op) is nn.ConstantOp and is_elided(op.value) for op in ops_under(module)):
            module = load(traced)
        return module, *_run(lambda x, y, *_: traced(x, y))
    except RuntimeError as error:
        raise Invalid(gist(error)) from None


def _through_text(function):
    """Inlining leaves constants that PyTorch's own parser cannot read."""
    text = re.sub(r".* : Function = .*\n", "", str(function.inlined_graph))
    return read_text(text, "generated")


def _through_archive(source):
    """The functions become the methods of a module, so that calls stay calls."""
    source = re.sub(rf"(?<!def )\b({'|'.join(programs.HELPERS)})\(", r"self.\1(", source)
    holder = type("Holder", (torch.jit.ScriptModule,), {})()  # Methods belong to the class.
    holder.define(re.sub(r"(def \w+\()", r"\1self, ", source.replace("def f(", "def forward(")))
    return load(holder)


def _callable(module, case):
    if case.traced:  # PyTorch's parser reads no tensor constants.
        loaded = to_script_module(module)
        return lambda x, y, *_: loaded(x, y)
    if case.saved:
        return to_script_module(module)
    graph = parse(write_text(module))
    if CLONE in case.steps:
        assert not [str(node) for node in walk(graph) if writes(node)]
    return torch._C._create_function_from_graph("after", graph)


def _run_with_barriers(module, case):
    """PyTorch's interpreter may run a loop after it has dropped a value that the body reads.

    It does if the loop's only result goes straight into an op that is that value's last user.
    """
    for op in ops_under(module):
        if isinstance(op, nn.LoopOp | nn.IfOp):
            op.parent.insert_op_after(nn.OperatorOp("prim::Print", (), ()), op)
    with redirect_stdout(io.StringIO()):
        return _run(_callable(module, case))


@trial
def torch_trial(case, plant):
    if case.traced:
        module, expected, written = _traced(case.source)
    else:
        function, expected, written = _reference(case.source)
        module = _through_archive(case.source) if case.saved else _through_text(function)
    module = transformed(module, case.steps, plant)
    rewritten, remark = _callable(module, case), None
    try:
        actual, arguments = _run(rewritten)
    except RuntimeError:
        actual, arguments = _run_with_barriers(module, case)
        remark = "right, but PyTorch's interpreter needs a barrier after a loop"
    assert not (found := difference(expected, actual, where="results")), found
    wanted = RUNS if CLONE in case.steps else written
    assert not (found := difference(wanted, arguments, where="arguments")), found
    return remark


@trial
def export_trial(case, plant):
    import onnx

    from . import exports

    function = _reference(case.source)[0]
    model = to_model_proto(transformed(_through_text(function), case.steps, plant))
    checked = exports.with_output_shapes(model)
    onnx.checker.check_model(checked)
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    exports.judge(model, function, RUNS)
    return None if checked == model else "right, but an output has no shape"
