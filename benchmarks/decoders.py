"""Quantized decoders with control flow: the models that a careless rewrite slows down most."""

import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from support import layered_models

WIDTH, DEPTH, TOKENS = 256, 4, 16


def _stack(layers: layered_models.Layers, dense: Callable[[str], str], x: str) -> str:
    for _ in range(DEPTH):
        x = layers.op("Add", x, dense(layers.gelu(dense(layers.layer_norm(x)))))
    return x


def _decoder(is_static: bool, has_loop: bool) -> onnx.ModelProto:
    """A stack of layers, in a loop over tokens or once more in the branches of an `If`."""
    layers = layered_models.Layers(random.Random(0).choice, opset=14, width=WIDTH)
    dense = layers.quantized_dense if is_static else layers.dynamically_quantized_dense

    def step(x: str) -> str:
        return _stack(layers, dense, x)

    def fill() -> str:
        if has_loop:
            return layers.loop("qrows", "qrows", step, np.array(TOKENS))
        first = step("qrows")
        return layers.branch("qrows", lambda: step(first), lambda: step(step(first)))

    return layers.model("qrows", fill)


DECODERS = {
    f"{quantized} decoder, {flow}": (quantized == "QDQ", flow == "Loop")
    for quantized in ("QDQ", "dynamically quantized")
    for flow in ("Loop", "If")
}


def saved(name: str, folder: Path) -> Path:
    onnx.save(_decoder(*DECODERS[name]), path := folder / f"{name}.onnx")
    return path


def feed() -> dict:
    return layered_models.feeds(WIDTH)[0]
