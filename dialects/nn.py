"""The `nn` dialect: neural-network graphs with control flow, from TorchScript or ONNX."""

from xdsl.ir import Dialect

from .core.control_ops import CallOp, FuncOp, IfOp, LoopOp, ReturnOp, YieldOp
from .core.data_ops import (
    NOT_CONSTANT,
    ConstantOp,
    GetAttrOp,
    InitializerOp,
    SetAttrOp,
    array_of,
    constant_of,
)
from .core.kind import KindAttr
from .core.literals import LiteralAttr
from .core.operator_op import OperatorAttr, OperatorOp, is_operator
from .core.origins import Origin, name_of, origin_of
from .core.types import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    REF,
    STR,
    TENSOR,
    TYPES,
    UNKNOWN,
    AnyTensorType,
    CompositeType,
    DictType,
    ListType,
    MapType,
    OptionalType,
    RefType,
    SequenceType,
    TensorType,
    TupleType,
    dict_of,
    list_of,
    optional_of,
    ref,
    sequence_of,
    tensor,
    tuple_of,
)
from .core.weights import WeightAttr
from .notebook import show_modules_as_pictures

__all__ = [
    "BOOL",
    "FLOAT",
    "INT",
    "NN",
    "NONE",
    "NOT_CONSTANT",
    "REF",
    "STR",
    "TENSOR",
    "UNKNOWN",
    "AnyTensorType",
    "CallOp",
    "CompositeType",
    "ConstantOp",
    "DictType",
    "FuncOp",
    "GetAttrOp",
    "IfOp",
    "InitializerOp",
    "ListType",
    "LoopOp",
    "MapType",
    "OperatorOp",
    "OptionalType",
    "Origin",
    "RefType",
    "ReturnOp",
    "SequenceType",
    "SetAttrOp",
    "TensorType",
    "TupleType",
    "WeightAttr",
    "YieldOp",
    "array_of",
    "constant_of",
    "dict_of",
    "is_operator",
    "list_of",
    "name_of",
    "optional_of",
    "origin_of",
    "ref",
    "sequence_of",
    "tensor",
    "tuple_of",
]

NN = Dialect(
    "nn",
    [
        FuncOp,
        ReturnOp,
        CallOp,
        IfOp,
        LoopOp,
        YieldOp,
        ConstantOp,
        InitializerOp,
        GetAttrOp,
        SetAttrOp,
        OperatorOp,
    ],
    [*TYPES, LiteralAttr, WeightAttr, OperatorAttr, KindAttr],
)

show_modules_as_pictures()
