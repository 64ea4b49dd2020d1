"""The dtype and shape rules claim nothing that PyTorch contradicts, and know the common cases."""

import itertools

import pytest

torch = pytest.importorskip("torch")

from support import operator_cases  # noqa: E402
from support.operator_cases import DTYPES, GROUPS  # noqa: E402
from xdsl_nn.analysis.aliases.permissions import Permissions  # noqa: E402
from xdsl_nn.analysis.facts.flow import Facts  # noqa: E402
from xdsl_nn.analysis.facts.torch.arguments import KnownTensor  # noqa: E402
from xdsl_nn.analysis.facts.torch.promotion import result_type  # noqa: E402
from xdsl_nn.dialects import nn  # noqa: E402
from xdsl_nn.dialects.editing import functions, ops_of, ops_under, retype  # noqa: E402
from xdsl_nn.frontends import load  # noqa: E402

NAMES = {dtype: name for name, dtype in DTYPES.items()} | {torch.bfloat16: "bf16"}
KNOWLEDGE = {
    "sizes": lambda value: tuple(value.shape),
    "rank": lambda value: (None,) * value.dim(),
    "dtype": lambda value: None,
}


def propagate(script, argument_types):
    """The values that the function returns, with the types that `Facts` finds at its top level."""
    function = functions(load(script))[0]
    retype({a: t for a, t in zip(function.block.args, argument_types) if t is not None})
    facts, ops = Facts(Permissions(function, ops_under(function))), ops_of(function.block)
    for op in ops:
        facts.visit(op)
    retype({result: facts.type_of(result) for op in ops for result in op.results})
    return list(function.return_op.operands)


def claims(value, result):
    if isinstance(result, tuple) and nn.is_operator(value.owner, "prim::TupleConstruct"):
        for pair in zip(value.owner.operands, result):
            yield from claims(*pair)
    elif isinstance(result, list):
        yield from ((value.type.element, item) for item in result if torch.is_tensor(item))
    elif torch.is_tensor(result):
        yield value.type, result


@pytest.mark.parametrize("name", GROUPS)
def test_no_claim_is_wrong(name):
    group = GROUPS[name]
    for inputs, dtype in itertools.product(group.inputs, group.dtypes):
        values = operator_cases.arguments(inputs, dtype)
        expected = operator_cases.runnable(group, values)
        script = operator_cases.compile_expressions(expected, values)
        for shape_of in KNOWLEDGE.values():
            given = [
                nn.ref(NAMES[value.dtype], shape_of(value)) if torch.is_tensor(value) else None
                for value in values.values()
            ]
            results = propagate(script, given)[0].owner.operands
            for value, (expression, result) in zip(results, expected.items(), strict=True):
                for claim, actual in claims(value, result):
                    assert claim.dtype in (None, NAMES[actual.dtype]), (expression, given)
                    assert claim.rank in (None, actual.dim()), (expression, given)
                    sizes = zip(claim.shape or (), actual.shape)
                    assert all(a in (None, b) for a, b in sizes), (expression, given)


def test_promotion_is_pytorchs():
    tensors = [torch.ones(shape, dtype=dtype) for dtype in NAMES for shape in [(), (1,)]]
    for pair in itertools.product(tensors, [*tensors, True, 2, 2.5]):
        known = [
            KnownTensor(NAMES[x.dtype], tuple(x.shape)) if torch.is_tensor(x) else x for x in pair
        ]
        assert result_type(known) == NAMES[torch.result_type(*pair)]


def test_promotion_is_undecided_where_an_unknown_rank_matters():
    assert result_type([KnownTensor("f16", (2,)), KnownTensor("f64")]) is None
    assert result_type([KnownTensor("f16", (2,)), KnownTensor("i64")]) == "f16"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return x / 2", nn.ref("f32", ("n", 3, 4))),
        ("return x.sum(-1, True)", nn.ref("i64", ("n", 3, 1))),
        ("return x.flatten(1)[:, 1::2]", nn.ref("i32", ("n", 6))),
        ("return torch.cat([x, x], 1).mT", nn.ref("i32", ("n", 4, 6))),
        ("return x.squeeze(0)", nn.ref("i32")),
        ("return torch.zeros(x.size())", nn.ref("f32", ("n", 3, 4))),
        ("return x.unbind(1)[0]", nn.ref("i32", ("n", 4))),
        ("return x.unsqueeze_(0)", nn.ref("i32")),
        ("s = [1]; s.append(2); return torch.zeros(s)", nn.ref("f32", (1, 2))),
        ("xs = x.unbind(1); xs.append(x.float()); return xs[-1]", nn.ref("f32", ("n", 3, 4))),
    ],
)
def test_what_is_known(body, expected):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    script = torch.jit.CompilationUnit(f"def f(x):\n{lines}").f
    assert propagate(script, [nn.ref("i32", ("n", 3, 4))])[0].type == expected
