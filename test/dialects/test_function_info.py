import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from xdsl_nn.dialects import nn
from xdsl_nn.dialects.core.function_info import MODEL_FACTS, is_onnx
from xdsl_nn.dialects.core.literals import literal


@pytest.mark.parametrize(
    ("operator", "has_record", "expected"),
    [
        (("onnx::Relu", 18), False, True),
        (("aten::relu", None), False, False),
        (None, True, True),
        (None, False, False),
    ],
)
def test_an_operator_or_else_the_module_tells_the_format(operator, has_record, expected):
    block = Block(arg_types=[nn.TENSOR])
    if operator:
        block.add_op(nn.OperatorOp(operator[0], block.args, [nn.TENSOR], opset=operator[1]))
    block.add_op(nn.ReturnOp())
    function = nn.FuncOp("main", block)
    ModuleOp([function], {MODEL_FACTS: literal({})} if has_record else {})
    assert is_onnx(function) is expected
