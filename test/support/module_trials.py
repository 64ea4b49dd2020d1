"""Generated modules through the passes that know of state, judged by PyTorch call after call."""

import io
import warnings
from functools import partial
from typing import NamedTuple

import torch
from xdsl.dialects.builtin import ModuleOp

from xdsl_nn.dialects.editing import copy_op, first_public, functions, ops_under
from xdsl_nn.frontends import load
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.tools._examples import input_types_of
from xdsl_nn.transforms.torch_to_onnx import ConvertTorchToOnnxPass

from . import exports, programs, stateful_modules
from .torchscript import difference, gist
from .trials import Invalid, transformed, trial

RUNS = programs.arguments()
EXPORT = "convert-torch-to-onnx"
FREEZING = [
    ("nn-freeze",),
    ("nn-freeze", "fix-inplace"),
    ("nn-freeze", "nn-optimize"),
    ("fix-inplace", "nn-freeze"),
]


class Call(NamedTuple):
    method: str
    run: int
    strided: bool


class ModuleCase(NamedTuple):
    model: stateful_modules.Model
    calls: tuple[Call, ...]
    freezing: tuple[str, ...]

    def __repr__(self):
        model = self.model
        classes = [f"# the child\n{model.child}\n"] * bool(model.child) + [str(model.root)]
        calls = (f"{c.method}(run {c.run}{', strided' * c.strided})" for c in self.calls)
        notes = [*["traced"] * model.traced, *calls, ",".join(self.freezing)]
        return "\n".join([*classes, f"# {'; '.join(notes)}"])


def module_case(pick):
    model = stateful_modules.model(pick)
    others = stateful_modules.method_names(model.root)[:-1]
    methods = ["forward"] * 3
    for _ in range(2 * len(others)):
        methods.insert(pick(range(len(methods))), pick(others))
    layouts = pick([[False]] * 4 + [[True, False]])
    calls = tuple(Call(method, pick(range(len(RUNS))), pick(layouts)) for method in methods)
    return ModuleCase(model, calls, pick(FREEZING))


def _arguments(case, call):
    x, y, *flags = RUNS[call.run]
    if call.strided:
        x, y = x.t().contiguous().t(), torch.stack([y, y], 1)[:, 0]
    else:
        x, y = x.clone(), y.clone()
    return (x, y) if case.model.traced else (x, y, *flags)


def _forward_calls(case):
    return [call for call in case.calls if call.method == "forward"]


def _snapshot(value):
    return [leaf.clone() if torch.is_tensor(leaf) else leaf for leaf in _flat(value)]


def _flat(value):
    if isinstance(value, dict):
        value = list(value.items())
    return [x for item in value for x in _flat(item)] if type(value) in (list, tuple) else [value]


def _attributes(module):
    return _snapshot(
        [
            (name, value)
            for _, part in module.named_modules(remove_duplicate=False)
            for name, value in torch._C._jit_debug_module_iterators(part._c)["named_attributes"]
            if not isinstance(value, torch._C.ScriptModule | torch._C.ScriptObject)
        ]
    )


def _history(module, case, calls):
    """The results of each call, its arguments afterwards, and the attributes at the end."""
    results, arguments = [], []
    for call in calls:
        given = _arguments(case, call)
        results.append(_snapshot(getattr(module, call.method)(*given)))
        arguments.append(_snapshot(given))
    return {"results": results, "arguments": arguments, "attributes": _attributes(module)}


class _Original:
    """A saved module, and what PyTorch does with it."""

    def __init__(self, case):
        self.case = case
        try:
            self.saved = stateful_modules.build(case.model).save_to_buffer()
            self.history = self.forward_history = _history(self.fresh(), case, case.calls)
            if len(_forward_calls(case)) < len(case.calls):
                self.forward_history = _history(self.fresh(), case, _forward_calls(case))
        except RuntimeError as error:
            raise Invalid(gist(error)) from None
        self._module = load(self.saved)

    def fresh(self):
        return torch.jit.load(io.BytesIO(self.saved))

    def module(self):
        """A copy, which costs less than reading the archive again."""
        copies = [copy_op(function) for function in functions(self._module)]
        return ModuleOp(copies, self._module.attributes.copy())


def _require_same(expected, actual, where):
    assert not (found := difference(expected, actual, where=where)), found


def _judge_module(original, step, plant):
    case, expected = original.case, original.history
    if step == "fix-inplace":  # It leaves the caller's tensors alone.
        expected = expected | {"arguments": [_flat(_arguments(case, c)) for c in case.calls]}
    module = transformed(original.module(), [step], plant)
    actual = _history(to_script_module(module), case, case.calls)
    for part in expected:
        _require_same(expected[part], actual[part], f"{step}: {part}")
    if step == "fix-inplace" and not plant:
        once = _outline(module)
        assert _outline(transformed(module, [step])) == once, "a second run changes the module"


def _outline(module):
    return [(getattr(op, "kind", op.name), len(op.operands)) for op in ops_under(module)]


def _judge_frozen(original, step, plant):
    case = original.case
    module = transformed(original.module(), case.freezing, plant)
    count = len(first_public(module).info.get("state", ()))
    frozen, state, results = to_script_module(module), (), []
    for call in _forward_calls(case):
        returned = frozen(*_arguments(case, call), *state)
        own = len(returned) - count
        results.append(_snapshot(returned[:own]))
        state = returned[own:]
    _require_same(original.forward_history["results"], results, f"{step}: results")


def _judge_export(original, step, plant):
    examples = [_arguments(original.case, call) for call in _forward_calls(original.case)]
    module = original.module()
    export = ConvertTorchToOnnxPass(tuple(input_types_of(examples, module)))
    model = to_model_proto(transformed(module, [export], plant))
    exports.judge(model, original.fresh(), examples)


JUDGES = {
    "fix-inplace": _judge_module,
    "nn-optimize": _judge_module,
    "nn-freeze": _judge_frozen,
    EXPORT: _judge_export,
}


def module_trial(case, plant=None, steps=tuple(JUDGES)):
    """Like the other trials, for all of `steps`: the outcome names those that refuse."""
    with warnings.catch_warnings(), torch.no_grad(), torch.jit.optimized_execution(False):
        warnings.simplefilter("ignore")
        try:
            original = _Original(case)
        except Invalid as error:
            return f"invalid: {error}"[:100]
        outcomes = {
            step: trial(partial(JUDGES[step], original))(step, plant)
            for step in steps
            if step != EXPORT or case.model.exportable
        }
    refusals = {step: outcome for step, outcome in outcomes.items() if outcome != "right"}
    if not refusals:
        return f"right ({case.model.sharing})"
    cause = next(iter(refusals.values())).removeprefix("refused: ")
    return f"refused ({case.model.sharing}) by {', '.join(refusals)}: {cause}"
