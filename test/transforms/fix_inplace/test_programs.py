"""Hand-written programs, scripted by PyTorch and run before and after the pass."""

import textwrap

import pytest

pytest.importorskip("torch")

import torch

from support.torchscript import difference, execute, mutations
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.frontends.torchscript.reader import read_text
from xdsl_nn.targets.torchscript.writer import write_text
from xdsl_nn.transforms.fix_inplace import FixInplacePass

pytestmark = pytest.mark.filterwarnings("ignore")

PARAMETERS = "x: Tensor, c: bool, n: int"
RUNS = [(True, 2), (False, 3), (True, 0)]

# These keep their plain form: no handles.
PLAIN = {
    "branch_result_written": "y = x * 2 if c else x + 1; y.relu_(); return y",
    "merged_with_dead_tensor": "a = x * 2; y = a if c else a + 1; y.add_(1); return y",
    "appended_after_write": """
        out = []
        for i in range(n + 1):
            y = x * i
            y.relu_()
            out.append(y)
        return torch.stack(out)""",
    "cache_reshaped_in_loop": """
        cache = torch.zeros(4, 4)
        total = torch.zeros(8)
        for i in range(n):
            cache[i] = x[i]
            total = total + cache[:, :2].reshape(-1)
        return total""",
    "carried_and_replaced": """
        h = x * 1
        for i in range(n):
            h.add_(1)
            h = torch.dropout(h.sin(), 0.0, c)
        return h""",
    "flat_view_of_zeros": "m = torch.zeros(4, 4); m.reshape(-1)[::3] = x[0, 0]; return m",
    "einsum_result": "a = x * 1; s = torch.einsum('ij,kj->ik', [a, a]); s.add_(1); return s, a",
    "optional": """
        o: Optional[Tensor] = None
        if c:
            o = x * 2
        if o is not None:
            o.add_(1)
        return o""",
    "unsqueeze_in_branch": "y = x * 1\nif c:\n  y.unsqueeze_(0)\nreturn y",
    "transpose_after_view": "y = x * 1; r = y[0]; y.t_(); y[0].add_(1); return y, r",
    "windows": "y = x * 1; y.unfold(1, 2, 2)[1].mul_(3); return y",
    "masked_expand": "y = x[0] * 1; y.expand(4, 4).masked_fill_(x > 2, 9); return y",
    "pieces": "y = x * 1; y.split([1, 3])[n % 2].neg_(); y.chunk(3, 1)[-1].add_(1); return y",
    "narrow_from_end": "y = x * 1; y.narrow(1, n - 3, 1).zero_(); return y",
    "complex_parts": "z = torch.complex(x, x); z.real.add_(1); z.imag.mul_(2); return z",
    "as_real": "z = torch.complex(x, x); torch.view_as_real(z)[0].neg_(); return z",
    "tall_diagonal": "y = torch.cat([x, x, x]); y.fill_diagonal_(7, c); return y",
    "cube_diagonal": "y = torch.stack([x, x, x, x]); y.fill_diagonal_(7); return y",
    "pieces_that_overlap": "y = x * 1; y.tensor_split([3, 1])[2].mul_(2); return y",
    "view_among_mode_switches": """
        torch.set_grad_enabled(True)
        z = torch.zeros(4, 4); z.copy_(x.t())
        return z.view(-1)""",
    "resized_between_views": """
        o = torch.zeros(1)
        for i in range(n):
            o.resize_(i + 2); o.fill_(1); o[0].add_(o[1])
        return o""",
    "transposed_between_views": """
        y = x[:2] * 1
        for i in range(n):
            y[0].add_(1); y.t_(); y[1].mul_(2)
        return y""",
    "union": """
        u: Union[Tensor, int] = n
        if c:
            u = x * 1
        if isinstance(u, Tensor):
            u[0].add_(1)
        return u""",
    "dequantized": """
        q = torch.quantize_per_tensor(x, 0.1, 50, torch.quint8)
        d = q.dequantize(); d.add_(1)
        return d, q.dequantize()""",
    "stride_query": "y = (x * 1).t(); y.masked_fill_(x > 0, 1); return (y * 2).stride()",
    "identity": "a = x * 1; b = a if c else x; s = a is b; a.add_(1); return s, a",
    # TorchScript drops the write unless the list is read afterwards.
    "foreach": """
        a = x * 1; b = x * 2; both = [a, b[0]]; torch._foreach_add_(both, 1)
        return a, b, both[1]""",
    "out_keeps_shape": "y = x * 1; torch.arange(14 + n, out=y); return y",
    "out_of_ordinary_size": "y = x * 1; torch.linspace(0, n, 4, out=y[1]); return y",
    "conjugate_of_conjugate": """
        z = torch.complex(x, x); v = z.conj(); v.mul_(z * 2)
        return torch.view_as_real(v.conj())""",
    "conjugate_through_branch": """
        v = torch.complex(x, x).conj() if c else torch.complex(x, -x).conj()
        v.add_(1)
        return torch.view_as_real(v.conj())""",
    "random_order": "a = x * 1; a[0].uniform_(); b = torch.rand(2); a[1].normal_(); return a, b",
    "batch_norm": """
        mean, var = x[0] * 1, x[1].abs() + 1
        y = torch.batch_norm(x, None, None, mean, var, c, 0.1, 1e-5, False)
        return y, mean, var""",
    "instance_norm": """
        mean, var = x[0, :2] * 1, x[1, :2].abs() + 1
        y = torch.instance_norm(x.view(2, 2, 4), None, None, mean, var, c, 0.1, 1e-5, False)
        return y, mean, var""",
    "list_methods": """
        l = [3, 1, 2]
        l.insert(-1, n); l.append(5); l.remove(1); l[-1] = 7; l *= 2; l += [n]
        last = l.pop(); del l[0]; l.sort(reverse=c); l.reverse()
        return l, last""",
    "dict_methods": """
        d = {'a': 1, 'b': 2}
        d['c'] = n; d['a'] = 4; d.update({'b': 9, 'e': 0})
        got = [d.setdefault('f', 3), d.setdefault('a', 0), d.pop('zz', n), d.pop('c')]
        first = d.popitem(); del d['e']
        if c:
            d.clear()
        return d, got, first""",
}
# In these, which tensor is written is known only at run time.
GENERAL = {
    "expanded_through_branch": """
        e = (x[0] * 1).expand(4, 4) if c else x * 1
        e[0].add_(1)
        return e + 0""",
    "stored_through_other_name": """
        a = [x * 1]; b = a if c else [x * 2]
        t = x * 3; b.append(t); t.add_(1)
        return a""",
    "written_on_next_iteration": """
        seen = [x * 0]; h = x * 1
        for i in range(n):
            h.add_(1)
            h = h * 2
            seen.append(h)
        return seen""",
    "identity": "a = x * 1; b = a if c else x * 2; a.add_(1); return a is b, b",
    "joined_to_empty_list": """
        t = x * 1; l: List[Tensor] = []
        for i in range(n):
            l = l + [t]
        t.add_(1)
        return l""",
    "strides_of_resized_out": """
        o = torch.empty(0); torch.add(x.t(), x.t(), out=o); o.reshape(-1).add_(1)
        return o""",
    "is_set_to": "a = x * 1; b = a[:] if c else x * 2; a.add_(1); return a.is_set_to(b), b",
    "transposed_under_a_view": """
        y = x[:2] * 1; row = y[0]
        for i in range(n):
            row.add_(1); y.t_()
        return y""",
    "dict": "t = x * 1; d = {'t': t}; d['t'].add_(1); d['u'] = t[0]; t.mul_(2); return d",
    "set": "a = x * 1; b = x * 2; r = b[0]; b.set_(a); b.add_(1); r.neg_(); return a, b, r",
    "broadcast": """
        a, b = x[0] * 1, x * 2
        wide, same = torch.broadcast_tensors([a, b])
        wide[n].add_(1); same.neg_()
        return a, b, wide + 0""",
    "einsum_view": "y = x * 1; d = torch.einsum('ii->i', [y]); d.add_(n); return y, d",
    "resized_out": """
        a = torch.zeros(0); b = a if c else torch.zeros(0)
        torch.add(x, 1, out=b)
        return a, b""",
    "grown_under_a_view": """
        y = x[:1, :1] * 1; v = y.view(-1); a = x.view(4, 2, 2); y.addbmm_(a, a)
        return y, v""",
    "out_resized_under_a_view": """
        y = x[0] * 1; v = y[1:]; torch.add(x.t()[:n], 1, out=y)
        return y, v""",
    "resized_out_follows_operands": """
        y = x[0] * 1; v = y[1:]; torch.neg(x.t()[:n], out=y)
        return y, v""",
    "view_resized_as_out": "y = x * 1; v = y.view(-1); torch.neg(x[:n], out=v); return y, v",
    "view_keeps_shape": "y = x * 1; torch.arange(16, out=y.t()); return y",
    "rows": "y = x * 1; a = y if c else x * 2\nfor r in a.unbind(0):\n  r.add_(n)\nreturn y",
    "layout_reaches_reshape": """
        y = (x * 1).t(); y.masked_fill_(x > 0, 1)
        z = y * 2; z.t().reshape(-1).add_(1)
        return z""",
}


