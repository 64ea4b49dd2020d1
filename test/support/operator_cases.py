"""Expressions for testing PyTorch's operators, in groups that share their inputs.

A shape among the inputs stands for a random tensor in each of the group's dtypes. An expression is
tried with every set of inputs, and skipped for those on which PyTorch raises.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F  # noqa: F401 (the expressions use it)

FLOATS = ("f32", "f16", "f64")
NUMBERS = (*FLOATS, "i64", "i32", "i16", "i8", "u8")
ALL = (*NUMBERS, "bool")
SOME = ("f32", "f16", "i64", "u8", "bool")
DTYPES = {
    "f16": torch.float16,
    "f32": torch.float32,
    "f64": torch.float64,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
}
EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -3.5, 1e-6, 30.0, math.inf, -math.inf, math.nan]


class Group(NamedTuple):
    dtypes: tuple[str, ...]
    expressions: str
    """Separated by `;` or line ends."""
    inputs: list[dict]


def tensor(values, dtype=None):
    return torch.tensor(values, dtype=DTYPES.get(dtype))


def _each(template, names):
    return ";".join(template.replace("@", name) for name in names.split())


def _random(shape, dtype):
    """No zeros among numbers, so that they divide, and no ties among few floats."""
    count = math.prod(shape)
    if dtype == "bool":
        return torch.rand(shape) > 0.5
    signs = 1 if dtype == "u8" else torch.randint(0, 2, shape) * 2 - 1
    if dtype in FLOATS:
        return ((torch.randperm(count).reshape(shape) + 1) * 2.3 / (count + 1) * signs).to(
            DTYPES[dtype]
        )
    return (torch.randint(1, 8, shape) * signs).to(DTYPES[dtype])


def arguments(inputs, dtype):
    torch.manual_seed(0)
    return {name: _random(v, dtype) if type(v) is tuple else v for name, v in inputs.items()}


def compile_expressions(expressions, values):
    def annotation(value):
        if isinstance(value, list):
            return f"List[{annotation(value[0]) if value else 'int'}]"
        return type(value).__name__

    parameters = ", ".join(f"{name}: {annotation(value)}" for name, value in values.items())
    source = f"def f({parameters}):\n    return ({', '.join(f'({e})' for e in expressions)},)\n"
    return torch.jit.CompilationUnit(source).f


def expressions_of(group):
    return [e.strip() for e in group.expressions.replace("\n", ";").split(";") if e.strip()]


def runnable(group, values):
    """The expressions that PyTorch can compute on these values, with their results."""
    found = {}
    for expression in expressions_of(group):
        function = compile_expressions([expression], values)
        try:
            with torch.jit.optimized_execution(False):
                found[expression] = function(*values.values())[0]
        except (RuntimeError, torch.jit.Error):
            continue
    return found


_UNARY = _each(
    "torch.@(x)",
    """abs neg sign floor ceil round trunc frac sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10
    log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid erf erfc sinc logit
    deg2rad rad2deg square isnan isinf isposinf isneginf isfinite logical_not bitwise_not
    nan_to_num relu clone signbit""",
)
_ACTIVATIONS = (
    _each("F.@(x)", "relu6 elu selu celu gelu silu mish softplus logsigmoid hardtanh hardsigmoid")
    + ";"
    + _each("F.@(x)", "hardswish hardshrink softshrink leaky_relu rrelu")
    + """
    F.elu(x, 0.3); F.celu(x, 2.0); F.gelu(x, approximate="tanh"); F.softplus(x, 2.0, 1.0)
    F.threshold(x, 1.0, 5.0); F.dropout(x, 0.5, False); F.alpha_dropout(x, 0.5, False)
    """
)
_BINARY = """
    x + y; x - y; x * y; x / y; x % y; torch.floor_divide(x, y); torch.fmod(x, y); x ** y.abs()
    torch.div(x, y, rounding_mode="trunc"); torch.add(x, y, alpha=2)
    torch.rsub(x, y, alpha=3)
    x == y; x != y; x < y; x <= y; x > y; x >= y; x & y; x | y; x ^ y; x << y; x >> y
    torch.where(x > y, x, y); x.clamp(min=y); x.type_as(y)
