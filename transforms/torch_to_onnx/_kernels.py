"""The opset that the pass targets, and the dtypes in which onnxruntime runs its operators."""

from functools import cache

OPSET = 21

# onnxruntime runs a float16 operator in float32 by itself, wherever it has no kernel.
_KERNELS = {
    "f16 f32": """
        Acos Acosh Asin Asinh Atan Atanh AveragePool Col2Im Conv ConvTranspose Cosh Det Elu Erf Gelu
        GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish InstanceNormalization LeakyRelu Mish
        PRelu RNN Resize Selu Sinh Softplus Tan
    """,
    "f32": "Celu GRU LSTM MaxRoiPool NonMaxSuppression",
    "f16 f32 f64": """
        BatchNormalization Ceil Cos Exp Floor Gemm LayerNormalization Log LogSoftmax MaxPool
        Reciprocal Round Sigmoid Sin Softmax Sqrt Tanh IsInf IsNaN
    """,
    "f32 f64": "DFT GridSample",
    "f16 f32 f64 i8 i32": "Relu",
    "f16 f32 f64 i8 i16 i32 i64": "Neg",
    "f16 f32 f64 i32 i64": """
        CumSum Einsum MatMul Pow ReduceL1 ReduceL2 ReduceLogSumExp ReduceMean ReduceProd ReduceSum
    """,
    "f16 f32 f64 i32 i64 bool": "Trilu SplitToSequence",
    "f16 f32 f64 u8 i8 i32 i64": "ArgMax ArgMin Clip Max Min ReduceMax ReduceMin Where",
    "f16 f32 f64 u8 i8 i32 i64 bool": "Pad",
    "f16 f32 f64 u8 i8 i16 i32 i64": """
        Abs Add Div Greater GreaterOrEqual Less LessOrEqual Mod Mul Sign Sub TopK
    """,
    "f16 f32 f64 u8 i8 i16 i32 i64 bool": "Equal Expand Tile",
    "f32 f64 i32 i64": "Range",
    "f32 f64 i8 i64": "Unique",
    "f32 u8 i32 i64 bool": "NonZero",
}
_SUPPORTED = {kind: dtypes.split() for dtypes, kinds in _KERNELS.items() for kind in kinds.split()}
_WIDER = {
    "bool": ("u8", "i32", "i64", "f32"),
    "u8": ("i16", "i32", "i64", "f32"),
    "i8": ("i32", "f32"),
    "i16": ("i32", "i64", "f32"),
    "i32": ("i64", "f64"),
    "i64": ("f64",),
    "f16": ("f32",),
    "bf16": ("f32",),
    "f64": ("f32",),
}

_DATA_INPUTS = {
    "Where": (1, 2),
    "Pad": (0, 2),
    "NonMaxSuppression": (0, 1),
    "RNN": (0, 1, 2, 3, 5),
    "GRU": (0, 1, 2, 3, 5),
    "LSTM": (0, 1, 2, 3, 5, 6),
}
_FIRST_IS_DATA = frozenset(
    """
    Col2Im CumSum DFT Expand ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum Resize SplitToSequence Tile TopK Trilu
    """.split()  # noqa: SIM905
)


@cache
def working_dtype(kind: str, dtype: str) -> str:
    """The dtype in which the operator has to be applied to tensors of `dtype`."""
    supported = _SUPPORTED.get(kind, (dtype,))
    return next((each for each in (dtype, *_WIDER.get(dtype, ())) if each in supported), dtype)


def is_data_input(kind: str, position: int) -> bool:
    """Whether an input has the operator's own dtype, unlike axes, sizes and conditions."""
    if kind in _DATA_INPUTS:
        return position in _DATA_INPUTS[kind]
    return position == 0 or kind not in _FIRST_IS_DATA
