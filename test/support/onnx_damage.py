"""Damages one node of a valid ONNX model, and asks onnx's checker and our verifier about it.

`python -m support.onnx_damage ROUNDS` prints the figures of docs/verifier.md.
"""

import random
import re
import sys
import warnings
from collections import Counter

import onnx
from onnx import AttributeProto, TensorProto, helper

from support.onnx_runs import is_valid, node_tests, read
from xdsl_nn.analysis.verification import verify
from xdsl_nn.dialects.diagnostics import Diagnostic, InputDiagnostic

STALE = "stale_shape"
VALUES = [1, 0.5, "text", [1, 0], [0.5], ["text"], helper.make_tensor("", 1, [1], [1])]
DTYPES = [getattr(TensorProto, n) for n in ("FLOAT", "DOUBLE", "INT32", "INT64", "BOOL", "STRING")]
SCHEMAS = onnx.defs.get_all_schemas()
OPERATORS = sorted(schema.name for schema in SCHEMAS if not schema.domain)
ATTRIBUTES = sorted({name for schema in SCHEMAS for name in schema.attributes})


def misspelt(name, chance):
    at = chance.randrange(len(name))
    return name[: at + 1] + name[at:]


def misspell_operator(model, node, chance):
    node.op_type = misspelt(node.op_type, chance)


def other_operator(model, node, chance):
    node.op_type = chance.choice(OPERATORS)


def older_opset(model, node, chance):
    (imported,) = [entry for entry in model.opset_import if entry.domain == node.domain]
    imported.version = chance.choice(range(7, imported.version))


def drop_operand(model, node, chance):
    del node.input[-1]


def omit_operand(model, node, chance):
    node.input[chance.choice(range(len(node.input)))] = ""


def add_operand(model, node, chance):
    node.input.append(chance.choice(model.graph.input).name)


def drop_result(model, node, chance):
    name = node.output.pop()
    model.graph.output.remove(chance.choice([v for v in model.graph.output if v.name == name]))


def add_result(model, node, chance):
    node.output.append("one_more")


def drop_attribute(model, node, chance):
    node.attribute.remove(chance.choice(node.attribute))


def add_attribute(model, node, chance):
    name = chance.choice([n for n in ATTRIBUTES if n not in {a.name for a in node.attribute}])
    node.attribute.append(helper.make_attribute(name, chance.choice(VALUES)))


def misspell_attribute(model, node, chance):
    attribute = chance.choice(node.attribute)
    attribute.name = misspelt(attribute.name, chance)


def attribute_kind(model, node, chance):
    attribute = chance.choice(node.attribute)
    attribute.CopyFrom(helper.make_attribute(attribute.name, chance.choice(VALUES)))


def attribute_value(model, node, chance):
    chosen = chance.choice(node.attribute)
    if chosen.type == AttributeProto.INT:
        chosen.i = chance.choice([-9, 0, 2, 7, 99])
    else:
        chosen.ints[chance.choice(range(len(chosen.ints)))] = chance.choice([-9, 0, 7])


def operand_dtype(model, node, chance):
    """The operand becomes a new input, so that no other node sees the change."""
    at = chance.choice(range(len(node.input)))
    new = model.graph.input.add()
    new.CopyFrom(chance.choice([v for v in model.graph.input if v.name == node.input[at]]))
    node.input[at] = new.name = "retyped"
    new.type.tensor_type.elem_type = chance.choice(DTYPES)


def result_dtype(model, node, chance):
    declared = chance.choice([v for v in model.graph.output if v.name in node.output])
    declared.type.tensor_type.elem_type = chance.choice(DTYPES)


DAMAGES = [
    *(misspell_operator, other_operator, older_opset),
    *(drop_operand, omit_operand, add_operand, drop_result, add_result),
    *(drop_attribute, add_attribute, misspell_attribute, attribute_kind, attribute_value),
    *(operand_dtype, result_dtype),
]


def damaged(seed):
    """The name of a damage, and a node test in which it has changed one node."""
    chance = random.Random(seed)
    damage = DAMAGES[seed % len(DAMAGES)]
    while True:
        case = chance.choice(node_tests())
        if len(case.model.graph.node) > (1 if damage is older_opset else 40):
            continue
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        try:
            damage(model, chance.choice(model.graph.node), chance)
        except (IndexError, ValueError):  # The node lacks what this damage needs.
            continue
        if model != case.model and is_valid(case.model):
            return damage.__name__, model


def checker_says(model):
    """Why onnx's full check rejects the model, or nothing."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except Exception as error:  # Its inference lets errors of any class through.
        return re.sub(r"\s+", " ", str(error))
    return ""


def verified(model):
    """The module, if it loads and verifies."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = read(model)
        verify(module, InputDiagnostic)
    except Diagnostic:
        return None
    return module


def measure(rounds):
    """By damage: how many models the checker rejects, and how many of those the verifier does.

    A stale declared shape has a row of its own: it is no fault of the op, and runtimes allow it.
    """
    rejected, caught = Counter(), Counter()
    for name, model in map(damaged, range(rounds)):
        if reason := checker_says(model):
            row = STALE if "Inferred shape and existing shape differ" in reason else name
            rejected[row] += 1
            caught[row] += verified(model) is None
    return rejected, caught


if __name__ == "__main__":
    rejected, caught = measure(int(sys.argv[1]))
    for name, count in rejected.items():
        print(f"{name:20} {caught[name]:5} of {count}")
    print(f"{'all':20} {caught.total():5} of {rejected.total()}")
    del rejected[STALE], caught[STALE]
    print(f"{'without stale shapes':20} {caught.total():5} of {rejected.total()}")
