"""The builder, operators of one's own, and the helpers, used as a pass would use them."""

import copy

import numpy as np
import pytest
from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from support.onnx_runs import run
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.diagnostics import CheckDiagnostic, InputDiagnostic, PassDiagnostic
from xdsl_nn.dialects.schemas import find_schema
from xdsl_nn.frontends import load
from xdsl_nn.targets.onnx import to_model_proto
from xdsl_nn.tools import check, run_passes
from xdsl_nn.transforms.toolkit import OperatorBuilder, define_operator, inline_region, match_chain

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def onnx_model(nodes, opset=18):
    imports = f'"" : {opset}, "toolkit" : 1'
    graph = f"g (float[2,3] x) => (float[2,3] y) {{ {nodes} }}"
    return load(f"<ir_version: 10, opset_import: [{imports}]>\n{graph}")


def torch_graph(*lines):
    return load("\n  ".join(["graph(%x : Float(2, 3)):", *lines, "return (%y)\n"]))


def operators(module):
    return [op for op in module.walk() if isinstance(op, nn.OperatorOp)]


def kinds(module):
    return [op.kind for op in operators(module)]


def at_end(module):
    """A builder before the return, and the function's input."""
    function = module.body.block.first_op
    return OperatorBuilder(InsertPoint.before(function.return_op)), function.block.args[0]


def returning(module, *values):
    function = module.body.block.first_op
    function.return_op.operands, function.info = values, {"inputs": ["x"]}
    module.verify()
    return module


def scaled(b, x, by):
    return b.op("onnx::Mul" if b.opset else "aten::mul", x, by)


def same_type(op, types):
    return nn.tensor(types.dtype(op.operands[0]), types.sizes(op.operands[0]))


SCALE = define_operator(
    "toolkit::scale(Tensor x, float by=2.0) -> Tensor", types=same_type, reference=scaled
)


def test_attributes_change_only_through_the_setter():
    module = onnx_model("t = Transpose <perm = [1, 0]> (x) y = Transpose <perm = [1, 0]> (t)")
    first, second = operators(module)
    for change in (
        lambda: first.attrs.update(perm=[0, 1]),
        lambda: first.attrs["perm"].reverse(),
        lambda: module.body.block.first_op.info["inputs"].clear(),
    ):
        with pytest.raises(TypeError, match=r"op\.attrs = "):
            change()
    own = copy.deepcopy(first.attrs)
    own["perm"].reverse()
    first.attrs = own
    own["perm"].clear()
    assert (first.attrs, second.attrs) == ({"perm": [0, 1]}, {"perm": [1, 0]})


@pytest.mark.parametrize(("opset", "axis"), [(12, 1), (13, -1)])
def test_onnx_arguments_by_name(opset, axis):
    softmax, clip = operators(onnx_model('s = Softmax (x) y = Clip (s, "", x)', opset))
    assert softmax.attribute("axis") == axis
    assert [clip.argument(name) for name in ("min", "max")] == [None, softmax.operands[0]]
    with pytest.raises(KeyError, match="it has axis"):
        softmax.attribute("axes")
    assert find_schema("onnx::Softmax", opset).attribute_default("axis") == axis
    assert find_schema("aten::add.Scalar").arguments[1].name == "other"
    assert find_schema("onnx::Gelu", opset) is find_schema("aten::nothing") is None


@pytest.mark.parametrize("opset", [11, 18])
def test_building_onnx(opset):
    pytest.importorskip("onnxruntime")
    module = onnx_model("y = Neg (x)", opset)
    b, x = at_end(module)
    product = b.op("onnx::MatMul", b.op("onnx::Clip", x, max=2), np.ones((3, 4), np.float32))
    total = b.op("onnx::ReduceSum", b.op("onnx::Elu", product, alpha=1), axes=[0], keepdims=False)
    halves = b.op("onnx::Split", total, split=(1, 3), results=2)
    whole = b.op("onnx::Cast", b.op("onnx::Mul", halves[1], 2), to="i64")
    assert [v.type for v in (product, total, halves[0], whole)] == [
        *(nn.tensor("f32", shape) for shape in ((2, 4), (4,), (1,))),
        nn.tensor("i64", (3,)),
    ]
    assert {op.opset for op in operators(module)} == {opset}
    assert run(to_model_proto(returning(module, whole)), {"x": X})[0].tolist() == [8, 8, 8]


