"""Generates TorchScript programs that write through views, branches and lists.

Every variable has a fixed shape, so that nearly all programs run. What a write reads is always a
new tensor: PyTorch leaves the result undefined when it overlaps the target.
"""

import functools
import re

import torch

from .choices import strategy

PARAMETERS = "x: Tensor, y: Tensor, c: bool, d: bool, n: int"

# m: a 4x4 matrix. v: a vector of 4. l: a list of vectors, never empty. k: a dict of vectors.
# p: a matrix and a vector. z: a vector of integers. s: an int. o: an optional vector.
# {m} and so on are variables, {i} is an index and {b} a condition.
KINDS = "mvlkpzs"
EXPRESSIONS = {
    "m": [
        "{m} * 2",
        "{m}",
        "{m}.t()",
        "{m}.clone()",
        "{m} + {v}",
        "{m}.contiguous()",
        "{m}.reshape(2, 8).reshape(4, 4)",
        "{m}.flatten().view(4, 4)",
        "{m}.permute(1, 0)",
        "{m}.unsqueeze(0).squeeze(0)",
        "{m}.detach()",
        "{m}[:]",
        "{m}.type_as({m})",
        "{m}.double()",
        "{m}.float()",
        "torch.dropout({m}, 0.5, False)",
        "{m} if {b} else {m}",
        "torch.stack([{v}, {v}, {v}, {v}])",
        "{v}.expand(4, 4) + 0",
        "torch.zeros(4, 4)",
        "{p}[0]",
        "{m}.add_(1)",
        "{m} * 1",
        "{m} + 0",
        "torch.where({m} > {v}, {m}, {m} * 2)",
        "either({m}, {m}, {b})",
    ],
    "v": [
        "{m}[{i}]",
        "{v}",
        "{v} - 1",
        "{m}[:, {i}]",
        "{m}.diagonal()",
        "{m}.sum(0)",
        "{m}[1:3, :2].reshape(4)",
        "{m}.reshape(16)[2:10:2]",
        "{m}.unbind(1)[{i}]",
        "{m}.chunk(2)[1][0]",
        "{m}.split([1, 3], 1)[1][:, 1]",
        "{m}.narrow(0, -2, 2)[1]",
        "{m}.unfold(0, 2, 2)[1, :, 0]",
        "{v}.expand(2, 4)[1]",
        "{v}.contiguous()",
        "{v} if {b} else {v}",
        "{l}[0]",
        "{l}[-1]",
        "torch.stack({l}).sum(0)",
        "{k}['a']",
        "{p}[1]",
        "{v} + {s}",
        "{v} * {z}",
        "{z}.float()",
        "{z} / 2",
        "torch.ones(4)",
        "torch.cat([{v}[2:], {v}[:2]])",
        "row({m}, {i})",
        "bumped({v})",
    ],
    "z": ["{v}.clamp(-9, 9).long()", "torch.arange(4)", "{z}", "{z} % 3", "{z}.flip(0)", "{z}[:]"],
    "s": ["n", "2", "{s} + 1", "-{s} // 2", "{s} % 3", "len({l})", "int({z}[1])", "{m}.size(0)"],
    "l": ["[{v}]", "[{v}, {v}]", "{l}", "{l} + [{v}]", "list({l})", "{l}[-1:]", "{m}.unbind(0)"],
    "k": ["{{'a': {v}}}", "{k}"],
    "p": ["({m}, {v})", "{p}"],
    "o": ["torch.jit.annotate(Optional[Tensor], {v} if {b} else None)"],
}
WRITES = [
    "{m}.add_(1)",
    "{v}.mul_(2)",
    "{m}.sub_({v} * 2)",
    "{v}.add_({v}.double() + 1)",
    "{m}.neg_()",
    "{v}.relu_()",
    "{v}.zero_()",
    "{v}.fill_(3)",
    "{v}.copy_({v} + 1)",
    "{m}[{i}] = {v} * 1",
    "{m}[1:, ::2] = 5",
    "{m}.masked_fill_({m} > 0, -1)",
    "{m}.tril_()",
    "{m}.cumsum_(1)",
    "{v}.ge_(0)",
    "{m}[torch.tensor([0, 2])] = 7.0",
    "{m}.fill_diagonal_(2)",
    "{m}.t_()",
    "torch.add({v} * 1, 2, out={v})",
    "{l}.append({v})",
    "{l}[0] = {v}",
    "{l}.insert(1, {v})",
    "{l}.reverse()",
    "{l}.extend([{v}])",
    "if len({l}) > 1:\n    {l}.pop()",
    "for item in {l}:\n    item.add_(1)",
    "{k}['a'] = {v}",
    "{k}['b'] = {v}",
    "{v} += {s}",
    "{z}.add_({s})",
    "{z}.copy_({v}.clamp(-9, 9) / 2)",
    "{z}[1:3] = {s}",
    "{v}.sub_({z})",
    "{v}.index_add_(0, {z} % 4, {v} * 1)",
    "bumped({m})",
]
CONDITIONS = [
    *("c", "d", "not c", "n > 1", "bool({v}.sum() > 0)", "{v} is {v}"),
    *("c and d", "{s} > 0", "{m}.dim() == 2", "len({l}) > 1"),
]
TRIP_COUNTS = ["n", "n", "n", "2", "1", "0"]
HELPERS = {
    "either": "def either(a: Tensor, b: Tensor, c: bool):\n    return a if c else b\n",
    "row": "def row(a: Tensor, i: int):\n    return a[i]\n",
    "bumped": "def bumped(a: Tensor):\n    a[0].add_(1)\n    return a\n",
}
# Operators that resize what they write, or keep its shape, or only flag it as conjugate.
ODD_WRITES = [
    "torch.arange(16, out={m})",
    "torch.linspace(0, 3, 4, out={v})",
    "torch.mul({m} + 1, 2, out={m}.t())",
    "m0.addbmm_(torch.ones(1, 4, 2).type_as(m0), torch.ones(1, 2, 4).type_as(m0))",
]
ODD_VECTORS = [
    "grown({v})",
    "resized({v})",
    "conjugated({v})",
    "filled({v})",
    "torch.tensor([1.0, 2.0, 3.0, 4.0])",
]
HELPERS |= {
    "grown": """def grown(a: Tensor):
    y = a[:1].reshape(1, 1) * 1
    first, b = y.view(-1), a.reshape(1, 2, 2).clamp(-3, 3)
    y.addbmm_(b, b)
    return y.reshape(4) + first
""",
    "resized": """def resized(a: Tensor):
    y = a[:3] * 2
    rest = y[1:]
    torch.add(a, 1, out=y)
    return y + rest[1]
""",
    "conjugated": """def conjugated(a: Tensor):
    y = torch.stack([a, a * 2], 1)
    z = torch.view_as_complex(y).conj()
    z.imag.add_(1)
    z[1:].mul_(z[0] * 1)
    return y.sum(1)
""",
    "filled": """def filled(a: Tensor):
    y = torch.tensor([5.0, 6.0, 7.0, 8.0])
    y[1] = a[0]
    y[1] += y[2]
    return y * 1
""",
}
NOT_EXPORTABLE = ("conjugated", "grown", "{v} is {v}", "annotate", "{m}.double()")


