"""What is folded or inferred for an ONNX operator agrees with onnxruntime, to the bit."""

import itertools
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

pytest.importorskip("onnxruntime")

from support.onnx_runs import node_tests, read, rewrite, run, same
from support.structure import has_valid_operators
from xdsl_nn.analysis.facts.flow import Facts
from xdsl_nn.analysis.facts.onnx.evaluation import EXACT
from xdsl_nn.dialects.core.dtypes import DTYPES
from xdsl_nn.dialects.editing import functions

LIMIT = "nn-optimize{fold-limit=100000}"


def samples(dtype):
    """Tame values, and values with the extremes of the type."""
    kind = helper.tensor_dtype_to_np_dtype(DTYPES[dtype].onnx)
    if dtype == "bool":
        return [np.array([True, False, True, True, False, False])]
    if dtype[0] in "iu":
        info = np.iinfo(kind)
        tame = [7, 3, 1, 2, 5, 100] if dtype[0] == "u" else [7, -3, 1, 2, -5, 100]
        extremes = [[info.max, info.max - 1, info.min + 1, 1, 3, info.max // 3]]
        extremes += [[info.min, info.max, 0, 1, 2, 3]]
        return [np.array(values, kind) for values in (tame, *extremes)]
    lists = [
        [0.1, 2.5, 3.7, 1 / 3, 100.5, 7.0],
        [-0.1, 2.5, -3.5, 0.0, -0.0, 1e-40],
        [np.inf, -np.inf, 3e38, 1e-38, 65520.0, 1 + 2**-11 + 2**-30],
        [np.nan, 1.0, 0.0, -1.0, 2.0, 3.0],
        [1.0, 0.0, 3.0, 1.0, 1.0, 200.0],
        [1.0, 2.0**24, 1.0, 1.0, 1.0, 2.0**53],
    ]
    with np.errstate(all="ignore"):
        return [np.array(values).astype(kind) for values in lists]


def calls(name, a):
    """Inputs and attributes for an operator, given a vector of six."""
    grid, ints = a.reshape(2, 3), lambda *items: np.array(items, np.int64)
    if name in ("Neg", "Abs", "Sqrt", "Reciprocal", "Floor", "Ceil", "Not", "Transpose", "Trilu"):
        return [([grid], {})]
    if name in ("EyeLike", "NonZero"):
        return [([grid], {})]
    if name.startswith("Reduce"):
        return [([grid, ints(1)], {"keepdims": 0}), ([grid[:1]], {})]
    bounds = [(1, 5, 2), (-1, -(2**63) + 1, -1), (-9, -20, -1), (3, 2**63 - 1, -1), (9, 0, -2)]
    targets = [dtype.onnx for dtype in DTYPES.values() if dtype.name in EXACT["onnx::Concat"]]
    pair = [a.reshape(6, 1), a]
    return {
        "Cast": [([a], {"to": to}) for to in targets],
        "Concat": [([grid, grid], {"axis": -1})],
        "ConstantOfShape": [([ints(2, 1)], {"value": numpy_helper.from_array(a[1:2])})],
        "CumSum": [([a, np.array(0)], {"reverse": r, "exclusive": r}) for r in (0, 1)],
        "Compress": [
            ([grid, np.array([False, True])], {"axis": 1}),
            ([grid, np.arange(6) > 2], {}),
        ],
        "DepthToSpace": [([a[:4].reshape(1, 4, 1, 1)], {"blocksize": 2})],
        "Expand": [([grid, ints(2, 1, 1)], {})],
        "Gather": [([grid, ints(-1, 0)], {"axis": 1})],
        "GatherElements": [([grid, ints(-1, 0)[:, None]], {"axis": 1})],
        "GatherND": [([grid, ints(1, -1)[None]], {})],
        "OneHot": [([ints(1, -1, 5), ints(3), a[:2]], {})],
        "Pad": [([a, ints(1, 2)], {}), ([a, ints(1, -1), a[:1].reshape(())], {})],
        "ReverseSequence": [([grid, ints(2, 1, 2)], {})],
        "Scatter": [([a, ints(4, -1), a[:2]], {})],
        "ScatterElements": [([a, ints(4, -1), a[:2]], {})],
        "ScatterND": [([grid, ints(1)[None], grid[:1]], {})],
        "SpaceToDepth": [([a[:4].reshape(1, 1, 2, 2)], {"blocksize": 2})],
        "Mod": [(pair, {"fmod": fmod}) for fmod in (0, 1)],
        "Range": [([np.array(a[i]) for i in order], {}) for order in ((2, 0, 3), (0, 2, 1))],
        "Slice": [([a, ints(s), ints(e), ints(0), ints(step)], {}) for s, e, step in bounds],
        "Split": [([a], {"num_outputs": 2}), ([a[:5]], {"num_outputs": 2})],
        "Tile": [([grid, ints(2, 2)], {})],
        "Where": [([np.arange(6) % 2 == 0, *pair], {})],
    }.get(name, [(pair, {})])


def model_of(name, inputs, attributes):
    names = [f"in{index}" for index in range(len(inputs))]
    outputs = [f"out{index}" for index in range(attributes.get("num_outputs", 1))]
    graph = helper.make_graph(
        [helper.make_node(name, names, outputs, **attributes)],
        "g",
        [],
        [onnx.ValueInfoProto(name=output) for output in outputs],
        list(map(numpy_helper.from_array, inputs, names)),
    )
    opsets = [helper.make_opsetid("", 10 if name == "Scatter" else 21)]
    return onnx.shape_inference.infer_shapes(
        helper.make_model(graph, opset_imports=opsets, ir_version=10)
    )


def readable(model):
    """The model with those outputs widened that onnxruntime cannot give as arrays."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for output in model.graph.output:
        tensor = output.type.tensor_type
        if not hasattr(np, helper.tensor_dtype_to_np_dtype(tensor.elem_type).name):
            model.graph.node.append(
                helper.make_node("Cast", [output.name], [output.name + "_"], to=1)
            )
            output.name, tensor.elem_type = output.name + "_", onnx.TensorProto.FLOAT
    return model


def stored_outputs(model):
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    arrays = [stored[output.name] for output in model.graph.output]
    return [a if hasattr(np, a.dtype.name) else a.astype(np.float32) for a in arrays]


@pytest.mark.parametrize("kind", EXACT)
def test_evaluation_agrees_with_onnxruntime(kind):
    name, compared = kind.removeprefix("onnx::"), 0
    for sample in itertools.chain.from_iterable(map(samples, sorted(EXACT[kind]))):
        for inputs, attributes in calls(name, sample):
            before = model_of(name, inputs, attributes)
            if not before.graph.output[0].type.tensor_type.HasField("shape"):
                continue
            if not has_valid_operators(read(before)):
                with pytest.raises(Exception, match="INVALID_GRAPH"):
                    run(before, {})
                continue
            after = rewrite(before, LIMIT)
            if after.graph.node:
                continue
            try:
                expected = run(readable(before), {})
            except Exception as error:
                # A type that onnxruntime has no kernel for is no disagreement.
                assert re.search("NOT_IMPLEMENTED|INVALID_GRAPH|Unsupported value attr", str(error))
                continue
            assert same(expected, stored_outputs(after)), (inputs, attributes)
            compared += 1
    assert compared


def is_plain_tensor(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiub"


def test_node_tests_with_constant_inputs():
    """With stored inputs, shapes and contents that depend on them are inferred too."""
    shapes = contents = 0
    for case in node_tests():
        inputs = case.data_sets[0][0]
        if len(case.model.graph.node) > 1 or not all(map(is_plain_tensor, inputs)):
            continue
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        model.ir_version = max(model.ir_version, 4)
        for value, data in zip(model.graph.input, inputs):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(data), value.name))
        del model.graph.input[:]
        try:
            outputs = run(model, {})
        except Exception:  # onnxruntime lacks some of the operators.
            continue
        (main, *_), facts = functions(read(model)), Facts(None, 10_000)
        for op in main.block.ops:
            facts.visit(op)
        for value, output in zip(main.return_op.operands, outputs):
            shape, content = facts.shape_of(value), facts.content_of(value)
            if shape is not None and isinstance(output, np.ndarray):
                assert len(shape) == output.ndim, case.name
                assert all(a == b for a, b in zip(shape, output.shape) if type(a) is int), case.name
                shapes += 1
            if hasattr(content, "numpy") and is_plain_tensor(output):
                assert bytes(content.read()) == output.tobytes(), case.name
                contents += 1
    assert shapes > 800
    assert contents > 200
