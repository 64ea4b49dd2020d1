"""The project's own modules."""

from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("dialects", "analysis", "transforms", "frontends", "targets", "tools")


@cache
def modules():
    """The file of each module, by the module's full name."""
    found = {}
    for path in sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        found[".".join(("xdsl_nn", *parts)).removesuffix(".__init__")] = path
    return found
