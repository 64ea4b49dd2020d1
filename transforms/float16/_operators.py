"""What float16 means for each operator, beyond what its schema allows."""

from ...dialects.schemas.kinds import RANDOM_IN_ONNX, onnx_kinds

QUANTIZING = onnx_kinds("QuantizeLinear DequantizeLinear DynamicQuantizeLinear")
"""These and the operators between them stay, since runtimes fuse such a group only as it is."""

KEPT = (
    QUANTIZING
    | onnx_kinds("QLinearMatMul QLinearConv")
    # Their operands are coordinates, of which 11 bits tell too few apart.
    | onnx_kinds("AffineGrid GridSample RoiAlign MaxRoiPool DeformConv")
    # They would draw other numbers, and could draw the end of a range.
    | RANDOM_IN_ONNX
    # Its result is the bits of its operand.
    | onnx_kinds("BitCast")
)

WIDENING = (
    # Sums and products of many numbers, and exponentials, soon pass 65504.
    onnx_kinds("ReduceSum ReduceSumSquare ReduceL1 ReduceProd CumSum CumProd Det Exp DFT STFT")
    # Positions lose whole steps from 2048 on.
    | onnx_kinds("Range")
)
"""These stay, and so does what is computed from their results alone."""

REDUCING = onnx_kinds("ReduceMean ReduceSum GlobalAveragePool")
"""A square that one of these takes is part of a variance, and overflows from 256 on."""

EXACT_OPERANDS = {
    "onnx::Resize": ("roi", "scales"),
    "onnx::Upsample": ("scales",),
    "onnx::Range": ("start", "limit", "delta"),
    "onnx::OneHot": ("indices", "depth"),
    "onnx::Dropout": ("ratio",),
}
"""The operands that decide shapes or positions."""

LAYERS = onnx_kinds("Conv ConvTranspose Gemm MatMul Einsum RNN GRU LSTM Attention")
"""Where the time goes. Arithmetic on sizes ends at these."""

MOVING = onnx_kinds(
    "Identity Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Expand Tile Pad Where "
    "Gather GatherElements GatherND Compress Trilu DepthToSpace SpaceToDepth ReverseSequence "
    "SequenceEmpty SequenceConstruct SequenceInsert SequenceErase SequenceAt SplitToSequence "
    "ConcatFromSequence Optional OptionalGetElement"
)
"""These compute nothing, so they are not worth a cast."""

ARITHMETIC = MOVING | onnx_kinds(
    "Add Sub Mul Div Mod Pow Sqrt Reciprocal Neg Abs Floor Ceil Round Min Max Clip Cast CastLike "
    "Log ReduceMin ReduceMax ConstantOfShape"
)
"""What exporters compute sizes and indices with."""

BOUNDED = onnx_kinds(
    "Softmax Hardmax Sigmoid HardSigmoid Tanh Softsign Erf Sign Sin Cos Atan Log ReduceLogSum "
    "LayerNormalization RMSNormalization InstanceNormalization GroupNormalization LpNormalization"
)
"""Their results fit float16, whatever their operands."""

SCALING = onnx_kinds("Mul Div Pow Reciprocal")
"""A tiny operand makes their result tiny or huge. Any other operator only gains a floor from it."""

STEEP_AT_ZERO = onnx_kinds("Div Pow Reciprocal Log Sqrt")
"""One tiny element of a constant matters to these."""
