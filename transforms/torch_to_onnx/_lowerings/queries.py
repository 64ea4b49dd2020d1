"""Questions about a tensor, and about PyTorch's own state."""

from typing import Any

from ....dialects.core.dtypes import DTYPES
from ....dialects.nn import InitializerOp
from ....dialects.schemas.kinds import PLAIN_ANSWERS
from .._arithmetic import Int, Scalar
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import Complex, Ints, Vector
from .._tensor import Tensor
from . import sizes as shaping
from .containers import equals
from .lists import item_at

_DEVICE = "cpu"


@lowers("size sym_size")
def size(g: Builder, x: Tensor, dim: Int | None = None) -> Any:
    if isinstance(dim, int):
        return shaping.size(x, dim)
    sizes: Ints = shaping.sizes(x) if x.rank is not None else Vector(g.op("Shape", x), int)
    return sizes if dim is None else item_at(g, sizes, dim)


@lowers("dim")
def rank(g: Builder, x: Tensor) -> Int:
    return Scalar(g.op("Size", g.op("Shape", x)), int, True) if x.rank is None else x.rank


@lowers("numel sym_numel")
def numel(g: Builder, x: Tensor) -> Int:
    return shaping.numel(x)


@lowers("len")
def length(g: Builder, x: Tensor) -> Int:
    return shaping.size(x, 0)


@lowers("is_same_size")
def is_same_size(g: Builder, x: Tensor, other: Tensor) -> Any:
    return equals(g, size(g, x), size(g, other))


@lowers("_shape_as_tensor")
def shape_as_tensor(g: Builder, x: Tensor) -> Tensor:
    return shaping.shape_vector(x)


@lowers("prim::dtype")
def dtype(g: Builder, x: Tensor | Complex) -> int | None:
    return DTYPES[x.dtype or ""].torch_code


@lowers("element_size")
def element_size(g: Builder, x: Tensor | Complex) -> int:
    return DTYPES[x.dtype or ""].bits // 8


@lowers("is_floating_point")
def is_floating_point(g: Builder, x: Tensor | Complex) -> bool:
    return isinstance(x, Tensor) and x.is_float


@lowers("is_complex")
def is_complex(g: Builder, x: Tensor | Complex) -> bool:
    return isinstance(x, Complex)


@lowers("prim::requires_grad")
def requires_grad(g: Builder, x: Tensor) -> bool:
    """True for float weights. That keeps PyTorch's attention layers off their fused paths."""
    return x.is_float and isinstance(x.value.owner, InitializerOp)


@lowers("prim::device device prim::type", answer=_DEVICE)
@lowers("prim::layout", answer=0)
@lowers("prim::is_quantized", answer=False)
@lowers(" ".join(kind for kind, answer in PLAIN_ANSWERS.items() if answer), answer=True)
@lowers(" ".join(kind for kind, answer in PLAIN_ANSWERS.items() if not answer), answer=False)
def plain_answer(g: Builder, subject: Any = None, *, answer: Any) -> Any:
    return answer


@lowers("_nested_tensor_from_mask_left_aligned")
def could_be_nested(g: Builder, x: Tensor, mask: Tensor) -> bool:
    """Always false. That keeps a transformer encoder off its path for nested tensors."""
    return False
