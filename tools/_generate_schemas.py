"""Write the schema table from the installed PyTorch: `make schemas`."""

import sys
from pathlib import Path
from typing import Any

_SKIPPED_NAMESPACES = ("_test", "debugprims", "debug_mode_ops", "prims", "static_runtime")
_TAGS = {"nondeterministic_seeded": "random", "pointwise": "pointwise", "generated": "generated"}


def _tags(torch: Any, schema: Any) -> list[str]:
    overload = torch._C._get_operation_overload(schema.name, schema.overload_name)
    names = {tag.name for tag in overload[2]} if overload else set[str]()
    return [ours for theirs, ours in _TAGS.items() if theirs in names]


def table(torch: Any) -> str:
    """One schema to a line, with its tags after a tab. Overloads keep PyTorch's matching order."""
    lines = [f"# Generated from PyTorch {torch.__version__.partition('+')[0]} by `make schemas`."]
    for kind in sorted({schema.name for schema in torch._C._jit_get_all_schemas()}):
        if kind.partition("::")[0] not in _SKIPPED_NAMESPACES:
            for schema in torch._C._jit_get_schemas_for_operator(kind):
                lines.append("\t".join([str(schema), *_tags(torch, schema)]))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    import torch

    Path(sys.argv[1]).write_text(table(torch), encoding="utf-8")
