# ruff: noqa: F821 (lit provides `config`)
import importlib.util
import os
import sys
import tempfile

import lit.formats

config.name = "xdsl-nn"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".torchscript", ".onnxtxt", ".textproto", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(tempfile.gettempdir(), "xdsl-nn-lit")
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
config.environment["OMP_NUM_THREADS"] = "1"
config.substitutions.append(("%python", sys.executable))
config.available_features.update(
    name for name in ("torch", "onnxruntime") if importlib.util.find_spec(name)
)
