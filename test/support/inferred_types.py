"""Compares what `Types` says of a TorchScript function with what a run of it computes."""

import copy
from typing import NamedTuple

import torch
from xdsl.ir import Block

from xdsl_nn.analysis import Types, sizes
from xdsl_nn.dialects import nn
from xdsl_nn.dialects.core.dtypes import DTYPES
from xdsl_nn.dialects.editing import first_public, ops_under
from xdsl_nn.frontends import load
from xdsl_nn.targets.pt.writer import to_script_module
from xdsl_nn.tools import run_passes
from xdsl_nn.transforms.input_types import apply_input_types

DTYPE_NAMES = {getattr(torch, d.torch): d.name for d in DTYPES.values() if d.torch}

_seen = []
_LIBRARY = torch.library.Library("probe", "DEF")
for _name, _type in {"tensor": "Tensor?", "integer": "int", "flag": "bool"}.items():
    _LIBRARY.define(f"{_name}({_type} value, int index) -> ()", alias_analysis="CONSERVATIVE")
    _LIBRARY.impl(_name, lambda value, index: _note(value, index), "CompositeImplicitAutograd")


class Comparison(NamedTuple):
    """How many tensors a function has, how many have full sizes, and what was not true."""

    tensors: int
    sized: int
    compared: int
    faults: list[str]
    unsized: list[nn.OperatorOp]
    """The operators that lose sizes although their tensor operands have them."""


def _note(value, index):
    if torch.is_tensor(value):
        value = DTYPE_NAMES[value.dtype], None if value.is_nested else tuple(value.shape)
    if value is not None:
        _seen.append((index, value))


def static_type(value):
    """An argument's type as `input-types` spells it, or None if it cannot."""
    if torch.is_tensor(value):
        return f"{DTYPE_NAMES[value.dtype]}[{','.join(map(str, value.shape))}]"
    if isinstance(value, tuple):
        parts = list(map(static_type, value))
        return None if None in parts else f"({','.join(parts)})"
    return "none" if value is None else None


def fault(dtype, shape, actual_dtype, actual_shape, named):
    """What is false of a dtype and a shape, given the values of the `named` sizes."""
    is_true = dtype in (None, actual_dtype)
    if shape is not None:
        is_true &= actual_shape is not None and len(shape) == len(actual_shape)
        pairs = zip(shape, actual_shape or ())
        is_true &= all(dim is None or sizes.substitute(dim, named) == real for dim, real in pairs)
    return None if is_true else f"{dtype}{shape} is really {actual_dtype}{actual_shape}"


def _may_be_unset(ops):
    unset = {op.results[0] for op in ops if nn.is_operator(op, "prim::Uninitialized")}
    edges = []
    for op in ops:
        if isinstance(op, nn.IfOp):
            edges += [e for r in op.regions for e in zip(r.block.last_op.operands, op.results)]
        elif isinstance(op, nn.LoopOp):
            for sources in (op.initial, op.yields):
                edges += [*zip(sources, op.carried), *zip(sources, op.results)]
    while more := {target for source, target in edges if source in unset} - unset:
        unset |= more
    return unset


def _probe(value, index):
    kind = {nn.INT: "integer", nn.BOOL: "flag"}.get(value.type, "tensor")
    number = nn.ConstantOp(index)
    ops = [number, nn.OperatorOp(f"probe::{kind}", [value, number.result], [])]
    if isinstance(value.owner, Block):
        value.owner.insert_ops_before(ops, value.owner.first_op)
    else:
        value.owner.parent.insert_ops_after(ops, value.owner)


def compare(source, example, pipeline="", input_types=None, named=None):
    """Run a model on one example. Its input types are those of the example, unless given."""
    module = load(source)
    if input_types is None:
        example = _with_defaults(first_public(module), example)
        input_types = [f"{i}:{t}" for i, t in enumerate(map(static_type, example)) if t]
    apply_input_types(first_public(module), input_types)
    if pipeline:
        run_passes(module, pipeline)
    function = first_public(module)
    types, ops = Types(function), ops_under(function)
    computed = [op for op in ops if not isinstance(op, nn.ConstantOp | nn.InitializerOp)]
    values = [v for op in computed for v in (*op.results, *getattr(op, "carried", ()))]
    unset = _may_be_unset(ops)
    values = [value for value in values if value not in unset]
    tensors = [value for value in values if isinstance(value.type, nn.AnyTensorType)]
    numbers = [value for value in values if value.type in (nn.INT, nn.BOOL)]
    probed = tensors + [v for v in numbers if types.constant(v) is not nn.NOT_CONSTANT]
    for index, value in enumerate(probed):
        _probe(value, index)

    _seen.clear()
    with torch.no_grad(), torch.jit.optimized_execution(False):
        to_script_module(module)(*copy.deepcopy(example), *_initial_state(function))
    faults, seen = [], dict.fromkeys(_seen)
    for index, actual in seen:
        value = probed[index]
        if index < len(tensors):
            found = fault(types.dtype(value), types.sizes(value), *actual, named or {})
        else:
            found = types.constant(value) != actual and f"{types.constant(value)} is not {actual}"
        if found:
            faults.append(f"{getattr(value.owner, 'kind', '')} %{nn.name_of(value)}: {found}")

    def is_sized(value):
        return types.sizes(value) is not None and None not in types.sizes(value)

    unsized = [
        value.owner
        for value in tensors
        if not is_sized(value)
        and nn.is_operator(value.owner, getattr(value.owner, "kind", ""))
        and all(is_sized(x) for x in value.owner.operands if isinstance(x.type, nn.AnyTensorType))
    ]
    return Comparison(len(tensors), sum(map(is_sized, tensors)), len(seen), faults, unsized)


def _with_defaults(function, example):
    names = function.info["inputs"][len(example) + ("class" in function.info) :]
    return *example, *(function.info["defaults"][name] for name in names)


def _initial_state(function):
    def as_argument(value):
        if isinstance(value, nn.WeightAttr):
            return torch.from_numpy(value.numpy().copy())
        return type(value)(map(as_argument, value)) if type(value) in (list, tuple) else value

    return [as_argument(function.info["initial"][name]) for name in function.info.get("state", ())]
