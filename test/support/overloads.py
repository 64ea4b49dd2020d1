"""Finds small CPU arguments on which an overload of the schema table can be called."""

import copy
import itertools
import re
import warnings

import torch

from xdsl_nn.dialects.schemas.catalog import kinds, overloads

# Most private operators, and these public ones, check too little to be called on arbitrary
# arguments, or change the process.
_CHECKED = re.compile(r"aten::([a-z]|__|_foreach|_cast|_add_relu|_to_copy|_unsafe_view|_no_grad)")
_UNSAFE = """
    backward sparse cudnn miopen mkldnn slow_conv thnn conv_tbc conv_depthwise quantize q_per nested
    fbgemm unpool grid_sampler batch_norm_ native_ fractional ldl_solve lu_solve lu_unpack ormqr
    rrelu_with_noise seed save set_ record_stream choose_qparams embedding_bag
""".split()  # noqa: SIM905
_MOST_ATTEMPTS = 150

_TYPES = {
    "Tensor": "Tensor",
    "int": "int",
    "float": "float",
    "bool": "bool",
    "str": "str",
    "Scalar": "number",
}


def _tensors(seed):
    generator = torch.Generator().manual_seed(seed)
    matrix = torch.rand(3, 3, generator=generator) * 0.8 + 0.1
    whole = torch.randint(0, 3, (3, 3), generator=generator)
    return [
        matrix.t(),
        whole + 1,
        matrix[0].clone(),
        matrix > 0.5,
        matrix[0, 0].clone(),
        torch.rand(1, 2, 4, 4, generator=generator),
        torch.rand(3, 3, 3, generator=generator),
        torch.complex(matrix, matrix.t()),
    ]


def _candidates(argument, seed):
    pattern, name = argument.pattern, argument.name
    if pattern[0] == "?":
        inner = _candidates(argument._replace(pattern=pattern[1]), seed)
        return [None, *inner[:1]] if argument.default else [*inner[:2], None]
    if pattern == ("Tensor",):
        if argument.keyword_only and "!" in argument.alias:
            return [
                torch.empty(0, dtype=t)
                for t in (torch.float64, torch.float32, torch.int64, torch.bool)
            ]
        if name == "index":
            return [torch.tensor([2, 0, 1]), torch.tensor([[2, 0, 1]])]
        return [_tensors(seed)[3]] if name in ("mask", "condition") else _tensors(seed)
    if pattern == ("[]", ("Tensor",)):
        return [[_tensors(seed)[0], _tensors(seed + 50)[0]]]
    return {
        ("int",): [1, 0, 2],
        ("float",): [0.5],
        ("bool",): [False, True],
        ("Scalar",): [2, 0.5],
        ("str",): ["sum", "add"],
        ("[]", ("int",)): [[3, 3], [1, 0], [1, 2], [0], [2, 2]],
        ("[]", ("Scalar",)): [[2, 3]],
        ("[]", ("?", ("Tensor",))): [[torch.tensor([2, 0, 1])]],
    }.get(pattern, [])


def _type(pattern, value):
    if value is None:
        return "NoneType"
    if pattern[0] == "?":
        return _type(pattern[1], value)
    if pattern[0] == "[]":
        return "Tensor?[]" if pattern[1][0] == "?" else f"{_type(pattern[1], value[0])}[]"
    return type(value).__name__ if pattern == ("Scalar",) else _TYPES[pattern[0]]


def _result_type(pattern):
    return f"{_result_type(pattern[1])}[]" if pattern[0] == "[]" else _TYPES[pattern[0]]


def aten_schemas():
    """The tensor operators that are safe to call on whatever arguments."""
    return [
        schema
        for kind in kinds()
        if _CHECKED.match(kind) and not any(part in kind for part in _UNSAFE)
        for schema in overloads(kind)
        if not schema.variadic
        and not schema.is_generic
        and any(a.pattern in (("Tensor",), ("[]", ("Tensor",))) for a in schema.arguments)
    ]


def call(schema, arguments):
    packet = getattr(torch.ops.aten, schema.kind.removeprefix("aten::"))
    pairs = list(zip(schema.arguments, arguments))
    return getattr(packet, schema.overload or "default")(
        *(value for formal, value in pairs if not formal.keyword_only),
        **{formal.name: value for formal, value in pairs if formal.keyword_only},
    )


def working_arguments(schema, most=1):
    """Up to `most` lists of arguments that the overload accepts, the plainest first."""
    options = []
    for position, argument in enumerate(schema.arguments):
        found = _candidates(argument, position)
        if argument.default and argument.pattern[0] != "?" and schema.default(position) != []:
            found = [schema.default(position), *(found if argument.pattern == ("bool",) else ())]
        options.append(found)
    if not all(options):
        return []
    # All the tensors alike first, then ever further from the first candidates.
    alike = [[k if len(found) == 8 else 0 for found in options] for k in range(8)]
    nearby = sorted(
        itertools.islice(itertools.product(*(range(len(o)) for o in options)), 4000), key=sum
    )
    working = []
    for choice in list(dict.fromkeys(map(tuple, [*alike, *nearby])))[:_MOST_ATTEMPTS]:
        arguments = [found[index] for found, index in zip(options, choice)]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                call(schema, copy.deepcopy(arguments))
        except Exception:  # PyTorch rejects arguments with errors of many classes.
            continue
        working.append(arguments)
        if len(working) == most:
            break
    return working


def signature(schema, arguments):
    """The header of a graph that takes `arguments`, and the line that applies the overload."""
    names = [f"%a{index}" for index in range(len(arguments))]
    types = [_type(formal.pattern, value) for formal, value in zip(schema.arguments, arguments)]
    results = [f"%r{index}" for index in range(len(schema.returns))]
    result_types = [_result_type(result.pattern) for result in schema.returns]
    defined = ", ".join(f"{name} : {kind}" for name, kind in zip(results, result_types))
    header = f"graph({', '.join(f'{name} : {kind}' for name, kind in zip(names, types))}):\n"
    line = f"  {defined} = {schema.kind}({', '.join(names)})\n"
    return header, line, list(zip(names + results, types + result_types))
