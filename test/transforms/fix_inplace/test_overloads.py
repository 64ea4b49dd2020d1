"""Every overload that writes or views, and every claim about aliasing, against PyTorch."""

import copy
import functools

import pytest

pytest.importorskip("torch")

import torch

from support import overloads
from support.torchscript import difference, execute, mutations
from xdsl_nn.dialects.diagnostics import PassDiagnostic
from xdsl_nn.dialects.schemas.corrections import STATISTICS
from xdsl_nn.dialects.schemas.kinds import GROW_TO_FIT, SHAPE_CHANGING_WRITES
from xdsl_nn.frontends.torchscript.reader import read_text
from xdsl_nn.targets.torchscript.writer import write_text
from xdsl_nn.transforms.fix_inplace import FixInplacePass
from xdsl_nn.transforms.fix_inplace._twins import find_twin

pytestmark = pytest.mark.filterwarnings("ignore")

SCHEMAS = overloads.aten_schemas()
UNINITIALISED = ("empty", "resize")
# With an `out` of the wrong shape, these compute something else, or write nothing.
ODD_RESIZES = ("fft_fftfreq", "fft_ihfft", "binary_cross_entropy")
# Given an `out` of another dtype, these compute in it, or change it. Their twins cannot.
OUT_OF_OWN_DTYPE = ("_loss", "logsumexp", "_add_relu", "binary_cross_entropy", "lstsq", "normal")


@functools.cache
def arguments_for_write(schema):
    return overloads.working_arguments(schema, most=3)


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


@pytest.mark.fuzz
def test_pure_forms_match():
    faults, refused, compared = {}, set(), set()
    for schema in SCHEMAS:
        if not schema.writes or any(part in schema.kind for part in UNINITIALISED):
            continue
        for arguments in arguments_for_write(schema):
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


def misshapen(schema):
    """Arguments that PyTorch accepts, though the written tensor lacks the shape of the result."""
    (index, *others), cube = schema.writes, torch.rand(2, 2, 2)
    found = arguments_for_write(schema)[:1]
    if schema.kind in ("aten::addbmm_", "aten::baddbmm_"):
        found = [[cube, cube, cube, 1, 1]]
    for arguments in found if not others and torch.is_tensor(found and found[0][index]) else ():
        arguments = list(comparable(schema, arguments))
        count = arguments[index].numel()
        if schema.arguments[index].keyword_only:
            count = overloads.call(schema, copy.deepcopy(arguments)).numel()
        for shape in ((1, 1, count, 1, 1), (1,)):
            arguments[index] = torch.ones(shape, dtype=arguments[index].dtype)
            yield list(arguments)


@pytest.mark.fuzz
def test_written_tensors_take_the_same_shapes():
    faults, resizing, compared = {}, set(), 0
    for schema in SCHEMAS:
        if not schema.writes or any(part in schema.kind for part in UNINITIALISED + ODD_RESIZES):
            continue
        for arguments in misshapen(schema):
            header, line, values = overloads.signature(schema, arguments)
            text, index = header + line + returning(values), schema.writes[0]
            try:
                fault = compare(text, arguments)
            except PassDiagnostic:
                continue
            if fault:
                faults[schema.text] = fault[:200]
            elif fault is not None:
                compared += 1
                is_in_place = not schema.arguments[index].keyword_only
                if is_in_place and run(text, arguments)[index].shape != arguments[index].shape:
                    resizing.add(schema.kind)
    assert faults == {}
    assert GROW_TO_FIT <= resizing <= SHAPE_CHANGING_WRITES
    assert compared > 700


FLAGGING = ["{}.conj()", "{}.mH", "{}.adjoint()", "torch._conj({})", "torch._neg_view({})"]
FURTHER = ["{}", "{}[1]", "{}.t()", "{}.imag", "{}.real", "{}.chunk(2)[1]", "{}.conj().imag"]


@pytest.mark.parametrize("flagging", FLAGGING)
def test_writes_through_conjugate_and_negative_views(flagging):
    for further in FURTHER:
        source = f"""def f(x: Tensor):
    y = x * 1
    v = {further.format(flagging.format("torch.view_as_complex(y)"))}
    v.mul_(v + 1)
    v[0].add_(2)
    return y, v * 1
"""
        text = str(torch.jit.CompilationUnit(source).f.graph)
        assert compare(text, [torch.arange(8.0).reshape(2, 2, 2)]) == "", source


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value] if value.layout == torch.strided else []
    return (
        [t for item in value for t in tensors_in(item)] if isinstance(value, list | tuple) else []
    )


@pytest.mark.fuzz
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
