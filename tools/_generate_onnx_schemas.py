"""Write the table of ONNX's schemas from the installed onnx and onnxruntime: `make schemas`."""

import json
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from ..dialects.core.dtypes import BY_ONNX_CODE
from ..dialects.formats.onnx.attributes import attribute_from_proto
from ..dialects.formats.onnx.opsets import is_standard, kind_of
from ..dialects.schemas.onnx_schema import ATTRIBUTE_TYPES

_SPELLINGS = {ours: head for head, ours in reversed(ATTRIBUTE_TYPES.items())}


def _either(holder: Any, name: str, in_onnxruntime: str) -> Any:
    return getattr(holder, name if hasattr(holder, name) else in_onnxruntime)


def _type_text(onnx: Any, text: str) -> str:
    """`seq(tensor(float))` as `seq(f32)`."""

    def dtype(word: re.Match[str]) -> str:
        return BY_ONNX_CODE[onnx.TensorProto.DataType.Value(word[0].upper())].name

    bare = re.sub(r"\btensor\((\w+)\)", r"\1", text.replace(" ", ""))
    return re.sub(r"\w+\b(?!\()", dtype, bare)


def _attribute(onnx: Any, attribute: Any) -> str:
    name = attribute.type.name.lower()
    spelled = _SPELLINGS[name.removesuffix("s")] + "[]" * name.endswith("s")
    stored = _either(attribute, "default_value", "_default_value")
    default = onnx.AttributeProto.FromString(stored) if isinstance(stored, bytes) else stored
    if default.type:
        return f"{spelled} {attribute.name}={json.dumps(attribute_from_proto(default))}"
    return f"{spelled}{'' if attribute.required else '?'} {attribute.name}"


def _complaint(onnx: Any, schema: Any, results: int, **attributes: int) -> str:
    """What the checker says of a node. Some of its rules show in no other way."""
    inputs, outputs = ["x"] * schema.min_input, ["y"] * results
    node = onnx.helper.make_node(schema.name, inputs, outputs, domain=schema.domain, **attributes)
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {schema.domain: schema.since_version}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError as error:
        return str(error)
    return ""


def _line(onnx: Any, schema: Any, is_deprecated: bool) -> str:
    tags = [f"since={schema.since_version}", f"fewest={schema.min_input},{schema.min_output}"]
    variables = {constraint.type_param_str for constraint in schema.type_constraints}
    constraints: dict[str, str] = {}

    def parameter(formal: Any) -> str:
        allowed = "|".join(sorted(_type_text(onnx, text) for text in formal.types))
        variable = _either(formal, "type_str", "typeStr")
        variable = variable if variable in variables else allowed.upper()
        is_bound = _either(formal, "is_homogeneous", "isHomogeneous")
        constraints[variable] = f"{variable}{':' if is_bound else '~'}{allowed}"
        suffix = {"Single": "", "Optional": "?", "Variadic": "[]"}[formal.option.name]
        return f"{variable}{suffix} {formal.name}"

    arguments, results = list(map(parameter, schema.inputs)), list(map(parameter, schema.outputs))
    if attributes := [_attribute(onnx, item) for _, item in sorted(schema.attributes.items())]:
        arguments += ["*", *attributes]
    is_onnx = isinstance(schema, onnx.defs.OpSchema)
    if is_deprecated:
        tags.append("deprecated")
    elif not (is_onnx and _complaint(onnx, schema, schema.min_output, unheard_of=1)):
        tags.append("any_attribute")
    elif schema.max_output == len(results):
        counts = range(schema.min_output, len(results) + 1)
        allowed = [n for n in counts if "allowed output" not in _complaint(onnx, schema, n)]
        tags += [f"results={','.join(map(str, allowed))}"] * (len(allowed) < len(counts))
    head = f"{kind_of(schema.domain, schema.name)}({', '.join(arguments)})"
    return "\t".join([f"{head} -> ({', '.join(results)})", *tags, *constraints.values()])


def table() -> str:
    """ONNX's operators, and those that onnxruntime adds to ONNX's domains, oldest form first."""
    onnx, runtime = import_module("onnx"), import_module("onnxruntime")

    def by_key(schemas: list[Any]) -> dict[tuple[str, str, int], Any]:
        return {(s.domain, s.name, s.since_version): s for s in schemas if is_standard(s.domain)}

    of_onnx = by_key(onnx.defs.get_all_schemas_with_history())
    of_runtime = by_key(import_module("onnxruntime.capi._pybind_state").get_all_operator_schema())
    schemas = dict(sorted((of_runtime | of_onnx).items()))
    versions = onnx.defs.C.schema_version_map()
    newest = {kind_of(domain, "")[:-2]: versions[domain][1] for domain, _, _ in schemas}
    sources = f"onnx {onnx.__version__} and onnxruntime {runtime.__version__}"
    lines = [f"# Generated from {sources} by `make schemas`.", json.dumps(newest)]
    # onnxruntime still runs an operator that ONNX has withdrawn.
    lines += [_line(onnx, s, of_runtime.get(key, s).deprecated) for key, s in schemas.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(table(), encoding="utf-8")