def script(body, parameters=PARAMETERS):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    lines = [part for line in body.split("\n") for part in statements(line)]
    return str(torch.jit.CompilationUnit(f"def f({parameters}):\n" + "".join(lines)).f.graph)


def statements(line):
    indent = line[: len(line) - len(line.lstrip())]
    return [f"{indent}{part.strip()}\n" for part in line.split("; ")]


def fixed(text, **options):
    module = read_text(text, "case")
    FixInplacePass(**options).apply(None, module)
    module.verify()
    once = write_text(module)
    FixInplacePass(**options).apply(None, module)
    assert write_text(module) == once
    return once


def matrix(**options):
    return (torch.arange(16.0).reshape(4, 4) * 7 % 9 - 4).requires_grad_(options.get("grad", False))


def seeded(text, arguments):
    torch.manual_seed(0)
    return execute(text, arguments)


@pytest.mark.parametrize(
    ("body", "general"),
    [
        pytest.param(body, cases is GENERAL, id=name)
        for cases in (PLAIN, GENERAL)
        for name, body in cases.items()
    ],
)
def test_same_results(body, general):
    before = script(body)
    after = fixed(before)
    assert mutations(before) or "_norm(" in before  # Their writes are not declared.
    assert not mutations(after)
    assert ("storage_offset" in after) == general
    for flags in RUNS:
        assert (
            difference(seeded(before, (matrix(), *flags)), seeded(after, (matrix(), *flags)))
            is None
        )


