"""Whatever ONNX can say comes back, directly and through MLIR text."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from support.onnx_runs import CASES, node_test_faults, node_tests, read, rewrite, run
from xdsl_nn.dialects.formats.onnx.tensors import weight_from_proto
from xdsl_nn.dialects.nn import WeightAttr

both_ways = pytest.mark.parametrize("through_mlir", [False, True], ids=["direct", "mlir"])
HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>\n'


def parse(text):
    return onnx.parser.parse_model(HEADER + text)


@both_ways
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_case(case, through_mlir):
    pytest.importorskip("onnxruntime")
    from support import onnx_judge

    model = rewrite(case, through_mlir=through_mlir)
    assert onnx_judge.judge(case, model) == ""
    assert onnx_judge.count(model) == onnx_judge.count(onnx_judge.load(case))


@pytest.mark.parametrize("through_mlir", [False, pytest.param(True, marks=pytest.mark.fuzz)])
def test_node_tests(through_mlir):
    pytest.importorskip("onnxruntime")
    faults, ran = node_test_faults(through_mlir=through_mlir)
    assert faults == {}
    assert len(node_tests()) > 2200 and ran > 1500


@pytest.mark.parametrize("raw", [False, True], ids=["typed", "raw"])
@pytest.mark.parametrize("code", TensorProto.DataType.values()[1:], ids=TensorProto.DataType.Name)
def test_element_type(code, raw):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if code == TensorProto.STRING:
        array = np.array(["", "a\0b", "größe", '"', "\\"], object)
    else:
        array = np.array([1, 0, 1, 1, 0] if "int2" in dtype.name else [1, 2, 4, 1, 2])
        array = (-array if dtype.name.startswith("int") else array).astype(dtype)
    tensor = (
        numpy_helper.from_array(array, "w") if raw else helper.make_tensor("w", code, [5], array)
    )
    output = helper.make_tensor_value_info("w", code, [5])
    model = helper.make_model(helper.make_graph([], "g", [], [output], [tensor]))
    (result,) = rewrite(model, through_mlir=True).graph.initializer
    assert result.data_type == code
    assert numpy_helper.to_array(result).tolist() == numpy_helper.to_array(tensor).tolist()
    weight = weight_from_proto(tensor)
    assert WeightAttr.from_numpy(weight.numpy()) == weight


@both_ways
def test_every_kind_of_attribute(through_mlir):
    tensor = numpy_helper.from_array(np.float32([-0.0, np.inf]))
    sparse = helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.int64([0, 3])), [4])
    kind = helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, [2, "n", None]))
    values = {"i": -(2**63), "f": -0.0, "s": b"\xff\0", "t": tensor, "sp": sparse, "tp": kind}
    node = helper.make_node("Odd::Op", [], ["y"], domain="onnx", overload="v2", **values)
    node.attribute.extend(helper.make_attribute(f"{k} list", [v, v]) for k, v in values.items())
    for code in (AttributeProto.INTS, AttributeProto.FLOATS, AttributeProto.STRINGS):
        node.attribute.add(name=f"empty{code}", type=code, doc_string="nothing")
    bodies = [
        helper.make_graph([], name, [], [onnx.ValueInfoProto(name=name)], [tensor]) for name in "ab"
    ]
    for body in bodies:
        body.initializer[0].name = body.name
        body.output[0].type.CopyFrom(helper.make_tensor_type_proto(1, [2]))
    node.attribute.append(helper.make_attribute("graphs", bodies))
    graph = helper.make_graph([node], "g", [], [helper.make_value_info("y", kind)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("onnx", 3)])
    assert rewrite(model, through_mlir=through_mlir) == model


@both_ways
def test_metadata_and_types(through_mlir):
    model = parse("""
        g (float[n] x, float[1] w) => (float[n] y) <float[n] t> {
          [first] t = local.F(x)
          y = Add(t, w)
        }
        <domain: "local", opset_import: ["" : 21]>
        F (a) => (b) { b = Neg(a) }
    """)
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.float32([1]), "w"))
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    scores = helper.make_map_type_proto(7, helper.make_tensor_type_proto(1, []))
    graph.input.append(helper.make_value_info("a 'b'\n\"ü%41", scores))
    graph.input.append(helper.make_sparse_tensor_value_info("0", 1, [4]))
    graph.input.add(name="handle").type.opaque_type.MergeFrom(
        onnx.TypeProto.Opaque(domain="my", name="Handle")
    )
    graph.quantization_annotation.add(tensor_name="t")
    graph.node[0].device_configurations.add(configuration_id="two", pipeline_stage=1)
    model.configuration.add(name="two", num_devices=2)
    model.training_info.add().update_binding.add(key="w", value="next")
    model.MergeFrom(onnx.ModelProto(producer_name="p", domain="d", model_version=7))
    parts = [model, graph, model.functions[0], *graph.node, *graph.initializer, *graph.value_info]
    for index, part in enumerate([*parts, *graph.input, *graph.output]):
        part.doc_string = f"döc\n{index}"
        part.metadata_props.add(key="doc", value=str(index))
    for node in (graph.node[1], *model.functions[0].node):
        node.ClearField("domain")
    assert rewrite(model, through_mlir=through_mlir) == model


def test_names_that_are_not_utf8():
    data = parse("g (float[1] QQ) => (float[1] y) { y = Neg(QQ) }").SerializeToString()
    model = onnx.ModelProto.FromString(data.replace(b"QQ", b"\xff\xfe"))
    graph = rewrite(model, through_mlir=True).graph
    assert graph.input[0].name == graph.node[0].input[0] == b"\xff\xfe"


def test_nodes_are_sorted_at_every_depth():
    model = parse("""
        g (bool c, float[1] x) => (float[1] y) {
          y = If(c) <then_branch = t () => (float[1] b) { b = Abs(a)  a = local.F(late) },
                     else_branch = e () => (float[1] d) { d = Neg(x) }>
          late = Add(x, x)
        }
        <domain: "local", opset_import: ["" : 21]>
        F (a) => (c) { c = Neg(b)  b = Mul(a, a) }
    """)
    before = model.SerializeToString()
    result = rewrite(model)
    assert model.SerializeToString() == before
    onnx.checker.check_model(result, full_check=True)
    pytest.importorskip("onnxruntime")
    assert run(result, {"c": np.array(True), "x": np.float32([3])}) == [36]


def test_a_body_input_hides_an_outer_name():
    pytest.importorskip("onnxruntime")
    model = rewrite(parse("""
        g (int64 n, float[1] x) => (float[1] y) {
          s = Loop(n, "", x) <body = b (int64 i, bool c, float[1] x) => (bool c, float[1] z) {
            z = Add(x, x)
          }>
          y = Sub(s, x)
        }
    """))  # fmt: skip
    assert run(model, {"n": np.array(3), "x": np.float32([1])}) == [7]


def test_a_function_that_is_given_a_graph_is_kept():
    model = parse("""
        g (bool c) => (float y) {
          y = local.Pick <branch = t () => (float k) { k = Constant <value_float = 1.0> () }> (c)
        }
        <domain: "local", opset_import: ["" : 21]>
        Pick <branch> (c) => (y) {
          y = If <then_branch: graph = @branch, else_branch: graph = @branch> (c)
        }
    """)
    result = rewrite(model, "inline-calls", through_mlir=True)
    assert [a.ref_attr_name for a in result.functions[0].node[0].attribute] == ["branch"] * 2
    assert result.graph.node[0].attribute[0].g.node[0].op_type == "Constant"


def test_the_subgraphs_of_a_custom_operator_keep_their_interface():
    model = parse("""
        g (int32[n] ids) => (float[n] y) {
          y = local.Search <
            encoder = e (int32[n] ids) => (float[n] logits) { logits = local.F(ids) },
            decoder = d (int32[n] ids) => (float[n] logits) { logits = local.F(ids) }
          > (ids)
        }
        <domain: "local", opset_import: ["" : 21]>
        F (a) => (b) { b = Cast <to = 1> (a) }
    """)
    result = rewrite(model, "inline-calls", through_mlir=True)
    onnx.checker.check_model(result, full_check=True)
    for old, new in zip(model.graph.node[0].attribute, result.graph.node[0].attribute):
        assert (old.g.input, old.g.output) == (new.g.input, new.g.output)


def test_ir_3_keeps_its_initializers_among_the_inputs():
    text = """<ir_version: 3, opset_import: ["" : 8]>
        g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Add(x, w) }"""
    assert len(read(text).body.block.first_op.block.args) == 1
    model = rewrite(text)
    assert (model.ir_version, [value.name for value in model.graph.input]) == (3, ["x", "w"])
