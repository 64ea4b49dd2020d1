"""Models of full size to export, and what PyTorch gives for them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn

from support.zoo import ResidualBlock


def _resnet18() -> nn.Module:
    widths = [(64, 64), (64, 128), (128, 256), (256, 512)]
    blocks = [block for a, b in widths for block in (ResidualBlock(a, b), ResidualBlock(b, b))]
    stem = nn.Conv2d(3, 64, 7, 2, 3), nn.BatchNorm2d(64), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(
        *stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    )


def _encoder() -> nn.Module:
    layer = nn.TransformerEncoderLayer(384, 12, 1536, batch_first=True)
    return nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)


MODELS = {"ResNet-18": (_resnet18, (3, 224, 224)), "6-layer encoder": (_encoder, (32, 384))}


def archives(folder: Path) -> Iterator[tuple[str, Path, list[dict], list[np.ndarray]]]:
    """The name, the `.pt2` file, the feeds and the expected outputs of each model in each form."""
    torch.manual_seed(0)
    for name, (build, shape) in MODELS.items():
        model, other = build().eval(), torch.randn(3, *shape)
        batch = ({0: torch.export.Dim.DYNAMIC},)
        program = torch.export.export(model, (torch.randn(2, *shape),), dynamic_shapes=batch)
        feeds = [{program.graph_signature.user_inputs[0]: other.numpy()}]
        for form, exported in (("", program), (", decomposed", program.run_decompositions())):
            path = folder / f"{build.__name__}{'_core' * bool(form)}.pt2"
            torch.export.save(exported, path)
            yield name + form, path, feeds, [model(other).detach().numpy()]


def linear_layers(width: int, path: Path) -> tuple[list[dict], list[np.ndarray]]:
    """Save 64 square layers as `.pt` or `.pt2`. Give the feeds and the expected outputs."""
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(width, width) for _ in range(64))).eval()
    for layer in model:  # With the default weights, the output hardly depends on the early layers.
        nn.init.normal_(layer.weight, std=width**-0.5)
    x = torch.randn(2, width)
    if path.suffix == ".pt":
        torch.jit.script(model).save(path)
    else:
        torch.export.save(torch.export.export(model, (x,)), path)
    return [{"input": x.numpy()}], [model(x).detach().numpy()]
