"""The model's names, in the spellings that MLIR allows."""

import re

from xdsl.ir import SSAValue


def identifier(name: str) -> str:
    return re.sub(r"[^\w.$]|^(?=[\d.$])", "_", name, flags=re.ASCII)


def suggest_name(value: SSAValue, name: str) -> None:
    """xDSL would drop an ending such as `_1`, with which it numbers the names that clash."""
    if name and not value.name_hint:
        value.name_hint = re.sub(r"_(?=\d+$)", ".", identifier(name))
