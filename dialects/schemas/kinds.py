"""Sets of operator kinds that say what an operator is, whichever pass asks."""


def aten(names: str) -> frozenset[str]:
    """The kinds in a text of names. A name without a namespace is in `aten`."""
    return frozenset(name if "::" in name else f"aten::{name}" for name in names.split())


def onnx_kinds(names: str) -> frozenset[str]:
    """The kinds in a text of names of ONNX's default domain."""
    return frozenset(f"onnx::{name}" for name in names.split())


UNCHECKED_CASTS = aten("prim::unchecked_cast prim::unchecked_unwrap_optional")
CASTS = UNCHECKED_CASTS | aten("_unwrap_optional")
"""Return their operand under another type. `_unwrap_optional` raises if it is None."""

CONSTRUCTS = aten("prim::ListConstruct prim::TupleConstruct prim::DictConstruct")
UNPACKS = aten("prim::ListUnpack prim::TupleUnpack")
ITEM_READS = aten("__getitem__ prim::TupleIndex")
PROJECTIONS = UNPACKS | aten(
    "prim::TupleIndex prim::TupleSlice prim::ModuleContainerIndex prim::IfThenElse"
)
"""Instructions of the interpreter that return parts of their operands."""

EDITS_BY_COMPARISON = aten("sort remove")
"""On a list, they compare its items and change only the list."""

COMPARISONS = aten("eq ne lt le gt ge")
IDENTITY_TESTS = aten("__is__ __isnot__")

CALLS = aten("prim::CallFunction prim::CallMethod")
CONTEXTS = aten("prim::Enter prim::Exit")
MODE_SWITCHES = aten("prim::Enter set_grad_enabled")
"""May turn gradients or autocasting on or off for the ops after them."""
NARROWED_BY_AUTOCAST = aten("""
    _convolution convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
    conv_transpose3d addbmm addmm addmv addr baddbmm bmm chain_matmul einsum linalg_multi_dot
    linalg_vecdot linear matmul mm mv prelu scaled_dot_product_attention
""")
"""Where autocast lowers their precision, it casts all their operands first."""
GRADIENT_QUERIES = aten("prim::requires_grad prim::grad retains_grad output_nr")
"""May answer otherwise for a clone than for its source."""

DROPOUTS = aten("dropout feature_dropout alpha_dropout feature_alpha_dropout")
"""Outside training, they return the very tensor that they were given."""

RANDOM_IN_ONNX = aten("""
    onnx::RandomNormal onnx::RandomNormalLike onnx::RandomUniform onnx::RandomUniformLike
    onnx::Bernoulli onnx::Multinomial
""")
"""For PyTorch's operators, ask `Schema.is_random`."""

OVERLAPPING = aten("expand expand_as broadcast_to unfold as_strided broadcast_tensors meshgrid")
"""Views that may see one element twice."""

RESHAPES = aten("reshape reshape_as flatten ravel")
LAYOUT_DECIDES = RESHAPES | aten("contiguous")
"""Whether they copy depends on the strides of their operand."""

AS_STRIDED = aten("as_strided as_strided_ as_strided_copy as_strided_scatter")
OFFSET_QUERIES = aten("storage_offset sym_storage_offset")
READ_STRIDES = (
    AS_STRIDED | OFFSET_QUERIES | aten("stride sym_stride is_contiguous sym_is_contiguous")
)

FACTORIES = aten("zeros ones empty rand randn eye")
_NEW_LIKE = aten("new_zeros new_ones new_empty new_full")
MAKE_CONTIGUOUS = (
    FACTORIES | _NEW_LIKE | aten("full arange linspace tensor randint randperm contiguous")
)
"""Their results are contiguous, whatever their operands are."""

PLAIN_ANSWERS = dict.fromkeys(aten("prim::is_cpu is_grad_enabled"), True) | dict.fromkeys(
    aten("""
        is_autocast_enabled is_autocast_cpu_enabled has_torch_function prim::is_nested prim::is_cuda
        prim::is_sparse prim::is_sparse_csr prim::is_meta prim::is_mkldnn prim::is_mps prim::is_xpu
    """),
    False,
)
"""Questions about a tensor or PyTorch, and their answers for a dense tensor on a plain CPU."""

VIEWS_IN_PLACE = aten("t_ transpose_ swapaxes_ swapdims_ squeeze_ unsqueeze_ as_strided_")
"""Change what a tensor views, not what is stored."""

RESIZES = aten("resize_ resize_as_")

STORAGE_SWAPS = aten("""
    set_ set_data _resize_output_ _copy_from_and_resize sparse_resize_ sparse_resize_and_clear_
    resize_as_sparse_ copy_sparse_to_sparse_
""")
"""May give a tensor another storage, of another size."""

GROW_TO_FIT = aten("addbmm_")
"""They resize `self` to the shape of their result, as all operators do an `out`."""

SHAPE_CHANGING_WRITES = VIEWS_IN_PLACE | RESIZES | STORAGE_SWAPS | GROW_TO_FIT
"""In-place operators that may change a shape."""

KEEP_SHAPE_OF_OUT = aten("arange range linspace logspace fft_fftfreq fft_rfftfreq")
"""They resize `out` only if it has another number of elements than their result."""
