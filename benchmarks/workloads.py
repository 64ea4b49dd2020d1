"""Deterministic benchmark inputs. Each function takes a size N and a path to write.

onnx-flow     about N nodes with functions, Ifs, Loops, duplicates and dead code
onnx-weights  N MiB of initializers, stored beside OUT as external data
onnx-deep     Ifs nested N deep
ts-flow       TorchScript text of about N nodes that writes in place, also through views
ts-deep       TorchScript text with Ifs nested N deep and a write at the bottom

The ONNX models take `x` (a float matrix) and `flag` (a bool scalar). The first
line of a TorchScript file describes arguments to run it with.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 18
IR_VERSION = 10
DOMAIN = "bench"
WIDTH = 4
WEIGHT_WIDTH = 1024
# Protobuf parsers stop at 100 nested messages. An If costs three (node, attribute,
# graph), and the innermost graph needs five more to describe its output's shape.
MAX_ONNX_DEPTH = 31

TS_HEADER = (
    '# run: [{"shape":[4,4]}, true]',
    "graph(%x : Tensor, %flag : bool):",
)


def _values(seed: int, *shape: int) -> npt.NDArray[np.float32]:
    """Values in [-0.5, 0.5) that depend on no random generator's version."""
    index = np.arange(1, int(np.prod(shape)) + 1, dtype=np.int64)
    mixed = (index * (seed * 7919 + 104729) + index * index * 31) % 1000003
    return (mixed / 1000003 - 0.5).astype(np.float32).reshape(shape)


def _matrix(name: str, width: int = WIDTH) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [WIDTH, width])


def _scalar(name: str, element: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element, [])


def _constant(name: str, value: npt.ArrayLike) -> onnx.NodeProto:
    tensor = numpy_helper.from_array(np.asarray(value))
    return helper.make_node("Constant", [], [name], value=tensor)


def _model(
    name: str,
    nodes: Sequence[onnx.NodeProto],
    result: str,
    initializers: Sequence[TensorProto] = (),
    functions: Sequence[onnx.FunctionProto] = (),
    width: int = WIDTH,
) -> onnx.ModelProto:
    inputs = [_matrix("x", width), _scalar("flag", TensorProto.BOOL)]
    graph = helper.make_graph(nodes, name, inputs, [_matrix(result, width)], initializers)
    opsets = [helper.make_opsetid("", OPSET)]
    if functions:
        opsets.append(helper.make_opsetid(DOMAIN, 1))
    return helper.make_model(
        graph, opset_imports=opsets, functions=functions, ir_version=IR_VERSION
    )


def feeds(width: int = WIDTH) -> list[dict]:
    """Inputs for the ONNX models, one for each value of `flag`."""
    x = np.linspace(-1, 1, WIDTH * width, dtype=np.float32).reshape(WIDTH, width)
    return [{"x": x, "flag": np.array(flag)} for flag in (True, False)]


def _count_nodes(nodes: Sequence[onnx.NodeProto]) -> int:
    """The number of nodes, including those of nested graphs."""
    return len(nodes) + sum(
        _count_nodes(attribute.g.node)
        for node in nodes
        for attribute in node.attribute
        if attribute.type == onnx.AttributeProto.GRAPH
    )


def _flow_functions() -> list[onnx.FunctionProto]:
    """`Gate`, which takes an attribute, and `Mix`, which calls it."""
    node = helper.make_node
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(DOMAIN, 1)]
    leaky = node("LeakyRelu", ["a"], ["leaky"])
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    gate = [leaky, node("Sigmoid", ["a"], ["gate"]), node("Mul", ["leaky", "gate"], ["y"])]
    mix = [
        _constant("half", np.float32(0.5)),
        node("Gate", ["a"], ["gated"], domain=DOMAIN, alpha=0.25),
        node("Add", ["gated", "b"], ["sum"]),
        node("Mul", ["sum", "half"], ["y"]),
    ]
    return [
        helper.make_function(DOMAIN, "Gate", ["a"], ["y"], gate, opsets[:1], ["alpha"]),
        helper.make_function(DOMAIN, "Mix", ["a", "b"], ["y"], mix, opsets),
    ]


