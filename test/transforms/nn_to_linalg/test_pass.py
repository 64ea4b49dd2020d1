"""What `convert-nn-to-linalg` promises besides the meaning of what it writes."""

import re

import numpy as np
import pytest
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import Builtin

from support.sources import ROOT
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.targets.mlir import mlir_text
from xdsl_nn.tools import run_passes
from xdsl_nn.transforms.nn_to_linalg import CannotLower, _pattern_table, linalg_pattern
from xdsl_nn.transforms.nn_to_linalg._preparation import BY_DEFINITION

HEAD = '<ir_version: 10, opset_import: ["" : 13, "my" : 1]>\n'


@pytest.fixture
def own_patterns():
    before = dict(_pattern_table.PATTERNS)
    yield
    _pattern_table.PATTERNS.clear()
    _pattern_table.PATTERNS.update(before)


def test_the_page_lists_the_covered_operators():
    page = (ROOT / "docs" / "passes" / "convert-nn-to-linalg.md").read_text()
    listed = re.findall(r"`(\w+)`", page.partition("## Operators\n\n")[2].partition("\n\n")[0])
    kinds = [kind for kind in (*_pattern_table.PATTERNS, *BY_DEFINITION) if "onnx::" in kind]
    structure = ["Constant", "If", "Loop", "Scan"]
    assert listed == sorted([*(kind.removeprefix("onnx::") for kind in kinds), *structure])


def test_a_refusal_changes_nothing():
    module = load(HEAD + "g (float[n,2] x) => (y) { a = Softmax (x)  y = NonZero (a) }")
    before = mlir_text(module)
    with pytest.raises(PassDiagnostic, match="onnx::NonZero"):
        run_passes(module, "convert-nn-to-linalg")
    assert mlir_text(module) == before


def test_a_pattern_of_ones_own(own_patterns):
    @linalg_pattern("my::Sums")
    def sums(b, x, *, axis):
        if axis >= x.rank:
            raise CannotLower("the axis is too large")
        return b.reduce(x, [axis], lambda element, total: element + total, 0)

    def lower(attributes):
        module = load(
            HEAD + f"g (float[n,2] x) => (y) {{ a = my.Sums {attributes} (x) y = Neg (a) }}"
        )
        run_passes(module, "convert-nn-to-linalg")
        module.verify()
        return module.body.block.first_op

    assert str(lower("<axis = 0>").function_type) == "(tensor<?x2xf32>) -> tensor<2xf32>"
    for attributes, reason in (
        ("<axis = 2>", "the axis is too large"),
        ("<axis = 0, scale = 2>", "does not take the attribute 'scale'"),
        ("", "missing a required .*'axis'"),
    ):
        with pytest.raises(PassDiagnostic, match=f"cannot lower my::Sums.*{reason}"):
            lower(attributes)


def test_a_weight_is_read_only_when_it_is_printed():
    module = load(HEAD + "g (float[600] x) => (y) <float[1] w = {0}> { y = Add (x, w) }")
    stored = next(op for op in module.walk() if isinstance(op, nn.InitializerOp))
    values, reads = np.arange(600, dtype=np.float32), []
    weight = nn.WeightAttr.from_numpy(values).derived((600,), lambda a: reads.append(1) or a)
    new = nn.InitializerOp("lazy", weight)
    stored.parent.insert_op_before(new, stored)
    stored.result.replace_all_uses_with(new.result)

    run_passes(module, "convert-nn-to-linalg")
    assert '"0x' not in mlir_text(module, elide=True) and not reads
    key = re.search(r"dense_resource<(lazy\w*)>", text := mlir_text(module))[1]
    blob = Builtin.get_interface(OpAsmDialectInterface).lookup(key)
    assert bytes.fromhex(blob[10:]) == values.tobytes() and f'"{blob}"' in text
