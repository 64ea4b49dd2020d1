import pytest

from support.onnx_runs import parse_mlir
from xdsl_nn.dialects.diagnostics import InputDiagnostic
from xdsl_nn.transforms.input_types import (
    apply_input_types,
    entry_function,
    format_type,
    parse_input_type,
    split_items,
)

METHOD = """
nn.func @forward(%self: !nn.object<"Net">, %x.1: !nn.ref, %mask: !nn.optional<!nn.ref>,
                 %a: !nn.tensor<f32["n", 3]>, %b: !nn.tensor<i64["n"]>) {
  nn.return
}"""


def stated(*items):
    func = entry_function(parse_mlir(METHOD))
    apply_input_types(func, items)
    return [format_type(argument.type) for argument in func.block.args[1:]]


@pytest.mark.parametrize(
    "text", ["f32[batch,3,?]", "f16[]", "i64", "?[2]", "none", "list<f32[?]>", "(f32[2],int)"]
)
def test_types_print_as_they_are_written(text):
    name, type = parse_input_type(f"scores:0:{text}")
    assert (name, format_type(type)) == ("scores:0", text)


def test_items_are_split_outside_brackets():
    assert split_items("x:f32[2, 3], p:(int,int) none") == ("x:f32[2, 3]", "p:(int,int)", "none")


def test_inputs_are_found_by_name_or_position():
    expected = ["f32[2]", "none", "f32[n,3]", "i64[n]"]
    assert stated("x:f32[2]", "mask:none") == expected
    assert stated("f32[2]", "none") == expected
    assert stated("1:none", "x.1:f32[2]") == expected


def test_a_named_size_is_fixed_everywhere():
    assert stated("a:f32[8,?]")[2:] == ["f32[8,3]", "i64[8]"]


@pytest.mark.parametrize(("first", "second"), [("1", "2"), ("m", "n"), ("m", "k")])
def test_a_shared_name_is_split(first, second):
    inputs = ", ".join(f'%{name}: !nn.tensor<f32["n"]>' for name in "abc")
    func = entry_function(parse_mlir(f"nn.func @main({inputs}) {{ nn.return }}"))
    apply_input_types(func, [f"a:f32[{first}]", f"b:f32[{second}]"])
    expected = [f"f32[{first}]", f"f32[{second}]", "f32[?]"]
    assert list(map(format_type, func.block.arg_types)) == expected


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        (["x:float32[2]"], "no element type"),
        (["x:f32[2"], "ends too early"),
        (["x:f32[-1]"], "expected a size"),
        (["x:" + "(" * 5000], "nests too deep"),
        (["y:f32"], "no input 'y'"),
        (["9:f32"], "no input '9'"),
        (["x:int"], "does not fit"),
        (["a:f32[n,4]"], "does not fit"),
        (["a:f64"], "does not fit"),
        (["x:f32", "0:f32"], "given twice"),
    ],
)
def test_refusals(items, cause):
    with pytest.raises(InputDiagnostic, match=cause):
        stated(*items)
