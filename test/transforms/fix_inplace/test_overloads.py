"""Every overload that writes or views, and every claim about aliasing, against PyTorch."""

import copy

import pytest

pytest.importorskip("torch")

import torch

from support import overloads
from support.torchscript import difference, execute, mutations
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.dialects.schemas.corrections import STATISTICS
from xdsl_nn.frontends.torchscript.reader import read_text
from xdsl_nn.targets.torchscript.writer import write_text
from xdsl_nn.transforms.fix_inplace import FixInplacePass
from xdsl_nn.transforms.fix_inplace._twins import find_twin

pytestmark = pytest.mark.filterwarnings("ignore")

SCHEMAS = overloads.aten_schemas()
UNINITIALISED = ("empty", "resize")
# Given an `out` of another dtype, these compute in it, or change it. Their twins cannot.
OUT_OF_OWN_DTYPE = ("_loss", "logsumexp", "_add_relu", "binary_cross_entropy", "lstsq", "normal")


def comparable(schema, arguments):
    """`arguments`, less what the docs list as giving other results, by rounding or by chance."""
    if schema.kind == "aten::bernoulli_":
        return [arguments[0].contiguous(), *arguments[1:]]
    if schema.kind == "aten::linalg_lstsq":  # The default driver differs from run to run.
        arguments = [*arguments[:3], "gelsd", *arguments[4:]]
    if schema.kind == "aten::binary_cross_entropy":
        # PyTorch reduces just as many losses as `out` has room for.
        pair = [tensor.contiguous() for tensor in torch.broadcast_tensors(*arguments[:2])]
        return [*pair, *arguments[2:-1], torch.zeros_like(pair[0])]
    if schema.arguments[-1].keyword_only and any(part in schema.kind for part in OUT_OF_OWN_DTYPE):
        pure = find_twin(schema).schema
        if schema.kind == "aten::normal":  # It cannot compute in the dtype of integer operands.
            arguments = [
                a.float() if torch.is_tensor(a) and not a.is_floating_point() else a
                for a in arguments
            ]
        if len(pure.arguments) + len(schema.writes) == len(schema.arguments):
            results = tensors_in(overloads.call(pure, arguments[: len(pure.arguments)]))
            return [*arguments[: len(pure.arguments)], *map(torch.zeros_like, results)]
    return arguments


def returning(values):
    names, types = (", ".join(column) for column in zip(*values))
    return f"  %all : ({types}) = prim::TupleConstruct({names})\n  return (%all)\n"


def run(text, arguments):
    torch.manual_seed(0)
    return execute(text, copy.deepcopy(arguments))


def compare(text, arguments):
    """What is wrong with the pure form of `text`; None if PyTorch cannot run `text` itself."""
    try:
        expected = run(text, arguments)
    except RuntimeError:
        return None
    module = read_text(text, "case")
    FixInplacePass().apply(None, module)
    module.verify()
    pure = write_text(module)
    try:
        return (
            "still writes" if mutations(pure) else difference(expected, run(pure, arguments)) or ""
        )
    except RuntimeError as error:
        return str(error).strip().splitlines()[-1]


def with_literal_list(header, line, index):
    """A written list of tensors must be spelled out in the graph."""
    header = header.replace(f"%a{index} : Tensor[]", f"%list{index} : Tensor[]")
    unpack = f"  %p{index} : Tensor, %q{index} : Tensor = prim::ListUnpack(%list{index})\n"
    copies = "".join(f"  %{n}{index}.copy : Tensor = aten::relu(%{n}{index})\n" for n in "pq")
    pack = f"  %a{index} : Tensor[] = prim::ListConstruct(%p{index}.copy, %q{index}.copy)\n"
    return header, unpack + copies + pack + line


def test_pure_forms_match():
    faults, refused, compared = {}, set(), set()
    for schema in SCHEMAS:
        if not schema.writes or any(part in schema.kind for part in UNINITIALISED):
            continue
        for arguments in overloads.working_arguments(schema, most=3):
            arguments = comparable(schema, arguments)
            header, line, values = overloads.signature(schema, arguments)
            for index in schema.writes:
                if schema.arguments[index].pattern[0] == "[]":
                    header, line = with_literal_list(header, line, index)
            try:
                fault = compare(header + line + returning(values), arguments)
            except PassDiagnostic:
                refused.add(schema.kind)
                continue
            if fault:
                faults[schema.text] = fault[:200]
            elif fault is not None:
                compared.add(schema)
    assert faults == {}
    assert refused <= {"aten::requires_grad_"}
    assert len(compared) > 800


def test_writes_through_every_view_match():
    faults, refused, compared = {}, set(), set()
    for schema in SCHEMAS:
        if not (schema.is_view or schema.may_alias) or len(schema.returns) != 1:
            continue
        for arguments in overloads.working_arguments(schema, most=6):
            header, line, values = overloads.signature(schema, arguments)
            line += "  %zero : int = prim::Constant[value=0]()\n"
            if values[-1][1] == "Tensor[]":
                line += "  %view : Tensor = aten::__getitem__(%r0, %zero)\n"
            target = "%view" if values[-1][1] == "Tensor[]" else "%r0"
            line += f"  %written : Tensor = aten::fill_({target}, %zero)\n"
            try:
                fault = compare(header + line + returning(values), arguments)
            except PassDiagnostic:
                refused.add(schema.kind)
                continue
            if fault:
                faults[schema.text] = fault[:200]
            elif fault is not None:
                compared.add(schema)
    assert faults == {}
    assert refused == set()
    assert len(compared) > 80


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value] if value.layout == torch.strided else []
    return (
        [t for item in value for t in tensors_in(item)] if isinstance(value, list | tuple) else []
    )


def test_operators_alias_and_write_only_what_the_table_says():
    faults, called = {}, 0
    for schema in SCHEMAS:
        for arguments in overloads.working_arguments(schema, most=4):
            called += 1
            given = copy.deepcopy(arguments)
            state = torch.get_rng_state()
            results = tensors_in(overloads.call(schema, given))
            if not schema.is_random and not torch.equal(state, torch.get_rng_state()):
                faults[schema.text] = "draws random numbers"
            shared = {t.untyped_storage().data_ptr() for t in results if t.numel()}
            for index, (formal, before, after) in enumerate(
                zip(schema.arguments, arguments, given)
            ):
                if index in schema.writes or (
                    schema.writes_statistics and formal.name in STATISTICS
                ):
                    continue
                if difference(tensors_in(before), tensors_in(after), exact=True):
                    faults[schema.text] = f"writes {formal.name}"
                aliases = any(t.untyped_storage().data_ptr() in shared for t in tensors_in(after))
                if aliases and not (schema.may_alias or (schema.is_view and index == 0)):
                    faults[schema.text] = f"aliases {formal.name}"
                if schema.is_view and index == 0 and shared and not aliases:
                    faults[schema.text] = "copies"
    assert faults == {}
    assert called > 4000
