"""Generates modules with state: their attributes, their methods, and a sequence of calls.

The statements are those of `programs`, with attributes among the variables.
"""

import itertools
import re
import textwrap
from typing import NamedTuple

import torch

from . import programs

APART, ENTANGLING, SHARED = "apart", "entangling", "shared"
"""Attributes never share a tensor; a method may make them; they share one from the start."""

# The first values of attributes, by name and kind. `m()` and `v()` give new tensors.
OWN = {
    ("a", "m"): ["m()", "m()", "m().t()"],
    ("b", "m"): ["m()", "m()", "torch.cat([m(), m()], 1)[:, 1::2]"],
    ("u", "v"): ["v()", "v()", "m()[:, 1]"],
    ("w", "v"): ["v()"],
}
CONTAINERS = {
    ("rows", "l"): ["[v()]", "[v(), v()]"],
    ("more", "l"): ["[v()]"],
    ("pair", "p"): ["(m(), v())", "(m().t(), v())"],
    ("table", "k"): ["{'a': v()}"],
    ("count", "s"): ["1"],
}
# Each is used only if the module has the attributes that it names.
SHARING = [
    *("self.b = self.a", "self.w = self.u") * 2,
    *("self.b = self.a.t()", "self.b = self.a.detach()", "self.u = self.a[1]"),
    *("self.u, self.w = m()[:2]", "self.u, self.w = self.a[0], self.a[:, 0]"),
    "self.a = v().expand(4, 4)",
    *("self.rows = [self.u, v()]", "self.rows = [v()] * 2", "self.rows = list(self.a[:2])"),
    *("self.pair = (self.a, self.u)", "self.pair = (self.pair[0], self.pair[0][2])"),
    *("self.table = {'a': self.w}", "self.more = self.rows", "self.more = list(self.rows)"),
    *["self.right = self.left"] * 3,
    *("self.left.a = self.a", "self.right.u = self.left.u"),
]
# What an attribute is bound to, with no alias left in another.
NEW_VALUES = {
    "m": ["{m} + {v}", "{m}.clone()", "{m}.t() * 2", "torch.zeros_like({m})", "SELF.t()", "SELF"],
    "v": ["{v} - 1", "{m}.sum(0)", "{m}[1].clone()", "({m} + 1)[:, 2]", "SELF.detach()"],
    "l": ["[{v} * 2]", "[{v} + 1, {v} - 1]", "SELF[-1:]", "SELF + [{v} * 1]"],
    "p": ["({m} + 1, {v} * 2)", "(SELF[0], {v} - 1)"],
    "k": ["{{'a': {v} + 1}}"],
    "s": ["SELF + 1", "n"],
}
SWAPS = ["self.a, self.b = self.b, self.a", "self.u, self.w = self.w, self.u"]
# What needs the attributes that it names, and leaves nothing shared.
WITH_CONTAINERS = [
    "self.rows, self.more = self.more, self.rows",
    "self.pair, self.u = (self.pair[0], self.u), self.pair[1]",
    "self.rows[0] += {v} * 1",
]
# With this momentum, the running mean is a quarter of a sum, and so is exact.
NORM = "self.norm = torch.nn.BatchNorm1d(4, momentum=1.0).train({})"
NORM_USES = ["self.norm({m})", "self.norm({m})", "v0 = v0 + self.norm.running_mean * 4"]
# Whether these reach their operand depends on its strides.
LAYOUT_WRITES = [
    "{m}.contiguous().add_(1)",
    "{m}.flatten()[3:9].neg_()",
    "{v}.contiguous().sub_(1)",
]
# The clone only sets the strides, which a later call or another method asks for.
RELAID = "{m}.t().clone(memory_format=torch.contiguous_format).neg()"
STRIDES_ACROSS_CALLS = [
    f"self.a = {RELAID}",
    f"v0 = v0 + self.a.stride(0)\nself.a = {RELAID}",
    "v0 = v0 + self.b.stride(0)\nself.b = ({m}.t() * 2).tril_()",
    "v0 = v0 + self.a.stride(0)",
]
# A slice is saved with its whole storage, and these may see the rest of it.
SLICES = ["m()[0]", "m()[1]", "m()[:, 0]", "m()[:, 1]", "m().flatten()[3:7]"]
SLICE_READS = [
    "v0 = v0 + self.part.storage_offset()",
    "v0 = v0 + self.part.as_strided([4], [1])",
    "v0 = v0 + self.part[1:].as_strided([3], [1]).sum()",
    "v0 = v0 + self.part.contiguous().as_strided([4], [1])",
    "v0 = v0 + self.part.clone().as_strided([4], [1])",
]
# Never with a write or an export: there, `as_strided` outside its operand fails when it is run.
READS_OUTSIDE = [
    "v0 = v0 + self.part[:1].contiguous().as_strided([2], [1]).sum()",
    "v0 = v0 + self.part.as_strided([4], [2])",
    "v0 = v0 + self.part.contiguous().as_strided([2], [1], 2).sum()",
]
SLICE_WRITES = ["self.part.as_strided([4], [1]).add_(1)", "self.part.add_({v} * 1)"]
# By the attribute that each needs: what leaves one tensor in two places.
ENTANGLEMENTS = {
    "self.u": ["self.u = self.w", "self.u = self.w = {v} + 1", "self.u = self.a[0]"],
    "self.rows": ["self.rows.append(self.u)", "self.rows = [v0, v0]"],
    "self.pair": ["self.pair = (m0, m0[0])", "self.pair = (self.a, v0)"],
}
CACHE = [
    "last = self.cache\nif last is not None:\n    {v}.add_(last * 1)\nself.cache = {v} * 2",
    "if self.cache is None:\n    self.cache = {v} + 1",
    "last = self.cache\nif last is not None:\n    last.add_(1)",
    "self.cache = None",
]
STORES = ("{l}.append({v}", "{l}[0] = {v}", "{l}.insert(1, {v}", "{l}.extend([{v}", "'] = {v}")
# A tensor's strides cannot be written back, and the helpers are not methods.
NEVER = ("t_()", *(f"{name}(" for name in programs.HELPERS))
NOT_TRACEABLE = ("{l}", "{k}", "unbind(0)", "annotate", "{v} is {v}", "int(", "bool(")


