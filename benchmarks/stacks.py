"""Deep stacks of small layers, in each format that has weights. Each takes a size and a path."""

import random
import warnings
from pathlib import Path

import onnx

from support import layered_models


def _module(size: int):
    import torch

    class Layer(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.linear = torch.nn.Linear(4, 4)
            self.total = torch.nn.Buffer(torch.zeros(4))

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            self.total.add_(x.sum(0))
            return self.linear(x).relu_() + self.total

    return torch.nn.Sequential(*(Layer() for _ in range(size))).eval().requires_grad_(False)


def pt_stack(size: int, out: Path) -> None:
    """Each layer is a submodule that writes a buffer."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        torch.jit.script(_module(size)).save(out)


def pt2_stack(size: int, out: Path) -> None:
    import torch

    torch.export.save(torch.export.export(_module(size), (torch.ones(2, 4),)), out)


def onnx_stack(size: int, out: Path) -> None:
    """Each layer has something to fuse, and a branch between a norm and a GELU."""
    layers = layered_models.Layers(random.Random(0).choice, opset=18)

    def fill() -> str:
        x = "rows"
        for _ in range(size):
            y = layers.dense(x)
            x = layers.branch("rows", lambda y=y: layers.layer_norm(y), lambda y=y: layers.gelu(y))
        return x

    onnx.save(layers.model("rows", fill), out)
