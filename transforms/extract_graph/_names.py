"""Finding the values that a user names."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from ...dialects.core.function_info import is_onnx
from ...dialects.core.origins import source_name
from ...dialects.diagnostics import PassDiagnostic, did_you_mean
from ...dialects.editing import ancestor_in, functions, ops_of, ops_under
from ...dialects.nn import NONE, FuncOp, InitializerOp, name_of, origin_of
from ..input_types import format_type, parse_input_type, restated_type, split_items
from ..interface import inputs_by_name

_MOST_SHOWN = 8


class NewInterface(NamedTuple):
    """The interface that is asked for."""

    inputs: dict[str, SSAValue]
    stated: dict[str, Attribute]
    """The types that the user gave to some of the inputs."""
    outputs: list[tuple[str, SSAValue]]

    @property
    def new_inputs(self) -> dict[str, SSAValue]:
        return {name: v for name, v in self.inputs.items() if type(v) is not BlockArgument}

    def with_stated_type(self, name: str, known: Attribute, for_onnx: bool) -> Attribute:
        if (stated := self.stated.get(name)) is None:
            return known
        if (fitted := restated_type(known, stated, for_onnx)) is None:
            both = f"{format_type(known)}, which does not fit {format_type(stated)}"
            raise PassDiagnostic(f"{name!r} has type {both}", self.inputs[name])
        return fitted


def _named_results(op: Operation) -> Iterator[tuple[str, SSAValue]]:
    for result in op.results:
        name = op.weight_name if type(op) is InitializerOp else name_of(result)
        if name and result.type != NONE:
            yield name, result


def _defines(op: Operation, name: str) -> bool:
    arguments = (a for region in op.regions for block in region.blocks for a in block.args)
    return name in dict(_named_results(op)) or name in map(name_of, arguments)


def _listed(names: Iterable[str]) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:_MOST_SHOWN]) + ", ..." * (len(shown) > _MOST_SHOWN) or "nothing"


class ValueNames:
    """The values of the entry function that are outside its regions."""

    def __init__(self, module: ModuleOp, func: FuncOp) -> None:
        self._module, self._func = module, func
        returned, names = func.return_op.operands, func.info.get("outputs", ())
        if len(names) != len(returned):
            names = list(map(name_of, returned))
        self._outputs = list(zip(names, returned))
        self._values: dict[str, list[SSAValue]] = {}
        for op in ops_of(func.block):
            for name, value in _named_results(op):
                self._values.setdefault(name, []).append(value)
        for name, value in (*self._outputs, *inputs_by_name(func).items()):
            self._values[name] = [value]

    def cut(self, inputs: Iterable[str], outputs: Iterable[str]) -> NewInterface:
        fed: dict[SSAValue, str] = {}
        stated: dict[str, Attribute] = {}
        own_names = {value: name for name, value in inputs_by_name(self._func).items()}
        for item in self._items(inputs):
            name = item.rpartition(":")[0]
            name = name if name in self._values and self._has_type(item) else item
            value = self._find(name)
            if value in own_names:
                if name != item:
                    message = f"{name!r} is an input already: give its name without a type"
                    raise PassDiagnostic(message, value)
                name = item = own_names[value]
            if fed.setdefault(value, name) != name:
                raise PassDiagnostic(f"{fed[value]!r} and {name!r} are the same value", value)
            if name != item:
                stated[name] = parse_input_type(item)[1]
        returned = {name: self._find(name) for name in self._items(outputs)}
        chosen = {name: value for value, name in fed.items()}
        return NewInterface(chosen, stated, list(returned.items()) or self._outputs)

    def _has_type(self, item: str) -> bool:
        """TensorFlow's names end in a colon and a number."""
        return item not in self._values and not item.rpartition(":")[2].isdecimal()

    def _items(self, given: Iterable[str]) -> Iterator[str]:
        """One string may list several names."""
        for text in given:
            parts = split_items(text) if "," in text and text not in self._values else ()
            yield from parts or (text,)

    def _numbered(self, name: str) -> list[str]:
        return [known for known in self._values if source_name(known) == name]

    def _find(self, name: str) -> SSAValue:
        """In TorchScript, a variable that is assigned once may go without its number."""
        if name not in self._values:
            if is_onnx(self._func) or len(numbered := self._numbered(name)) != 1:
                raise self._not_found(name)
            name = numbered[0]
        first, *others = self._values[name]
        if others:
            cure = "save the model first, which gives each a name of its own"
            notes = [("this is another", others[0])]
            raise PassDiagnostic(f"several values are called {name!r}: {cure}", first, notes)
        return first

    def _not_found(self, name: str) -> PassDiagnostic:
        func = self._func
        for op in ops_under(func):
            if _defines(op, name):
                outer = _listed(dict(_named_results(ancestor_in(func.block, op))))
                cure = f"cut before the branch or loop around it, or at what that gives: {outer}"
                return PassDiagnostic(f"{name!r} exists only inside a region; {cure}", op)
        for op in ops_under(func):
            if name and origin_of(op).node == name:
                results = _listed(dict(_named_results(op)))
                return PassDiagnostic(f"{name!r} is a node, not a value; it gives {results}", op)
        for callee in functions(self._module):
            if any(_defines(op, name) for op in (callee, *ops_under(callee))):
                where = f"inside the function {callee.function_name}"
                return PassDiagnostic(f"{name!r} is {where}; run inline-calls first", callee)
        numbered = self._numbered(name)
        hint = f"; did you mean {_listed(numbered)}?" if numbered else ""
        hint = hint or did_you_mean(name, self._values)
        hint = hint or f"; the outputs are {_listed(dict(self._outputs))}"
        return PassDiagnostic(f"there is no value {name!r}{hint}", func)
