"""Judges what is inferred of a small ONNX model by what onnxruntime computes."""

import itertools
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from xdsl_nn.analysis.facts import sizes
from xdsl_nn.analysis.facts.contents import Dims, ItemTypes
from xdsl_nn.analysis.facts.flow import Facts
from xdsl_nn.dialects.core import types
from xdsl_nn.dialects.core.dtypes import DTYPES
from xdsl_nn.dialects.editing import functions
from xdsl_nn.dialects.nn import WeightAttr

from . import onnx_layer_cases  # noqa: F401
from .onnx_operator_cases import GENERATORS, Draw, ints
from .onnx_runs import read, rewrite, same, session

OPSETS = range(7, 27)
RANDOM = ("Bernoulli", "Multinomial", "Random")


class Trial:
    """Nodes, with a value for each of their inputs. How much a model says of those is left open."""

    def __init__(self, seed, opset):
        self.draw = Draw(seed)
        self.draw.opset = opset
        self.nodes, self.feed, self.outputs = [], {}, []
        self._names = (f"v{number}" for number in itertools.count())

    def name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        self.feed[name := next(self._names)] = np.array(operand, order="C")
        return name

    def add(self, kind, operands, attrs=None, count=1):
        """An operand is an array, None, or the name of an earlier result."""
        results = [next(self._names) for _ in range(count)]
        node = helper.make_node(kind, list(map(self.name, operands)), results)
        for key, value in (attrs or {}).items():
            listed = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
            node.attribute.append(helper.make_attribute(key, value, attr_type=listed))
        self.nodes.append(node)
        self.outputs += results
        return results[0]

    def model(self, shapes, stored=(), outputs=None):
        inputs = [
            helper.make_tensor_value_info(
                n, helper.np_dtype_to_tensor_dtype(x.dtype), shapes.get(n)
            )
            for n, x in self.feed.items()
            if n not in stored
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs or self.outputs]
        weights = [numpy_helper.from_array(self.feed[name], name) for name in stored]
        graph = helper.make_graph(self.nodes, "g", inputs, results, weights)
        opsets = [helper.make_opsetid("", self.draw.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def run(self):
        """What onnxruntime computes when it knows no shape in advance; None if it fails."""
        return outputs_of(self.model({}), self.feed)


def outputs_of(model, feed):
    try:
        return session(model).run(None, {v.name: feed[v.name].copy() for v in model.graph.input})
    except Exception:  # onnxruntime raises many unrelated types.
        return None


class Disclosure(NamedTuple):
    """What a model says of the inputs of a trial."""

    shapes: dict
    stored: list
    sizes: dict
    """The real value of each named size."""


def disclose(trial, style):
    draw, shapes, stored, named = trial.draw, {}, [], {}

    def dim(size):
        if style != "mixed" or draw.random() < 0.4:
            return size
        name = draw.one(f"n{size}", f"n{size}", f"m{len(named)}", None, "None")
        named[name] = size
        return name

    for name, value in trial.feed.items():
        is_short = value.size <= 8 and value.ndim < 2
        chance = {"constant": 1, "static": is_short, "mixed": 0.75 if is_short else 0.1}[style]
        if draw.random() < chance:
            stored.append(name)
        elif style != "mixed" or draw.random() < 0.93:
            shapes[name] = list(map(dim, value.shape))
    return Disclosure(shapes, stored, named)


class Witness:
    """Compares facts with real values. An invented size gets its value where it is first met."""

    def __init__(self, named):
        self.named = {name: size for name, size in named.items() if name != "None"}

    def check_size(self, dim, actual):
        if type(dim) is str and sizes.is_invented(dim):
            self.named.setdefault(dim, actual)
        if not sizes.is_invented(dim) or sizes.names_in(dim) <= self.named.keys():
            assert dim is None or sizes.substitute(dim, self.named) == actual, (dim, actual)

    def check_type(self, known, actual):
        if isinstance(known, types.SequenceType):
            for item in actual:
                self.check_type(known.element, item)
        elif isinstance(known, types.TensorType):
            assert known.dtype is None or DTYPES[known.dtype].numpy == actual.dtype.name, known
            if known.shape is not None:
                assert len(known.shape) == actual.ndim, (known, actual.shape)
                for pair in zip(known.shape, actual.shape):
                    self.check_size(*pair)

    def check(self, fact, actual):
        known, content = fact
        self.check_type(known, actual)
        if type(content) is WeightAttr:
            assert same(content.numpy(), actual), (content.numpy(), actual)
        elif type(content) is Dims:
            for pair in zip(content.items, actual.ravel().tolist(), strict=True):
                self.check_size(*pair)
        elif type(content) is ItemTypes:
            for pair in zip(content.items, actual, strict=True):
                self.check_type(*pair)


def judge_facts(model, feed, named, expected):
    """Assert that what is inferred of the inputs and outputs is true. Gives the outputs' facts."""
    (main, *_), facts, witness = functions(read(model)), Facts(None, 10_000), Witness(named)
    for op in main.block.ops:
        facts.visit(op)
    has_empty = any(0 in np.shape(x) for x in (*feed.values(), *expected) if type(x) is not list)
    assert has_empty or not facts.raises(main.block), "it is said to fail"
    for argument, declared in zip(main.block.args, model.graph.input):
        witness.check(facts.of(argument), feed[declared.name])
    found = list(map(facts.of, main.return_op.operands))
    for fact, actual in zip(found, expected, strict=True):
        witness.check(fact, actual)
    return found


def _onnx_accepts(model):
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def _judge_simplification(trial, told):
    """The last result and its shape stay the same, and onnx finds no new fault."""
    model = trial.model(told.shapes, told.stored, trial.outputs[-1:])
    if not trial.nodes[-1].op_type.endswith(("ToSequence", "Insert", "Erase", "Construct", "Map")):
        model.graph.node.append(helper.make_node("Shape", trial.outputs[-1:], ["shape"]))
        model.graph.output.add(name="shape")
    if (expected := outputs_of(model, trial.feed)) is None:
        return
    after = rewrite(model, "nn-simplify")
    actual = outputs_of(after, trial.feed)
    assert actual is not None, "the simplified model fails"
    assert same(expected[-1], actual[-1])
    last = trial.nodes[-1].op_type
    # Given nothing to read, some kernels leave their results unset.
    may_be_unset = len(trial.nodes) == 1 and not all(x.size for x in trial.feed.values())
    if last not in {node.op_type for node in after.graph.node} or not (
        may_be_unset or last.startswith(RANDOM)
    ):
        assert same(expected, actual)
    assert _onnx_accepts(after) or not _onnx_accepts(model), "onnx refuses the simplified model"


def judge(trial):
    """The facts of the last result under each style of disclosure; None if the trial fails."""
    if (expected := trial.run()) is None:
        return None
    found, simplified = {}, trial.draw.randrange(4)
    for index, style in enumerate(("constant", "static", "mixed", "mixed")):
        told = disclose(trial, style)
        model = trial.model(told.shapes, told.stored)
        try:
            found[style] = judge_facts(model, trial.feed, told.sizes, expected)[-1]
            if index == simplified:
                _judge_simplification(trial, told)
        except AssertionError as error:
            real = {name: list(value.shape) for name, value in trial.feed.items()}
            text = onnx.printer.to_text(model)[:1500]
            raise AssertionError(f"{error}\nwith the shapes {real} in\n{text}") from None
    return found


def operator_trial(name, seed):
    """One use of an operator. Now and then a shape is spoilt, to test what is said to fail."""
    opsets = [opset for opset in OPSETS if onnx.defs.has(name, opset)]
    changes = sorted({max(onnx.defs.get_schema(name, o).since_version, opsets[0]) for o in opsets})
    trial = Trial(f"{name}{seed}", changes[seed % len(changes)])
    draw = trial.draw
    operands, *rest = GENERATORS[name](draw)
    if operands and name in SPOILABLE and draw.random() < 0.15:
        x = operands[0]
        operands[0] = draw.like(x, draw.one([*x.shape, 1], x.shape[1:], [2, *x.shape[1:]]))
    trial.add(name, operands, *rest)
    return trial


SPOILABLE = {
    *("Add", "Where", "Expand", "MatMul", "Gemm", "Conv", "LSTM", "GRU", "RNN", "MaxPool"),
    *("Concat", "Gather", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Split", "TopK"),
    *("ReduceSum", "ArgMax", "Compress", "DepthToSpace", "LayerNormalization", "ConvTranspose"),
}
_MOVES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "Concat")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Neg", "Abs", "Equal", "Less")
_OTHERS = ("Split", "Tile", "Expand", "Cast", "ReduceProd", "ReduceSum", "Where", "GreaterOrEqual")


def _extend(trial, name, value):
    """Apply an operator to the last result, which is `value`. Gives the new one, if it runs."""
    saved = len(trial.nodes), list(trial.outputs), dict(trial.feed)
    trial.draw.given = value
    operands, *rest = GENERATORS[name](trial.draw)
    trial.add(name, [trial.outputs[-1] if x is value else x for x in operands], *rest)
    if (results := trial.run()) is not None and results[-1].size < 1000:
        return results[-1]
    del trial.nodes[saved[0] :]
    trial.outputs, trial.feed = saved[1:]
    return value


def moving_trial(seed):
    """A chain of operators that move data, as `combine` joins them."""
    trial = Trial(seed, (11, 13, 18, 21)[seed % 4])
    value = trial.draw.data(1, 3, "f4")
    trial.add("Neg", [value])
    for name in trial.draw.choices(trial.draw.sample(_MOVES, 2), k=4):
        value = _extend(trial, name, value)
    return trial


def arithmetic_trial(seed):
    """Arithmetic on a shape, whose result is then used as sizes."""
    trial = Trial(seed, (13, 18, 21)[seed % 3])
    draw = trial.draw
    x = trial.name(draw.array(shape := draw.shape(1, 3)))
    trial.add("Shape", [x])
    value = ints(shape)
    for name in draw.choices([*_MOVES, *_ARITHMETIC * 2, *_OTHERS], k=draw.randint(0, 3)):
        value = _extend(trial, name, value)
    if value.dtype != np.int64 or not value.size or np.abs(value).max() > 40:
        return trial
    flat = trial.add("Reshape", [trial.outputs[-1], ints([-1])])
    first, last = (trial.add("Gather", [flat, ints([k])]) for k in (0, -1))
    pair = trial.add("Concat", [first, draw.one(last, ints([-1]), ints([2]))], {"axis": 0})
    line, grid = draw.array([draw.size()]), draw.array(draw.shape(2, 2))
    bounds = [draw.one(ints(0), ints(1)), trial.add("Squeeze", [first]), ints(draw.one(1, 2, -1))]
    uses = [
        ("Reshape", [x, pair]),
        ("Reshape", [x, flat]),
        ("Slice", [x, draw.one(first, ints([0])), last, ints([0]), ints([draw.one(1, 2, -1)])]),
        ("Pad", [line, pair]),
        ("Expand", [draw.array([1, 1]), pair]),
        ("Tile", [grid, pair]),
        ("ConstantOfShape", [pair]),
        ("Resize", [grid, None, None, pair]),
        ("Range", bounds),
    ]
    trial.add(*draw.choice(uses))
    return trial


def sequence_trial(seed):
    trial = Trial(seed, (16, 17, 21)[seed % 3])
    draw = trial.draw
    x = draw.floats(1, 3).astype("f4")
    axis = draw.axis(x.ndim)

    def item():
        return draw.one(x, x, x, np.concatenate([x, x], axis), x[None])

    def position():
        return draw.one([], [ints(draw.randint(-2, 2))])

    parts = draw.one([], [ints(draw.one(1, 2, 3))], [ints([1, x.shape[axis] - 1 or 1])])
    sequence = trial.add(
        *draw.one(
            ("SequenceEmpty", []),
            ("SequenceConstruct", [item() for _ in range(draw.randint(1, 3))]),
            ("SplitToSequence", [x, *parts], {"axis": axis, **draw.some(keepdims=0)}),
        )
    )
    for _ in range(draw.randint(0, 2)):
        change = ("SequenceInsert", [sequence, item(), *position()])
        sequence = trial.add(*draw.one(change, change, ("SequenceErase", [sequence, *position()])))
    use = draw.one("SequenceAt", "SequenceLength", "ConcatFromSequence", "Optional")
    if use == "Optional":
        held, outputs = trial.add(use, [x]), trial.outputs
        outputs.remove(held)
        trial.add("OptionalHasElement", [held])
        trial.add("OptionalGetElement", [held])
    elif use == "ConcatFromSequence":
        trial.add(use, [sequence], {"axis": axis, **draw.some(new_axis=1)})
    else:
        trial.add(use, [sequence, ints(draw.randint(-2, 1))] if use == "SequenceAt" else [sequence])
    return trial


def body_trial(seed):
    """A `Scan`, a `Loop` or a `SequenceMap`, whose body may change sizes."""
    trial = Trial(seed, (17, 21)[seed % 2])
    draw = trial.draw
    steps = (
        "{1} = Neg ({0})",
        "{1} = Concat <axis = 0> ({0}, {0})",
        "{1} = Transpose ({0})",
        "{1}_at = NonZero ({0})  {1} = Cast <to = 1> ({1}_at)",
    )
    on_state, on_item = draw.one(*steps[:1] * 3, *steps), draw.choice(steps)
    state, items = draw.array(draw.shape(1, 2)), draw.array(draw.shape(2, 3))
    both = f"{on_state.format('s', 't')}  {on_item.format('e', 'f')}"
    kind = draw.one("Scan", "Loop", "SequenceMap")
    if kind == "Scan":
        text = f"b (float[] s, float[] e) => (float[] t, float[] f) {{ {both} }}"
        axes = draw.some(
            scan_input_axes=[draw.axis(items.ndim)], scan_output_axes=[draw.one(1, -1)]
        )
        axes = axes if items.size else {}  # Transposing nothing crashes onnxruntime.
        trial.add(kind, [state, items], {"body": _graph(text), "num_scan_inputs": 1, **axes}, 2)
    elif kind == "Loop":
        goes_on = draw.one("d = Identity (c)", "d = Not (c)", "d = Equal (i, i)")
        read_item = f"e = Identity ({draw.one('s', trial.name(items))})"
        head = "b (int64 i, bool c, float[] s) => (bool d, float[] t, float[] f)"
        body = _graph(f"{head} {{ {goes_on}  {read_item}  {both} }}")
        trial.add(
            kind, [ints(turns := draw.randint(0, 3)), np.array(True), state], {"body": body}, 2
        )
        if not turns:  # The empty scan output has whatever shape the runtime could infer.
            trial.outputs.reverse()
    else:
        sequence = trial.add("SequenceConstruct", [items, draw.one(items, items[1:], state)])
        body = _graph(f"b (float[] e, float[] s) => (float[] t, float[] f) {{ {both} }}")
        trial.add(kind, [sequence, state], {"body": body}, 2)
    return trial


def _graph(text):
    return onnx.parser.parse_graph(text)
