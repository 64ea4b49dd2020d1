"""Random ONNX models with nested control flow and shape arithmetic, in ONNX's text syntax.

Every matrix has the shape [N,4]. Small integers keep the arithmetic exact. Like real files, the
models declare stale types for some inner values, and give sizes that differ one name.
"""

import itertools
import random

import numpy as np

TYPES = {"m": "float[N,4]", "b": "bool", "i": "int64"}
LOOSE_NAMES = ("None", "dynamic", '"-1"', '"*"', '"?"', "side")

# Each entry gives the kind of its result. In a template, $m, $b and $i are values in scope, and
# @0, @1, ... are new names, of which @0 is the result. After a # comes a stale `value_info`.
TEMPLATES = [
    ("m", "@0 = Add ($m, $m)"),
    ("m", "@0 = Sub ($m, $m)"),
    ("m", "@0 = Neg ($m)"),
    ("m", "@0 = Abs (x)"),
    ("m", "@0 = Identity ($m)"),
    ("m", "@0 = Cast <to = 1> ($m)"),
    ("m", "@0 = Mul ($m, unit)"),
    ("m", "@0 = Add ($m, row)"),
    ("m", "@1 = Cast <to = 1> ($i); @0 = Add ($m, @1)"),
    ("m", "@1 = Transpose ($m); @0 = Transpose <perm = [1, 0]> (@1)"),
    ("m", "@1 = Shape ($m); @0 = Expand (row, @1)"),
    ("m", "@1 = Shape ($m); @0 = ConstantOfShape (@1)"),
    ("m", "@1 = Shape ($m); @2 = Reshape ($m, flat); @0 = Reshape (@2, @1)"),
    ("m", "@1 = Unsqueeze ($m, first); @2 = Unsqueeze (@1, last); @0 = Squeeze (@2, ends)"),
    ("m", "@1 = Unsqueeze ($m, last); @0 = Squeeze (@1, last)"),
    (
        "m",
        "@1 = Shape ($m); @2 = Gather (@1, zero); @3 = Unsqueeze (@2, first);"
        "@4 = Concat <axis = 0> (@3, halves); @5 = Reshape ($m, @4);"
        "@6 = Transpose <perm = [0, 2, 1]> (@5); @0 = Reshape (@6, @1)",
    ),
    (
        "m",
        "@1 = Concat <axis = 1> ($m, $m); @2 = Slice (@1, first, end, first);"
        "@0 = Slice (@2, second, five, second)",
    ),
    ("b", "@0 = Not ($b)"),
    ("b", "@0 = And ($b, $b)"),
    ("b", "@0 = Less ($i, $i)"),
    ("b", "@0 = Equal ($i, $i)"),
    ("b", "@0 = Greater ($i, $i)"),
    ("i", "@0 = Add ($i, $i)"),
    ("i", "@0 = Sub ($i, $i)"),
    ("i", "@0 = Mul ($i, two)"),
    ("i", "@0 = Div ($i, two)"),
    ("i", "@0 = Where ($b, $i, $i)"),
    ("i", "@0 = Size ($m)"),
    ("i", "@0 = Constant <value_int = 2> ()"),
    ("i", "@1 = Shape ($m); @0 = Gather (@1, zero)"),
    ("i", "@1 = Shape ($m); @0 = Gather (@1, one)"),
    ("i", "@1 = Shape (image); @0 = Gather (@1, zero)"),
    ("i", "@1 = Shape (image); @0 = Gather (@1, one)"),
    ("i", "@1 = Shape (line); @0 = Gather (@1, zero)"),
    (
        "i",
        "@1 = Reshape (x, target); @2 = Unsqueeze (@1, last); @3 = Squeeze (@2, second);"
        "@4 = Shape <start = -1> (@3); @0 = Squeeze (@4) # float[?] @1",
    ),
    ("i", "@1 = Reshape (x, target); @0 = Size (@1) # float[1,1,4] @1"),
    ("i", "@1 = NonZero ($m); @2 = Shape (@1); @0 = Gather (@2, one)"),
]
CONSTANTS = """
    float unit = {1}, float[4] row = {1, -2, 0, 3}, int64 zero = {0}, int64 one = {1},
    int64 two = {2}, bool yes = {1}, bool no = {0}, int64[1] flat = {-1}, int64[1] first = {0},
    int64[1] second = {1}, int64[1] five = {5}, int64[1] last = {-1}, int64[2] ends = {0, 3},
    int64[2] halves = {2, 2}, int64[1] end = {9223372036854775807}
"""


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.stale = []
        self.names = (f"v{number}" for number in itertools.count())

    def pick(self, scope, kind):
        return self.random.choice(scope[kind][-3:] if self.random.random() < 0.5 else scope[kind])

    def kinds(self):
        return self.random.choices("mmbi", k=self.random.randint(1, 3))

    def declare(self, kinds, names):
        return ", ".join(f"{TYPES[kind]} {name}" for kind, name in zip(kinds, names))

    def graph(self, scope, depth, inputs, outputs, size):
        """The text of a graph, given the kinds and names of its inputs and the kinds it yields."""
        scope = {kind: list(names) for kind, names in scope.items()}
        for kind, name in inputs:
            scope[kind].append(name)
        outer, self.stale = self.stale, []
        lines = [self.node(scope, depth) for _ in range(size)]
        stale, self.stale = self.stale, outer
        names = [next(self.names) for _ in outputs]
        lines += [f"{n} = Identity ({self.pick(scope, k)})" for k, n in zip(outputs, names)]
        declared = self.declare(*zip(*inputs)) if inputs else ""
        if depth == 0:
            name = self.random.choice(LOOSE_NAMES)
            declared += f", float[{name},{name}] image, float[{name}] line, int64[K] target"
            stale.append(CONSTANTS)
        constants = f"<{', '.join(stale)}>" if stale else ""
        body = "\n".join(lines)
        return f"g ({declared}) => ({self.declare(outputs, names)}) {constants} {{\n{body}\n}}"

    def node(self, scope, depth):
        draw = self.random.random() if depth < 3 else 1
        if draw > 0.25:
            kind, text = self.random.choice(TEMPLATES)
            kinds, names = [kind], [next(self.names) for _ in range(7)]
            for index, name in enumerate(names):
                text = text.replace(f"@{index}", name)
            while "$" in text:
                wanted = text[text.index("$") + 1]
                text = text.replace(f"${wanted}", self.pick(scope, wanted), 1)
            text, _, stale = text.replace(";", "\n").partition("#")
            self.stale += [stale] if stale else []
        else:
            kinds = self.kinds()
            names = [next(self.names) for _ in kinds]
            operator = self.branch if draw < 0.15 else self.loop
            text = f"{', '.join(names)} = {operator(scope, depth + 1, kinds)}"
        for kind, name in zip(kinds, names):
            scope[kind].append(name)
        return text

    def branch(self, scope, depth, kinds):
        a, b = (self.graph(scope, depth, [], kinds, self.random.randint(0, 4)) for _ in range(2))
        return f"If ({self.pick(scope, 'b')}) <then_branch = {a}, else_branch = {b}>"

    def loop(self, scope, depth, kinds):
        inputs = [(kind, next(self.names)) for kind in ("i", "b", *kinds)]
        body = self.graph(scope, depth, inputs, ["b", *kinds], self.random.randint(0, 5))
        trips = self.random.choice(["n", "n", "zero", "one", "two"])
        initial = ", ".join(self.pick(scope, kind) for kind in ("b", *kinds))
        return f"Loop ({trips}, {initial}) <body = {body}>"


def program(seed):
    writer = _Writer(seed)
    scope = {"m": [], "b": ["yes", "no", "yes"], "i": ["zero", "one", "two"]}
    inputs = [("m", "x"), ("b", "c"), ("b", "d"), ("i", "n")]
    graph = writer.graph(scope, 0, inputs, "mmiib", 20)
    return f'<ir_version: 10, opset_import: ["" : 21]>\n{graph}'


def feeds():
    return [
        {
            "x": np.arange(rows * 4, dtype=np.float32).reshape(rows, 4) % 5 - 2,
            "c": np.array(c),
            "d": np.array(d),
            "n": np.array(n),
            "image": np.zeros((rows, 2), np.float32),
            "line": np.zeros(3, np.float32),
            "target": np.array([-1, 1, 4]),
        }
        for rows, c, d, n in [
            (1, True, False, 3),
            (2, False, True, 2),
            (4, True, True, 0),
            (3, False, False, 1),
        ]
    ]
