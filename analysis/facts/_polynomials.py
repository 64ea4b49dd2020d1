"""Integer polynomials over named sizes, floor divisions and minima: the canonical form of sizes."""

from __future__ import annotations

from collections import Counter
from math import gcd
from typing import NamedTuple

_MOST_CASE_SPLITS = 6


class Application(NamedTuple):
    """A floor division or a minimum that does not simplify. It is a factor, as a name is."""

    function: str
    """`//` or `min`."""
    left: Polynomial
    right: Polynomial


Factor = str | Application
Monomial = tuple[Factor, ...]
"""Sorted. The empty one belongs to the constant term."""
Polynomial = tuple[tuple[Monomial, int], ...]
"""The monomials with their coefficients, none of which is zero. The highest degree is first."""

ZERO: Polynomial = ()


def _factor_order(factor: Factor) -> tuple[int, str]:
    return (0, factor) if isinstance(factor, str) else (1, repr(factor))


def _collected(terms: list[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    kept = [term for term in sums.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: (-len(term[0]), list(map(_factor_order, term[0]))))
    return tuple(kept)


def constant(value: int) -> Polynomial:
    return (((), value),) if value else ZERO


def single(factor: Factor) -> Polynomial:
    return (((factor,), 1),)


def as_constant(p: Polynomial) -> int | None:
    return 0 if not p else None if p[0][0] else p[0][1]


def plus(p: Polynomial, q: Polynomial, times: int = 1) -> Polynomial:
    """`p + times * q`."""
    return _collected([*p, *((monomial, times * k) for monomial, k in q)])


def multiplied(p: Polynomial, q: Polynomial) -> Polynomial:
    return _collected(
        [(tuple(sorted(a + b, key=_factor_order)), j * k) for a, j in p for b, k in q]
    )


def lone_applications(p: Polynomial) -> list[tuple[Application, int, Polynomial]]:
    """Each term that is one application, with its coefficient and the other terms."""
    return [
        (monomial[0], coefficient, p[:index] + p[index + 1 :])
        for index, (monomial, coefficient) in enumerate(p)
        if len(monomial) == 1 and isinstance(monomial[0], Application)
    ]


def _is_plainly_nonnegative(p: Polynomial) -> bool:
    return all(
        coefficient > 0
        and all(
            isinstance(factor, str)
            or (is_nonnegative(factor.left) and is_nonnegative(factor.right))
            for factor in monomial
        )
        for monomial, coefficient in p
    )


def is_nonnegative(p: Polynomial, splits: int = _MOST_CASE_SPLITS) -> bool:
    """Whether `p >= 0` can be proved, from no name being negative."""
    if _is_plainly_nonnegative(p):
        return True
    applications = lone_applications(p) if splits else []
    # A minimum goes first, since its arguments may hold quotients that cancel with others.
    applications.sort(key=lambda found: found[0].function != "min")
    for (function, left, right), k, rest in applications:
        if function == "min":
            cases = (is_nonnegative(plus(rest, side, k), splits - 1) for side in (left, right))
            return all(cases) if k > 0 else any(cases)
        if (divisor := as_constant(right)) is not None:
            # `divisor * (left // divisor)` is between `left - divisor + 1` and `left`.
            bound = plus(left, constant(1 - divisor)) if k > 0 else left
            scaled = plus(plus(constant(divisor - 1), rest, divisor), bound, k)
            return is_nonnegative(scaled, splits - 1)
    return False


def _exact_quotient(p: Polynomial, q: Polynomial) -> Polynomial | None:
    (lead, scale), quotient = q[0], ZERO
    while p:
        monomial, coefficient = p[0]
        if coefficient % scale or Counter(lead) - Counter(monomial):
            return None
        term = ((tuple((Counter(monomial) - Counter(lead)).elements()), coefficient // scale),)
        quotient, p = plus(quotient, term), plus(p, multiplied(term, q), -1)
    return quotient


def floor_quotient(p: Polynomial, q: Polynomial) -> Polynomial:
    """`p // q`, wherever `q` is not zero."""
    divisor = as_constant(q)
    if divisor is None:
        exact = _exact_quotient(p, q)
        return single(Application("//", p, q)) if exact is None else exact
    if divisor < 0:
        return floor_quotient(plus(ZERO, p, -1), constant(-divisor))
    whole = tuple((monomial, k // divisor) for monomial, k in p if k // divisor)
    rest = tuple((monomial, k % divisor) for monomial, k in p if k % divisor)
    common = gcd(divisor, *(k for monomial, k in rest if monomial))
    if common == divisor:
        return whole
    rest = tuple((monomial, k // common) for monomial, k in rest if k // common)
    divisor //= common
    for inner, k, others in lone_applications(rest):
        if inner.function == "//" and k == 1 and (first := as_constant(inner.right)):
            merged = floor_quotient(plus(inner.left, others, first), constant(first * divisor))
            return plus(whole, merged)
    return plus(whole, single(Application("//", rest, constant(divisor))))


def least(p: Polynomial, q: Polynomial) -> Polynomial:
    """`min(p, q)`. What the two have in common stays outside the application."""
    for a, b in ((p, q), (q, p)):
        if is_nonnegative(plus(b, a, -1)):
            return a
    for a, b in ((p, q), (q, p)):
        for (function, left, right), k, rest in lone_applications(a):
            for loose, tight in (
                ((left, right), (right, left)) if function == "min" and k > 0 else ()
            ):
                if is_nonnegative(plus(plus(rest, loose, k), b, -1)):
                    return least(plus(rest, tight, k), b)
    difference = plus(p, q, -1)
    above = tuple((monomial, k) for monomial, k in difference if k > 0)
    below = tuple((monomial, -k) for monomial, k in difference if k < 0)
    sides = (above, below) if difference[0][1] > 0 else (below, above)
    return plus(plus(p, above, -1), single(Application("min", *sides)))


def factors_in(p: Polynomial) -> list[Factor]:
    """Every occurrence of a factor, those inside applications included."""
    found: list[Factor] = []
    for monomial, _ in p:
        for factor in monomial:
            found.append(factor)
            if isinstance(factor, Application):
                found += factors_in(factor.left) + factors_in(factor.right)
    return found


def _factor_text(factor: Factor, is_alone: bool) -> str:
    if isinstance(factor, str):
        return factor if factor.isidentifier() else repr(factor)
    if factor.function == "min":
        return f"min({text_of(factor.left)}, {text_of(factor.right)})"
    left, right = (
        text if (text := text_of(side)).replace("_", "").isalnum() else f"({text})"
        for side in (factor.left, factor.right)
    )
    return f"{left}//{right}" if is_alone else f"({left}//{right})"


def _sum_text(p: Polynomial) -> str:
    text = ""
    for monomial, k in sorted(p, key=lambda term: term[1] < 0):
        is_alone = len(monomial) == 1 and (k == 1 or (k == -1 and bool(text)))
        parts = [_factor_text(factor, is_alone) for factor in monomial]
        sign = (" - " if k < 0 else " + ") if text else "-" * (k < 0)
        text += sign + "*".join(parts if parts and abs(k) == 1 else [str(abs(k)), *parts])
    return text or "0"


def text_of(p: Polynomial) -> str:
    """As Python would write it. A maximum is kept as `a + b - min(a, b)`, and shown as `max`."""
    texts: list[str] = []
    for (function, left, right), k, rest in lone_applications(p):
        if function == "min" and k == -1 and rest:
            sides = sorted(_sum_text(plus(rest, side, -1)) for side in (left, right))
            texts.append(f"max({sides[0]}, {sides[1]})")
    return min([*texts, _sum_text(p)], key=len)
