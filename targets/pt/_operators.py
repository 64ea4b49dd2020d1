"""An operator as an expression of TorchScript source."""

from ...analysis.facts.torch.type_tests import tested_types
from ...dialects.nn import OperatorOp
from ...dialects.schemas.kinds import UNCHECKED_CASTS
from .._unwritable import Unwritable
from ._spelling import Speller, member_name

_BUILTINS = {
    "aten::Int": "int",
    "aten::Float": "float",
    "aten::Bool": "bool",
    "aten::str": "str",
    "prim::Print": "print",
    "aten::backward": "torch.autograd.backward",
    "aten::grad": "torch.autograd.grad",
}
_ANY_CONTAINER = {"AnyListType": "list", "AnyTupleType": "tuple"}


def expression_of(speller: Speller, op: OperatorOp, uses: list[str]) -> str:
    """`uses` are the expressions for the operands."""
    return _instruction(speller, op, uses) or _application(op, uses)


def _instruction(speller: Speller, op: OperatorOp, uses: list[str]) -> str:
    """The syntax of an operator that is not written as a call; else ""."""
    spell, kind = speller.type, op.kind
    if len(op.results) != 1:
        return ""
    result = op.results[0].type
    match kind:
        case "prim::TupleConstruct":
            return speller.tuple_of(uses, result)
        case "prim::ListConstruct":
            return f"annotate({spell(result)}, [{', '.join(uses)}])"
        case "prim::DictConstruct":
            entries = ", ".join(f"{k}: {v}" for k, v in zip(uses[::2], uses[1::2]))
            return f"annotate({spell(result)}, {{{entries}}})"
        case "prim::TupleIndex" | "aten::__getitem__" if len(uses) == 2:
            return f"{uses[0]}[{uses[1]}]"
        case "prim::TupleSlice" if {"beg", "end"} <= op.attrs.keys():
            return f"{uses[0]}[{op.attrs['beg']:d}:{op.attrs['end']:d}]"
        case "prim::None":
            return f"annotate({spell(result)}, None)"
        case "prim::Uninitialized":
            return f"uninitialized({spell(result)})"
        case "prim::CreateObject":
            return f"{spell(result)}.__new__({spell(result)})"
        case "prim::EnumValue" | "prim::EnumName":
            return f"{uses[0]}.{kind.removeprefix('prim::Enum').lower()}"
        case "prim::tolist":
            return f"annotate({spell(result)}, {uses[0]}.tolist())"
        case "prim::isinstance":
            if (tested := tested_types(op)) is None:
                raise Unwritable("prim::isinstance lists no types")
            spelled = [_ANY_CONTAINER.get(spell(t), spell(t)) for t in tested]
            return f"isinstance({uses[0]}, {speller.tuple_of(spelled, None)})"
        case "aten::_unwrap_optional":
            return f"torch._unwrap_optional(annotate(Optional[{spell(result)}], {uses[0]}))"
        case "prim::CallMethod":
            return f"{uses[0]}.{member_name(op.attrs['name'])}({', '.join(uses[1:])})"
        case _:
            return f"unchecked_cast({spell(result)}, {uses[0]})" if kind in UNCHECKED_CASTS else ""


def _application(op: OperatorOp, uses: list[str]) -> str:
    kind = op.kind
    if kind == "prim::CallFunction" or "PythonOp" in kind or kind.startswith("^"):
        raise Unwritable("the body of this call is missing, so it cannot be saved")
    namespace, _, name = kind.partition("::")
    owner = "torch" if namespace == "aten" else f"ops.{member_name(namespace)}"
    schema = op.schema
    for index, argument in enumerate(schema.arguments[: len(uses)] if schema else ()):
        if argument.keyword_only:
            uses[index] = f"{argument.name}={uses[index]}"
    for index, keyword in enumerate(op.keywords, -len(op.keywords)):
        uses[index] = f"{member_name(keyword)}={uses[index]}"
    return f"{_BUILTINS.get(kind) or f'{owner}.{member_name(name)}'}({', '.join(uses)})"
