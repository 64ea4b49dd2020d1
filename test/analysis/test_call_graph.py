"""The orders in which the call graph gives functions."""

import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from xdsl_nn.analysis.call_graph import CallGraph
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.dialects.nn import CallOp, FuncOp, ReturnOp


def call_graph(**calls):
    """Each function is named by a letter, and calls the letters that it is given."""
    functions = [
        FuncOp(name, Block([*(CallOp(callee, (), ()) for callee in callees), ReturnOp()]))
        for name, callees in calls.items()
    ]
    return CallGraph(ModuleOp(functions)), functions[:1]


def names(functions):
    return "".join(function.function_name for function in functions)


def test_each_reached_function_comes_once():
    graph, roots = call_graph(a="bcx", b="d", c="d", d="", e="a")
    assert names(graph.reachable(roots)) == "abcd"
    assert names(graph.callees_first(roots)) == "dbca"


def test_recursion_is_refused_unless_allowed():
    graph, roots = call_graph(a="b", b="ac", c="c")
    assert names(graph.reachable(roots)) == "abc"
    assert names(graph.callees_first(roots, allow_recursion=True)) == "cba"
    with pytest.raises(PassDiagnostic, match="a -> b -> a"):
        graph.callees_first(roots)
