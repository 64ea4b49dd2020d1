"""What PyTorch's schemas leave out or get wrong. Tests compare these claims with PyTorch."""

from .kinds import CONTEXTS, DROPOUTS, IDENTITY_TESTS, READ_STRIDES, aten

MISSING_SCHEMAS = (
    "prim::ListConstruct(...) -> Any",
    "prim::TupleConstruct(...) -> Any",
    "prim::DictConstruct(...) -> Any",
    "prim::ListUnpack(Any list) -> ...",
    "prim::TupleSlice(Any tuple, ...) -> Any",
    "prim::isinstance(Any value) -> bool",
    "prim::CreateObject() -> Any",
    "prim::Enter(Any manager) -> Any",
    "prim::Exit(Any manager) -> Any",
    "prim::None() -> Any",
)
"""Instructions of the interpreter, which have no schema of their own."""

OPAQUE = aten("""
    prim::BailOut prim::BroadcastMKLDNNTensors prim::DifferentiableGraph prim::FallbackGraph
    prim::FusionGroup prim::IgnoredPythonOp prim::PythonOp prim::StaticRuntimeCopyOuts
    prim::StaticSubgraph prim::TensorExprDynamicGroup prim::TensorExprGroup prim::oneDNNFusionGroup
    prim::oneDNNFusionGuard prim::rpc_async prim::rpc_remote prim::rpc_sync
    set backward _backward dist_backward grad prim::grad get_gradients retain_grad
""")
"""Their schemas say nothing of what they do, so they count as having none."""

VIEWS = aten("""
    adjoint alias as_strided broadcast_to chunk detach diagonal dsplit expand expand_as hsplit
    linalg_diagonal mH mT matrix_H moveaxis movedim narrow numpy_T permute select slice split
    split_with_sizes squeeze swapaxes swapdims t tensor_split transpose unbind unflatten unfold
    unsqueeze view view_as vsplit view_as_real view_as_complex imag prim::data data
    _unsafe_view unsafe_chunk unsafe_split unsafe_split_with_sizes prim::ConstantChunk
    _conj _neg_view
""")
"""Always return new tensors on the storage of their first operand."""

UNDECLARED_ALIASES = DROPOUTS | aten("""
    type_as atleast_1d atleast_2d
    atleast_3d sum_to_size cartesian_prod conj_physical to_dense dequantize lift broadcast_tensors
    meshgrid einsum _cast_Byte _cast_Char _cast_Double _cast_Float _cast_Half _cast_Int _cast_Long
    _cast_Short to_sparse to_sparse_csr to_sparse_csc to_sparse_bsr to_sparse_bsc diff
    flatten_dense_tensors unflatten_dense_tensors _reshape_from_tensor
    prim::TypeCheck prim::RequiresGradCheck prim::profile prim::profile_ivalue prim::AutogradAdd
""")
"""May return an operand, or a view of one."""

UNDECLARED_WRITES = {
    "aten::batch_norm": "training",
    "aten::native_batch_norm": "training",
    "aten::_batch_norm_impl_index": "training",
    "aten::cudnn_batch_norm": "training",
    "aten::miopen_batch_norm": "training",
    "aten::instance_norm": "use_input_stats",
    "aten::batch_norm_update_stats": None,
    "aten::batch_norm_gather_stats": None,
    "aten::batch_norm_gather_stats_with_counts": None,
}
"""Write their running statistics when the named argument is true, or always."""

STATISTICS = ("running_mean", "running_var")

NOT_WRITTEN = {("aten::update", "to_add")}
"""Arguments that are declared as written and are only read."""

CONTIGUOUS_RESIZES = aten("addbmm_ cholesky_inverse cholesky_solve kron special_ndtr")
"""Like the overloads that PyTorch generates, they compute first, then resize and copy."""

RANDOM_SWITCHES = ("train", "training", "dropout_p", "dropout")
"""A random operator draws nothing when one of these arguments is false or zero."""

RANDOM = aten("_no_grad_normal_ _no_grad_uniform_")
NOT_RANDOM = aten("fractional_max_pool2d fractional_max_pool3d")

SIDE_EFFECTS = CONTEXTS | aten("prim::TimePoint seed wait prim::awaitable_wait")
"""Besides these, every operator that neither returns nor writes anything has one."""

PURE_NAMESPACES = ("aten", "prim", "quantized", "_quantized", "mkldnn", "mkl", "onednn", "sparse")
"""Built-in operators of other namespaces, such as collectives, have side effects."""

READ_GLOBAL_STATE = aten("is_grad_enabled is_autocast_enabled is_autocast_cpu_enabled")

SEE_IDENTITY = IDENTITY_TESTS | aten("""
    prim::id hash is_set_to _version is_leaf _is_alias_of is_conj is_neg
""")

SEE_LAYOUT = READ_STRIDES | aten("""
    is_set_to is_non_overlapping_and_dense is_strides_like_format _debug_has_internal_overlap
    _reshape_alias _reshape_alias_copy slice_inverse resize resize_ resize_as resize_as_
    view_as_complex view_as_complex_copy _unsafe_view
""")
"""Their results depend on strides, or they fail on some."""
