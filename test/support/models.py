"""Real models, downloaded once into a cache outside the repository, with inputs to run them on.

`python models.py` downloads them all and prints their paths. XDSL_NN_MODELS names another cache.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("XDSL_NN_MODELS", Path.home() / ".cache" / "xdsl-nn" / "models"))

ON_HUGGING_FACE = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
ONNX_MODELS = ("silero", *ON_HUGGING_FACE)


def silero(suffix=".onnx"):
    """The voice activity detector, as `.onnx` or `.jit`."""
    target = CACHE / f"silero_vad{suffix}"
    if not target.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
            subprocess.run([*download, "silero-vad==5.1.2"], check=True)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                os.replace(wheel.extract(f"silero_vad/data/{target.name}", folder), target)
    return target


def path(name):
    """The file of one of `ONNX_MODELS`."""
    if name == "silero":
        return silero()
    repository, file = ON_HUGGING_FACE[name]
    if not (CACHE / name / file).exists():
        from huggingface_hub import hf_hub_download

        hf_hub_download(repository, file, local_dir=CACHE / name)
    return CACHE / name / file


def feeds(name):
    """Inputs for one of `ONNX_MODELS`. Piper's noise scales are 0, so that it is repeatable."""
    random = np.random.default_rng(0)

    def noise(*shape):
        return random.standard_normal(shape, np.float32) / 10

    if name == "silero":
        return [
            {"input": noise(batch, samples), "state": noise(2, batch, 128), "sr": np.array(rate)}
            for batch, samples, rate in ((1, 576, 16000), (2, 288, 8000))
        ]
    if name == "minilm":
        ids = random.integers(1000, 20000, (2, 9))
        ones = np.ones_like(ids)
        return [{"input_ids": ids, "attention_mask": ones, "token_type_ids": ones - 1}]
    ids = random.integers(1, 60, (1, 12))
    if name == "piper":
        return [{"input": ids, "input_lengths": np.array([12]), "scales": np.float32([0, 1, 0])}]
    return [{"input_ids": ids, "style": noise(1, 256), "speed": np.float32([1])}]


if __name__ == "__main__":
    for model in ONNX_MODELS:
        print(model, path(model))
