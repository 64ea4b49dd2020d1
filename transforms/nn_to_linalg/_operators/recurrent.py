"""`RNN`, `GRU` and `LSTM`: a loop over time for each direction, around a function for one step."""

import operator
from collections.abc import Callable, Sequence

from .._pattern_table import onnx
from .._scalars import ScalarValue
from .._structured import LinalgBuilder
from .._tensors import TensorValue
from .._types import INDEX
from ._arithmetic import sigmoid, tanh
from .products import matmul

Gates = list[TensorValue]
Step = Callable[[Gates, Callable[[TensorValue], Gates], list[TensorValue]], list[TensorValue]]
"""Gives the next states, from the input's share of each gate, that of a state, and the states."""

_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _recur(
    b: LinalgBuilder,
    operands: Sequence[TensorValue | None],
    direction: str,
    gate_count: int,
    state_count: int,
    step: Step,
) -> list[TensorValue]:
    x, w, r, bias, lengths, *initial, peepholes = (*operands, *[None] * 8)[: 6 + state_count]
    b.check(lengths is None and peepholes is None, "it has sequence lengths or peepholes")
    b.check(direction in _BACKWARDS, f"there is no direction {direction!r}")
    assert x and w and r
    b.check(x.rank == r.rank == 3, "the ranks of its operands do not fit")
    (length, batch, depth), hidden, sides = x.sizes, r.sizes[2], len(_BACKWARDS[direction])
    width = gate_count * hidden

    def given_or_zeros(given: TensorValue | None, *sizes: int | ScalarValue) -> TensorValue:
        return b.fitted(given, [sides, *sizes]) if given else b.full([sides, *sizes], 0, x.dtype)

    weights = given_or_zeros(w, width, depth), given_or_zeros(r, width, hidden)
    biases = given_or_zeros(bias, 2 * width)
    firsts = [given_or_zeros(state, batch, hidden) for state in initial]

    def linear(side: int, which: int) -> Callable[[TensorValue], TensorValue]:
        matrix = b.transpose(b.pick(weights[which], 0, side), [1, 0])
        added = b.slice(b.pick(biases, 0, side), 0, which * width, width)
        return lambda v: b.map(operator.add, matmul(b, v, matrix), added)

    def gates(whole: TensorValue) -> Gates:
        return [b.slice(whole, 1, k * hidden, hidden) for k in range(gate_count)]

    def run(side: int, is_backwards: bool) -> list[TensorValue]:
        inputs, recurrent = linear(side, 0)(x), linear(side, 1)
        every = b.empty([length, batch, hidden], x.dtype)

        def turn(number: ScalarValue, *carried: TensorValue) -> list[ScalarValue | TensorValue]:
            at = length - 1 - number if is_backwards else number
            states = [b.with_sizes(state, [batch, hidden]) for state in carried[1:]]
            new = step(gates(b.pick(inputs, 0, at)), lambda h: gates(recurrent(h)), states)
            row = b.reshape(new[0], [1, batch, hidden])
            return [
                number + 1,
                b.overwrite(b.with_sizes(carried[0], every.sizes), 0, at, row),
                *new,
            ]

        def goes_on(number: ScalarValue, *_: TensorValue) -> ScalarValue:
            return number < length

        first = b.scalar(0, INDEX), every, *(b.pick(state, 0, side) for state in firsts)
        _, outputs, *last = b.loop(first, goes_on, turn)
        return [
            b.reshape(b.with_sizes(outputs, every.sizes), [length, 1, batch, hidden]),
            *(b.reshape(b.with_sizes(h, [batch, hidden]), [1, batch, hidden]) for h in last),
        ]

    outputs, *states = zip(*(run(*side) for side in enumerate(_BACKWARDS[direction])))
    return [b.concat(outputs, 1), *(b.concat(state, 0) for state in states)]


def _gate(b: LinalgBuilder, given: TensorValue, held: TensorValue) -> TensorValue:
    return b.map(lambda p, q: sigmoid(p + q), given, held)


@onnx("RNN", in_f32=True)
def rnn(
    b: LinalgBuilder,
    *operands: TensorValue | None,
    direction: str,
    activations: Sequence[str],
    hidden_size: int = 0,
) -> list[TensorValue]:
    b.check(set(activations) in ({"Tanh"}, {"Relu"}), "its activations are not all Tanh or Relu")

    def activate(v: ScalarValue) -> ScalarValue:
        return tanh(v) if "Tanh" in activations else v.max(0)

    def step(given: Gates, held: Callable[[TensorValue], Gates], states: Gates) -> Gates:
        return [b.map(lambda p, q: activate(p + q), given[0], held(states[0])[0])]

    return _recur(b, operands, direction, 1, 1, step)


@onnx("GRU", in_f32=True)
def gru(
    b: LinalgBuilder,
    *operands: TensorValue | None,
    direction: str,
    linear_before_reset: int,
    hidden_size: int = 0,
) -> list[TensorValue]:
    def step(given: Gates, held: Callable[[TensorValue], Gates], states: Gates) -> Gates:
        (h,), shares = states, held(states[0])
        update, reset = (_gate(b, given[k], shares[k]) for k in (0, 1))
        if linear_before_reset:
            kept = b.map(operator.mul, reset, shares[2])
        else:
            kept = held(b.map(operator.mul, reset, h))[2]
        new = b.map(lambda p, q: tanh(p + q), given[2], kept)
        return [b.map(lambda z, now, old: (1 - z) * now + z * old, update, new, h)]

    return _recur(b, operands, direction, 3, 1, step)


@onnx("LSTM", in_f32=True)
def lstm(
    b: LinalgBuilder, *operands: TensorValue | None, direction: str, hidden_size: int = 0
) -> list[TensorValue]:
    def step(given: Gates, held: Callable[[TensorValue], Gates], states: Gates) -> Gates:
        shares = held(states[0])
        enters, leaves, stays = (_gate(b, given[k], shares[k]) for k in (0, 1, 2))
        new = b.map(lambda i, p, q: i * tanh(p + q), enters, given[3], shares[3])
        cell = b.map(lambda f, old, added: f * old + added, stays, states[1], new)
        return [b.map(lambda o, c: o * tanh(c), leaves, cell), cell]

    return _recur(b, operands, direction, 4, 2, step)