""" + _each(
    "torch.@(x, y)",
    """maximum minimum fmax fmin atan2 copysign hypot logaddexp xlogy logical_and logical_or
    logical_xor heaviside dist isclose equal allclose""",
)
_CUBE = [{"x": (2, 3, 4)}, {"x": (2, 0, 4)}]
_IMAGES = [{"x": (2, 4, 7, 6)}, {"x": (4, 7, 6)}]

GROUPS = {
    "unary": Group(("f32", "f16", "f64", "i32", "u8", "bool"), _UNARY, [{"x": (2, 5)}, {"x": ()}]),
    "unary_edges": Group(("f32",), _UNARY, [{"x": tensor(EDGES)}, {"x": (0, 2)}]),
    "activations": Group((*FLOATS, "i64"), _ACTIVATIONS, [{"x": (3, 4)}]),
    "activation_edges": Group(
        ("f32",), _ACTIVATIONS, [{"x": tensor([*EDGES[:-3], -100.0, 100.0])}]
    ),
    "binary": Group(ALL, _BINARY, [{"x": (3, 4), "y": (4,)}]),
    "binary_edges": Group(
        ("f32",), _BINARY, [{"x": tensor(EDGES)[:, None], "y": tensor(EDGES)}, {"x": (0,), "y": ()}]
    ),
    "promotion": Group(
        SOME,
        "x + y; x * y; x / y; x % y; x < y; torch.where(x > 1, x, y); torch.maximum(x, y)",
        [
            {"x": (3,), "y": tensor(2.5, "f64")},
            {"x": (3,), "y": tensor(3)},
            {"x": (3,), "y": tensor([-3, 2, 5], "i8")},
            {"x": (), "y": tensor([2.5, -1.5], "f16")},
            {"x": (), "y": tensor(3, "i32")},
        ],
    ),
    "with_scalars": Group(
        SOME,
        """
        x + n; x * n; x / n; n - x; x % n; x > n; x == n; torch.floor_divide(x, n); x ** n; n ** x
        x + 300; x * 0.1; x * 100000.0 / 100000.0; x / 100000.0; x < 300; x ** 3; x ** 0.5; x ** 0
        x.clamp(-1, n); x.clamp(0.5, 1.5); x.clamp(2, 1); x.clamp_max(n); torch.where(x > 1, n, x)
        x.masked_fill(x > 1, n); torch.lerp(x, x * 2, n); torch.addcmul(x, x, x, value=n)
        torch.addcdiv(x, x, x); torch.round(x, decimals=1); torch.full_like(x, n); torch.fill(x, n)
        x.to(torch.int32); x.to(torch.bool); x.double(); (x.to(torch.bfloat16) * 3).relu().float()
        """,
        [{"x": (2, 3), "n": 3}, {"x": (2, 3), "n": -2.5}],
    ),
    "large_integers": Group(
        ("i64",),
        """
        x % y; torch.fmod(x, y); torch.floor_divide(x, y); x * y; torch.maximum(x, y); x.sum()
        x ** 3
        x.max(); x.min(); x.argmax(); x.sort()[0]; x.cumsum(0); x.clamp(-5, 5); x.abs(); x >> 60
        x.relu(); x.sign(); x.prod(); x @ y
        """,
        [
            {
                "x": tensor([2**62 + 1, 3 - 2**61, 2**31 + 5, 2**62] * 2),
                "y": tensor([7, 2**33, -3, 1] * 2),
            }
        ],
    ),
    "reductions": Group(
        ("f32", "f16", "f64", "i32", "u8", "bool"),
        _each("x.@()", "sum prod mean max min argmax argmin any all var std median count_nonzero")
        + ";"
        + _each("x.@(-1)", "sum prod mean max min argmax argmin any all amax amin logsumexp nansum")
        + """
        x.sum([0, -1], True); x.sum(1); x.mean(1); x.any(1); x.all(1, True); x.var(0, False)
        x.sum(dtype=torch.float64); torch.std(x, [0, -1], correction=0, keepdim=True)
        torch.var_mean(x, 0); torch.aminmax(x, dim=0); x.argmax(None, True); x.median(-1)[0]
        torch.norm(x, 1, 0); torch.norm(x); torch.linalg.vector_norm(x, 3, -1); torch.linalg.norm(x)
        torch.linalg.vector_norm(x, float("inf")); x.cumsum(-1); x.cumprod(-1); x.logcumsumexp(-1)
        x.nanmean(-1); x.diff(2, -1, x); x.prod(0, True)
        x.cummax(-1); x.cummin(0); torch.sort(x, stable=True, dim=-1, descending=True)
        x.argsort(stable=True); x.topk(1, -1, False)[0]; x.kthvalue(1)[0]; x.softmax(-1)
        x.log_softmax(0, torch.float32); torch._unique2(x, True, True, True)
        """,
        [*_CUBE, {"x": ()}],
    ),
    "reduction_edges": Group(
        ("f32",),
        _each("x.@(-1)", "max min argmax amax logsumexp nansum cummax median softmax cumprod")
        + "; x.max(); x.sort(); x.sort(descending=True); x.topk(2)",
        [{"x": tensor([[1, math.nan, math.inf, 0], [2, -math.inf, 3, 0], [math.nan, 1, 2, 3]])}],
    ),
    "views": Group(
        SOME,
        """
        x.view(4, -1); x.reshape(x.size(1), 8); x.reshape_as(x.transpose(0, 1)); x.flatten()
        x.flatten(1); x.flatten(0, -2); x.unflatten(-1, [2, -1]); x.unsqueeze(-1); x[:1].squeeze(0)
        x[:, :1].squeeze(); x.squeeze(1); x.permute(2, 0, -2); x.transpose(-1, 0); x.mT; x[0].t()
        x.swapaxes(0, 1); x.movedim(0, -1); x[:1].expand(3, 5, -1, 4)
        x[:1].expand_as(x)
        x.repeat(2, 1, 1, 2); x.tile([2]); x[-1]; x[:, 1:]; x[..., -100:100:3]; x[:, 2:1]
        x.narrow(-1, -3, 2); x.diagonal(-1, 2, 0); x.diagonal(1); x.diag_embed(1); x[0].diag()
        x.tril(-1); x.triu(); x.unfold(2, 2, 1); x.flip([0, -1]); x.roll([1, -5], [0, 2]); x.roll(3)
        x.rot90(); torch.atleast_2d(x.flatten()); F.pad(x, [1, 2, 0, 1], value=1.0)
        F.pad(x, [-1, 2])
        F.pad(x, [2, 1], "reflect"); F.pad(x, [-1, 2], "replicate"); F.pad(x, [1, 3], "circular")
        torch._C._nn.reflection_pad1d(x, [1, 1]); x.size(); x.size(-1); x.dim(); x.numel(); len(x)
        x.is_floating_point(); x.is_same_size(x[0]); x.element_size(); x.is_cuda; x.requires_grad
        torch._shape_as_tensor(x); x.to(x.device, x.dtype); torch.ops.aten.copy(x, x[0])
        """,
        _CUBE,
    ),
    "run_time_arguments": Group(
        ("f32", "i64"),
        """
        x[n]; x[:, n:]; x[..., :n]; x[..., ::abs(n)]; x.size(n); x.sum(n); x.sum(1, flag)
        x.unsqueeze(n)
        x.roll(n, 2); x.triu(n); x.diagonal(n); x.narrow(2, n, 1); x.transpose(n, 0)
        x.topk(abs(n))[0]
        torch.cat([x, x], n); x.reshape(shape); x[:1, :1, :1].expand(shape); x.repeat(shape[:1] * 3)
        F.pad(x, [n, 1]); F.pad(x, [n, 1], "reflect"); x.chunk(abs(n) + 1, -1); x.split(abs(n), 1)
        torch.zeros(shape); x.flatten().split(shape + [15]); x.select_scatter(x[:, 0], 1, n)
        x.slice_scatter(x[:, n:2] * 2, 1, n, 2); torch.arange(n, 7, 2); x.unbind(1)[n]
        """,
        [
            {"x": (2, 3, 4), "n": 1, "flag": True, "shape": [4, 2, 3]},
            {"x": (2, 3, 4), "n": -2, "flag": False, "shape": [3, 2, 4]},
        ],
    ),
    "joining": Group(
        SOME,
        """
        torch.cat([x, x.float()], -1); torch.cat([x.new_zeros(0), x], 1); torch.stack([x, x], -2)
        torch.hstack([x, x]); torch.vstack([x, x]); x.unbind(-1); x.chunk(3, -1); x.chunk(2, 1)
        x.split(3, 2); x.split([1, 3], -1); x.tensor_split(3, 2); x.tensor_split([1, -1], 2)
        torch.stack(x.unbind(0), 1); torch.cat(x.split(1, 2)); torch.broadcast_tensors(x, x[0])
        torch._C._nn.pad_sequence([x, x[:1]], True, 1.0)
        torch._C._nn.pad_sequence([x[:1], x], False, 1.0, "left")
        torch._pack_padded_sequence(x, torch.tensor([2, 1]), True)
        torch._pad_packed_sequence(x[0], torch.tensor([2, 1]), True, 1, 3)
        torch.meshgrid([x.flatten(), x.flatten()[:2]], indexing="xy")
        """,
        _CUBE,
    ),
    "indexing": Group(
        SOME,
        """
        x[i]; x[:, i]; x[i, i]; x[:, i, i]; x[i, :, i]; x[i[:, None], i]; x[m]; x[:, m[0]]
        x[m, i[:1]]
        x[x > 1]; x[torch.arange(1, -2, -1)]
        torch.embedding_bag(x[0], k.flatten() % 3, i.abs()[:2] * 3, False, 1)[0]
        torch.embedding_bag(x[0], k[0, 1], torch.tensor([0, 0]), False, 2, False, None, False, 1)[0]
        x.index_select(-1, i.abs()); x.gather(2, k); x.take(i); x.take_along_dim(k[:1, :1], 2)
        x.masked_select(m[..., None]); x.nonzero(); torch.where(x > 1); F.embedding(k, x[0].t())
        F.one_hot(k); F.one_hot(k, 5); torch.isin(x, x[0, 0]); x.repeat_interleave(2, 1)
        x.repeat_interleave(i.abs() + 1, 1); k.flatten().bincount()
        torch.bucketize(x, x[0, 0].sort()[0])
        torch.searchsorted(x.sort()[0], x, right=True); torch.repeat_interleave(i.abs())
        x.index_put([i[:2]], x[0, 0]); x.index_put([i, i], x[0, 0], True)
        x.index_put([m], x[0, 0, 0])
        x.index_put([m], x[0, :1]); x.put(i[:2], x[0, 0, :2]); x.masked_scatter(m[..., None], x)
        x.scatter(2, k, x); x.scatter(-1, k, 1); x.scatter_add(2, k * 0, x); x.index_fill(1, i, 1)
        x.scatter_reduce(2, k * 0, x, "amax", include_self=False); x.scatter_reduce(2, k, x, "mean")
        x.index_add(1, i.abs(), x, alpha=2); x.index_copy(2, k[0, 0], x[..., :2])
        x.select_scatter(x[0], 0, -1); x.slice_scatter(x[..., :2], 2, 1, None, 2)
        x.slice_scatter(x[..., :2], -1, -3, -1); x.slice_scatter(x[..., :0], 2, 3, 1)
        x.diagonal_scatter(x[..., 0], 1, 1, 2)
        """,
        [
            {
                "x": (2, 3, 4),
                "i": tensor(index, "i64"),
                "k": tensor([[[3, 0], [1, 2]], [[0, 1], [2, 3]]]),
                "m": tensor(mask),
            }
            for index, mask in [([0, -1, 1], [[True, False, True]] * 2), ([], [[False] * 3] * 2)]
        ],
    ),
    "creation": Group(
        ("f32", "i32"),
        """
        torch.zeros(n, 2); torch.ones([n], dtype=torch.bool); torch.full([2], n); torch.full([n], r)
        x.new_full([n], 2.5); x.new_ones([]); torch.ones_like(x, dtype=torch.float16)
        torch.eye(n, 2)
        torch.arange(n); torch.arange(0.0, r, 0.3); torch.arange(n, -2, -2, dtype=torch.float32)
        torch.linspace(-1, r, n); torch.tensor(r); torch.tensor([[n, 1], [2, 3]])
        torch.as_tensor(x)
        torch.tensor([True, n > 1]); torch.scalar_tensor(n); torch.hann_window(n)
        torch.empty(n).size()
        torch.hamming_window(n, False); torch.rand(n, 2).floor(); torch.randn_like(x).size()
        torch.randint(3, 4, [n]); torch.bernoulli(torch.ones(n))
        F.dropout(torch.zeros(n), 0.5, True)
        torch.multinomial(torch.eye(3), 1); torch.multinomial(torch.eye(3), 2, True)
        torch.ops.aten.normal_functional(torch.ones(n), r, 0.0); torch.ops.prim.NumToTensor(r)
        """,
        [{"x": (2, 3), "n": n, "r": 1.7} for n in (0, 1, 4)],
    ),
    "products": Group(
        (*FLOATS, "i64", "u8"),
        """
        x @ w.t(); x @ v; v @ v; x[0].mm(w.t()); x.bmm(x.mT); w.mv(v); v.dot(v); torch.outer(v, v)
        F.linear(x, w); F.linear(x[0], w, w[:, 0]); F.linear(v, w, w[:, 0])
        torch.addmm(v, w.t(), w)
        torch.addmm(v, w.t(), w, beta=0, alpha=2); torch.baddbmm(v, x.mT, x, beta=2); w.trace()
        torch.addmv(v, w.t(), w[:, 0]); torch.einsum("bij,kj->bki", [x, w])
        torch.einsum("...j,j", [x, v])
        torch.tensordot(x, w, [[2], [1]]); torch.cross(x, x.flip(0), 1); torch.linalg.det(w[:4])
        F.bilinear(w, w, x.mT @ x, v[:2]); F.cosine_similarity(x, v, -1); F.pairwise_distance(w, v)
        torch._trilinear(w, x.mT @ x, w, [1, 3], [0], [1, 2], [2, 3])
        torch.cdist(x[0], w); F.glu(x); F.prelu(x, v[:3]); F.mse_loss(x, x * 2); F.l1_loss(v, -v)
        F.smooth_l1_loss(x, -x, reduction="none")
        F.binary_cross_entropy_with_logits(x, x.sigmoid())
        F.cross_entropy(w, torch.tensor([0, 3, -100, 1, 1]), v.abs())
        torch.addbmm(v, x.mT, x); torch.inner(x, w); F.huber_loss(x, -x)
        F.kl_div(x, x.abs(), reduction="sum")
        F.binary_cross_entropy(x.sigmoid(), x.abs() / 8); w.t() @ w[:, 0]; v @ w.t()
        F.nll_loss(w, torch.tensor([0, 3, 2, 1, 1]), reduction="sum")
        """,
        [{"x": (2, 3, 4), "w": (5, 4), "v": (4,)}],
    ),
    "convolution": Group(
        FLOATS,
        """
        F.conv2d(x, w); F.conv2d(x, w, w[:, 0, 0, 0], 2, [1, 0], [2, 1])
        F.conv2d(x, w[:, :2], groups=2)
        F.conv1d(x[..., 0], w[..., 0], padding=1); F.conv3d(x.unsqueeze(-1), w.unsqueeze(-1))
        F.conv_transpose2d(x, w, None, 2, 1, 1, 2)
        F.conv2d(x, torch.ones(1, 4, 2, 3).to(x), padding="same")
        """,
        [{"x": shape, "w": (4, 4, 2, 3)} for shape in [(2, 4, 7, 6), (4, 7, 6)]],
    ),
    "pooling": Group(
        FLOATS,
        """
        F.max_pool2d(x, 2); F.max_pool2d(x, 3, 2, 1, 1, True)
        F.max_pool2d(x, 2, 2, 1, ceil_mode=True)
        F.max_pool2d_with_indices(x, [2, 3], 1, 0, 2); F.max_pool1d(x[..., 0], 3)
        F.avg_pool2d(x, 2)
        F.avg_pool2d(x, 3, 2, 1, True); F.avg_pool2d(x, 3, 2, 1, True, False); F.avg_pool3d(x, 2)
        F.avg_pool2d(x, 2, divisor_override=3); F.adaptive_avg_pool2d(x, 1)
        F.adaptive_avg_pool2d(x, [3, 8])
        F.adaptive_avg_pool2d(x, [7, 2]); torch._C._nn.adaptive_max_pool2d(x, [1, 4])[0]
        F.pixel_shuffle(x, 2)
        F.pixel_unshuffle(x[..., :6, :], 2); F.channel_shuffle(x, 2); F.unfold(x, [2, 3], 1, 1, 2)
        F.fold(F.unfold(x, 2), [7, 6], 2); F.avg_pool2d(x, 2, 2, 1, True)
        F.max_pool2d(x, 1, 3, 0, 1, True); F.avg_pool2d(x, [3, 2], 2, 1, True, True, 2)
        F.max_unpool2d(F.max_pool2d(x, 2), F.max_pool2d_with_indices(x, 2)[1], [2, 2])
        """,
        _IMAGES,
    ),
    "resampling": Group(
        FLOATS,
        _each('F.interpolate(x, [5, 11], mode="@")', "nearest nearest-exact bilinear bicubic area")
        + ";"
        + _each('F.interpolate(x, None, 2.0, "@")', "nearest bilinear bicubic")
        + ";"
        + _each('F.interpolate(x, None, 0.7, "@")', "nearest bilinear bicubic")
        + """
        F.interpolate(x, [1, 9], None, "bilinear", True); F.interpolate(x[0], None, 1.1, "linear")
        F.interpolate(x, None, 1.5, "bilinear", recompute_scale_factor=True)
        torch._C._nn.upsample_bilinear2d(x, None, False, [1.5, 0.7])
        torch.ops.aten.__interpolate(x, None, 0.7, "bilinear"); torch.ops.aten.__interpolate(x, 3)
        torch.ops.aten.__interpolate(x, None, [1.3, 2.0], "nearest", None, False)
        torch._C._nn.upsample_nearest2d(x, [9, 4])
        F.interpolate(x, [3, 9], mode="bilinear", antialias=True); F.interpolate(x, None, 1.1)
        F.interpolate(x, None, [0.4, 1.1], "bicubic", antialias=True)
        F.affine_grid(x[:, 0, :2, :3], x.size(), False)
        F.affine_grid(x[:, 0, :3, :4], [2, 1, 3, 1, 2], True)
        F.grid_sample(x, x[..., :2], align_corners=False)
        F.grid_sample(x, x[..., :2], "bilinear", "border", True)
        """,
        _IMAGES[:1],
    ),
    "normalization": Group(
        FLOATS,
        """
        F.batch_norm(x, v, v.abs(), v, v); F.batch_norm(x, None, None, v, None, True)
        torch.native_batch_norm(x, None, None, v, v.abs(), False, 0.1, 0.01)[0]
        torch.ops.aten._native_batch_norm_legit_functional(x, v, v, v, v.abs(), True, 0.1, 0.01)[3:]
        F.group_norm(x, 2, v, v); F.instance_norm(x); F.instance_norm(x, weight=v, bias=v)
        F.layer_norm(x, [4], v, v); F.layer_norm(x, x.shape[1:]); torch.rms_norm(x, [4], v, 0.001)
        torch._weight_norm(x, x.sum(-1, True)[:, :1], 0); F.normalize(x)
        torch._weight_norm(x, x.sum([0, 2], True), -2); torch._weight_norm(x, x.sum([1, 2]), 0)
        torch._weight_norm(v, v[:, None], 0)
        torch.native_layer_norm(x, [4], v, v, 0.01)
        torch.native_batch_norm(x, v, v, None, None, True, 0.1, 0.01)
        torch.native_group_norm(x, v, v, len(x), 4, x[0, 0].numel(), 2, 0.01)
        torch.ops.aten._batch_norm_with_update_functional(x, v, v, v, v.abs(), 0.1, 0.01)
        """,
        [{"x": (3, 4, 4), "v": (4,)}, {"x": (5, 4), "v": (4,)}],
    ),
    "composites": Group(
        ("f32", "i64"),
        """
        torch.atleast_1d([x, v[0]]); torch.atleast_3d([x, v]); torch.atleast_3d(v[0])
        torch.dstack([x, x]); torch.column_stack([x, x[:, 0]]); torch.hsplit(x, 2)
        torch.vsplit(x, [1]); torch.block_diag(x, v, x); torch.cartesian_prod(v, v[:2])
        torch.diagflat(x, -1); torch.kron(x, v); torch.addr(x, x[:, 0], v, beta=2, alpha=3)
        torch.linalg.vecdot(x, v); torch.linalg.multi_dot([x, x.t(), x, v]); torch.vdot(v, v)
        torch.pdist(x); x.sum_to_size([1, 4]); x.msort(); torch.nonzero_static(x > 0, size=9)
        x.renorm(2, 0, 1.5); torch.ops.aten.embedding_renorm(x, i[i < len(x)], 1.0, 2.0)
        torch.trapezoid(x, v); torch.cumulative_trapezoid(x, dx=2); torch._softmax(x, 1, False)
        torch.ops.aten._safe_softmax(x.relu().log(), 0)
        x.float_power(2); torch.ldexp(x, v.long()); torch.logaddexp2(x, v); x.angle(); x.isreal()
        torch.tril_indices(len(x), 4, 1); torch.isin(x, 3); x.tensor_split(i, 1)
        x.tensor_split(i[1], 1); torch.cross(x, x.flip(1)); torch.linalg.matrix_norm(x, 1)
        torch.linalg.norm(x, float("-inf")); x.index_reduce(1, i, x[:, :2], "amax"); x.H
        torch.special.xlog1py(x, v.abs()); torch.special.entr(x); torch.special.ndtr(x)
        torch.special.i0e(x * 20); x.i0(); x.topk(0)
        torch.searchsorted(v, x, sorter=v.argsort())
        torch.ops.aten.unique_dim(x.sign(), 0, True, True, True)
        torch._embedding_bag(x, i % 2, i[:1] * 0)[0]
        torch.ops.aten.unique_consecutive(x > 0, True, True)
        """,
        [{"x": shape, "v": (4,), "i": tensor([1, 3])} for shape in [(3, 4), (0, 4)]],
    ),
    "order_statistics": Group(
        ("f32",),
        """
        x.nanmedian(); x.nanmedian(1)[0]; x.quantile(0.3, 1); x.nanquantile(q, 0, True)
        x.nanquantile(q, interpolation="nearest"); x.quantile(q, 1, interpolation="midpoint")
        torch._C._nn.adaptive_max_pool2d(x[None], [2, 3]); torch.adaptive_max_pool1d(x, 1)
        """,
        [
            {"x": tensor([[1, math.nan, 4, math.nan], [2, 2, 0, 2], [7, 5, 5, 3]]), "q": q}
            for q in (tensor([0, 0.45, 1]), tensor(0.7))
        ],
    ),
    "ranges_and_windows": Group(
        ("f32",),
        """
        torch.arange(r, n + 2.5, 1.5, dtype=torch.int64); torch.logspace(-1, r, n, 2.0)
        torch.arange(r, n + 2.5, 1.5, dtype=torch.int32); torch.blackman_window(n)
        torch.logspace(r, 3.5, n, dtype=torch.int64); torch.bartlett_window(n, False)
        torch.kaiser_window(n, True, 20.0); torch.empty_strided([n, 2], [1, n]).size()
        torch.empty_permuted([n, 2], [1, 0]).fill_(2)
        torch.fft.fftfreq(n, r); torch.fft.rfftfreq(n + 1)
        """,
        [{"n": n, "r": 1.7} for n in (1, 6)],
    ),
    "distributions": Group(
        ("f32", "f64"),
        """
        torch.randint_like(x, 2, 3); torch.randperm(len(x)).sort()[0]; torch.normal(x, x * 0)
        torch.ops.aten.uniform(x, 2.0, 2.5).floor(); torch.ops.aten.log_normal(x, 1.0, 1e-9)
        torch.ops.aten.exponential(x, 1e9); torch.ops.aten.geometric(x, 1 - 1e-12)
        torch.ops.aten.cauchy(x, 2.0, 1e-12); torch.poisson(x * 0)
        torch.native_dropout(x, 1.0, True); torch.feature_dropout(x, 1.0, True)
        """,
        [{"x": (5, 2)}],
    ),
    "inverses": Group(
        ("f32", "f64"),
        """
        torch.linalg.inv(a); torch.linalg.inv_ex(a); torch.linalg.inv_ex(a * 0)[1]; a.logdet()
        torch.linalg.solve(a, a[..., :2]); torch.linalg.solve_ex(a, a, left=False); a.slogdet()
        torch.linalg.solve(a, a.sum(-1)); (a * 0).slogdet(); a.matrix_power(-3); a.matrix_power(0)
        torch._linalg_det(a)[0]; torch._linalg_slogdet(a)[1]; torch._linalg_solve_ex(a, a)[0]
        torch._linalg_solve_ex(a, a)[3]
        """,
        [{"a": a} for a in [(2, 3, 3), (0, 2, 2), tensor([[0.0, 2.0], [3.0, 0.0]])]],
    ),
    "losses": Group(
        ("f32", "f64"),
        """
        F.cross_entropy(x, y.softmax(1), y[0].abs(), label_smoothing=0.2)
        F.cross_entropy(x, k, y[0].abs(), label_smoothing=0.2); F.soft_margin_loss(x, y.sign())
        F.margin_ranking_loss(x, x.flip(0), y.sign(), 0.5); F.hinge_embedding_loss(x, y.sign())
        F.cosine_embedding_loss(x, y, y[:, 0].sign(), reduction="none")
        F.triplet_margin_loss(x, y, -x, swap=True); F.poisson_nll_loss(x, y.abs(), full=True)
        """,
        [{"x": (3, 4), "y": (3, 4), "k": tensor([3, -100, 0])}],
    ),
    "fake_quantization": Group(
        ("f32", "f64"),
        """
        torch.fake_quantize_per_tensor_affine(x, 0.013, 128, 0, 255)
        torch.fake_quantize_per_tensor_affine(x, s[:1], z[:1], -7, 7)
        torch.fake_quantize_per_tensor_affine(x, 0.0013, 5, -999, 999)
        torch.fake_quantize_per_channel_affine(x, s, z, 0, -127, 127)
        torch.fake_quantize_per_channel_affine(x, s, z + 0.25, 0, 0, 15)
        """,
        [{"x": (2, 3, 4), "s": tensor([0.11, 0.017]), "z": tensor([0, 3], "i32")}],
    ),
    "complex": Group(
        ("f32", "f64"),
        _each(
            "torch.view_as_real((@).resolve_conj())",
            """Z*Z.flip(0) Z/(Z+1) x/Z Z/2 (1j*x).exp() (x-Z) Z.conj() (Z@Z.t()) Z[:,1:].sum(0)
            torch.polar(x,y) torch.cat([Z,x]) F.pad(Z,[1,0],value=2.0) torch.where(x>0,Z,y)
            x.to(torch.complex128) torch.view_as_complex(torch.stack([x,y],-1)) Z.split(3,1)[1]
            torch.einsum("ij,kj->ik",[Z,Z]) Z.new_full([2],3) 2/Z Z**2 Z**0.5
            Z.sqrt() Z.log() Z.sgn() Z.mH torch.ones_like(Z)""",
        ).replace("Z", "torch.complex(x, y)")
        + ";"
        + _each(
            "torch.complex(x, y).@",
            "abs() angle() real imag size() is_complex() float() to(torch.bool) element_size()",
        ),
        [{"x": (3, 4), "y": (3, 4)}],
    ),
    "fourier": Group(
        ("f32", "f64"),
        _each("torch.view_as_real(torch.fft.@(x).resolve_conj())", "fft ifft2 rfftn ihfft")
        + """
        torch.fft.irfft(torch.fft.fft(x, n, 0), n + 2, norm="ortho"); torch.fft.hfft2(x, [3, n])
        torch.fft.rfft(x, 6).angle(); torch.fft.fftshift(x); torch.fft.ifftshift(x, [1])
        torch._fft_c2r(torch._fft_r2c(x, [0, 1], 1, True), [1], 2, x.size(1))
        torch.stft(x, n, 2, window=x[0, :n], return_complex=True).abs()
        torch.stft(x[0], 8, None, 5, center=False, normalized=True, return_complex=False)
        torch.istft(torch.stft(x, 8, 2, return_complex=True) * 1j, 8, 2, 7, x[0, :7].abs() + 1)
        torch.istft(torch.stft(x, n, 2, return_complex=True), n, 2, length=20)
        """,
        [{"x": (2, 16), "n": 6}, {"x": (3, 13), "n": 5}],
    ),
    "strides": Group(
        ("f32", "i64"),
        """
        x.stride(); (x * 2).stride(-2); x.storage_offset(); x.is_contiguous()
        x.as_strided([2, 3, 2], [x.stride(0), 1, 0], 1); x.mT.contiguous().as_strided([3], [2], 1)
        x[1:].contiguous().as_strided([2], [3]); x.as_strided_scatter(x[0, 0, :2], [2], [5], 2)
        torch.cat([x.mT, x.mT]).as_strided([3], [5], 1); (x * 2).add_(1).as_strided([2], [3])
        x[1].as_strided([2], [5]); x[1:].clone().stride(); x.permute(2, 1, 0).sum(1).stride()
        x.permute(2, 0, 1).float().mean([2], True).as_strided([4, 2], [2, 1])
        torch._softmax(x.mT.float(), 1, False).stride()
        torch._log_softmax(x.mT * 1.0, 0, False).stride()
        torch.ops.aten.resize(x, [2, 5]); (x * 2).resize_([x.size(2), 7]).flatten()[:24]
        """,
        [{"x": (2, 3, 4)}],
    ),
    "attention": Group(
        FLOATS,
        _each(
            "F.scaled_dot_product_attention(q, k, k * 2, @)",
            "None m m.to(q) is_causal=True scale=0.2",
        )
        + "; F.scaled_dot_product_attention(q.repeat(1, 2, 1, 1), k, k, enable_gqa=True)",
        [{"q": (2, 2, 3, 4), "k": (2, 2, 5, 4), "m": torch.ones(3, 5).tril(-1).bool()}],
    ),
    "cells": Group(
        ("f32", "f64"),
        """
        torch.lstm_cell(x, [h, -h], w, w[:, :2], b, b)
        torch.gru_cell(x, h, w[:6], w[:6, 1:], b[:6], b[2:])
        torch.rnn_tanh_cell(x, h, w[:2], w[:2, 1:])
        torch.rnn_relu_cell(x, h, w[:2], w[:2, 1:], b[:2])
        """,
        [{"x": (4, 3), "h": (4, 2), "w": (8, 3), "b": (8,)}],
    ),
    "numbers": Group(
        ("f32",),
        """
        a + b; a - b; a * b; a / b; a // b; a % b; a ** 2; -a; abs(a); min(a, b); max(a, b); a < b
        a >= b; a == b; a != b; int(a); float(a); bool(a); not a > 0; (a > 0) ^ (b > 0)
        divmod(a, b)
        math.floor(a); math.ceil(a); round(a); math.sqrt(abs(a)); math.log(abs(b), 2); math.exp(a)
        math.atan(a) > 0.5; math.sinh(a) > 2; math.cosh(a) > 2; math.tan(a) > 1
        math.asin(math.sin(a)) > 0.1; math.acos(math.sin(a)) > 1
        math.log10(abs(b)); math.isnan(float(a)); int(a) & 6; int(a) << 2; int(a) >> 1; int(x[0])
        float(x.sum()); x[0].item() * 2; [i for i in range(int(a), 9, 3)]; 7 // 2 + 2 ** -1
        [i for i in range(5, -4, int(b))]
        len("ab" + "{}c".format(x.dim()).upper()); len("{}-{}".format(x.dim(), "a"))
        len(str(x.dim())); str(x.dim()).startswith("1")
        """,
        [
            {"a": a, "b": b, "x": (2,)}
            for a, b in [(7, 2), (-7, 2), (7, -2), (-6, -3), (-2.5, 2), (1.0, 0.1), (3, -1.5)]
        ],
    ),
    "lists": Group(
        ("f32",),
        """
        len(v); v[n]; v[1:n]; v[::-1]; v[n::-2]; v[-9::-1]; v + [n]; [n] + v + v; v * 2; n * [1]
        n in v; v.count(n); v.index(3); sum(v); any(v); all(v); sorted(v); sorted([n, 0]); min(v)
        max([n, 0]); v == [3, 1, 2]; v != v[:2]; list(v); [4, 5, 6][n]; torch.tensor(v); len(xs)
        xs[n]; xs[1:]; xs[:n]; xs[::-1]; xs + xs; [xs[0]] + xs; xs * 2; torch.cat(xs)
        [v, v[1:]][n % 2]
        [xs, xs[1:]][n % 2]; (xs[0], xs[1])[n % 2]; [x * n for x in xs]; {"a": n, "b": 2}["a"]
        list({"a": n}.values()); len(dict([("a", n)][: len(xs[0].shape)]).copy()); "a" in {"a": n}
        {1: n}.get(2, 5)
        xs[0] is None; v is not None
        """,
        [
            {"v": [3, 1, 2], "n": n, "xs": [torch.ones(2), torch.zeros(1), torch.arange(3.0)]}
            for n in (2, -1, 0)
        ],
    ),
}
