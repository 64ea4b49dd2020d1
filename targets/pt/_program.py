"""Decides what goes into an archive: the module's functions, and the saved source around them."""

import re
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.editing import functions
from ...dialects.formats.torchscript.pickler import Pickler
from ...dialects.formats.torchscript.saved_code import (
    SavedCode,
    module_declaration,
    replace_constants,
)
from ...dialects.formats.torchscript.stored_objects import Instance, root_object
from ...dialects.nn import FuncOp
from ._source import Callee, FunctionPrinter, Line
from ._spelling import Identifiers, Speller

_QUALIFIED_NAME = re.compile(r"\b__torch__(?:\.\w+)+")


class Program:
    """The source files and pickles of an archive. They hold just what the root object needs."""

    def __init__(self, module: ModuleOp) -> None:
        stored = SavedCode.of(module)
        self._code = replace(stored, classes=dict(stored.classes))
        self._top_level = Identifiers(n.split(".")[1] for n in (*stored.classes, *stored.functions))
        self._speller = Speller(self._code, self._top_level)
        self._callees: dict[str, Callee] = {}
        self._methods: dict[str, dict[str, FuncOp]] = {}
        self._functions: dict[str, FuncOp] = {}
        self._holder = ""
        self._written: set[str] = set()
        self.extra_files = stored.extra_files
        self.files: dict[str, list[Line]] = {}

        root = root_object(module) or self._make_holder(module)
        for function in functions(module):
            self._place(function)
        self.data = Pickler(root)
        self._write_needed_by(self.data)
        self.constants = Pickler(tuple(self._speller.constants))
        while self._write_needed_by(self.constants):
            self.constants = Pickler(tuple(self._speller.constants))

    def op_at(self, file: str, line: int) -> Operation | None:
        for text, op, _ in self.files.get(file, ()):
            line -= text.count("\n")
            if line <= 0:
                return op
        return None

    def _make_holder(self, module: ModuleOp) -> Instance:
        """A module without attributes, whose methods are the public functions."""
        public = [function for function in functions(module) if not function.is_private]
        if not public:
            raise OutputDiagnostic("the module has no public function to save")
        name = self._top_level.fresh("Model")
        self._holder = f"__torch__.{name}"
        self._code.classes[self._holder] = module_declaration(name)
        names = Identifiers()
        wanted = ["forward", *(function.function_name for function in public[1:])]
        self._methods[self._holder] = dict(zip(map(names.fresh, wanted), public))
        return Instance(self._holder, {"training": False})

    def _place(self, function: FuncOp) -> None:
        name, owner = function.function_name, function.info.get("class")
        if owner in self._code.classes:
            method = function.info.get("method", name)
            self._methods.setdefault(owner, {})[method] = function
            self._callees[name] = Callee(method, True)
        else:
            is_qualified = _QUALIFIED_NAME.fullmatch(name) and owner is None
            qualified = name if is_qualified else f"__torch__.{self._top_level.fresh(name)}"
            self._functions[qualified] = function
            self._callees[name] = Callee(qualified, False)

    def _write_needed_by(self, pickler: Pickler) -> bool:
        """Write the definitions that a pickle needs, and theirs. Returns whether there were any."""
        before = len(self._written)
        pending = sorted(pickler.classes | pickler.annotations)
        while pending:
            for mention in _QUALIFIED_NAME.findall(pending.pop()):
                # A mention may end in a member of the class, as `Color.RED` does.
                for name in (mention, mention.rpartition(".")[0]):
                    if name not in self._written and (lines := self._definition(name)):
                        self._written.add(name)
                        file = f"code/{name.rpartition('.')[0].replace('.', '/')}.py"
                        self.files.setdefault(file, []).extend(lines)
                        pending.append("".join(line.text for line in lines))
        return len(self._written) > before

    def _definition(self, name: str) -> list[Line]:
        if name in self._functions:
            printer = FunctionPrinter(self._speller, self._callees, 0)
            return printer.print(self._functions[name], name.rpartition(".")[2])
        if name in self._code.functions:
            return [self._saved(self._code.functions[name])]
        if name not in self._code.classes:
            return []
        lines = [self._saved(self._code.classes[name])]
        printed = self._methods.get(name, {})
        for method, function in printed.items():
            printer = FunctionPrinter(self._speller, self._callees, 1)
            lines += printer.print(function, method, name if name == self._holder else "")
        saved = self._code.methods.get(name, {})
        return lines + [
            self._saved(text) for method, text in saved.items() if method not in printed
        ]

    def _saved(self, source: str) -> Line:
        constants = self._code.constants
        return Line(replace_constants(source, lambda n: self._speller.stored(constants.get(n))))
