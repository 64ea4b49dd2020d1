"""Calls of operators, with the overload and the operands that TorchScript would have."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.ir import Attribute, SSAValue

from ...dialects.core import types
from ...dialects.core.dtypes import DTYPES
from ...dialects.core.operator_op import operator
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.nn import NOT_CONSTANT, OperatorOp, constant_of
from ...dialects.schemas import Schema
from ...dialects.schemas.catalog import lookup, overloads, parse_schema
from ...dialects.schemas.matching import accepts, fits
from ...dialects.schemas.schema import Argument, Pattern
from ._autocast import autocast
from ._builder import BodyBuilder, bare
from .program import Unsupported, Value

_PREFIX = "torch.ops."
_TENSOR = ("Tensor",)
_SCALARS = (("Scalar",), ("?", ("Scalar",)))
_NUMBERS = (types.INT, types.FLOAT, types.BOOL, types.COMPLEX)
_ITEM_TYPES: dict[Pattern, Attribute] = {
    _TENSOR: types.REF,
    ("?", _TENSOR): types.optional_of(types.REF),
    ("Scalar",): types.NUMBER,
    **{(kind.__name__,): plain for plain, kind in types.PYTHON_TYPES.items()},
}
_SCRIPTED_AS = {
    "aten::sym_size": "aten::size",
    "aten::sym_numel": "aten::numel",
    "aten::sym_stride": "aten::stride",
    "aten::sym_storage_offset": "aten::storage_offset",
    "aten::detach_": "aten::detach",
}


def _split(target: str) -> tuple[str, str]:
    """The kind and the overload."""
    parts = target.removeprefix(_PREFIX).split(".")
    if not target.startswith(_PREFIX) or len(parts) != 3 or not all(map(str.isidentifier, parts)):
        raise Unsupported(f"{target!r} is not an operator that can be read")
    kind = f"{parts[0]}::{parts[1]}"
    return _SCRIPTED_AS.get(kind, kind), "" if parts[2] == "default" else parts[2]


def kind_of(target: str) -> str:
    return _split(target)[0]


def own_schema(target: str) -> Schema | None:
    """The schema in our table, or one that the user has given us."""
    return lookup(*_split(target))


def schema_of(target: str) -> Schema | None:
    """An archive has no schemas. PyTorch is asked only if someone else has imported it."""
    if (known := own_schema(target)) or not (torch := sys.modules.get("torch")):
        return known
    try:
        schema = parse_schema(str(torch._C._get_schema(*_split(target))))
    except (RuntimeError, InputDiagnostic):
        return None
    return None if "_0" in schema.position else schema  # PyTorch only guessed it from C++ types.


def bound(schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """One operand for each argument of the schema."""
    given = list(arguments)
    rest = schema.arguments[len(given) :]
    if len(given) > len(schema.arguments) or keywords.keys() - {each.name for each in rest}:
        raise TypeError(f"the arguments do not fit {schema.text}")
    for argument in rest:
        if argument.name in keywords:
            given.append(keywords[argument.name])
        elif argument.default is None:
            raise TypeError(f"no value is given for {argument.name}")
        else:
            given.append(schema.default(len(given)))
    return given


def _operand(b: BodyBuilder, given: Any, pattern: Pattern, length: int | None = None) -> SSAValue:
    """Python passes an int for a float, and one int for `int[2]`."""
    pattern = pattern[1] if pattern[0] == "?" else pattern
    if given is None:
        return b.value(None)
    if pattern[0] == "[]" and pattern[1] in _ITEM_TYPES:
        items = cast("list[Any]", given if isinstance(given, list) else [given] * (length or 1))
        return b.list_of(_ITEM_TYPES[pattern[1]], [_operand(b, x, pattern[1]) for x in items])
    wanted, value = _ITEM_TYPES.get(pattern), b.value(given)
    return b.converted(given, wanted) if wanted in _NUMBERS and value.type in _NUMBERS else value


def _is_number_for_tensor(argument: Argument, operand: SSAValue) -> bool:
    return argument.pattern == _TENSOR and operand.type in _NUMBERS


def _twin(schema: Schema, operands: Sequence[Attribute]) -> Schema | None:
    """The overload for operands of these types, such as `add.Scalar` for `add.Tensor`."""
    for twin in overloads(schema.kind):
        is_alike = twin.position == schema.position and twin.returns == schema.returns
        pairs = zip(twin.arguments, operands)
        if is_alike and all(fits(argument.pattern, x, True) for argument, x in pairs):
            return twin
    return None


def _as_tensor(b: BodyBuilder, number: SSAValue, operands: Sequence[SSAValue]) -> SSAValue:
    """In the dtype to which it promotes with the first tensor."""
    other = next((x for x in operands if isinstance(x.type, types.AnyTensorType)), None)
    if other is None or number.type == types.BOOL:
        return b.op("aten::tensor", number)
    dtype = b.op("prim::dtype", b.op("aten::mul", other, number), type=types.INT)
    return b.op("aten::scalar_tensor", number, dtype)


def _is_boolean(results: Sequence[Any]) -> bool:
    return len(results) == 1 and getattr(results[0], "type", None) == types.ref("bool")


def _without_bool_scalars(
    b: BodyBuilder, schema: Schema, operands: list[SSAValue], results: Sequence[Any]
) -> tuple[Schema, list[SSAValue]]:
    """A Scalar of TorchScript is never a bool, and an int would promote a boolean result."""
    pairs = enumerate(zip(schema.arguments, operands))
    bools = [i for i, (each, x) in pairs if each.pattern in _SCALARS and x.type == types.BOOL]
    operands, promoting = list(operands), [i for i in bools if i != schema.position.get("alpha")]
    if promoting and _is_boolean(results):
        wanted = [types.REF if i in promoting else x.type for i, x in enumerate(operands)]
        if "dtype" in schema.position:
            operands[schema.position["dtype"]] = b.value(DTYPES["bool"].torch_code)
        else:
            schema = _twin(schema, wanted) or schema
    for i in bools:
        is_tensor = schema.arguments[i].pattern == _TENSOR
        operands[i] = b.op("aten::tensor", operands[i]) if is_tensor else _as_int(b, operands[i])
    return schema, operands


def _as_int(b: BodyBuilder, truth: SSAValue) -> SSAValue:
    constant = constant_of(truth)
    return b.converted(truth if constant is NOT_CONSTANT else constant, types.INT)


def _result_type(result: Any) -> Attribute:
    if isinstance(result, Value):
        return bare(result.type)
    return types.REF if result is None else types.list_of(types.REF)


def _emit(b: BodyBuilder, op: OperatorOp, results: Sequence[Any]) -> list[Any]:
    """A list of tensors is given item by item."""
    return [
        list(b.multiple("prim::ListUnpack", [value], [types.REF] * len(cast("list[Any]", result))))
        if isinstance(result, list)
        else value
        for value, result in zip(b.add(op), results)
    ]


def _read_back(b: BodyBuilder, written: SSAValue, items: Sequence[Any]) -> None:
    """TorchScript drops a write to the tensors of a list that nothing reads afterwards."""
    if written.type == types.list_of(types.REF) and items:
        unpacked = b.multiple("prim::ListUnpack", [written], [types.REF] * len(items))
        for item, same in zip(items, unpacked):
            b.op("aten::copy_", item, same, False)


def call_by_schema(
    b: BodyBuilder, schema: Schema, given: Sequence[Any], results: Sequence[Any]
) -> list[Any]:
    operands = [_operand(b, x, a.pattern, a.length) for a, x in zip(schema.arguments, given)]
    if any(map(_is_number_for_tensor, schema.arguments, operands)):
        schema = _twin(schema, [x.type for x in operands]) or schema
        operands = [
            _as_tensor(b, operand, operands)
            if _is_number_for_tensor(argument, operand)
            else operand
            for argument, operand in zip(schema.arguments, operands)
        ]
    schema, operands = _without_bool_scalars(b, schema, operands, results)
    results = [*results, *[None] * len(schema.returns)][: len(schema.returns)]
    if not accepts(schema, [x.type for x in operands], len(results), lenient=True, defaults=False):
        raise TypeError(f"the operands do not fit {schema.text}")
    is_ours = lookup(schema.kind, schema.overload) is schema
    named = operator(schema.kind, schema.overload, None, None if is_ours else schema.text)
    op = OperatorOp(named, operands, list(map(_result_type, results)), None, b.origin)
    values = _emit(b, op, results)
    for index in schema.writes:
        if isinstance(given[index], list):
            _read_back(b, operands[index], given[index])
    return values


def call_unknown(
    b: BodyBuilder,
    kind: str,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    results: Sequence[Any],
    **attrs: Any,
) -> list[Any]:
    """Without a schema, the operands stay as they were given, and the last keep their keywords."""
    operands = list(map(b.value, (*arguments, *keywords.values())))
    attrs |= {"keywords": list(keywords)} if keywords else {}
    results = results if any(result is not None for result in results) else ()
    op = OperatorOp(operator(kind), operands, list(map(_result_type, results)), attrs, b.origin)
    op.verify_()
    return _emit(b, op, results)


def call(
    b: BodyBuilder,
    target: str,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    results: Sequence[Any],
) -> list[Any]:
    if (schema := schema_of(target)) is None:
        return call_unknown(b, kind_of(target), arguments, keywords, results)
    if schema.kind == "aten::_assert_tensor_metadata":
        return []  # It repeats what follows from the types of the inputs.
    given = bound(schema, arguments, keywords)
    given = autocast(b, schema, given, results) if b.autocasts else given
    return call_by_schema(b, schema, given, results)
