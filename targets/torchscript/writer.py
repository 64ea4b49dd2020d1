"""Prints functions as PyTorch prints graphs."""

import re
from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ...analysis.dominance import require_dominance, undominated_uses
from ...dialects.core import types
from ...dialects.core.limits import MAX_DEPTH
from ...dialects.core.literals import Tagged
from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.editing import ops_of, paused_gc
from ...dialects.formats.torchscript.type_text import torch_type_text
from ...dialects.nn import (
    CallOp,
    ConstantOp,
    FuncOp,
    GetAttrOp,
    IfOp,
    InitializerOp,
    LoopOp,
    OperatorOp,
    ReturnOp,
    SetAttrOp,
    YieldOp,
    name_of,
    origin_of,
)
from ._literals import attributes_text, constant_text, one_line, quoted
from ._names import value_names

_KIND = re.compile(r"[\w.]+::[\w.:-]+")
_IS_ONNX = "an ONNX model cannot be written as TorchScript"


@paused_gc()
def write_text(module: ModuleOp) -> str:
    """One graph for each function. If there are several, a comment names each."""
    functions: dict[str, FuncOp] = {}
    for op in ops_of(module.body.block):
        if not isinstance(op, FuncOp):
            raise OutputDiagnostic(f"graph text holds only nn.func, not {op.name}", op)
        functions[op.function_name] = op
    if not functions:
        raise OutputDiagnostic("the module has no function to write")
    output = _Output(functions)
    for name, func in functions.items():
        if len(functions) > 1:
            output.lines += [""] * bool(output.lines) + [f"# {one_line(name)}"]
        _GraphWriter(output, func, func.block, 0).write("")
    return "\n".join(output.lines) + "\n"


class _Output:
    """The lines so far, and caches of printed text.

    The caches go by the `id` of an attribute, which is safe because the module keeps it alive.
    """

    def __init__(self, functions: dict[str, FuncOp]) -> None:
        self.functions = functions
        self.lines: list[str] = []
        self.types: dict[int, str] = {}
        self.heads: dict[tuple[int, int], str] = {}


def _section_of(op: Operation) -> Block | None:
    """The subgraph that is printed after the graph, as `with kind_0 = graph(...)`."""
    marker = op.attrs.get("Subgraph") if isinstance(op, OperatorOp) and op.regions else None
    return op.regions[-1].block if isinstance(marker, Tagged) and marker.tag == "region" else None


def _is_constant(value: SSAValue) -> bool:
    return type(value) is OpResult and type(value.op) is ConstantOp


