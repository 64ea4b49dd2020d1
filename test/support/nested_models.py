"""Generates ONNX models, as text, with nested If, Loop and Scan, functions and captures.

Values are small multiples of a power of two, so that the arithmetic is exact. Sibling graphs and
functions reuse each other's names.
"""

import re

import numpy as np

TYPES = {
    "v": "float[3]",
    "m": "float[2,3]",
    "t": "float[?,3]",
    "w": "double[3]",
    "k": "int64[3]",
    "i": "int64",
    "b": "bool",
    "s": "seq(float[3])",
}
LITERALS = {
    "v": ["{1,2,3}", "{0,0,0}", "{1,1,1}", "{-2,0.5,3}"],
    "m": ["{1,2,3,4,5,6}", "{0,0,0,0,0,0}", "{1,1,1,1,1,1}"],
    "w": ["{1,2,3}", "{0,-1,0.25}"],
    "k": ["{1,2,3}", "{-7,0,5}"],
    "i": ["{0}", "{1}", "{2}", "{-3}"],
    "b": ["{1}", "{0}"],
}
# `$v` is a value in scope or a new one, `[int64 {0}]` a constant, and `$$` the step before `;`.
NODES = {
    "v": [
        "Neg($v)",
        "Add($v, $v)",
        "Sub($v, $v)",
        "Mul($v, [float {2}])",
        "Mul($v, [float {1}])",
        "Add([float {0}], $v)",
        "Div($v, [float {2}])",
        "Relu($v)",
        "Identity($v)",
        "Max($v, $v, $v)",
        "LeakyRelu<alpha = 0.5>($v)",
        "LeakyRelu<alpha = 0.25>($v)",
        'Clip($v, "", [float {2}])',
        "Clip($v, [float {2}])",
        "Where($b, $v, $v)",
        "Cast<to = 1>($k)",
        "Cast<to = 1>($w)",
        "Cast<to = 1>($v)",
        "Cast<to = 1>($i); Add($$, $v)",
        "CastLike($k, $v)",
        "Dropout($v)",
        "Gather($m, [int64 {-1}])",
        "Mod($i, [int64 {2}]); Gather($m, $$)",
        "ReduceSum<keepdims = 0>($m, [int64[1] {0}])",
        "Concat<axis = 0>($t, $m); ReduceSum<keepdims = 0>($$, [int64[1] {0}])",
        "Unsqueeze($v, [int64[1] {0}]); Squeeze($$, [int64[1] {0}])",
        "Slice($v, [int64[1] {-1}], [int64[1] {-9}], [int64[1] {0}], [int64[1] {-1}])",
        "Slice($v, [int64[1] {0}], [int64[1] {9}])",
        "SequenceAt($s, [int64 {-1}])",
        "Optional($v); OptionalGetElement($$)",
        "Constant<value_floats = [1.0, 2.0, 3.0]>()",
    ],
    "m": [
        "Add($m, $v)",
        "Min($m, $m)",
        "Abs($m)",
        "Add($v, [float[2,3] {0,0,0,0,0,0}])",
        "Expand($v, [int64[2] {2,1}])",
        "Transpose($m); Transpose<perm = [1, 0]>($$)",
        "Transpose($m); Reshape($$, [int64[2] {2,3}])",
        "Reshape($m, [int64[1] {-1}]); Reshape($$, [int64[2] {2,-1}])",
        "Shape($m); Reshape($m, $$)",
        "MatMul($m, [float[3,3] {0,1,0,1,0,0,0,0,-1}])",
    ],
    "t": [
        "Identity($m)",
        "Add($t, $v)",
        "Concat<axis = 0>($t, $m)",
        "Concat<axis = 0>($t)",
        "Slice($t, [int64[1] {1}], [int64[1] {99}])",
        "Slice($t, [int64[1] {0}], [int64[1] {2}])",
        "Shape($t); ConstantOfShape<value = float[1] {1}>($$)",
        "Shape($t); Expand($v, $$)",
        "ConcatFromSequence<axis = 0, new_axis = 1>($s)",
    ],
    "w": ["Cast<to = 11>($v)", "Add($w, $w)", "Cast<to = 11>($k)"],
    "k": [
        "Clip($v, [float {-99}], [float {99}]); Cast<to = 7>($$)",
        "Add($k, $i)",
        "Div($k, [int64 {-2}])",
        "Mod($k, [int64 {-3}])",
        "Mod<fmod = 1>($k, [int64 {3}])",
        "Cast<to = 9>($k); Cast<to = 7>($$)",
    ],
    "i": [
        "Add($i, $i)",
        "Neg($i)",
        "Size($t)",
        "Shape($t); Gather($$, [int64 {0}])",
        "Shape($t); Gather($$, [int64 {-1}])",
        "Shape<start = 1>($m); Squeeze($$)",
        "SequenceLength($s)",
        "Gather($k, [int64 {1}])",
        "Constant<value_int = 1>()",
    ],
    "b": [
        "Not($b)",
        "And($b, $b)",
        "Or($b, $b)",
        "Less($i, $i)",
        "Equal($i, $i)",
        "Identity($b)",
        "ReduceMax<keepdims = 0>($v); Greater($$, [float {2}])",
    ],
    "s": ["SequenceConstruct($v, $v)", "SequenceInsert($s, $v)", "Identity($s)"],
}
IN_FUNCTIONS = [
    "LeakyRelu<alpha: float = @gain>($v)",
    "Constant<value_float: float = @gain>(); Mul($$, $v)",
]
_HOLE = re.compile(r"\$([a-z$])|\[(\w+(?:\[[\d,]+\])? \{[^}]*\})\]")
_KINDS = "vvvvmmttwkiibbs"
# By depth. n: a node. r: a repeat of one. c: a call. i: If. l: Loop. s: Scan.
_FORMS = ("nnnnnrciills", "nnnnnnrciills", "nnnnnnnnrcil", "nnnr")


