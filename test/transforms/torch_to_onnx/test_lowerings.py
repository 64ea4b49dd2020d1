"""Each lowering gives in onnxruntime what its operator gives in PyTorch."""

import re

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

from support import exports, operator_cases  # noqa: E402
from support.operator_cases import GROUPS  # noqa: E402
from xdsl_nn.transforms.torch_to_onnx._lowering_table import BUILT_IN  # noqa: E402

NAMES = {dtype: name for name, dtype in operator_cases.DTYPES.items()}
CASES = [(name, dtype) for name, group in GROUPS.items() for dtype in group.dtypes]


def stated_type(value, with_sizes):
    if isinstance(value, list):
        return f"list<{stated_type(value[0], False)}>"
    if not isinstance(value, torch.Tensor):
        return type(value).__name__
    return f"{NAMES[value.dtype]}[{','.join(str(n) if with_sizes else '?' for n in value.shape)}]"


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_lowerings_agree_with_pytorch(name, dtype):
    group = GROUPS[name]
    for inputs in group.inputs:
        values = operator_cases.arguments(inputs, dtype)
        expected = operator_cases.runnable(group, values)
        function = operator_cases.compile_expressions(expected, values)
        # Static sizes take other paths through the lowerings, whatever the dtype.
        for with_sizes in (False, True) if dtype == group.dtypes[0] else (False,):
            stated = [stated_type(value, with_sizes) for value in values.values()]
            model = exports.export(function, input_types=stated)
            outputs = iter(exports.run(exports.session(model), values.values()))
            for expression, result in expected.items():
                try:
                    for leaf in exports.leaves(result):
                        exports.assert_same(leaf, next(outputs))
                except AssertionError as error:
                    pytest.fail(f"{expression} for {stated}: {error}")


def test_every_lowering_has_a_case():
    kinds = set()
    for group in GROUPS.values():
        values = operator_cases.arguments(group.inputs[0], group.dtypes[0])
        function = operator_cases.compile_expressions(operator_cases.expressions_of(group), values)
        kinds.update(re.findall(r"\w+::\w+", str(function.inlined_graph)))
    # These are tested with whole models.
    kinds.update(["aten::lstm", "aten::dict", "aten::_nested_tensor_from_mask_left_aligned"])
    kinds.update(["aten::rsub", "aten::swapaxes"])
    functions = {entry.function for entries in BUILT_IN.values() for entry in entries}
    # These families need packed weights or torchvision's schemas, and have test files of their own.
    functions -= {each for each in functions if each.__module__.endswith(("quantized", "vision"))}
    for name, entries in BUILT_IN.items():
        if name.partition(".")[0] in kinds:
            functions -= {entry.function for entry in entries}
    assert not functions, sorted(function.__name__ for function in functions)