@functools.cache
def _holes(template):
    return frozenset(re.findall(rf"{{([{KINDS}])}}", template))


class Writer:
    """Writes statements. A scope has the names of the variables of each kind."""

    expressions, writes = EXPRESSIONS, WRITES

    def __init__(self, pick, excluded):
        self.pick = pick
        self.excluded = excluded
        self.count = 0

    def fill(self, templates, scope):
        """One of the templates whose kinds of variable are in scope, filled in."""
        present = {kind for kind in KINDS if scope[kind]}
        usable = [
            template
            for template in templates
            if _holes(template) <= present and not any(part in template for part in self.excluded)
        ]
        if not usable:
            return None

        def choose(hole):
            return self.fill(CONDITIONS, scope) if hole[1] == "b" else self.pick(scope[hole[1]])

        text = re.sub(r"{(\w)}", choose, self.pick(usable))
        return text.replace("{{", "{").replace("}}", "}")

    def name(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def rebinding(self, name, value):
        return [f"{name} = {value}"]

    def block(self, scope, depth, most):
        scope = {kind: list(names) for kind, names in scope.items()}
        lines = []
        for _ in range(self.pick(range(1, most + 1))):
            lines += self.statement(scope, depth)
        return lines or ["pass"], scope

    def nested(self, head, scope, depth):
        return [head, *(f"    {line}" for line in self.block(scope, depth + 1, 3)[0])]

    def statement(self, scope, depth):
        form = self.pick(("wwwddddrrifuo", "wwwwddrrrrifu", "wwwwwddrrrif", "wwdr")[depth])
        if form == "w":
            return self.fill(self.writes, scope).split("\n")
        if form in "dr":
            kind = self.pick("mmmvvvvllkpzs")
            if (value := self.fill(self.expressions[kind], scope)) is None:
                return []
            if form == "r" and scope[kind]:
                return self.rebinding(self.pick(scope[kind]), value)
            scope[kind].append(self.name(kind))
            return [f"{scope[kind][-1]} = {value}"]
        if form == "i":
            lines = self.nested(f"if {self.fill(CONDITIONS, scope)}:", scope, depth)
            return lines + (self.nested("else:", scope, depth) if self.pick([0, 1]) else [])
        if form == "o":
            if (value := self.fill(self.expressions["o"], scope)) is None:
                return []
            optional, vector = self.name("o"), self.name("v")
            inner = {**scope, "v": [vector, *scope["v"]]}
            head, *body = self.nested(f"if {optional} is not None:", inner, depth)
            return [f"{optional} = {value}", head, f"    {vector} = {optional}", *body]
        index = self.name("i")
        head = f"for {index} in range({self.pick(TRIP_COUNTS)}):"
        lines = self.nested(head, {**scope, "i": [index, "0"]}, depth)
        if form == "u":
            lines += [f"    if {self.fill(CONDITIONS, scope)}:", "        break"]
        return lines


class _FunctionWriter(Writer):
    expressions = EXPRESSIONS | {"v": EXPRESSIONS["v"] + ODD_VECTORS}
    writes = WRITES + ODD_WRITES


def program(pick, excluded=(), statements=8):
    """The source of a function `f`. Templates that contain one of `excluded` are not used."""
    scope = {kind: [] for kind in KINDS} | {"m": ["m0", "x"], "v": ["v0"], "i": ["0", "2", "-1"]}
    lines, scope = _FunctionWriter(pick, excluded).block(scope, 0, statements)
    names = [name for kind in KINDS for name in scope[kind]]
    results = dict.fromkeys([pick(scope["m"]), *(pick(names) for _ in range(pick(range(6))))])
    body = ["m0 = x * 1", "v0 = y + 0", *lines, f"return ({', '.join(results)},)"]
    text = f"def f({PARAMETERS}):\n" + "".join(f"    {line}\n" for line in body)
    return "".join(helper for name, helper in HELPERS.items() if f"{name}(" in text) + text


def programs(excluded=()):
    """`program` as a Hypothesis strategy."""
    return strategy(lambda pick: program(pick, excluded))


def graph_text(source):
    return str(torch.jit.CompilationUnit(source).f.inlined_graph)


def restrided(runs):
    """Copies of `arguments()`. Some have permuted axes, or gaps."""

    def spread(tensor):
        return torch.stack([tensor, tensor], -1)[..., 1]

    layouts = [torch.clone, lambda t: t.t().contiguous().t().clone(), spread, torch.clone]
    return [(lay(x), lay(y), *rest) for lay, (x, y, *rest) in zip(layouts, runs)]


def arguments():
    """Fresh arguments for a few runs. Small integers keep the arithmetic exact."""
    generator = torch.Generator().manual_seed(0)
    return [
        (
            torch.randint(-4, 5, (4, 4), generator=generator).float(),
            torch.randint(-4, 5, (4,), generator=generator).float(),
            *flags,
        )
        for flags in [(True, False, 2), (False, True, 3), (True, True, 0), (False, False, 1)]
    ]