def _flow_block(index: int, source: str) -> list[onnx.NodeProto]:
    """One block. It reads `source` and the weight `b<index>_w`, and ends in Tanh."""
    prefix = f"b{index}_"

    def node(kind: str, inputs: str, outputs: str, **attributes: object) -> onnx.NodeProto:
        outer = {"source": source, "flag": "flag"}
        return helper.make_node(
            kind,
            [outer.get(name, prefix + name) for name in inputs.split()],
            [prefix + name for name in outputs.split()],
            domain=DOMAIN if kind in ("Gate", "Mix") else None,
            **attributes,
        )

    then_branch = helper.make_graph(
        [
            node("Mul", "mix scale", "t_value"),
            _constant(prefix + "t_fixed", _values(1, WIDTH, WIDTH)),
            node("Neg", "mix", "t_unused"),
        ],
        prefix + "then",
        [],
        [_matrix(prefix + name) for name in ("t_value", "t_fixed", "t_unused")],
    )
    else_branch = helper.make_graph(
        [
            node("Gate", "mix", "e_value", alpha=0.125),
            _constant(prefix + "e_fixed", _values(2, WIDTH, WIDTH)),
            node("Abs", "mix", "e_unused"),
        ],
        prefix + "else",
        [],
        [_matrix(prefix + name) for name in ("e_value", "e_fixed", "e_unused")],
    )
    body = helper.make_graph(
        [
            node("Identity", "l_go", "l_again"),
            node("Mul", "l_state scale", "l_first"),
            node("Mul", "l_state scale", "l_second"),
            node("Add", "l_first l_second", "l_sum"),
            node("Add", "l_sum bias", "l_next"),
            node("Cos", "l_state", "l_dead"),
        ],
        prefix + "body",
        [
            _scalar(prefix + "l_step", TensorProto.INT64),
            _scalar(prefix + "l_go", TensorProto.BOOL),
            _matrix(prefix + "l_state"),
        ],
        [_scalar(prefix + "l_again", TensorProto.BOOL), _matrix(prefix + "l_next")],
    )
    return [
        _constant(prefix + "bias", _values(2 * index + 3, WIDTH)),
        _constant(prefix + "scale", np.float32(0.5)),
        _constant(prefix + "trips", np.int64(2)),
        _constant(prefix + "go", np.True_),
        node("MatMul", "source w", "product"),
        node("Add", "product bias", "biased"),
        node("Relu", "biased", "relu"),
        node("MatMul", "source w", "product_again"),
        node("Add", "product_again bias", "biased_again"),
        node("Relu", "biased_again", "relu_again"),
        node("Add", "relu relu_again", "twice"),
        node("Sin", "twice", "dead"),
        node("Transpose", "dead", "dead_too", perm=[1, 0]),
        node("Mix", "twice source", "mix"),
        node("If", "flag", "value fixed unused", then_branch=then_branch, else_branch=else_branch),
        node("Add", "value fixed", "start"),
        node("Loop", "trips go start", "state", body=body),
        node("Add", "state source", "residual"),
        node("Tanh", "residual", "out"),
    ]


def onnx_flow(size: int, out: Path) -> None:
    nodes: list[onnx.NodeProto] = []
    weights: list[TensorProto] = []
    value = "x"
    for index in range(max(1, round(size / _count_nodes(_flow_block(0, value))))):
        nodes += _flow_block(index, value)
        weight = _values(2 * index + 4, WIDTH, WIDTH)
        weights.append(numpy_helper.from_array(weight, f"b{index}_w"))
        value = nodes[-1].output[0]
    out.write_bytes(_model("flow", nodes, value, weights, _flow_functions()).SerializeToString())


def onnx_weights(size: int, out: Path) -> None:
    """A chain of MatMuls with distinct 4 MiB weights; N is rounded up to a multiple of 4."""
    data = out.with_name(out.name + ".data")
    base = _values(0, WEIGHT_WIDTH, WEIGHT_WIDTH) / np.float32(8)
    nodes: list[onnx.NodeProto] = []
    weights: list[TensorProto] = []
    value = "x"
    with data.open("wb") as stream:
        for index in range(-(-size * 2**20 // base.nbytes)):
            weight = TensorProto(name=f"w{index}", data_type=TensorProto.FLOAT, dims=base.shape)
            weight.data_location = TensorProto.EXTERNAL
            place = {"location": data.name, "offset": stream.tell(), "length": base.nbytes}
            for key, entry in place.items():
                weight.external_data.add(key=key, value=str(entry))
            stream.write(np.roll(base, index).astype("<f4").tobytes())
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [value, weight.name], [f"product{index}"]))
            value = f"y{index}"
            nodes.append(helper.make_node("Tanh", [f"product{index}"], [value]))
    model = _model("weights", nodes, value, weights, width=WEIGHT_WIDTH)
    out.write_bytes(model.SerializeToString())