class Module(NamedTuple):
    """One class: statements that make its attributes, and the source of each method."""

    setup: tuple[str, ...]
    methods: tuple[str, ...]

    def __str__(self):
        setup = textwrap.indent("\n".join(self.setup), "    ")
        return "\n".join([f"def __init__(self):\n{setup}", *self.methods])


class Model(NamedTuple):
    root: Module
    child: Module | None
    sharing: str
    traced: bool
    exportable: bool


def _as_new_tensor(template):
    for store in STORES:
        template = template.replace(store, f"{store} * 1")
    return template


class _MethodWriter(programs.Writer):
    """Adds statements that bind attributes and call the module's other methods."""

    expressions = programs.EXPRESSIONS | {
        "v": [*programs.EXPRESSIONS["v"], "torch.tensor([1.0, 2.0, 3.0, 4.0])"]
    }

    def __init__(self, pick, excluded, kinds, extras, entangles):
        super().__init__(pick, excluded)
        self.kinds, self.extras, self.entangles = kinds, extras, entangles
        self.writes = programs.WRITES + LAYOUT_WRITES
        if not entangles:
            self.writes = [_as_new_tensor(template) for template in self.writes]

    def rebinding(self, name, value):
        if name in self.kinds and not (self.entangles and self.kinds[name] in "mvlpk"):
            return []
        return super().rebinding(name, value)

    def statement(self, scope, depth):
        form = self.pick("ooooobbe")
        if form == "b":
            name = self.pick(list(self.kinds))
            values = self.expressions if self.entangles and self.pick([0, 1]) else NEW_VALUES
            if value := self.fill(values[self.kinds[name]], scope):
                return [f"{name} = {value.replace('SELF', name)}"]
        if form == "e" and self.extras:
            return self.fill(self.extras, scope).split("\n")
        return super().statement(scope, max(depth, 2))

    def method(self, name, most):
        scope = {kind: [] for kind in programs.KINDS}
        scope |= {"m": ["m0"], "v": ["v0"], "i": ["0", "2", "-1"]}
        for attribute, kind in self.kinds.items():
            scope[kind].append(attribute)
        scope["m"].append("x")
        lines, scope = self.block(scope, 0, most)
        results = [self.pick(scope[kind]) for kind in "mv"]
        body = ["m0 = x * 1", "v0 = y + 0", *lines, f"return {results[0]}, {results[1]} * 1"]
        text = textwrap.indent("\n".join(body), "    ")
        return f"def {name}(self, {programs.PARAMETERS}):\n{text}\n"


def _child_calls(children):
    arguments = "{m} * 1, {v}, c, d, n"
    calls = []
    for child in children:
        calls += [f"v0 = v0 + self.{child}({arguments})[1]"] * 2
        calls += [f"m0 = self.{child}({{m}}, {{v}}, d, c, n)[0]"]
    return calls


