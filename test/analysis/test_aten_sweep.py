"""Every rule for an `aten` operator is compared with PyTorch, on generated calls."""

import copy
import random
import warnings

import pytest

torch = pytest.importorskip("torch")

from support.aten_calls import CallMaker  # noqa: E402
from support.inferred_types import DTYPE_NAMES, fault  # noqa: E402
from xdsl_nn.analysis import sizes  # noqa: E402
from xdsl_nn.analysis.facts.torch.arguments import ANY_VALUE, Items, KnownTensor, Number  # noqa: E402
from xdsl_nn.analysis.facts.torch.rules import RULES, infer_call, rule_for  # noqa: E402
from xdsl_nn.dialects.schemas.catalog import kinds, overloads  # noqa: E402

# Their sizes depend on the data.
UNSIZED = """
    nonzero argwhere nonzero_numpy where masked_select bincount _unique2 view.dtype view_copy.dtype
    _pack_padded_sequence _pad_packed_sequence unique_dim unique_consecutive tril_indices
    triu_indices
""".split()  # noqa: SIM905


def overloads_by_rule():
    """torchvision's rules are left to the tests of its export, which define its operators."""
    found = {name: [] for name in RULES if not name.startswith("torchvision::")}
    for kind in {name.partition(".")[0] for name in found} & set(kinds()):
        for schema in filter(rule_for, overloads(kind)):
            full = f"{kind}.{schema.overload}"
            found[full if full in RULES else kind].append(schema)
    return found


def run(schema, arguments):
    namespace, _, name = schema.kind.partition("::")
    overload = getattr(getattr(getattr(torch.ops, namespace), name), schema.overload or "default")
    pairs = list(zip(schema.arguments, copy.deepcopy(arguments)))
    results = overload(
        *(value for formal, value in pairs if not formal.keyword_only),
        **{formal.name: value for formal, value in pairs if formal.keyword_only},
    )
    return results if len(schema.returns) > 1 else [results]


class Describer:
    """Says part of what is true of the arguments. `vagueness` is how often a part is not said."""

    def __init__(self, rng, symbols, vagueness):
        self.rng, self.symbols, self.vagueness, self.named = rng, symbols, vagueness, {}

    def hides(self):
        return self.rng.random() < self.vagueness

    def dim(self, value):
        if self.hides():
            return None
        if self.rng.random() >= self.symbols:
            return value
        offset = self.rng.choice((0, 0, 0, -1, 1))
        offset = min(offset, value)
        name = f"{self.rng.choice('aab')}{value - offset}"
        self.named[name] = value - offset
        return sizes.add(name, offset)

    def __call__(self, value, is_item=False):
        if torch.is_tensor(value):
            shape = None if self.hides() else tuple(map(self.dim, value.shape))
            return KnownTensor(None if self.hides() else DTYPE_NAMES[value.dtype], shape)
        if isinstance(value, list):
            if value and self.hides() and (element := self.common(value)):
                return Items(element, self.dim(len(value)))
            return [self(item) for item in value]
        if type(value) is int:
            dim = self.dim(value)
            return dim if type(dim) is int else Number(int, dim)
        if isinstance(value, bool | float | complex):
            return Number(type(value)) if self.hides() or type(value) is complex else value
        return ANY_VALUE if self.hides() or isinstance(value, torch.device) else value

    def common(self, items):
        if all(type(item) is int for item in items):
            return Number(int)
        if all(map(torch.is_tensor, items)) and len({(x.dtype, x.shape) for x in items}) == 1:
            return self(items[0])
        return None


def faults(claim, actual, named):
    if isinstance(claim, KnownTensor):
        if actual is not None:
            yield fault(claim.dtype, claim.shape, DTYPE_NAMES[actual.dtype], actual.shape, named)
        return
    length = len(claim) if isinstance(claim, list) else sizes.substitute(claim.length, named)
    yield length not in (None, len(actual)) and f"{length} items are really {len(actual)}"
    for pair in zip(claim if isinstance(claim, list) else [claim.element] * len(actual), actual):
        yield from faults(*pair, named)


def has_full_sizes(claim):
    if isinstance(claim, list):
        return all(map(has_full_sizes, claim))
    return isinstance(claim, KnownTensor) and claim.shape is not None and None not in claim.shape


def shown(value):
    if isinstance(value, list):
        return list(map(shown, value))
    if torch.is_tensor(value):
        return f"{DTYPE_NAMES[value.dtype]}{list(value.shape)}"
    if isinstance(value, type):
        return value.__name__
    return list(map(shown, vars(value).values())) if hasattr(value, "__dict__") else value


def calls(schema, rng, wanted):
    """Up to `wanted` calls that PyTorch accepts."""
    for _ in range(150 + 10 * wanted):
        try:
            arguments = CallMaker(rng, schema).arguments()
            results = run(schema, arguments)
        except (RuntimeError, IndexError, ValueError, TypeError, OverflowError, torch.jit.Error):
            continue
        yield arguments, results
        if not (wanted := wanted - 1):
            return


def sweep(seed, calls_of_each):
    wrong, unsized, uncalled, count = {}, [], [], 0
    for name, schemas in overloads_by_rule().items():
        was_sized = was_called = False
        for schema in schemas:
            rng = random.Random(f"{seed} {schema.text}")
            torch.manual_seed(seed)
            for arguments, results in calls(schema, rng, calls_of_each):
                was_called, count = True, count + 1
                for symbols, vagueness in ((0, 0), (1, 0), (0.4, 0), (0.3, 0.15)):
                    describe = Describer(rng, symbols, vagueness)
                    described = list(map(describe, arguments))
                    claims = infer_call(schema, described)
                    was_sized |= has_full_sizes(claims[0])
                    for pair in zip(claims, results, strict=True):
                        for found in filter(None, faults(*pair, describe.named)):
                            call = f"{shown(arguments)} as {shown(described)}"
                            wrong.setdefault(f"{name} {schema.overload}", f"{found}: {call}")
        uncalled += [name] * (not was_called)
        unsized += [name] * (not was_sized and name.removeprefix("aten::") not in UNSIZED)
    print(
        f"{count} calls",
        *map(": ".join, wrong.items()),
        *(f"no call or sizes: {n}" for n in (*uncalled, *unsized)),
        sep="\n",
    )
    assert (list(wrong), uncalled, unsized) == ([], [], [])


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        yield


def test_each_rule_agrees_with_pytorch():
    sweep(0, 6)


@pytest.mark.fuzz
def test_each_rule_agrees_with_pytorch_at_length():
    sweep(1, 100)


def test_each_operator_that_is_exported_has_a_rule():
    pytest.importorskip("onnx")
    from xdsl_nn.transforms.torch_to_onnx import _lowerings
    from xdsl_nn.transforms.torch_to_onnx._lowering_table import candidates

    def gives_tensors(schema):
        patterns = {result.pattern for result in schema.returns}
        return not schema.is_generic and patterns & {("Tensor",), ("[]", ("Tensor",))}

    exported = [s for kind in kinds() for s in overloads(kind) if candidates(s) and not s.writes]
    missing = {s.kind for s in exported if gives_tensors(s) and rule_for(s) is None}
    missing -= {kind for kind in missing if kind.startswith("quantized::")}  # Weights are packed.
    assert _lowerings.FAMILIES and len(exported) > 500
    # These are exported for dicts and lists of numbers, and only share a name with the overloads.
    assert missing == {"aten::values", "aten::sorted"}
