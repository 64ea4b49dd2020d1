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
    RefType,
    TensorType,
    dict_of,
    list_of,
    optional_of,
    ref,
    sequence_of,
    tensor,
    tuple_of,
)
from .core.weights import WeightAttr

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
    "ConstantOp",
    "FuncOp",
    "GetAttrOp",
    "IfOp",
    "InitializerOp",
    "LoopOp",
    "OperatorOp",
    "Origin",
    "RefType",
    "ReturnOp",
    "SetAttrOp",
    "TensorType",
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
    [*TYPES, LiteralAttr, WeightAttr, OperatorAttr],
)
