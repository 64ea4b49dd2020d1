"""How many planted faults `--check` catches: `python -m generated.mutate COUNT MODEL...`.

Each model gets COUNT faults that change a result. Beside `NAME.pt` lies `NAME.inputs.pt`, a list of
argument tuples, which the check is given. Beside `NAME.onnx` lie `NAME.*.npz`, which it is not.
"""

import collections
import itertools
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

from support.exports import by_signature
from support.mutations import verdicts
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.tools._examples import load_examples


def _onnx_verdicts(path, count):
    files = sorted(path.parent.glob(f"{path.stem}.*.npz"))
    examples = [example for file in files for example in load_examples(file, load(path))]
    return itertools.islice(verdicts(path, "nn-optimize", examples, False, 0, 40 * count), count)


def _torch_verdicts(path, count):
    """Up to two thirds are planted in the export, and the rest in the TorchScript."""
    examples = by_signature(torch.load(path.with_suffix(".inputs.pt")))[0]
    exported = verdicts(path, "convert-torch-to-onnx", examples, True, 0, 20 * count)
    try:
        found = list(itertools.islice(exported, count * 2 // 3))
    except PassDiagnostic:
        found = []
    scripted = verdicts(path, "", examples, True, 0, 20 * count)
    return [*found, *itertools.islice(scripted, count - len(found))]


def main(count, *paths):
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    totals = collections.Counter()
    for path in map(Path, paths):
        if path.name.endswith(".inputs.pt"):
            continue
        source = _onnx_verdicts if path.suffix == ".onnx" else _torch_verdicts
        for fault, verdict in source(path, int(count)):
            totals[verdict] += 1
            if verdict != "caught":
                print(f"  {path.name}: {fault}: {verdict}")
        print(f"after {path.name}: {dict(totals)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
