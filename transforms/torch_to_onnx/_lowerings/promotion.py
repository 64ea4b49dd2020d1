"""The dtype in which PyTorch combines operands, and the casts to it."""

from typing import Any

from ....analysis.facts.torch.promotion import REAL, result_type, to_float
from ....dialects.core.dtypes import BY_TORCH_CODE, HALVES
from .._arithmetic import Scalar
from .._builder import Builder
from .._tensor import Refusal, Tensor, UnknownRank


def dtype_of(code: int | None, default: str) -> str:
    if code is None:
        return default
    if code not in BY_TORCH_CODE or BY_TORCH_CODE[code].name not in REAL:
        raise Refusal(f"the dtype with code {code} is not supported")
    return BY_TORCH_CODE[code].name


def common_dtype(*operands: Any) -> str:
    dtype = result_type(operands)
    if dtype is None:
        raise UnknownRank
    return dtype


def promoted(g: Builder, *operands: Any, floating: bool = False) -> list[Tensor]:
    """The operands as tensors of the dtype in which PyTorch combines them.

    For half precision it keeps a scalar operand in float32, and rounds only the result.
    """
    dtype = common_dtype(*operands)
    dtype = (to_float(dtype) or dtype) if floating else dtype
    if dtype in HALVES and not all(_is_exact_in(operand, dtype) for operand in operands):
        dtype = "f32"
    return [g.tensor(operand, dtype) for operand in operands]


def _is_exact_in(operand: Any, dtype: str) -> bool:
    if isinstance(operand, Tensor):
        return operand.dtype == dtype or operand.rank != 0
    return not isinstance(operand, Scalar) and abs(operand) <= 16 and operand * 16 % 1 == 0


def precise(x: Tensor) -> Tensor:
    """`x` in a dtype that is fit for a computation of several steps."""
    return x if x.dtype in ("f32", "f64") else x.to("f32")


def as_float(x: Tensor) -> Tensor:
    return x if x.is_float else x.to("f32")
