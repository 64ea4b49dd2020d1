"""TorchScript programs, run in PyTorch before and after `nn-simplify` and `nn-optimize`."""

import itertools
import textwrap

import pytest

pytest.importorskip("torch")

import torch
from hypothesis import given, settings

from support import programs, saved_models, zoo
from support.saved_models import apply, assert_same, reloaded, rewritten, run
from support.torchscript import difference, execute, mutations
from xdsl_nn.analysis.facts.torch import scalars as torch_scalars
from xdsl_nn.dialects.diagnostics import DiagnosticWarning
from xdsl_nn.dialects.nn import NOT_CONSTANT
from xdsl_nn.dialects.schemas.catalog import overloads
from xdsl_nn.frontends import load
from xdsl_nn.frontends.torchscript.reader import read_text
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.targets.torchscript.writer import write_text

pytestmark = pytest.mark.filterwarnings("ignore")

TYPED = 'input-types="x:f32[n,4]"'


def transformed(text, pipeline):
    module = apply(read_text(text, "case"), pipeline)
    once = write_text(module)
    assert write_text(apply(module, pipeline)) == once
    return once


def script(body, parameters="x: Tensor, y: Tensor, c: bool, n: int"):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return programs.graph_text(f"def f({parameters}):\n{body}\n")


def observed(text, arguments):
    """The results, which of them are one object, and what became of the arguments."""
    torch.manual_seed(0)
    results = execute(text, arguments)
    items = results if isinstance(results, tuple) else (results,)
    tensors = [item for item in (*items, *arguments) if isinstance(item, torch.Tensor)]
    return [results, [a is b for a, b in itertools.combinations(tensors, 2)], arguments]


def arguments():
    for c, n, is_shared in [(True, 2, False), (False, 3, True), (True, 0, True)]:
        x = torch.arange(12.0).reshape(3, 4) - 5
        yield [x, x if is_shared else x * 2, c, n]


