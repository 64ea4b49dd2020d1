"""Walks the nodes of a graph, and of the graphs in them, whose operands become captures."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any, cast

from xdsl.ir import OpResult, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.diagnostics import InputDiagnostic
from ...dialects.nn import ConstantOp, Origin, origin_of
from ._builder import BodyBuilder
from ._control_flow import WITH_GRAPHS
from ._functionalized import WITH_OPERATORS
from ._numbers import ON_NUMBERS
from ._operators import call
from .program import MALFORMED, FxGraph, FxNode, Unsupported, Value, ValueUse, why_malformed

_HIGHER_ORDER = "torch.ops.higher_order."
_FRAME = re.compile(r'^ *File "(.*)", line (\d+)', re.MULTILINE)
_MOST_FRAMES = 32


@lru_cache(maxsize=1 << 12)
def _position(stack_trace: str) -> Origin | None:
    """The innermost frame, with the others as its callers."""
    origin = None
    for file, line in _FRAME.findall(stack_trace)[-_MOST_FRAMES:]:
        origin = Origin(source=f"{file}:{line}:0", caller=origin)
    return origin


def _origin(node: FxNode, around: Origin) -> Origin:
    """A node in a subgraph may say nothing of itself."""
    position = _position(node.stack_trace) or around
    scope = "/".join(f"__module.{path}" for path in node.modules if path) or around.scope
    return Origin((), around.file, 0, 0, position.source, scope, node.name, (), position.caller)


def _name_results(values: Sequence[tuple[SSAValue, str]]) -> None:
    """Each keeps its first name: a subgraph and the node around it have one each."""
    by_op: dict[Any, dict[int, str]] = {}
    for value, name in values:
        if type(value) is OpResult and type(value.op) is not ConstantOp:
            by_op.setdefault(value.op, {})[value.index] = name
    for op, names in by_op.items():
        if not (origin := origin_of(op)).names:
            op.location = origin.named(*(names.get(i, "") for i in range(len(op.results)))).location


class GraphReader:
    """Emits one graph, and knows what stands for each of its values."""

    def __init__(self, builder: BodyBuilder, inputs: dict[str, Any]) -> None:
        self._builder, self._values = builder, inputs

    def operand(self, given: Any) -> Any:
        """A graph becomes a function that emits it."""
        if isinstance(given, ValueUse):
            if given.name not in self._values:
                raise ValueError(f"{given.name!r} is not defined")
            return self._values[given.name]
        if isinstance(given, list):
            return list(map(self.operand, cast("list[Any]", given)))
        if isinstance(given, dict):
            return {key: self.operand(x) for key, x in cast("dict[str, Any]", given).items()}
        return partial(self._inline, given) if isinstance(given, FxGraph) else given

    def _inline(self, graph: FxGraph, *operands: Any) -> list[Any]:
        if len(operands) != len(graph.inputs):
            raise ValueError(f"a graph with {len(graph.inputs)} input(s) is given {len(operands)}")
        inner = GraphReader(self._builder, dict(zip(graph.inputs, operands)))
        inner.read(graph.nodes)
        return inner.operand(graph.outputs)

    def read(self, nodes: Sequence[FxNode]) -> None:
        builder, around = self._builder, self._builder.origin
        for node in nodes:
            builder.origin = origin = _origin(node, around)
            try:
                _name_results(self._define(node.results, self._call(node)))
            except Unsupported as error:
                raise InputDiagnostic(str(error), origin) from None
            except (*MALFORMED, VerifyException) as error:
                message = f"cannot read this call of {node.target!r}: {why_malformed(error)}"
                raise InputDiagnostic(message, origin) from None
        builder.origin = around

    def _call(self, node: FxNode) -> Sequence[Any]:
        builder, target = self._builder, node.target
        arguments, keywords = self.operand(node.arguments), self.operand(node.keywords)
        if target in ON_NUMBERS:
            number = ON_NUMBERS[target](builder, *arguments, *keywords.values())
            return [builder.converted(number, node.results[0].type)]
        if not target.startswith(_HIGHER_ORDER):
            return call(builder, target, arguments, keywords, node.results)
        name = target.removeprefix(_HIGHER_ORDER)
        if name in WITH_OPERATORS:
            return WITH_OPERATORS[name](builder, node.results, arguments, keywords)
        if name not in WITH_GRAPHS:
            raise Unsupported(f"the higher-order operator {name!r} is not supported")
        return WITH_GRAPHS[name](builder, *arguments, **keywords)

    def _define(self, results: Sequence[Any], values: Sequence[Any]) -> list[tuple[SSAValue, str]]:
        named: list[tuple[SSAValue, str]] = []
        for result, value in zip_longest(results, values):
            if isinstance(result, list):
                named += self._define(cast("list[Any]", result), value)
            elif isinstance(result, Value):
                self._values[result.name] = value
                if isinstance(value, SSAValue):
                    value = cast(SSAValue, value)
                    self._builder.recorded_dtypes[value] = getattr(result.type, "dtype", None)
                    named.append((value, result.name))
        return named
