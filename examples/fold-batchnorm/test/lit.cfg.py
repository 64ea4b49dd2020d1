# ruff: noqa: F821 (lit provides `config`)
import os
import sys

import lit.formats

config.name = "fold-batchnorm"
config.test_format = lit.formats.ShTest()
config.suffixes = [".onnxtxt"]
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
