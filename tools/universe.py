"""Registers the dialect, passes, frontends and targets with xDSL. Each is imported when used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from xdsl.universe import Universe

__all__ = ["UNIVERSE"]


def _lazy(module: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(import_module(f"..{module}", __package__), name)


UNIVERSE = Universe(
    all_dialects={"nn": _lazy("dialects.nn", "NN"), "nn_flat": _lazy("dialects.flat", "FLAT")},
    all_passes={
        "canonicalize-names": _lazy("transforms.canonicalize_names", "CanonicalizeNamesPass"),
        "canonicalize-outputs": _lazy("transforms.canonicalize_outputs", "CanonicalizeOutputsPass"),
        "convert-func-to-nn": _lazy("transforms.func_form", "ConvertFuncToNNPass"),
        "convert-nn-to-func": _lazy("transforms.func_form", "ConvertNNToFuncPass"),
        "convert-nn-to-linalg": _lazy("transforms.nn_to_linalg", "ConvertNNToLinalgPass"),
        "convert-opset": _lazy("transforms.convert_opset", "ConvertOpsetPass"),
        "convert-to-float16": _lazy("transforms.float16", "ConvertToFloat16Pass"),
        "convert-torch-to-onnx": _lazy("transforms.torch_to_onnx", "ConvertTorchToOnnxPass"),
        "expand-operators": _lazy("transforms.expand_operators", "ExpandOperatorsPass"),
        "extract-graph": _lazy("transforms.extract_graph", "ExtractGraphPass"),
        "fix-inplace": _lazy("transforms.fix_inplace", "FixInplacePass"),
        "freeze-initializers": _lazy("transforms.freeze_initializers", "FreezeInitializersPass"),
        "hoist-clones": _lazy("transforms.hoist_clones", "HoistClonesPass"),
        "infer-types": _lazy("transforms.infer_types", "InferTypesPass"),
        "inline-calls": _lazy("transforms.inline_calls", "InlineCallsPass"),
        "lift-constants": _lazy("transforms.lift_constants", "LiftConstantsPass"),
        "nn-freeze": _lazy("transforms.freeze", "FreezePass"),
        "nn-optimize": _lazy("transforms.optimize", "OptimizePass"),
        "nn-simplify": _lazy("transforms.simplify", "SimplifyPass"),
        "resize-inputs": _lazy("transforms.resize_inputs", "ResizeInputsPass"),
        "strip-metadata": _lazy("transforms.strip_metadata", "StripMetadataPass"),
        "verify-dominance": _lazy("transforms.verify_dominance", "VerifyDominancePass"),
    },
    all_frontends={
        "torchscript": _lazy("frontends.torchscript", "TorchScriptFrontend"),
        "pt": _lazy("frontends.pt", "SavedModelFrontend"),
        "pt2": _lazy("frontends.pt2", "ExportedProgramFrontend"),
        "onnx": _lazy("frontends.onnx", "OnnxFrontend"),
        "onnxtxt": _lazy("frontends.onnx", "OnnxTextFrontend"),
        "textproto": _lazy("frontends.onnx", "TextProtoFrontend"),
    },
    all_targets={
        "torchscript": _lazy("targets.torchscript", "TorchScriptTarget"),
        "pt": _lazy("targets.pt", "SavedModelTarget"),
        "onnx": _lazy("targets.onnx", "OnnxTarget"),
        "onnxtxt": _lazy("targets.onnx", "OnnxTextTarget"),
        "textproto": _lazy("targets.onnx", "TextProtoTarget"),
        "torch-mlir": _lazy("targets.torch_mlir", "TorchMlirTarget"),
        "dot": _lazy("targets.dot", "DotTarget"),
        "svg": _lazy("targets.dot", "SvgTarget"),
    },
)
