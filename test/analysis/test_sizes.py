"""Size expressions mean what Python's integers do, and equal sizes compare equal."""

import itertools
import operator
import random

import pytest

from xdsl_nn.analysis.facts import sizes
from xdsl_nn.analysis.facts.sizes import add, floor_divide, maximum, minimum, multiply, subtract

OPERATIONS = {
    add: operator.add,
    subtract: operator.sub,
    multiply: operator.mul,
    floor_divide: operator.floordiv,
    sizes.remainder: operator.mod,
    minimum: min,
    maximum: max,
}
POINTS = [dict(zip("nm", pair)) for pair in itertools.product((0, 1, 2, 3, 7, 12), repeat=2)]


def generated(rng, depth):
    """A size, and its value at each point; None where it divides by zero."""
    if not depth or rng.random() < 0.15:
        leaf = rng.choice(("n", "n", "m", rng.randint(-3, 6)))
        return leaf, [point.get(leaf, leaf) for point in POINTS]
    ours, python = rng.choice(list(OPERATIONS.items()))
    (a, left), (b, right) = generated(rng, depth - 1), generated(rng, depth - 1)
    divides = python in (operator.floordiv, operator.mod)
    return ours(a, b), [
        None if None in (x, y) or (divides and not y) else python(x, y) for x, y in zip(left, right)
    ]


def test_expressions_their_text_and_their_order_agree_with_integers():
    rng, known, ordered = random.Random(0), 0, 0
    for _ in range(400):
        (a, left), (b, right) = generated(rng, 3), generated(rng, 2)
        at_most, equal, both = sizes.is_at_most(a, b), sizes.is_equal(a, b), sizes.broadcast(a, b)
        known, ordered = known + (a is not None), ordered + (at_most is not None)
        for point, x, y in zip(POINTS, left, right):
            if None in (a, x, y):
                continue
            assert sizes.substitute(a, point) == x == eval(str(a), dict(point)), (a, point)
            assert at_most in (None, x <= y) and equal in (None, x == y), (a, b, point)
            if both is not None and min(x, y) >= 0 and (x == y or 1 in (x, y)):
                assert sizes.substitute(both, point) == (y if x == 1 else x), (a, b, point)
    assert known > 300 and ordered > 50


def test_slices_have_the_length_that_python_gives():
    bounds = (0, 1, 3, -1, -4, "m", sizes.LARGEST)
    for start, stop, step in itertools.product(bounds, bounds, (1, 3)):
        length = sizes.slice_length("n", start, stop, step)
        assert length is not None
        for point in POINTS:
            cut = slice(point.get(start, start), point.get(stop, stop), step)
            assert sizes.substitute(length, point) == len(range(point["n"])[cut])


@pytest.mark.parametrize(
    ("a", "b", "text"),
    [
        (add("n", "n"), multiply(2, "n"), "2*n"),
        (subtract(add("n", "m"), "m"), "n", "n"),
        (floor_divide(multiply("n", add("m", 1)), add(1, "m")), "n", "n"),
        (floor_divide(floor_divide("n", 2), 2), floor_divide(multiply("n", 2), 8), "n//4"),
        (add(floor_divide(subtract("n", 1), 2), 1), sizes.ceil_divide("n", 2), "(n + 1)//2"),
        (minimum(minimum("n", 6), 4), minimum(4, "n"), "min(n, 4)"),
        (maximum("n", "m"), maximum("m", "n"), "max(m, n)"),
        (sizes.slice_length("n", 1, "n", 1), sizes.slice_length("n", 0, -1, 1), "max(0, n - 1)"),
    ],
)
def test_equal_sizes_have_one_form(a, b, text):
    assert a == b and hash(a) == hash(b) and str(a) == text


def test_a_name_is_only_text():
    assert add("a", "b") != "a + b" and "a + b" not in {add("a", "b")}
    assert subtract("a + b", "b") != "a"
    assert multiply("a + b", 2) != multiply(add("a", "b"), 2)


def test_growth_is_bounded():
    size = "n"
    for _ in range(100):
        size = multiply(add(size, "m"), add(size, 1))
    assert size is None