class _GraphWriter:
    """Prints one graph, and then the subgraphs that follow it as sections."""

    def __init__(self, output: _Output, func: FuncOp, graph: Block, depth: int) -> None:
        self.output, self.func, self.graph, self.depth = output, func, graph, depth
        self.names = value_names(graph)
        self.visible: dict[int, str] = {}
        """The names of the values in scope, in order of definition."""
        self.sections: list[tuple[str, Block, list[SSAValue], int]] = []

    def write(self, title: str, captured: Sequence[SSAValue] = ()) -> None:
        """Print the graph under `title`.

        A section cannot see the graph around it. Of the outer values that it has `captured`,
        constants are repeated inside it, and the others become further inputs.
        """
        inputs = [*self.graph.args, *(value for value in captured if not _is_constant(value))]
        header = ",\n      ".join(self.arguments(inputs))
        self.output.lines.append(f"{title}graph({header}):")
        self.nodes([cast(OpResult, value).op for value in captured if _is_constant(value)], "  ")
        self.body(self.graph, "  ", "return")
        for kind, block, outer_values, depth in self.sections:
            _GraphWriter(self.output, self.func, block, depth).write(
                f"with {kind} = ", outer_values
            )

    def type_text(self, value: SSAValue) -> str:
        try:
            text = self.output.types[id(value.type)] = one_line(torch_type_text(value.type))
        except ValueError as error:
            is_onnx = value.type.name in ("nn.unknown", "nn.sequence", "nn.map", "nn.sparse")
            raise OutputDiagnostic(_IS_ONNX if is_onnx else str(error), value) from None
        return text

    def definition(self, value: SSAValue, name: str) -> str:
        return f"{name} : {self.output.types.get(id(value.type)) or self.type_text(value)}"

    def arguments(self, values: Iterable[SSAValue]) -> list[str]:
        texts: list[str] = []
        for value in values:
            name = self.visible[id(value)] = "%" + self.names.claim(name_of(value))
            texts.append(self.definition(value, name))
        return texts

    def uses(self, values: Iterable[SSAValue]) -> str:
        visible = self.visible
        try:
            return ", ".join([visible[id(value)] for value in values])
        except KeyError:
            require_dominance(self.func, OutputDiagnostic)
            raise

    def body(self, block: Block, indent: str, closer: str) -> None:
        ops = ops_of(block)
        if not ops or type(ops[-1]) not in (ReturnOp, YieldOp):
            raise OutputDiagnostic("a region has no nn.yield or nn.return", block.parent_op())
        end = ops.pop()
        self.nodes(ops, indent)
        self.output.lines.append(f"{indent}{closer} ({self.uses(end.operands)})")

    def nodes(self, ops: list[Operation], indent: str) -> None:
        lines, heads, visible = self.output.lines, self.output.heads, self.visible
        claim, types = self.names.claim, self.output.types
        for op in ops:
            properties, results = op.properties, tuple(op.results)
            kind = type(op)
            if kind is OperatorOp and not op.regions:
                key = id(properties["operator"]), id(properties.get("entries"))
            elif kind is ConstantOp:
                key = id(properties["literal"]), id(results[0].type)
            else:
                key = None
            if key is None:
                application = self.application(op, indent)
            else:
                if (head := heads.get(key)) is None:
                    head = heads[key] = self.head(op)
                application = f"{head}({self.uses(op.operands)})"
            origin = origin_of(op)
            if origin.scope:
                application += f", scope: {one_line(origin.scope)}"
            if origin.source:
                application += f" # {one_line(origin.source)}"
            wanted = origin.names
            if len(wanted) != len(results) or kind is InitializerOp:
                label = op.weight_name if isinstance(op, InitializerOp) else ""
                wanted = [name_of(result) or label for result in results]
            if len(results) == 1 and not op.regions:
                (result,) = results
                name = visible[id(result)] = "%" + claim(wanted[0])
                text = types.get(id(result.type)) or self.type_text(result)
                lines.append(f"{indent}{name} : {text} = {application}")
                continue
            names = ["%" + claim(name) for name in wanted]
            lines.append(
                f"{indent}{', '.join(map(self.definition, results, names))} = {application}"
            )
            if op.regions:
                self.blocks(op, indent)
            visible.update(zip(map(id, results), names))

    def blocks(self, op: Operation, indent: str) -> None:
        if self.depth + len(indent) // 4 >= MAX_DEPTH:
            raise OutputDiagnostic(f"regions nest more than {MAX_DEPTH} deep", op)
        section, visible = _section_of(op), self.visible
        for index, region in enumerate(op.regions):
            block = region.block
            if block is section:
                continue
            outer_count = len(visible)
            arguments = (block.args[0], *op.carried) if type(op) is LoopOp else block.args
            listed = ", ".join(self.arguments(arguments))
            self.output.lines.append(f"{indent}  block{index}({listed}):")
            self.body(block, indent + "    ", "->")
            while len(visible) > outer_count:
                visible.popitem()

    def application(self, op: Operation, indent: str) -> str:
        """The text after `=`."""
        if type(op) is IfOp:
            return f"prim::If({self.uses(op.operands)})"
        if type(op) is CallOp:
            return self.call(op, indent)
        if (section := _section_of(op)) is None:
            return f"{self.head(op)}({self.uses(op.operands)})"
        captured = list({value: None for value, _ in undominated_uses(op)})
        self.uses(captured)  # Called to refuse a captured value that is not in scope here.
        kind = f"{cast(OperatorOp, op).kind}_{len(self.sections)}"
        self.sections.append((kind, section, captured, self.depth + len(indent) // 4 + 1))
        operands = [*op.operands, *(value for value in captured if not _is_constant(value))]
        return f"{self.head(op, kind)}({self.uses(operands)})"

    def call(self, op: CallOp, indent: str) -> str:
        if op.attrs:
            raise OutputDiagnostic(_IS_ONNX, op)
        callee = self.output.functions.get(op.callee_name)
        operands = self.uses(op.operands)
        if callee is not None and (method := callee.info.get("method")):
            return f"prim::CallMethod[name={quoted(str(method))}]({operands})"
        function = "%" + self.names.claim("")
        name = quoted(op.callee_name.rpartition(".")[2])
        self.output.lines.append(f"{indent}{function} : Function = prim::Constant[name={name}]()")
        return f"prim::CallFunction({function}{', ' * bool(operands)}{operands})"

    def head(self, op: Operation, numbered_kind: str = "") -> str:
        """The kind and the attributes."""
        try:
            if isinstance(op, OperatorOp):
                return _operator_head(op, numbered_kind)
            if isinstance(op, ConstantOp | InitializerOp):
                return "prim::Constant" + constant_text(op.value, op.results[0].type)
        except ValueError as error:
            raise OutputDiagnostic(str(error), op) from None
        if isinstance(op, GetAttrOp | SetAttrOp):
            kind = "GetAttr" if isinstance(op, GetAttrOp) else "SetAttr"
            return f"prim::{kind}[name={quoted(op.attribute_name)}]"
        if not isinstance(op, LoopOp):
            raise OutputDiagnostic(f"graph text has no form for {op.name}", op)
        trip_count, condition, *initial = op.operands
        omits = types.NONE in (trip_count.type, condition.type)
        if omits or len(initial) != len(op.results) or op.block.args[1].first_use is not None:
            rule = "has a trip count and a condition, does not read it, and has no scan outputs"
            raise OutputDiagnostic(f"{_IS_ONNX}: a prim::Loop {rule}", op)
        return "prim::Loop"


def _operator_head(op: OperatorOp, numbered_kind: str) -> str:
    if op.opset is not None:
        raise ValueError(f"{_IS_ONNX}: {op.kind} is an ONNX operator")
    if not _KIND.fullmatch(op.kind):
        raise ValueError(f"an operator must be named like aten::relu, not {op.kind!r}")
    attrs = dict(op.attrs)
    if numbered_kind:
        del attrs["Subgraph"]
    if op.kind == "prim::PythonOp" and "python_name" in attrs:
        name, scalars = attrs.pop("python_name"), attrs.pop("python_arguments", "")
        return one_line(f"^{name}{attributes_text(attrs) or '[]'}({scalars})")
    return (numbered_kind or op.kind) + attributes_text(attrs)