class _Graph:
    """A value's name starts with its kind; `x` is for those that are used only once."""

    def __init__(self, pick, functions, scope, depth=0, count=0, in_function=False):
        self.pick, self.functions, self.depth, self.count = pick, functions, depth, count
        self.in_function = in_function
        self.scope = {kind: list(scope.get(kind, ())) for kind in TYPES}
        self.own, self.lines, self.initializers = set(), [], []

    def inner(self):
        parts = self.scope, self.depth + 1, self.count, self.in_function
        return _Graph(self.pick, self.functions, *parts)

    def name(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def argument(self, kind):
        self.scope[kind].append(self.name(kind))
        return self.scope[kind][-1]

    def node(self, kinds, text):
        names = [self.name(kind) for kind in kinds]
        self.lines.append(f"{', '.join(names)} = {text}")
        for kind, name in zip(kinds, names):
            self.scope.get(kind, []).append(name)
        self.own.update(names)
        return names[0]

    def constant(self, literal, kind="x"):
        if self.in_function or self.pick([0, 0, 1]) == 0:
            return self.node(kind, f"Constant<value = {literal}>()")
        declared, content = literal.split(" ")
        name = self.name(kind)
        self.initializers.append(f"{declared} {name} = {content}")
        self.own.add(name)
        return name

    def value(self, kind):
        """Recent values are the likeliest, so that few are dead."""
        known = self.scope[kind]
        if known and (kind not in LITERALS or self.pick([1, 1, 1, 1, 1, 0])):
            return self.pick([known[-1], known[-1], *known[::-1]])
        if kind in LITERALS:
            return self.constant(f"{TYPES[kind]} {self.pick(LITERALS[kind])}", kind)
        return self.steps(kind, NODES[kind][0])

    def steps(self, kind, template):
        def fill(hole):
            if hole[2]:
                return self.constant(hole[2])
            return last if hole[1] == "$" else self.value(hole[1])

        last, steps = None, template.split("; ")
        for number, step in enumerate(steps, 1):
            last = self.node(kind if number == len(steps) else "x", _HOLE.sub(fill, step))
        return last

    def kinds(self, least, most, options=_KINDS):
        return [self.pick(options) for _ in range(self.pick(range(least, most + 1)))]

    def fill(self, most, wanted=()):
        for _ in range(self.pick(range(most // 4, most + 1))):
            form = self.pick(_FORMS[self.depth])
            if form == "r" and self.lines and "{\n" not in (line := self.pick(self.lines)):
                names, text = line.split(" = ", 1)
                self.node([name[0] for name in names.split(", ")], text)
            elif form == "c" and self.functions:
                self.call()
            elif form in "ils":
                {"i": self.branch, "l": self.loop, "s": self.scan}[form]()
            elif self.in_function and self.pick([0, 1]):
                self.steps("v", self.pick(IN_FUNCTIONS))
            else:
                kind = self.pick(self.pick([wanted or _KINDS, _KINDS]))
                self.steps(kind, self.pick(NODES[kind]))
        for kind in wanted:
            if self.pick([0, 1]):
                self.steps(kind, self.pick(NODES[kind]))
        return self

    def results(self, kinds, given=()):
        """Onnxruntime wants a graph to make each of its outputs itself, and once."""
        names = []
        for kind, name in [*given, *((kind, self.value(kind)) for kind in kinds)]:
            is_fine = name in self.own and name not in (known for _, known in names)
            names.append((kind, name if is_fine else self.node(kind, f"Identity({name})")))
        return names

    def body(self):
        return "{\n" + "".join(f"  {line}\n" for line in "\n".join(self.lines).split("\n")) + "}"

    def text(self, inputs, outputs):
        head = " => ".join(
            f"({', '.join(f'{TYPES.get(kind, kind)} {name}' for kind, name in values)})"
            for values in (inputs, outputs)
        )
        stored = f" <{', '.join(self.initializers)}>" if self.initializers else ""
        return f"g {head}{stored} {self.body()}"

    def call(self):
        name, inputs, outputs = self.pick(self.functions)
        gains = ["", "<gain = 2.0>", *["<gain: float = @gain>"] * self.in_function]
        arguments = ", ".join(map(self.value, inputs))
        self.node(outputs, f"local.{name}{self.pick(gains)}({arguments})")

    def branch(self):
        condition, kinds = self.value("b"), self.kinds(1, 3)
        graphs = [self.inner().fill(2, kinds) for _ in range(2)]
        then, other = (graph.text([], graph.results(kinds)) for graph in graphs)
        self.count = max(graph.count for graph in graphs)
        self.node(kinds, f"If({condition}) <then_branch = {then}, else_branch = {other}>")

    def loop(self):
        carried = self.kinds(0, 3)
        scanned = self.kinds(0 if carried else 1, 1, "v")
        trips = self.pick([f"Constant<value = int64 {{{n}}}>()" for n in (2, 0, 1)] + [None] * 3)
        limit = self.steps("x", trips or "Mod($i, [int64 {4}])")
        form = self.pick(["for", "both", "both", "while"])
        start = '""' if form == "for" else self.value("b")
        operands = ['""' if form == "while" else limit, start, *map(self.value, carried)]
        body = self.inner()
        inputs = [(kind, body.argument(kind)) for kind in ("i", "b", *carried)]
        body.fill(3, carried + scanned)
        if form == "while":
            going = body.node("b", f"Less({inputs[0][1]}, {limit})")
        else:
            going = inputs[1][1] if form == "for" or self.pick([1, 0]) else body.value("b")
        text = body.text(inputs, body.results(carried + scanned, [("b", going)]))
        self.count = body.count
        self.node(carried + ["t"] * len(scanned), f"Loop({', '.join(operands)}) <body = {text}>")

    def scan(self):
        state = self.kinds(0, 2, "vmkib")
        scanned = self.kinds(0 if state else 1, 2, "v")
        operands = ", ".join(map(self.value, [*state, "m"]))
        body = self.inner()
        inputs = [(kind, body.argument(kind)) for kind in (*state, "v")]
        text = body.text(inputs, body.fill(2, state + scanned).results(state + scanned))
        self.count = body.count
        options = f"num_scan_inputs = 1, scan_input_directions = [{self.pick('01')}]"
        self.node(state + ["m"] * len(scanned), f"Scan({operands}) <{options}, body = {text}>")


def _function(pick, functions, opsets):
    graph = _Graph(pick, list(functions), {}, depth=1, in_function=True)
    takes, gives = graph.kinds(1, 3, "vvmib"), graph.kinds(1, 2, "vvmib")
    inputs = ", ".join(map(graph.argument, takes))
    outputs = ", ".join(name for _, name in graph.fill(3, gives).results(gives))
    functions.append((name := f"F{len(functions)}", takes, gives))
    head = f'<domain: "local", {opsets}>\n{name} <gain: float = {pick(["0.5", "4.0"])}>'
    return f"{head} ({inputs}) => ({outputs}) {graph.body()}\n"


def model(pick, nodes=6):
    """The text of a model that takes `feeds()`."""
    opsets, functions = f'opset_import: ["": {pick([18, 21, 23])}, "local": 1]', []
    definitions = [_function(pick, functions, opsets) for _ in range(pick([0, 0, 1, 2]))]
    scope = {"v": ["bias", "v"], "m": ["m"], "t": ["t"], "i": ["n"], "b": ["d", "c"]}
    graph = _Graph(pick, functions, scope).fill(nodes)
    if functions:
        graph.call()
    graph.initializers.append("float[3] bias = {1,0,1}")
    made = [(kind, name) for kind in TYPES for name in graph.scope[kind] if name in graph.own]
    outputs = graph.results(graph.kinds(1, 2), [value for value in made if pick([0, 1])])
    inputs = [("float[N,3]" if kind == "t" else kind, n) for kind in scope for n in scope[kind]]
    return f"<ir_version: 10, {opsets}>\n{graph.text(inputs, outputs)}\n{''.join(definitions)}"


def feeds():
    """Inputs for a few runs. One of them overrides the default of `bias`."""
    chance = np.random.default_rng(0)

    def numbers(*shape):
        return chance.integers(-4, 5, shape).astype(np.float32)

    return [
        {"v": numbers(3), "m": numbers(2, 3), "t": numbers(n + 1, 3)}
        | {"c": np.array(c), "d": np.array(d), "n": np.array(n, np.int64)}
        | ({"bias": numbers(3)} if n == 3 else {})
        for c, d, n in [(True, False, 2), (False, True, 3), (True, True, 0), (False, False, 1)]
    ]
