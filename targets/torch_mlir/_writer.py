"""A module's entry function, in the form that torch-mlir's ONNX importer gives."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ...analysis.dominance import describe, require_dominance
from ...analysis.facts.flow import Facts
from ...analysis.facts.lattice import join, meet, without_shapes
from ...dialects import nn
from ...dialects.core import types
from ...dialects.core.control_ops import terminator
from ...dialects.core.function_info import input_names
from ...dialects.core.literals import Tagged
from ...dialects.diagnostics import OutputDiagnostic, warn
from ...dialects.editing import first_public, ops_of, ops_under
from ...dialects.formats.onnx.attributes import constant_value
from ...dialects.formats.onnx.opsets import (
    DEFAULT_OPSET,
    declared_opsets,
    ir_version_for,
    model_facts,
    split_kind,
)
from .._unwritable import Unwritable
from ..onnx.versions import choose_opsets
from ._scans import scan_orders
from ._spelling import attribute_text, identifier, quoted, type_text
from ._text import Text, Typed, declarations, listed

_WRITTEN = (nn.IfOp, nn.LoopOp, nn.ConstantOp, nn.InitializerOp, nn.YieldOp, nn.ReturnOp)
_YIELD = "torch.operator_terminator"
_NONE, _COUNT, _FLAG = map(type_text, (nn.NONE, nn.tensor("i64", ()), nn.tensor("bool", ())))


def _refusal(cause: object, at: Operation | SSAValue | None) -> OutputDiagnostic:
    return OutputDiagnostic(f"cannot write torch-mlir: {cause}", at)


def module_parts(module: ModuleOp) -> list[str]:
    main = first_public(module)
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


def _is_region(value: Any) -> bool:
    return isinstance(value, Tagged) and value.tag == "region"


class _Writer:
    """Writes the ops of one function, with inferred types."""

    def __init__(self, ops: list[Operation]) -> None:
        self._text = Text()
        self._values: dict[SSAValue, Typed] = {}
        self._facts = Facts(None)
        for op in ops:
            # Visiting an op covers its regions, except a branch that is never taken.
            if op.results and self._facts.known_type(op.results[0]) is None:
                self._facts.visit(op)

    def function(self, main: nn.FuncOp, metadata: str) -> list[str]:
        names, defaults = input_names(main), main.info.get("defaults", {})
        stored = {a: defaults[name] for a, name in zip(main.block.args, names) if name in defaults}
        inputs = [self._define(argument) for argument in main.block.args if argument not in stored]
        if stored:
            warn(f"{len(stored)} input(s) with an initializer are written as constants", main)
        for argument, weight in stored.items():
            self._constant(argument, weight)
        outputs = self._body(main.block)
        self._text.end("return", outputs)
        signature = f"({declarations(inputs)}) -> ({listed(outputs)[1]})"
        head = f"  func.func @{identifier(main.function_name)}{signature}"
        return [f"{head} attributes {{{metadata}}} {{\n", *self._text.lines, "  }\n"]

    def _type_of(self, value: SSAValue) -> Attribute:
        """What is inferred. A declared shape may be stale, so it serves only for want of one."""
        known = self._facts.known_type(value) or value.type
        has_rank = getattr(known, "shape", None) is not None
        return meet(without_shapes(value.type) if has_rank else value.type, known)

    def _define(self, value: SSAValue, type: Attribute | None = None) -> Typed:
        type = type or self._type_of(value)
        try:
            typed = self._values[value] = self._text.fresh(type_text(type))
        except Unwritable as error:
            raise _refusal(f"{describe(value)}: {error}", value) from None
        return typed

    def _body(self, block: Block, yielded_types: Sequence[str] = ()) -> list[Typed]:
        """Write all but the terminator, and give its operands, cast to the types given."""
        *ops, end = ops_of(block)
        for op in ops:
            try:
                self._op(op)
            except Unwritable as error:
                raise _refusal(error, op) from None
        yielded = [self._values[value] for value in end.operands]
        return [*map(self._text.cast, yielded, yielded_types), *yielded[len(yielded_types) :]]

    def _constant(self, value: SSAValue, literal: Any) -> None:
        if literal is None:
            self._text.line(f"{self._define(value, types.NONE)[0]} = torch.constant.none")
        elif isinstance(literal, nn.WeightAttr):
            result = self._define(value, literal.type)
            self._text.operator("Constant", [], [result], {"value": literal})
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
        if type(op) is nn.IfOp:
            return self._branch(op, operands)
        if nn.is_operator(op, "onnx::Scan"):
            return self._scan(op, operands)
        self._operator(cast(nn.OperatorOp, op), operands)

    def _operator(self, op: nn.OperatorOp, operands: list[Typed]) -> None:
        results = list(map(self._define, op.results))
        attrs = {name: value for name, value in op.attrs.items() if not _is_region(value)}
        named: list[int] = [v.value for _, v in sorted(op.attrs.items()) if _is_region(v)]
        regions = [op.regions[index] for index in named] or op.regions
        self._text.operator(split_kind(op.kind)[1], operands, results, attrs, len(regions) > 0)
        self._regions(regions, ())

    def _scan(self, op: nn.OperatorOp, operands: list[Typed]) -> None:
        text = self._text
        if any("?" in self._define(result)[1] for result in op.results):
            raise Unwritable("it compiles a Scan wrongly unless all its sizes are known")
        inputs = scan_orders(op, "input", list(map(self._type_of, op.operands)))
        outputs = scan_orders(op, "output", list(map(self._type_of, op.results)))
        operands = [order.to_plain(text, value) for order, value in zip(inputs, operands)]
        results = [text.fresh(order.plain_type) for order in outputs]
        text.operator(
            "Scan", operands, results, {"num_scan_inputs": op.attrs["num_scan_inputs"]}, True
        )
        self._regions(op.regions, ())
        for result, order, value in zip(op.results, outputs, results):
            self._values[result] = order.from_plain(text, value)

    def _branch(self, op: nn.IfOp, operands: list[Typed]) -> None:
        """Write an `If` with result types that fit both branches.

        Inference may rule out one branch and find narrower types. The results are then cast to
        those.
        """
        inferred = [self._define(result)[1] for result in op.results]
        sides = [map(self._type_of, terminator(region).operands) for region in op.regions]
        results = list(map(self._define, op.results, map(join, *sides)))
        self._text.operator("If", operands, results, {}, True)
        # Regions are in the order of their names: `else_branch`, `then_branch`.
        self._regions(op.regions[::-1], [type for _, type in results])
        self._values.update(zip(op.results, map(self._text.cast, results, inferred)))

    def _regions(self, regions: Sequence[Region], yielded_types: Sequence[str]) -> None:
        for region in regions:
            arguments = list(map(self._define, region.block.args))
            with self._text.block(arguments, "}" if region is regions[-1] else "}, {"):
                self._text.end(_YIELD, self._body(region.block, yielded_types))

    def _only_counts(self, op: nn.LoopOp) -> bool:
        again = op.next_condition
        while nn.is_operator(again.owner, "onnx::Identity"):
            again = again.owner.operands[0]
        starts = op.condition.type == types.NONE or self._facts.truth_of(op.condition)
        return bool(starts and (again is op.current_condition or self._facts.truth_of(again)))

    def _loop(self, op: nn.LoopOp, operands: list[Typed]) -> None:
        text = self._text
        limit, condition, *initial = operands
        limit = text.constant("i64", (), [2**63 - 1]) if limit[1] == _NONE else limit
        limit, true = text.reshaped(limit, _COUNT), text.constant("bool", (), [True])
        carried = list(map(self._define, op.carried))
        initial = [text.cast(value, type) for value, (_, type) in zip(initial, carried)]
        results = [text.fresh(type) for _, type in carried]
        self._values.update(zip(op.results, results))
        counts = self._only_counts(op)
        condition = true if counts or condition[1] == _NONE else text.reshaped(condition, _FLAG)
        if not counts and len(op.results) == len(carried):
            return self._while(op, limit, condition, true, initial, results)
        results += map(self._define, op.results[len(carried) :])
        text.operator("Loop", [limit, condition, *initial], results, {}, True)
        with text.block([turn := text.fresh(_COUNT), text.fresh(_FLAG), *carried], "}"):
            again, *values = self._turn(op, turn, true)
            text.end(_YIELD, [true if counts else again, *values])

    def _turn(self, op: nn.LoopOp, turn: Typed, true: Typed) -> list[Typed]:
        for argument, given, dtype in zip(op.block.args, (turn, true), ("i64", "bool")):
            shape = (1,) if getattr(argument.type, "rank", None) == 1 else ()
            self._values[argument] = self._text.reshaped(given, type_text(nn.tensor(dtype, shape)))
        again, *values = self._body(op.block)
        carried = [self._values[argument][1] for argument in op.carried]
        values[: len(carried)] = map(self._text.cast, values, carried)
        return [self._text.reshaped(again, _FLAG), *values]

    def _while(
        self,
        op: nn.LoopOp,
        limit: Typed,
        condition: Typed,
        true: Typed,
        initial: list[Typed],
        results: list[Typed],
    ) -> None:
        """A loop that may stop early, as the op that torch-mlir would lower `onnx.Loop` to.

        Its own lowering ignores the body's condition if the first one is the constant true, and
        fails otherwise. Here the turns are counted in a carried value, and tested in the condition.
        """
        text = self._text

        def goes_on(condition: Typed, turns: Typed) -> str:
            flag = text.apply("And", _FLAG, condition, text.apply("Less", _FLAG, turns, limit))
            number = text.converted("item", flag, "!torch.int")
            return text.converted("Bool.int", number, "!torch.bool")[0]

        zero, turn = text.constant("i64", (), [0]), text.fresh(_COUNT)
        most, start = text.converted("item", limit, "!torch.int")[0], goes_on(condition, zero)
        names, state = listed([*initial, zero])
        outputs = listed([*results, text.fresh(_COUNT)])[0]
        text.line(f"{outputs} = torch.prim.Loop {most}, {start}, init({names}) {{")
        arguments = [text.fresh("!torch.int"), *(self._values[a] for a in op.carried), turn]
        with text.block(arguments, f"}} : (!torch.int, !torch.bool, {state}) -> ({state})"):
            again, *values = self._turn(op, turn, true)
            turns = text.apply("Add", _COUNT, turn, text.constant("i64", (), [1]))
            following = " : ".join(listed([*values, turns]))
            text.line(f"torch.prim.Loop.condition {goes_on(again, turns)}, iter({following})")
