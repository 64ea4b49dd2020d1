from support.sources import ROOT
from xdsl_nn.dialects.schemas.catalog import overloads
from xdsl_nn.transforms.torch_to_onnx._generate_page import page
from xdsl_nn.transforms.torch_to_onnx._lowering_table import BUILT_IN


def test_the_page_is_current():
    assert (ROOT / "docs" / "operators.md").read_text("utf-8") == page()


def test_each_listed_operator_has_a_schema_that_its_lowering_takes():
    def takes(lowering, schema):
        given = [argument.name for argument in schema.arguments]
        needed = [name for name, p in lowering.parameters.items() if p.default is p.empty]
        return set(needed[1:]) <= set(given)

    def is_reached(name):
        kind, dot, overload = name.partition(".")
        schemas = [s for s in overloads(kind) if not dot or s.overload == overload]
        return any(takes(lowering, schema) for lowering in BUILT_IN[name] for schema in schemas)

    # torchvision brings its own schemas, and `test_vision` calls each of its operators.
    own = [name for name in BUILT_IN if not name.startswith("torchvision::")]
    assert [name for name in own if not is_reached(name)] == []