def _attributes(pick, table):
    """The statements that make the attributes, and the kind of each."""
    setup = [f"self.{name} = {pick(values)}" for (name, _), values in table.items()]
    return setup, {f"self.{name}": kind for name, kind in table}


def model(pick):
    sharing = pick([APART] * 7 + [SHARED] * 4 + [ENTANGLING])
    entangles = sharing == ENTANGLING or (sharing == SHARED and pick([False, False, True]))
    traced, exportable = pick([False] * 7 + [True]), pick([True] * 5 + [False])
    excluded = NEVER + NOT_TRACEABLE * traced + programs.NOT_EXPORTABLE * exportable
    containers = {
        key: values
        for key, values in CONTAINERS.items()
        if not traced and pick([False, False, True]) and not (exportable and key[1] == "k")
    }
    setup, kinds = _attributes(pick, OWN | containers)
    extras, child = [*SWAPS, *(line for line in WITH_CONTAINERS if _names(line) <= {*kinds})], None
    if not traced and pick([False] * 7 + [True]):
        setup.append(NORM.format(pick([False, True])))
        extras += NORM_USES
    if not (traced or exportable):
        extras += STRIDES_ACROSS_CALLS
    if pick([False] * 11 + [True]):
        setup.append(f"self.part = {pick(SLICES + ['self.a[1]'] * 2 * (sharing == SHARED))}")
        extras += SLICE_READS + pick([SLICE_WRITES * 2, [] if exportable else READS_OUTSIDE])
    if entangles:
        extras += [line for name in kinds for line in ENTANGLEMENTS.get(name, ())]
    if not traced and pick([False] * 5 + [True]):
        setup.append("self.cache = optional()")
        extras += CACHE
    if pick([False, False, True]):
        its_setup, its_kinds = _attributes(pick, {key: OWN[key] for key in list(OWN)[::2]})
        writer = _MethodWriter(pick, excluded, its_kinds, [], entangles)
        child = Module(tuple(its_setup), (writer.method("forward", 3),))
        setup += ["self.left = child()", "self.right = child()"]
        extras += _child_calls(["left", "right"])
        kinds |= {"self.left.a": "m", "self.right.u": "v"}
    if sharing == SHARED:
        made = {line.partition(" ")[0] for line in setup}
        usable = [line for line in SHARING if _names(line) <= made]
        setup += [pick(usable) for _ in range(pick([1, 1, 2]))]
    others = () if traced else ("step", "reset")[: pick([0, 0, 1, 1, 2])]
    methods = []
    for name in others:
        methods.append(_MethodWriter(pick, excluded, kinds, extras, entangles).method(name, 3))
        extras = [*extras, f"v0 = v0 - self.{name}({{m}}, {{v}}, c, d, n)[1]"]
    methods.append(_MethodWriter(pick, excluded, kinds, extras, entangles).method("forward", 6))
    return Model(Module(tuple(setup), tuple(methods)), child, sharing, traced, exportable)


def _names(statement):
    return set(re.findall(r"self\.\w+", statement))


def method_names(module):
    return [source.removeprefix("def ").partition("(")[0] for source in module.methods]


_numbers = itertools.count()


def build(model):
    """The scripted or traced module."""
    generator = torch.Generator().manual_seed(1)

    def tensor(*shape):
        return torch.randint(-3, 4, shape, generator=generator).float()

    def make(module):
        base = torch.nn.Module if model.traced else torch.jit.ScriptModule
        members = {}

        def initialize(self):
            base.__init__(self)
            exec("\n".join(module.setup), names | {"self": self})
            for source in () if model.traced else module.methods:
                self.define(source)

        if model.traced:
            exec("\n".join(module.methods), names, members)
        # PyTorch keeps every class, and searches linearly for a free name.
        return type(f"Generated{next(_numbers)}", (base,), members | {"__init__": initialize})()

    names = {
        "torch": torch,
        "Tensor": torch.Tensor,
        "m": lambda: tensor(4, 4),
        "v": lambda: tensor(4),
        "optional": lambda: torch.jit.Attribute(None, torch.Tensor | None),
        "child": lambda: make(model.child),
    }
    root = make(model.root)
    return _traced(root, tensor(4, 4), tensor(4)) if model.traced else root


class _WithFixedFlags(torch.nn.Module):
    """Only tensors can be the inputs of a trace."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x, y):
        return self.inner(x, y, True, False, 2)


def _traced(module, *example):
    for part in module.modules():
        for name, value in list(vars(part).items()):
            if isinstance(value, torch.Tensor):
                delattr(part, name)
                part.register_buffer(name, value.detach())  # Tracing takes no tensor twice.
    return torch.jit.trace(_WithFixedFlags(module), example, check_trace=False)