@pytest.mark.parametrize(
    "body",
    [
        "y = x * 1; y[1] = x[0] * x[2]; y.mul_(x); return y",
        "y = x * 1; y.copy_(x[0] * 3); return y * y",
        "y = x * 1; y[0].zero_(); y[1].fill_(2); y[2].uniform_(); return y * x",
        "y = x * 1; y.detach().clamp_(0, 1); return y * x",
        "a = x * 1; b = a if c else x * 2; b[0].mul_(x[1]); return a * b",
        "y = x * 1; y.unfold(0, 2, 2).mul_(2); y.fill_diagonal_(1); return y * x",
        "m = torch.ones(4); return torch.batch_norm(x, None, None, m, m * 1, c, .1, .1, c) * x",
    ],
)
def test_same_gradients(body):
    before = script(body)
    for flags in RUNS:
        gradients = []
        for text in (before, fixed(before)):
            x = matrix(grad=True)
            gradients.append(torch.autograd.grad(seeded(text, (x, *flags)).sum(), x)[0])
        torch.testing.assert_close(*gradients)


INPUTS = {
    "tensor": ("x: Tensor", "x[0].add_(1); return x * 2", lambda: matrix()),
    "strided": ("x: Tensor", "x.reshape(-1).add_(1); return x * 2", lambda: matrix()[:, ::2]),
    "optional": (
        "x: Optional[Tensor]",
        "if x is not None:\n  x.neg_()\nreturn 1",
        lambda: matrix(),
    ),
    "absent": ("x: Optional[Tensor]", "if x is not None:\n  x.neg_()\nreturn 1", lambda: None),
    "tuple": ("x: Tuple[Tensor, int]", "x[0].add_(x[1]); return x[0] * 2", lambda: (matrix(), 2)),
    "list": (
        "x: List[Tensor]",
        "x.reverse(); x[0].add_(1); x.append(x[0] * 2); return torch.stack(x)",
        lambda: [matrix(), matrix() * 2],
    ),
    "dict": ("x: Dict[str, Tensor]", "x['a'].add_(1); return x['a'] * 2", lambda: {"a": matrix()}),
    "out": ("x: Tensor", "torch.ones([2], out=x); return x * 2", lambda: torch.zeros(0)),
}


@pytest.mark.parametrize("name", INPUTS)
def test_written_inputs(name):
    parameters, body, make = INPUTS[name]
    before, written = script(body, parameters), make()
    expected = execute(before, [written])

    kept = make()
    assert difference(expected, execute(fixed(before), [kept])) is None
    assert difference(make(), kept) is None

    copied = make()
    assert difference(expected, execute(fixed(before, inputs="copy-back"), [copied])) is None
    assert difference(written, copied) is None

    result, final = execute(fixed(before, inputs="return"), [kept])
    assert difference(expected, result) is None
    assert difference(make(), kept) is None
    if name != "list":  # Python's list is copied on the way in, so only its tensors change.
        assert difference(written, final) is None


def test_output_of_one_mode_is_input_to_another():
    before = script("y = x.contiguous(); y.add_(1); return y", "x: Tensor")
    after = fixed(fixed(before, inputs="copy-back"))
    assert not mutations(after)
    for make in (matrix, lambda: matrix().t()):
        assert difference(execute(before, [make()]), execute(after, [make()])) is None


def test_copy_back_keeps_the_backward_pass_working():
    before = script("x.mul_(w); return x.sum()", "x: Tensor, w: Tensor")
    weight = matrix(grad=True)
    execute(fixed(before, inputs="copy-back"), [matrix(), weight]).backward()
    assert torch.equal(weight.grad, matrix())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = x * 1; y.unfold(0, 2, 1).add_(1); return y", "overlap"),
        ("y = x * 1; y.resize_(2); y.resize_(9); return y", "bring back"),
        ("y = x * 1; y.requires_grad_(); return y", "no pure form"),
        ("y = x * 1; r = y[0]; y.resize_(2); return r", "has views"),
        ("a = x * 1; b = a if c else x * 2; b.mH.zero_(); return a", "run time"),
    ],
)
def test_refusal_changes_nothing(body, cause):
    module = read_text(script(body), "case")
    before = write_text(module)
    with pytest.raises(PassDiagnostic, match=cause):
        FixInplacePass().apply(None, module)
    assert write_text(module) == before
