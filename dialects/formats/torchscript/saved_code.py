"""The part of a saved TorchScript module that is not in its functions or its objects.

The module attribute `nn.code` holds the class declarations, and the source of the methods and
functions that may be missing from the IR, because nothing calls them or because they were inlined.
"""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ...core.literals import literal
from ...diagnostics import InputDiagnostic
from .stored_objects import decode, encode, module_literal
from .type_text import parse_torch_type

CODE = "nn.code"

_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w.])CONSTANTS\.c(\d+)\b')
_HOOKS = ("\n  __forward_hooks__ = ", "\n  __forward_pre_hooks__ = ")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"})


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def module_declaration(
    name: str,
    attributes: Mapping[str, str] = {},
    parameters: Iterable[str] = (),
    buffers: Iterable[str] = (),
) -> str:
    """The class of a module, given the text of the type of each attribute but `training`."""
    lines = [
        f"class {name}(Module):",
        f"  __parameters__ = [{', '.join(map(quoted, parameters))}]",
        f"  __buffers__ = [{', '.join(map(quoted, buffers))}]",
        "  training : bool",
        *(["  __annotations__ = []"] if attributes else []),
        *(f"  __annotations__[{quoted(key)}] = {type}" for key, type in attributes.items()),
    ]
    return "\n".join(lines) + "\n"


@dataclass
class SavedCode:
    """The contents of the module attribute `nn.code`."""

    classes: dict[str, str] = field(default_factory=dict[str, str])
    """Each class without its methods, by qualified name."""
    methods: dict[str, dict[str, str]] = field(default_factory=dict[str, dict[str, str]])
    functions: dict[str, str] = field(default_factory=dict[str, str])
    constants: dict[int, Any] = field(default_factory=dict[int, Any])
    """The stored values that the source calls `CONSTANTS.c0` and so on."""
    extra_files: dict[str, bytes] = field(default_factory=dict[str, bytes])

    def store(self, module: ModuleOp) -> None:
        module.attributes[CODE] = literal(vars(self) | {"constants": encode(self.constants)})

    @staticmethod
    def of(module: ModuleOp) -> "SavedCode":
        """What `module` holds. The mappings are shared with it: copy one to change it."""
        stored = module_literal(module, CODE)
        if stored is None:
            return SavedCode()
        try:
            return SavedCode(**(stored | {"constants": decode(stored["constants"])}))
        except (KeyError, TypeError):
            raise InputDiagnostic(f"the module attribute {CODE} is malformed") from None

    def is_module(self, class_name: str) -> bool:
        return self.classes.get(class_name, "").partition("\n")[0].endswith("(Module):")

    def attribute_type(self, class_name: str, name: str) -> Attribute | None:
        pattern = rf'^  (?:{re.escape(name)} :|__annotations__\["{re.escape(name)}"\] =) (.+)$'
        declared = re.search(pattern, self.classes.get(class_name, ""), re.MULTILINE)
        return parse_torch_type(declared[1]) if declared else None

    def twin_records(self) -> set[str]:
        """The classes of named tuples that have the same fields as another."""
        by_fields: dict[str, list[str]] = {}
        for name, declaration in self.classes.items():
            if fields := declaration.partition("(NamedTuple):\n")[2].rstrip():
                by_fields.setdefault(fields, []).append(name)
        return {name for names in by_fields.values() if len(names) > 1 for name in names}

    def enum_members(self, class_name: str) -> dict[str, Any]:
        """The values of an enum's members, by name. Empty for any other class."""
        header, *lines = self.classes.get(class_name, "").split("\n")
        members: dict[str, Any] = {}
        for line in lines if header.endswith("(Enum):") else ():
            name, _, text = line.strip().partition(" = ")
            with suppress(SyntaxError, ValueError):
                # Between quotes, TorchScript writes the bytes of UTF-8 as octal escapes.
                value = ast.literal_eval(f"b{text}" if text.startswith('"') else text)
                members[name] = value.decode() if isinstance(value, bytes) else value
        return members

    def _texts(self) -> list[str]:
        methods = [text for texts in self.methods.values() for text in texts.values()]
        return [*self.classes.values(), *self.functions.values(), *methods]

    def has_hooks(self, class_name: str) -> bool:
        return any(mark in self.classes.get(class_name, "") for mark in _HOOKS)

    def may_call(self, kinds: Iterable[str]) -> bool:
        """Whether the source has a call that is named like one of these operators."""
        calls = [f".{kind.partition('::')[2]}(" for kind in kinds]
        return any(call in text for text in self._texts() for call in calls)

    def drop_unused_constants(self) -> None:
        numbers = (number for text in self._texts() for number in _CONSTANT.findall(text))
        used = {int(number) for number in numbers if number}
        self.constants = {n: value for n, value in self.constants.items() if n in used}


def replace_constants(source: str, spell: Callable[[int], str]) -> str:
    """`source` with each `CONSTANTS.cN` replaced by `spell(N)`."""
    return _CONSTANT.sub(lambda match: spell(int(match[1])) if match[1] else match[0], source)