# Each body, with the operators that must go and those that must stay.
PROGRAMS = {
    "rank_branch": ("return x.t() if x.dim() == 2 else x", "prim::If aten::dim", ""),
    "rank_through_loop": (
        """
        h = x
        for i in range(n):
            if h.dim() == 1:
                h = h.unsqueeze(0).unsqueeze(0)
            h = h + 1
        return h, len(h.size())""",
        "prim::If aten::dim aten::size",
        "prim::Loop",
    ),
    "rank_grows_in_loop": (
        "h = x\nfor i in range(n):\n    h = h.unsqueeze(0)\nreturn h.dim()",
        "",
        "aten::dim",
    ),
    "raising_branch": (
        """
        if n > 9:
            raise ValueError("too many")
        else:
            z = x + 1
        return z.dim(), z.size(1), z.dtype""",
        "aten::dim aten::size prim::dtype",
        "prim::RaiseException",
    ),
    "named_size": ("return x.size(0) == (x * 2).size(0), x.size(0)", "aten::eq", "aten::size"),
    "optional": (
        """
        o: Optional[Tensor] = None
        if x.dim() == 2:
            o = x + 1
        return x if o is None else o * 2""",
        "prim::If aten::__is__ prim::unchecked_cast",
        "",
    ),
    "containers": (
        "l = [x, y] + [x * 2]\nt = (l[-1], len(l[1:]))\na, k = t\nreturn a * k, 2 in [1, 2]",
        "prim::ListConstruct aten::len aten::__getitem__ aten::__contains__",
        "",
    ),
    "reshaped_in_place": (
        "a = x * 1\nb = a if c else x * 2\nk = a.dim()\nb.unsqueeze_(0)\nreturn k, a.dim()",
        "",
        "aten::dim",
    ),
    "reshaped_input": ("y.unsqueeze_(0)\nreturn x.dim()", "", "aten::dim"),
    "resized_out": ("a = torch.zeros(0)\ntorch.neg(x, out=a)\nreturn a.dim()", "", "aten::dim"),
    "written_list": (
        "l = [1, 2]\nk = len(l)\nif c:\n    l.append(n)\nreturn k, len(l), l[-1]",
        "",
        "",
    ),
    "list_in_loop": (
        "s = 0\nfor i in range(n):\n    l = [1]\n    l.append(i)\n    s += len(l)\nreturn s",
        "",
        "aten::append",
    ),
    "read_across_write": ("a = x.sum()\ny.add_(1)\nreturn a - x.sum()", "", ""),
    "item_written": (
        "a = x * 1\nl = [a, a]\np = torch.cat(l).sum()\na.add_(1)\nreturn p, torch.cat(l).sum()",
        "",
        "",
    ),
    "twin_written": ("a = x.neg()\nb = x.neg()\na.add_(1)\nreturn a * b", "", ""),
    "twins_returned": ("return x.neg(), x.neg()", "", ""),
    "twins_compared": ("return x.neg() is x.neg()", "", ""),
    "random": ("return torch.rand(2) - torch.rand(2)", "", ""),
    "clone_read": ("return x.clone() * 2", "aten::clone", ""),
    "clone_returned": ("return x.clone()", "", "aten::clone"),
    "clone_of_written": ("a = x.clone()\nx.add_(1)\nreturn a * 2", "", "aten::clone"),
    "clone_viewed": ("return x[:, ::3].clone().view(-1) * 2", "", "aten::clone"),
    "clone_stride": ("return (x[:, ::2].clone()).stride()", "", "aten::clone"),
    "invariant_written": (
        "s = x * 0\nfor i in range(2):\n    t = x * 2\n    t.add_(i)\n    s = s + t\nreturn s",
        "",
        "",
    ),
    "invariant_may_raise": ("s = 0\nfor i in range(n):\n    s += 6 // n\nreturn s", "", ""),
    "common_op_written_in_one_branch": (
        """
        k = x.neg()
        if c:
            a = x.neg()
            r = a * 2
        else:
            a = x.neg()
            a.add_(1)
            r = a * 3
        return r + k""",
        "",
        "",
    ),
    "overflow": ("k = x.dim() * 4611686018427387904\nreturn k * 2", "", "aten::mul"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    body, gone, kept = PROGRAMS[name]
    before = script(body)
    after = transformed(before, f"nn-simplify{{{TYPED}}}")
    assert [kind for kind in gone.split() if f"{kind}(" in after] == []
    assert [kind for kind in kept.split() if f"{kind}(" not in after] == []
    for old, new in zip(arguments(), arguments()):
        assert difference(observed(before, old), observed(after, new)) is None


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_without_mutation(name):
    before = script(
        "w = x * 1\nw.relu_()\nx = w + 1\n" + textwrap.dedent(PROGRAMS[name][0]).strip()
    )
    after = transformed(before, "nn-optimize")
    for old, new in zip(arguments(), arguments()):
        assert difference(observed(before, old), observed(after, new)) is None


CHECK = 'if x.dim() != 2:\n    raise ValueError("not a matrix")\n'
# Each body, and how many queries of a rank it needs.
CHECKED = {
    "after": (CHECK + "return x.relu().dim()", 1),
    "asserted": ("assert x.dim() == 2\nreturn x.relu().dim()", 1),
    "of_another_tensor": (CHECK + "return y.dim()", 2),
    "ruled_out": ('if x.dim() == 2:\n    raise ValueError("a matrix")\nreturn x.relu().dim()', 2),
    "no_raise": ("if x.dim() != 2:\n    print(n)\nreturn x.relu().dim()", 2),
    "after_its_branch": (f"if c:\n{textwrap.indent(CHECK, '    ')}return x.relu().dim()", 2),
    "after_its_loop": (
        f"for i in range(n):\n{textwrap.indent(CHECK, '    ')}return x.relu().dim()",
        2,
    ),
    "reshaped_after": (CHECK + "x.unsqueeze_(0)\nreturn x.relu().dim()", 2),
    "reshaped_between": (
        "k = x.dim()\nx.unsqueeze_(0)\nassert k == 2\nreturn x.relu().dim()",
        2,
    ),
}


@pytest.mark.parametrize("name", CHECKED)
def test_a_check_proves_a_rank_only_where_it_has_passed(name):
    def outcome(text, shape, c, n):
        try:
            return execute(text, [torch.ones(shape), torch.ones(1), c, n])
        except torch.jit.Error:
            return "raises"

    body, queries = CHECKED[name]
    before = script(body)
    after = transformed(before, "nn-simplify")
    assert after.count("aten::dim(") == queries
    for case in itertools.product([(2,), (2, 2), (2, 2, 2)], [True, False], [0, 1]):
        assert outcome(after, *case) == outcome(before, *case)


def test_gradient_mode_is_respected():
    before = script(
        """
        a = x.neg()
        torch.set_grad_enabled(False)
        b = x.neg()
        torch.set_grad_enabled(True)
        return (a * b).sum()""",
        "x: Tensor",
    )
    x = torch.ones(1, requires_grad=True)
    execute(transformed(before, "nn-simplify"), [x]).backward()
    assert x.grad.item() == 1


def test_traced_sizes_are_only_an_example():
    traced = torch.jit.trace(lambda x: x.reshape(x.size(0), -1) * x.size(1), torch.ones(2, 3, 1))
    other = torch.ones(5, 4, 2)
    after = transformed(str(traced.graph), "nn-optimize")
    assert torch.equal(execute(after, [other]), traced(other))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(programs.programs())
def test_generated_programs(source):
    before = programs.graph_text(source)
    types = 'input-types="f32[4,4]","f32[4]"'
    for pipeline in (f"nn-simplify{{{types}}}", "nn-optimize"):
        after = write_text(apply(read_text(before, "case"), pipeline))
        for old, new in zip(programs.arguments(), programs.arguments()):
            try:
                expected = execute(before, old)
            except (RuntimeError, IndexError):
                continue
            assert difference([expected, old], [execute(after, new), new]) is None


SCALARS = {
    "int": [0, 1, -1, 2, -7, 2**53, 2**53 + 1, 2**63 - 1, -(2**63) + 1],
    "float": [0.0, -0.0, 2.5, -1.5, 2.0**53, 1e300, float("inf"), float("nan")],
    "bool": [False, True],
    "str": ["", "ab", "{}", "é"],
}


@pytest.mark.parametrize("kind", sorted(torch_scalars.KINDS - {"aten::format"}))
def test_scalars_fold_as_pytorch_computes(kind):
    compared = 0
    signatures = {
        (tuple(argument.pattern[0] for argument in schema.arguments), schema.returns[0].pattern[0])
        for schema in overloads(kind)
        if len(schema.returns) == 1
    }
    if kind in ("aten::__is__", "aten::__isnot__"):
        signatures = {(("bool", "bool"), "bool")}
    if kind == "aten::str":
        signatures = {((taken,), "str") for taken in SCALARS}
    if kind == "aten::pow":  # Graph text cannot choose this overload.
        signatures.remove((("int", "int"), "int"))
    for taken, result in sorted(signatures):
        if not {*taken, result} <= SCALARS.keys():
            continue
        names = [f"%a{index}" for index in range(len(taken))]
        header = ", ".join(f"{name} : {type}" for name, type in zip(names, taken))
        graph = f"graph({header}):\n  %r : {result} = {kind}({', '.join(names)})\n  return (%r)"
        function = torch._C._create_function_from_graph("f", torch._C.parse_ir(graph))
        for values in itertools.product(*map(SCALARS.get, taken)):
            folded = torch_scalars.evaluate(kind, values)
            if folded is not NOT_CONSTANT and type(folded).__name__ == result:
                assert repr(folded) == repr(function(*values)), values
                compared += 1
    assert compared


def test_optimize_passes_writes_on_to_the_caller():
    before = script("a = y * 1\na[0].neg_()\nx.add_(a)\nreturn x * 2")
    after = transformed(before, "nn-optimize")
    assert [write.split("= ")[1].split("(")[0] for write in mutations(after)] == ["aten::copy_"]
    old, new = next(arguments()), next(arguments())
    assert difference(observed(before, old), observed(after, new)) is None


def test_optimize_removes_the_writes_if_only_dead_code_is_refused():
    before = script(
        """
        a, w = x + 1, torch.zeros(4)
        if x.dim() == 9:
            w.unsqueeze_(0)
        if w.dim() == 2:
            a.requires_grad_()
        return a.add_(w)"""
    )
    after = transformed(before, f"nn-optimize{{{TYPED}}}")
    assert mutations(after) == []
    old, new = next(arguments()), next(arguments())
    assert difference(observed(before, old), observed(after, new)) is None


def test_optimize_keeps_writes_that_have_no_pure_form():
    before = script("a = x * 1\na.set_(y)\nunused = x.cos()\nreturn a + 0")
    with pytest.warns(DiagnosticWarning, match="the writes stay in place"):
        after = transformed(before, "nn-optimize")
    old, new = next(arguments()), next(arguments())
    assert difference(observed(before, old), observed(after, new)) is None


@pytest.mark.parametrize("name", [*saved_models.MODELS, *zoo.MODELS])
def test_saved_models(name):
    if name in zoo.MODELS:
        model, examples = zoo.build(name)
    else:
        build, examples = saved_models.MODELS[name]
        model = build()
    for pipeline in ("nn-optimize",) if name in zoo.MODELS else ("nn-simplify", "nn-optimize"):
        before, after = reloaded(model), reloaded(rewritten(model, pipeline))
        for example in examples:
            assert_same(run(before, example), run(after, example))


class _BackToFloat(torch.nn.Module):
    def forward(self, x):
        y = x.to(torch.float32)
        return torch.mm(y, y).to(torch.float32)


class _CallsUnderAutocast(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = _BackToFloat()

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = self.inner(x)
        return y


def test_a_callee_keeps_the_conversion_that_undoes_its_callers_autocast():
    module = apply(load(torch.jit.script(_CallsUnderAutocast())), "nn-simplify")
    assert to_script_module(module)(torch.ones(2, 2)).dtype == torch.float32