def test_a_number_takes_the_dtype_of_an_untyped_operand():
    module = onnx_model("d = Cast <to = 11> (x) e = Neg (d) u = toolkit.Unknown (x) y = Neg (x)")
    b, _ = at_end(module)
    _, double, unknown, _ = (op.results[0] for op in operators(module))
    assert b.op("onnx::Add", double, 0.1).type.dtype == "f64"
    assert b.op("onnx::Add", unknown, 0.1).owner.operands[1].owner.kind == "onnx::CastLike"


def test_numbers_keep_their_precision():
    pytest.importorskip("onnxruntime")
    b, x = at_end(module := onnx_model("y = Neg (x)"))
    doubles = b.op(
        "onnx::Abs", b.op("onnx::Cast", b.op("onnx::Concat", [x, x], axis=0), to=np.float64)
    )
    ones = b.op("onnx::ConstantOfShape", [2], value=[1.0])
    assert ones.type == nn.tensor("f32", (2,))
    (roots,) = run(to_model_proto(returning(module, b.op("onnx::Pow", doubles, 1 / 3))), {"x": X})
    np.testing.assert_allclose(roots, np.cbrt(np.abs(np.vstack([X, X]), dtype=float)), rtol=1e-14)
    for value, dtype in ((1e9, "f16"), (9, "i4"), (1e3, "f8e4m3fn")):
        with pytest.raises(PassDiagnostic, match=f"does not fit in {dtype}"):
            b.constant(value, dtype)
    assert nn.array_of(b.constant(-np.inf, "bf16")) == -np.inf


def test_building_torchscript():
    torch = pytest.importorskip("torch")
    from xdsl_nn.targets.pt.writer import to_script_module

    module = torch_graph("%y : Tensor = aten::neg(%x)")
    b, x = at_end(module)
    joined = b.op("aten::cat", [x, b.op("aten::add", x, X, alpha=2)], dim=1)
    pooled = b.op("aten::max_pool1d", b.op("aten::leaky_relu", joined), 2)
    values, indices = b.op("aten::max", b.op("aten::reshape", pooled, [3, -1]), 1)
    assert (values.type, indices.type) == (nn.ref("f32", (3,)), nn.ref("i64", (3,)))
    assert b.op("aten::__getitem__", b.op("aten::size", x), 0).type == nn.INT
    assert b.op("aten::tensor", [1, 2.5]).type == nn.ref("f32", (2,))
    given = torch.from_numpy(X)
    steps = torch.nn.functional
    expected = steps.max_pool1d(steps.leaky_relu(torch.cat([given, 3 * given], 1)), 2)
    actual = to_script_module(returning(module, values))(given)
    assert torch.equal(actual, expected.reshape(3, -1).amax(1))


@pytest.mark.parametrize(
    ("kind", "more", "named", "message"),
    [
        ("onnx::Rellu", (), {}, "did you mean onnx::Relu"),
        ("onnx::Softmax", (), {"axes": 1}, "did you mean 'axis'"),
        ("onnx::Add", (np.int64(1),), {}, "needs one type"),
        ("onnx::Reshape", ([1.5],), {}, "does not fit in i64"),
        ("onnx::Add", ([[1], [1, 2]],), {}, "differ in length"),
        ("relu", (), {}, "a kind has a namespace"),
        ("aten::softmax", (), {"dims": 1}, "did you mean 'dim'"),
        ("aten::relu", ("text",), {}, "no overload takes"),
    ],
)
def test_a_bad_call_inserts_nothing(kind, more, named, message):
    module = (
        onnx_model("y = Neg (x)") if "onnx" in kind else torch_graph("%y : Tensor = aten::neg(%x)")
    )
    (b, x), before = at_end(module), str(module)
    with pytest.raises(PassDiagnostic, match=message):
        b.op(kind, x, *more, **named)
    assert str(module) == before and x.has_one_use()


