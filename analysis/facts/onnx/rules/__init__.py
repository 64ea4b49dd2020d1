"""Our own rules for the dtypes and shapes that ONNX operators give, a module to a family.

A rule says what onnxruntime computes. Where onnx's inference says something else, the rule gives
no size at all: onnxruntime and the checker run that inference when they load a model, and would
refuse one into which the true size had been written.
"""

from . import _elementwise, _indexing, _layers, _reshaping, _windows
from ._registry import RULES as RULES

_FAMILIES = (_elementwise, _indexing, _layers, _reshaping, _windows)
