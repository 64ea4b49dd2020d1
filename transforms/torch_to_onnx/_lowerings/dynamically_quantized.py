"""Layers with quantized weights that take floats, and find a scale for them on each call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arithmetic import Number, Scalar
from .._builder import Builder
from .._control import loop
from .._lowering_table import lowers
from .._packed_weights import PackedCell, PackedLinear
from .._tensor import Tensor
from .activations import dropout as dropped
from .joining import stack
from .lists import joined
from .packing import pack, unpack
from .recurrent import gru_step, lstm_step
from .reductions import reduce
from .sizes import concat, count_up, pick, ranked, size, swap, unsqueeze, where

_SMALLEST_SCALE = 6.1e-5
"""PyTorch takes no smaller one."""


def _quantized(g: Builder, x: Tensor, reduce_range: bool) -> Sequence[Tensor]:
    """The integers, the scale and the zero point.

    `DynamicQuantizeLinear` always uses 8 bits. PyTorch's layers use 7, which gives other results,
    and keeps the sums from overflowing on x86 processors without VNNI.
    """
    top = 127 if reduce_range else 255
    low, high = g.op("Min", reduce("ReduceMin", x), 0), g.op("Max", reduce("ReduceMax", x), 0)
    step = g.op("Max", (high - low) / top, float(np.finfo(np.float32).tiny))
    zero_point = g.op("Round", -low / step).to("u8")
    scale = g.op("Max", step, _SMALLEST_SCALE)
    return g.op("QuantizeLinear", x, scale, zero_point), scale, zero_point


@lowers("quantized::linear_dynamic quantized::linear_dynamic_fp16")
@lowers("quantized::linear_relu_dynamic quantized::linear_relu_dynamic_fp16", relu=True)
def linear(
    g: Builder, x: Tensor, W_prepack: PackedLinear, reduce_range: bool = False, relu: bool = False
) -> Tensor:
    packed = W_prepack
    weight = g.initializer(f"{packed.name}.weight", packed.values.T)
    if weight.is_float:
        y = x @ weight
    else:
        integers, scale, zero_point = _quantized(g, x, reduce_range)
        sums = g.op(
            "MatMulInteger", integers, weight, zero_point, g.tensor(packed.zero_point, weight.dtype)
        )
        y = sums.to("f32") * (scale * g.tensor(packed.scale, "f32"))
    if packed.bias is not None:
        y = y + g.initializer(f"{packed.name}.bias", packed.bias)
    return g.op("Relu", y) if relu else y


def _step(g: Builder, kind: str, given: Tensor, held: Tensor, states: list[Tensor]) -> list[Tensor]:
    """The next states, from the projections of the input and of the first state."""
    if kind == "LSTM":
        return list(lstm_step(g, given + held, states[1]))
    return [gru_step(g, given, held, states[0]) if kind == "GRU" else g.op(kind, given + held)]


@lowers("quantized::quantized_lstm_cell_dynamic", kind="LSTM")
@lowers("quantized::quantized_gru_cell_dynamic", kind="GRU")
@lowers("quantized::quantized_rnn_tanh_cell_dynamic", kind="Tanh")
@lowers("quantized::quantized_rnn_relu_cell_dynamic", kind="Relu")
def cell(
    g: Builder,
    x: Tensor,
    hx: Tensor | list[Tensor],
    w_ih: PackedLinear,
    w_hh: PackedLinear,
    kind: str,
    b_ih: Any = None,
    b_hh: Any = None,
    bias_ih: Any = None,
    bias_hh: Any = None,
) -> Any:
    """The biases that count are those in the packed weights."""
    states = hx if isinstance(hx, list) else [hx]
    given, held = (
        linear(g, ranked(y, 2), packed, reduce_range=True)
        for y, packed in ((x, w_ih), (states[0], w_hh))
    )
    states = _step(g, kind, given, held, states)
    return tuple(states) if kind == "LSTM" else states[0]


def _direction(
    kind: str,
    x: Tensor,
    initial: list[Tensor],
    packed: PackedCell,
    backward: bool,
    present: Tensor | None,
) -> tuple[Tensor, list[Tensor]]:
    """ONNX's recurrent operators take only floats, so this is a loop."""
    g, count = x.builder, size(x, 0)
    projected = linear(g, x, packed.of_input, packed.reduce_range)

    def body(turn: Scalar, carried: tuple[Any, ...]) -> tuple[bool, tuple[Any, ...]]:
        outputs, *old = carried
        time = count - 1 - turn if backward else turn
        going = None if present is None else pick(present, 0, time)
        # Zeros have no bearing on the scale, as the sequences that are absent must not.
        hidden = old[0] if going is None else where(going, old[0], 0)
        held = linear(g, hidden, packed.of_state, packed.reduce_range)
        new = _step(g, kind, pick(projected, 0, time), held, old)
        output = new[0] if going is None else where(going, new[0], 0)
        new = new if going is None else [where(going, *pair) for pair in zip(new, old)]
        return True, (joined(g, outputs, [output]), *new)

    outputs, *final = loop(g, count, True, ([], *initial), body)
    y = stack(g, outputs, 0).shaped((*x.dims[:2], packed.of_state.values.shape[1]))
    return pick(y, 0, count - 1 - count_up(g, count)) if backward else y, final


@lowers("quantized_lstm.input", kind="LSTM")
@lowers("quantized_gru.input", kind="GRU")
def recurrent(
    g: Builder,
    x: Tensor,
    hx: Tensor | list[Tensor],
    params: list[PackedCell],
    has_biases: bool,
    num_layers: int,
    dropout: Number,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    kind: str,
    dtype: int | None = None,
    use_dynamic: bool = True,
    present: Tensor | None = None,
) -> tuple[Tensor, ...]:
    ways, finals = 1 + bidirectional, list[list[Tensor]]()
    given = [x, *hx] if isinstance(hx, list) else [x, hx]
    x, *states = (ranked(y, 3) for y in given)
    x = swap(x, 0, 1) if batch_first else x
    for layer in range(num_layers):
        x, outputs = dropped(g, x, dropout, train and layer > 0).to(x.dtype), list[Tensor]()
        for way, row in enumerate(range(layer * ways, (layer + 1) * ways)):
            initial = [pick(state, 0, row) for state in states]
            y, final = _direction(kind, x, initial, params[row], way == 1, present)
            outputs.append(y)
            finals.append(final)
        x = concat(outputs, 2)
    return swap(x, 0, 1) if batch_first else x, *(stack(g, list(s), 0) for s in zip(*finals))


@lowers("quantized_lstm.data", kind="LSTM")
@lowers("quantized_gru.data", kind="GRU")
def recurrent_packed(
    g: Builder,
    data: Tensor,
    batch_sizes: Tensor,
    hx: Tensor | list[Tensor],
    params: list[PackedCell],
    has_biases: bool,
    num_layers: int,
    dropout: Number,
    train: bool,
    bidirectional: bool,
    kind: str,
    dtype: int | None = None,
    use_dynamic: bool = True,
) -> tuple[Tensor, ...]:
    x, lengths = unpack(g, ranked(data, 2), batch_sizes, False, 0, 0)
    present = unsqueeze(unsqueeze(count_up(g, size(x, 0)), 1) < lengths, 2)
    options = has_biases, num_layers, dropout, train, bidirectional, False
    y, *finals = recurrent(g, x, hx, params, *options, kind, present=present)
    return pack(g, y, lengths, False)[0], *finals