def test_building_in_a_new_block():
    with ImplicitBuilder(block := Block(arg_types=[nn.tensor("f16", ("n",))])) as (x,):
        b = OperatorBuilder(InsertPoint.at_end(block), opset=20)
        nn.ReturnOp(b.op("onnx::Gelu", b.op("onnx::Add", x, 1)))
    ModuleOp([nn.FuncOp("main", block)]).verify()
    assert block.last_op.operands[0].type == x.type


def test_a_declaration_gives_the_verifier_its_rules():
    with pytest.raises(Exception, match="has no attribute bye; did you mean by"):
        onnx_model("y = toolkit.scale <bye = 1.0> (x)").verify()
    with pytest.raises(Exception, match="by cannot be"):
        torch_graph("%y : Tensor = toolkit::scale(%x, %x)").verify()
    with pytest.raises(InputDiagnostic, match="is an operator of ONNX"):
        define_operator("onnx::Relu(Tensor x) -> Tensor")


@pytest.mark.parametrize(("effects", "left"), [("pure", 1), ("random", 2), ("external", 2)])
def test_effects_decide_what_is_merged(effects, left):
    kind = define_operator(f"toolkit::{effects}(Tensor x) -> Tensor", effects=effects)
    modules = [
        onnx_model(f"a = toolkit.{effects} (x) b = toolkit.{effects} (x) y = Add (a, b)"),
        torch_graph(
            *(f"%{name} : Tensor = {kind}(%x)" for name in "ab"), "%y : Tensor = aten::mul(%a, %b)"
        ),
    ]
    for module in modules:
        run_passes(module, "nn-simplify")
        assert kinds(module).count(kind) == left


@pytest.mark.parametrize("source", ["onnx", "torch"])
def test_the_check_runs_the_reference_body(source):
    pytest.importorskip("onnxruntime" if source == "onnx" else "torch")

    class Fuse:
        name = "fuse"

        def __init__(self, by):
            self.by = by

        def apply(self, ctx, module):
            rewriter = PatternRewriter(op := operators(module)[-1])
            fused = OperatorBuilder(rewriter).op(SCALE, op.operands[0], self.by)
            rewriter.replace(op, [], [fused])

    if source == "onnx":
        module = onnx_model("s = toolkit.scale (x) y = Neg (s)")
    else:
        module = torch_graph("%s : Tensor = toolkit::scale(%x)", "%y : Tensor = aten::neg(%s)")
    assert check(module, [Fuse(-1)]).complete
    with pytest.raises(CheckDiagnostic):
        check(module, [Fuse(1)])


def test_a_body_may_use_another_and_serves_the_export():
    pytest.importorskip("onnxruntime")
    define_operator(
        "toolkit::twice(Tensor x) -> Tensor", reference=lambda b, x: b.op(SCALE, b.op(SCALE, x), 3)
    )
    graph = ["%y : Tensor = toolkit::twice(%x)"]
    run_passes(module := torch_graph(*graph), "expand-operators")
    assert kinds(module) == ["aten::mul", "aten::mul"]
    run_passes(module := torch_graph(*graph), "convert-torch-to-onnx")
    assert run(to_model_proto(module), {"x": X})[0].tolist() == (6 * X).tolist()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda b, x: b.op("toolkit::bad", x), "uses that operator itself"),
        (lambda b, x: b.op("onnx::Neg", x) and None, "must give 1 value"),
    ],
)
def test_a_bad_body_is_refused(body, message):
    define_operator("toolkit::bad(Tensor x) -> Tensor", reference=body)
    module = onnx_model("y = toolkit.bad (x)")
    with pytest.raises(PassDiagnostic, match=message):
        run_passes(module, "expand-operators")
    assert kinds(module) == ["toolkit::bad"]


