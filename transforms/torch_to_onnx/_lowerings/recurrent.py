"""Recurrent layers and their cells."""

from typing import Any

from .._arithmetic import Number
from .._builder import Builder
from .._lowering_table import lowers
from .._tensor import Tensor
from .activations import dropout as dropped
from .linear_algebra import linear
from .packing import pack, unpack
from .sizes import concat, cut, permute, ranked, reshape, size, squeeze, swap, unsqueeze

_GATE_ORDER = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}
"""Where PyTorch keeps each of ONNX's gates."""


def _stacked(g: Builder, kind: str, directions: list[list[Tensor]]) -> Tensor:
    """One row for each direction, of its parameters with their gates in ONNX's order."""
    order = _GATE_ORDER[kind]

    def gates(x: Tensor) -> list[Tensor]:
        parts = g.ops("Split", len(order), x, num_outputs=len(order)) if order[1:] else [x]
        return [parts[index] for index in order]

    rows = [concat([gate for x in parameters for gate in gates(x)], 0) for parameters in directions]
    return concat([unsqueeze(row, 0) for row in rows], 0)


@lowers("lstm.input", kind="LSTM", activation=None)
@lowers("gru.input", kind="GRU", activation=None)
@lowers("rnn_tanh.input", kind="RNN", activation="Tanh")
@lowers("rnn_relu.input", kind="RNN", activation="Relu")
def recurrent(
    g: Builder,
    x: Tensor,
    hx: Tensor | list[Tensor],
    params: list[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: Number,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    kind: str,
    activation: str | None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, ...]:
    ways, each = 1 + bidirectional, 4 if has_biases else 2
    if len(params) != num_layers * ways * each:
        g.refuse("projections are not supported")
    hidden = size(params[1], 1)
    if not isinstance(hidden, int):
        g.refuse("the shapes of the weights must be known at conversion time")
    attrs: dict[str, Any] = {
        "hidden_size": hidden,
        "direction": "bidirectional" if bidirectional else None,
        "activations": activation and [activation] * ways,
        "linear_before_reset": 1 if kind == "GRU" else None,
    }
    states = hx if isinstance(hx, list) else [hx]
    x = ranked(x, 3)
    x = swap(x, 0, 1) if batch_first else x
    finals: list[list[Tensor]] = []
    for layer in range(num_layers):
        first = layer * ways
        groups = [params[(first + way) * each :][:each] for way in range(ways)]
        weights = [_stacked(g, kind, [group[i : i + 1] for group in groups]) for i in (0, 1)]
        bias = _stacked(g, kind, [group[2:] for group in groups]) if has_biases else None
        initial = [cut(s, 0, first, first + ways) if num_layers > 1 else s for s in states]
        x = dropped(g, x, dropout, train and layer > 0).to(x.dtype)
        y, *final = g.ops(kind, 1 + len(states), x, *weights, bias, lengths, *initial, **attrs)
        finals.append(final)
        if bidirectional:
            x = reshape(permute(y, [0, 2, 1, 3]), [size(x, 0), size(x, 1), 2 * hidden])
        else:
            x = squeeze(y, 1)
    return swap(x, 0, 1) if batch_first else x, *(concat(parts, 0) for parts in zip(*finals))


@lowers("lstm.data", kind="LSTM", activation=None)
@lowers("gru.data", kind="GRU", activation=None)
@lowers("rnn_tanh.data", kind="RNN", activation="Tanh")
@lowers("rnn_relu.data", kind="RNN", activation="Relu")
def recurrent_packed(
    g: Builder,
    data: Tensor,
    batch_sizes: Tensor,
    hx: Tensor | list[Tensor],
    params: list[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: Number,
    train: bool,
    bidirectional: bool,
    kind: str,
    activation: str | None,
) -> tuple[Tensor, ...]:
    x, lengths = unpack(g, ranked(data, 2), batch_sizes, False, 0, 0)
    options = has_biases, num_layers, dropout, train, bidirectional, False
    y, *finals = recurrent(g, x, hx, params, *options, kind, activation, lengths.to("i32"))
    return pack(g, y, lengths, False)[0], *finals


def _gates(g: Builder, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return linear(g, ranked(x, 2), weight, bias)


@lowers("lstm_cell")
def lstm_cell(
    g: Builder,
    x: Tensor,
    hx: list[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None,
    b_hh: Tensor | None,
) -> tuple[Tensor, Tensor]:
    return lstm_step(g, _gates(g, x, w_ih, b_ih) + _gates(g, hx[0], w_hh, b_hh), hx[1])


def lstm_step(g: Builder, gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    admit, keep, candidate, show = g.ops("Split", 4, gates, axis=1, num_outputs=4)
    cell = g.op("Sigmoid", keep) * cell + g.op("Sigmoid", admit) * g.op("Tanh", candidate)
    cell = cell.shaped(admit.shape)
    return g.op("Sigmoid", show) * g.op("Tanh", cell), cell


@lowers("gru_cell")
def gru_cell(
    g: Builder,
    x: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None,
    b_hh: Tensor | None,
) -> Tensor:
    return gru_step(g, _gates(g, x, w_ih, b_ih), _gates(g, hx, w_hh, b_hh), hx)


def gru_step(g: Builder, of_input: Tensor, of_state: Tensor, hx: Tensor) -> Tensor:
    given, held = (g.ops("Split", 3, x, axis=1, num_outputs=3) for x in (of_input, of_state))
    reset, keep = (g.op("Sigmoid", given[index] + held[index]) for index in (0, 1))
    candidate = g.op("Tanh", given[2] + reset * held[2])
    return ((hx - candidate) * keep + candidate).shaped(keep.shape)


@lowers("rnn_tanh_cell", activation="Tanh")
@lowers("rnn_relu_cell", activation="Relu")
def rnn_cell(
    g: Builder,
    x: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None,
    b_hh: Tensor | None,
    activation: str,
) -> Tensor:
    return g.op(activation, _gates(g, x, w_ih, b_ih) + _gates(g, hx, w_hh, b_hh))
