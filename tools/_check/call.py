"""The check as one call, which applies the passes to a copy."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import copy_module
from ...frontends.loading import choose_format, is_exported_program, load_source
from ...transforms.input_types import split_items
from .._examples import as_examples, input_types_of, load_examples
from .._pipeline import apply_passes, parse_passes, with_input_types
from .checker import Checker
from .exported_model import archive_of
from .report import CheckReport
from .runs import Original, Settings, as_entered


def _original(source: Any) -> Original | None:
    if type(source).__name__ == "ModelProto":
        return Original("onnx", source.SerializeToString())
    if is_exported_program(source):
        saved = archive_of(source)
        return Original("pt2", saved) if saved else None
    if isinstance(source, str | os.PathLike) and os.path.isfile(name := cast(str, source)):
        content = Path(name)
    elif isinstance(source, str):
        content = source.encode("utf-8", "surrogateescape")
    elif isinstance(source, bytes):
        content = source
    else:
        return None
    format = choose_format(content, str(content) if isinstance(content, Path) else "")
    return Original(format, content) if format else None


def check_passes(
    source: object,
    pipeline: str | Sequence[ModulePass],
    inputs: str | os.PathLike[str] | Sequence[Any],
    input_types: str,
    settings: Settings,
) -> CheckReport:
    passes = parse_passes(pipeline) if isinstance(pipeline, str) else list(pipeline)
    module = source if isinstance(source, ModuleOp) else load_source(source)
    entered = as_entered(module, passes)
    if isinstance(inputs, str | os.PathLike):
        examples = load_examples(inputs, entered)
    elif all(isinstance(example, tuple | list | dict) for example in inputs):
        examples = as_examples(inputs, entered)
    else:
        raise InputDiagnostic("`inputs` must be a list with a tuple or a dict for each example")
    stated = split_items(input_types)
    implied = input_types_of(examples, entered) if examples else ()
    passes = with_input_types(passes, stated or implied, module)
    settings = replace(settings, input_types=settings.input_types or stated)
    with closing(Checker(module, _original(source), passes, settings)) as checker:
        after = copy_module(module)
        apply_passes(after, passes)
        return checker.check(after, examples)
