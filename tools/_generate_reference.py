"""Writes the dialect's reference page from the docstrings of its ops, types and attributes."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent
from typing import cast

from xdsl.ir import Attribute, TypeAttribute
from xdsl.irdl import IRDLOperation, VariadicDef

from ..dialects import nn

_INTRODUCTION = """\
<!-- Generated from the docstrings by `make docs`. -->
# The `nn` dialect

One dialect holds both TorchScript and ONNX. Structure has ops of its own, and every operator is an
`nn.op`. A region has one block, and uses outer values directly. Each class named here is in
`xdsl_nn.dialects.nn`; [the Python API](api.md) shows how to build and match them.
"""


def _paragraphs(documented: type) -> list[str]:
    return inspect.cleandoc(documented.__doc__ or "").split("\n\n")


def _one_line(documented: type) -> str:
    return " ".join(" ".join(_paragraphs(documented)).split())


def _op_section(op: type[IRDLOperation]) -> Iterator[str]:
    yield f"### `{op.name}`\n"
    for paragraph in _paragraphs(op):
        is_example = paragraph.lstrip().startswith(("%", "nn."))
        yield f"```mlir\n{dedent(paragraph)}\n```\n" if is_example else f"{paragraph}\n"
    parameters = inspect.signature(op).parameters.values()
    plain = [item.replace(annotation=item.empty) for item in parameters]
    yield f"- Python: `{op.__name__}{inspect.Signature(plain)}`"
    fields = op.get_irdl_definition()
    parts = {"Operands": fields.operands, "Results": fields.results, "Regions": fields.regions}
    for title, entries in parts.items():
        names = [f"`{n}`{' (any number)' * isinstance(kind, VariadicDef)}" for n, kind in entries]
        if names:
            yield f"- {title}: {', '.join(names)}"
    yield ""


def _table(sigil: str, attributes: list[type[Attribute]]) -> Iterator[str]:
    yield "| Name | Meaning |\n| --- | --- |"
    yield from (f"| `{sigil}{item.name}` | {_one_line(item)} |" for item in attributes)
    yield ""


def reference() -> str:
    types = [item for item in nn.NN.attributes if issubclass(item, TypeAttribute)]
    others = [item for item in nn.NN.attributes if item not in types]
    lines = [_INTRODUCTION, "## Ops\n"]
    for op in nn.NN.operations:
        lines += _op_section(cast(type[IRDLOperation], op))
    lines += ["## Types\n", f"{_one_line(nn.AnyTensorType)}\n", *_table("!", [*types])]
    return "\n".join([*lines, "## Attributes\n", *_table("#", others)])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(reference(), encoding="utf-8")
