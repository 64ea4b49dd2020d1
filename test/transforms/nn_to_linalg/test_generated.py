"""The long runs of `convert-nn-to-linalg` in IREE: onnx's node tests, generated models, the zoo."""

import contextlib
from itertools import islice

import numpy as np
import pytest

from xdsl_nn.dialects.diagnostics import PassDiagnostic

pytest.importorskip("onnxruntime")

from support.iree_runs import Case, faults, lowered
from support.linalg_cases import COVERED, nested_case, node_test_case, operator_case
from support.onnx_runs import node_tests
from support.onnx_sweep import GENERATORS


def accepted(make, arguments):
    """The cases that are not refused."""
    for each in arguments:
        with contextlib.suppress(PassDiagnostic):
            if case := make(each):
                yield case


@pytest.mark.fuzz
def test_node_tests():
    tests = [
        test
        for test in node_tests()
        if "expanded" not in test.name
        and all(node.op_type in COVERED for node in test.model.graph.node)
    ]
    cases = list(accepted(node_test_case, tests))
    print(f"{len(cases)} of {len(tests)} node tests are lowered")
    assert faults(cases) == {}
    names = {case.name for case in cases}
    run = {node.op_type for test in tests if test.name in names for node in test.model.graph.node}
    assert run == {node.op_type for test in tests for node in test.model.graph.node}


@pytest.mark.fuzz
@pytest.mark.parametrize("name", [name for name in COVERED if name in GENERATORS])
def test_generated_operators(name):
    cases = list(islice(accepted(lambda seed: operator_case(name, seed), range(50)), 3))
    assert cases and faults(cases) == {}


@pytest.mark.fuzz
def test_generated_control_flow():
    cases = list(accepted(nested_case, range(120)))
    found = faults(cases)
    # IREE 3.14 finds no fixed point for this valid loop.
    assert found.pop("nested 78", "IREE cannot compile").startswith("IREE cannot compile")
    assert len(cases) > 60 and found == {}


@pytest.mark.models
@pytest.mark.parametrize(
    ("name", "count", "more"),
    [
        ("resnet18", 2, []),
        ("greedy_decoder", 3, []),
        ("transformer", 1, [False]),
    ],
)
def test_zoo(name, count, more, tmp_path):
    torch = pytest.importorskip("torch")
    from support import zoo
    from xdsl_nn.tools._nn_opt import run

    model, examples = zoo.build(name)
    examples = [tuple(example) for example in examples[:count]]
    model.save(str(source := tmp_path / "model.pt"))
    torch.save(examples, inputs := tmp_path / "inputs.pt")
    exported = tmp_path / "model.onnx"
    flags = ["-p", "convert-torch-to-onnx", "--inputs", inputs, "-o", exported]
    assert run([str(each) for each in (source, *flags)]) == 0

    def outputs(example):
        found = model(*example)
        return [each.detach().numpy() for each in (found if isinstance(found, tuple) else [found])]

    runs = [([*map(np.asarray, (*example, *more))], outputs(example)) for example in examples]
    assert faults([Case(name, lowered(exported), runs)]) == {}
