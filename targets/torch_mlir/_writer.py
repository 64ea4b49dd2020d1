"""A module's entry function, in the form that torch-mlir's ONNX importer gives."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ...analysis._dominance import describe, require_dominance
from ...analysis._facts import Facts
from ...analysis._type_lattice import refine
from ...dialects import _types as types
from ...dialects import nn
from ...dialects._ir import functions, ops_of, ops_under
from ...dialects._literals import Tagged
from ...dialects._onnx.attributes import constant_value
from ...dialects._onnx.opsets import declared_opsets, model_facts, split_kind
from ...dialects.diagnostics import OutputDiagnostic, warn
from ..onnx._opsets import DEFAULT_OPSET, choose_opsets, ir_version_for
from ._spelling import Unwritable, attribute_text, identifier, quoted, type_text

_WRITTEN = (nn.IfOp, nn.LoopOp, nn.ConstantOp, nn.InitializerOp, nn.YieldOp, nn.ReturnOp)

Typed = tuple[str, str]
"""The name of a value in the text, and its type there."""


def _refusal(cause: object, at: Operation | SSAValue | None) -> OutputDiagnostic:
    return OutputDiagnostic(f"cannot write torch-mlir: {cause}", at)


def module_parts(module: ModuleOp) -> list[str]:
    main = next((func for func in functions(module) if not func.is_private), None)
    if main is None:
        raise _refusal("the module has no public function", None)
    require_dominance(main, OutputDiagnostic)
    ops = ops_under(main)
    metadata = _metadata(module, _operators(ops))
    return ["module {\n", *_Writer(ops).function(main, metadata), "}\n"]


def _operators(ops: list[Operation]) -> dict[tuple[str, str, int], Operation]:
    """An op for each domain, type and opset. Refuses what is not an ONNX operator."""
    uses: dict[tuple[str, str, int], Operation] = {}
    for op in ops:
        if type(op) is nn.OperatorOp:
            if op.opset is None:
                raise _refusal(f"{op.kind} is not ONNX: run convert-torch-to-onnx first", op)
            uses.setdefault((*split_kind(op.kind), op.opset), op)
        elif type(op) is nn.CallOp:
            raise _refusal(f"this calls {op.callee_name}: run inline-calls first", op)
        elif isinstance(op, nn.GetAttrOp | nn.SetAttrOp):
            raise _refusal(f"{op.name} is not ONNX: run convert-torch-to-onnx first", op)
        elif not isinstance(op, _WRITTEN):
            raise _refusal(f"{op.name} is not an op of the nn dialect", op)
    for (domain, op_type, _), op in uses.items():
        if domain and _is_standard(op_type):
            raise _refusal(f"{domain}::{op_type} would be taken for ONNX's own {op_type}", op)
    return uses


def _is_standard(op_type: str) -> bool:
    import onnx.defs

    return onnx.defs.has(op_type)


def _metadata(module: ModuleOp, uses: Mapping[tuple[str, str, int], Operation]) -> str:
    facts, opsets = model_facts(module), choose_opsets(uses, declared_opsets(module))
    opset = opsets.pop("", DEFAULT_OPSET)
    entries = {
        "ir_version": attribute_text(facts.get("ir_version") or ir_version_for(opset)),
        "opset_version": attribute_text(opset),
        "producer_name": quoted(facts.get("producer_name", "")),
        "producer_version": quoted(facts.get("producer_version", "")),
    }
    if opsets:
        versions = (f"{identifier(domain)} = {attribute_text(v)}" for domain, v in opsets.items())
        entries["opset_versions"] = f"{{{', '.join(versions)}}}"
    return ", ".join(f"torch.onnx_meta.{key} = {text}" for key, text in sorted(entries.items()))


def _declarations(values: Sequence[Typed]) -> str:
    return ", ".join(f"{name}: {type}" for name, type in values)


def _listed(values: Sequence[Typed]) -> tuple[str, str]:
    return ", ".join(name for name, _ in values), ", ".join(type for _, type in values)


def _is_region(value: Any) -> bool:
    return isinstance(value, Tagged) and value.tag == "region"


class _Writer:
    def __init__(self, ops: list[Operation]) -> None:
        self._parts: list[str] = []
        self._indent = "    "
        self._count = 0
        self._values: dict[SSAValue, Typed] = {}
        self._facts = Facts(None)
        for op in ops:
            # Visiting an op covers its regions, except a branch that is never taken.
            if op.results and self._facts.known_type(op.results[0]) is None:
                self._facts.visit(op)

    def function(self, main: nn.FuncOp, metadata: str) -> list[str]:
        names, defaults = main.info.get("inputs", ()), main.info.get("defaults", {})
        stored = {a: defaults[name] for a, name in zip(main.block.args, names) if name in defaults}
        inputs = [self._define(argument) for argument in main.block.args if argument not in stored]
        if stored:
            warn(f"{len(stored)} input(s) with an initializer are written as constants", main)
        for argument, weight in stored.items():
            self._constant(argument, weight)
        outputs = self._body(main.block)
        self._end("return", outputs)
        signature = f"({_declarations(inputs)}) -> ({_listed(outputs)[1]})"
        head = f"  func.func @{identifier(main.function_name)}{signature}"
        return [f"{head} attributes {{{metadata}}} {{\n", *self._parts, "  }\n"]

    def _line(self, text: str) -> None:
        self._parts.append(f"{self._indent}{text}\n")

    def _fresh(self, type: str) -> Typed:
        self._count += 1
        return f"%{self._count - 1}", type

    def _define(self, value: SSAValue, type: Attribute | None = None) -> Typed:
        type = type or refine(value.type, self._facts.known_type(value) or value.type)
        try:
            typed = self._values[value] = self._fresh(type_text(type))
        except Unwritable as error:
            raise _refusal(f"{describe(value)}: {error}", value) from None
        return typed

    def _cast(self, value: Typed, type: str) -> Typed:
        """In MLIR, the types that meet at a join must be equal."""
        if value[1] == type or not (value[1][:14] == type[:14] == "!torch.vtensor"):
            return value
        cast = self._fresh(type)
        self._line(f"{cast[0]} = torch.tensor_static_info_cast {value[0]} : {value[1]} to {type}")
        return cast

    def _end(self, name: str, values: Sequence[Typed]) -> None:
        self._line(f"{name} {' : '.join(_listed(values))}" if values else name)

    def _body(self, block: Block) -> list[Typed]:
        """Write all but the terminator, and give its operands."""
        *ops, end = ops_of(block)
        for op in ops:
            try:
                self._op(op)
            except Unwritable as error:
                raise _refusal(error, op) from None
        return [self._values[value] for value in end.operands]

    def _constant(self, value: SSAValue, literal: Any) -> None:
        if literal is None:
            self._line(f"{self._define(value, types.NONE)[0]} = torch.constant.none")
        elif isinstance(literal, nn.WeightAttr):
            self._operator("Constant", [], [self._define(value, literal.type)], {"value": literal})
        elif isinstance(literal, Tagged) and literal.tag == "sparse":
            raise _refusal("there are no sparse tensors", value)
        else:
            raise _refusal("this constant is not ONNX: run convert-torch-to-onnx first", value)

    def _op(self, op: Operation) -> None:
        if isinstance(op, nn.ConstantOp | nn.InitializerOp):
            return self._constant(op.result, op.value)
        if nn.is_operator(op, "onnx::Constant") and (literal := constant_value(op.attrs)):
            return self._constant(op.results[0], literal)
        operands = [self._values[value] for value in op.operands]
        if type(op) is nn.LoopOp:
            return self._loop(op, operands)
        results = list(map(self._define, op.results))
        if type(op) is nn.OperatorOp:
            attrs = {name: value for name, value in op.attrs.items() if not _is_region(value)}
            named = [value.value for _, value in sorted(op.attrs.items()) if _is_region(value)]
            regions = [op.regions[index] for index in named] or op.regions
            self._operator(split_kind(op.kind)[1], operands, results, attrs, len(regions) > 0)
            self._regions(regions, ())
        else:  # Regions are in the order of their names: `else_branch`, `then_branch`.
            self._operator("If", operands, results, {}, True)
            self._regions(op.regions[::-1], [type for _, type in results])

    def _loop(self, op: nn.LoopOp, operands: list[Typed]) -> None:
        for argument, dtype in zip(op.block.args, ("i64", "bool")):
            self._define(argument, types.tensor(dtype, getattr(argument.type, "shape", ()) or ()))
        carried = [self._define(argument)[1] for argument in op.carried]
        operands[2:] = map(self._cast, operands[2:], carried)
        results = [self._fresh(type) for type in carried]
        self._values.update(zip(op.results, results))
        results += map(self._define, op.results[len(carried) :])
        self._operator("Loop", operands, results, {}, True)
        self._regions(op.regions, [self._values[op.block.args[1]][1], *carried])

    def _operator(
        self,
        op_type: str,
        operands: Sequence[Typed],
        results: Sequence[Typed],
        attrs: Mapping[str, Any],
        has_regions: bool = False,
    ) -> None:
        (inputs, input_types), (outputs, output_types) = _listed(operands), _listed(results)
        entries = ", ".join(
            f"{identifier(f'torch.onnx.{name}')} = {attribute_text(value)}"
            for name, value in sorted(attrs.items())
        )
        self._line(
            f"{outputs and f'{outputs} = '}torch.operator {quoted(f'onnx.{op_type}')}({inputs})"
            f"{entries and f' {{{entries}}}'} : ({input_types}) -> "
            f"{output_types if len(results) == 1 else f'({output_types})'}"
            f"{' {' if has_regions else ''}"
        )

    def _regions(self, regions: Sequence[Region], yielded_types: Sequence[str]) -> None:
        for index, region in enumerate(regions):
            if arguments := [self._values.get(a) or self._define(a) for a in region.block.args]:
                self._line(f"^bb0({_declarations(arguments)}):")
            self._indent += "  "
            yielded = self._body(region.block)
            yielded[: len(yielded_types)] = map(self._cast, yielded, yielded_types)
            self._end("torch.operator_terminator", yielded)
            self._indent = self._indent[:-2]
            self._line("}" if index == len(regions) - 1 else "}, {")