@pytest.mark.parametrize("call", ["toolkit.scale (x, x)", "toolkit.scale <bye = 3.0> (x)"])
def test_an_op_that_does_not_fit_its_declaration_is_not_expanded(call):
    with pytest.raises(PassDiagnostic, match=r"needs 1 operand|no attribute bye"):
        run_passes(onnx_model(f"y = {call}"), "expand-operators")


def test_a_list_before_other_operands_does_not_take_them():
    kind = define_operator(
        "toolkit::weigh(Tensor[] xs, Tensor w) -> Tensor",
        reference=lambda b, xs, w: b.op("onnx::Mul", b.op("onnx::Sum", xs), w),
    )
    run_passes(module := onnx_model("y = toolkit.weigh (x, x)"), "expand-operators")
    assert [len(op.operands) for op in operators(module)] == [1, 2]
    b, x = at_end(module)
    with pytest.raises(PassDiagnostic, match="xs must have one item"):
        b.op(kind, [x, x], x)


@pytest.mark.parametrize(
    ("schema", "body", "clones"),
    [
        ("(Tensor x) -> Tensor", lambda b, x: x, 1),
        ("(Tensor x) -> Tensor", lambda b, x: b.op("aten::reshape", b.op("aten::t", x), [-1]), 1),
        ("(Tensor x) -> Tensor", lambda b, x: b.op("aten::t", b.op("aten::neg", x)), 0),
        ("(Tensor(a) x) -> Tensor(a)", lambda b, x: b.op("aten::t", x), 0),
    ],
)
def test_a_result_that_is_declared_new_is_new_when_expanded(schema, body, clones):
    torch = pytest.importorskip("torch")
    from xdsl_nn.targets.pt.writer import to_script_module

    kind = define_operator(f"toolkit::passes{schema}", reference=body)
    module = torch_graph(f"%p : Tensor = {kind}(%x)", "%y : Tensor = aten::zero_(%p)")
    run_passes(module, "expand-operators")
    assert kinds(module).count("aten::clone") == clones
    to_script_module(module)(given := torch.ones(2, 3))
    assert bool(given.all()) == ("(a)" not in schema)


@pytest.mark.parametrize(
    ("between", "matches"),
    [
        ("%z : Tensor = aten::neg(%x)", True),
        ("%z : Tensor = aten::neg_(%x)", False),
        ("%z : Tensor = aten::neg(%b)", False),
    ],
)
def test_a_chain_has_no_other_user_and_no_write_in_it(between, matches):
    first = "%a : Tensor = aten::exp(%x)", "%b : Tensor = aten::tanh(%a)"
    a, b, _, y = operators(torch_graph(*first, between, "%y : Tensor = aten::mul(%x, %b)"))
    chain = match_chain(y, "aten::exp", ("aten::relu", "aten::tanh"), "aten::mul")
    assert chain == ((a, b, y) if matches else None)


def test_inlining_a_region():
    module = onnx_model("""
      one = Constant <value = int64 {1}> ()
      y = Loop (one, "", x) <body = b (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] w) {
        d = Identity (c)
        w = Neg (v)
      }>""")
    (loop,) = [op for op in module.walk() if isinstance(op, nn.LoopOp)]
    rewriter, heard = PatternRewriter(loop), []
    b = OperatorBuilder(rewriter)
    arguments = b.constant(0), b.constant(True), loop.operands[2]
    rewriter.operation_insertion_handler.append(heard.append)
    rewriter.replace(loop, [], inline_region(rewriter, loop.body, arguments)[1:])
    module.verify()
    assert heard == operators(module) and heard[1].operands[0] is arguments[2]