def onnx_deep(size: int, out: Path) -> None:
    if size > MAX_ONNX_DEPTH:
        raise ValueError(f"protobuf cannot parse Ifs nested more than {MAX_ONNX_DEPTH} deep")

    def branch(node: onnx.NodeProto) -> onnx.GraphProto:
        return helper.make_graph([node], f"{node.output[0]}_graph", [], [_matrix(node.output[0])])

    inner = helper.make_node("Relu", ["x"], ["bottom"])
    for level in reversed(range(size)):
        other = branch(helper.make_node("Neg", ["x"], [f"else{level}"]))
        inner = helper.make_node(
            "If", ["flag"], [f"if{level}"], then_branch=branch(inner), else_branch=other
        )
    out.write_bytes(_model("deep", [inner], inner.output[0]).SerializeToString())


_TS_CONSTANTS = (
    "  %zero : int = prim::Constant[value=0]()",
    "  %one : int = prim::Constant[value=1]()",
    "  %none : NoneType = prim::Constant()",
)

# `#` stands for the block's number and `%source` for the previous block's result.
_TS_BLOCK = """\
  %two.# : int = prim::Constant[value=2]()
  %half.# : float = prim::Constant[value=0.5]()
  %go.# : bool = prim::Constant[value=1]()
  %a.# : Tensor = aten::mul(%source, %half.#)
  %first.# : Tensor = aten::sigmoid(%source)
  %second.# : Tensor = aten::sigmoid(%source)
  %b.# : Tensor = aten::add(%first.#, %second.#, %one)
  %dead.# : Tensor = aten::cos(%b.#)
  %added.# : Tensor = aten::add_(%a.#, %b.#, %one)
  %clamped.# : Tensor = aten::relu_(%added.#)
  %row.# : Tensor = aten::select(%a.#, %zero, %one)
  %scaled.# : Tensor = aten::mul_(%row.#, %half.#)
  %left.# : Tensor = aten::slice(%a.#, %one, %zero, %two.#, %one)
  %corner.# : Tensor = aten::select(%left.#, %zero, %two.#)
  %negated.# : Tensor = aten::neg_(%corner.#)
  %picked.# : Tensor = prim::If(%flag)
    block0():
      %top.# : Tensor = aten::select(%b.#, %zero, %zero)
      %raised.# : Tensor = aten::add_(%top.#, %row.#, %one)
      %sine.# : Tensor = aten::sin(%b.#)
      -> (%sine.#)
    block1():
      %lowered.# : Tensor = aten::sub_(%a.#, %b.#, %one)
      %size.# : Tensor = aten::abs(%a.#)
      -> (%size.#)
  %state.# : Tensor = prim::Loop(%two.#, %go.#, %picked.#)
    block0(%step.# : int, %carried.# : Tensor):
      %target.# : Tensor = aten::select(%a.#, %zero, %step.#)
      %addend.# : Tensor = aten::select(%carried.#, %one, %step.#)
      %written.# : Tensor = aten::add_(%target.#, %addend.#, %one)
      %next.# : Tensor = aten::mul(%carried.#, %half.#)
      -> (%go.#, %next.#)
  %difference.# : Tensor = aten::sub(%a.#, %b.#, %one)
  %sum.# : Tensor = aten::add(%difference.#, %state.#, %one)
  %out.# : Tensor = aten::tanh(%sum.#)"""


def _write_ts(out: Path, body: Sequence[str], result: str) -> None:
    lines = [*TS_HEADER, *_TS_CONSTANTS, *body, f"  return ({result})", ""]
    out.write_bytes("\n".join(lines).encode())


def ts_flow(size: int, out: Path) -> None:
    value = "%start"
    body = ["  %start : Tensor = aten::clone(%x, %none)"]
    for index in range(max(1, round(size / _TS_BLOCK.count(" = ")))):
        body.append(_TS_BLOCK.replace("#", str(index)).replace("%source", value))
        value = f"%out.{index}"
    _write_ts(out, body, value)


def ts_deep(size: int, out: Path) -> None:
    """Every If has a result, because `torch._C.parse_ir` rejects ` = prim::If(...)`."""
    indents = ["  " + "    " * level for level in range(size + 1)]
    body = ["  %y : Tensor = aten::clone(%x, %none)"]
    for level, indent in enumerate(indents[:-1]):
        body += [f"{indent}%r.{level} : Tensor = prim::If(%flag)", f"{indent}  block0():"]
    body.append(f"{indents[-1]}%row : Tensor = aten::select(%y, %zero, %one)")
    body.append(f"{indents[-1]}%written : Tensor = aten::add_(%row, %one, %one)")
    body.append(f"{indents[-1]}%r.{size} : Tensor = aten::sin(%y)")
    for level, indent in reversed(list(enumerate(indents[:-1]))):
        body += [f"{indent}    -> (%r.{level + 1})", f"{indent}  block1():", f"{indent}    -> (%x)"]
    body.append("  %out : Tensor = aten::add(%y, %r.0, %one)")
    _write_ts(out, body, "%out")
