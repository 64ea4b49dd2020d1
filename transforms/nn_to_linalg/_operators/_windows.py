"""How the kernel of a convolution or a pool moves over an image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType, i64
from xdsl.ir.affine import AffineExpr

from .._refusals import CannotLower
from .._sizes import Size, ceil_divide, larger
from .._structured import LinalgBuilder
from .._tensors import TensorValue

Ints = Sequence[int]


class WindowAxis(NamedTuple):
    """One axis."""

    size: Size
    kernel: int
    stride: int
    dilation: int
    before: Size
    after: Size

    @property
    def reach(self) -> int:
        """The length that the dilated kernel covers."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def slack(self) -> Size:
        """How far the kernel can move."""
        return self.size + (self.before + self.after - self.reach)

    def padded_by(self, total: Size, is_upper: bool) -> "WindowAxis":
        """With the padding shared out. The odd one goes to the upper end, or the lower."""
        less = total // 2
        before, after = (less, total - less) if is_upper else (total - less, less)
        return self._replace(before=before, after=after)


def stated_windows(
    image: Sequence[Size], kernel: Sequence[Size], strides: Ints, dilations: Ints, pads: Ints
) -> list[WindowAxis]:
    count, static = len(image), [size for size in kernel if isinstance(size, int)]
    if len(static) != len(kernel):
        raise CannotLower("the size of its kernel is known only at run time")
    strides, dilations = strides or [1] * count, dilations or [1] * count
    pads = pads or [0] * 2 * count
    if not count or {len(kernel), len(strides), len(dilations), len(pads) / 2} != {count}:
        raise CannotLower("its attributes do not fit the rank of its input")
    if min(*static, *strides, *dilations) < 1 or min(pads) < 0:
        raise CannotLower("a stride, a dilation, a pad or its kernel is too small")
    return list(map(WindowAxis, image, static, strides, dilations, pads[:count], pads[count:]))


def is_same_padding(windows: Sequence[WindowAxis], auto_pad: str) -> bool:
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise CannotLower(f"there is no padding {auto_pad!r}")
    if auto_pad != "NOTSET" and any((w.before, w.after) != (0, 0) for w in windows):
        raise CannotLower("it has both pads and auto_pad")
    return auto_pad.startswith("SAME")


def auto_padded(windows: Sequence[WindowAxis], auto_pad: str) -> list[WindowAxis]:
    def padded(w: WindowAxis) -> WindowAxis:
        last_start = (ceil_divide(w.size, w.stride) - 1) * w.stride
        total = w.reach - 1 if w.stride == 1 else larger(last_start + w.reach - w.size, 0)
        return w.padded_by(total, auto_pad == "SAME_UPPER")

    return list(map(padded, windows)) if is_same_padding(windows, auto_pad) else list(windows)


def trimmed(
    b: LinalgBuilder, x: TensorValue, windows: Sequence[WindowAxis], counts: Sequence[Size]
) -> TensorValue:
    """MLIR drops a loop of one turn, and then rejects an image that is longer than the kernel."""
    for axis, (w, count) in enumerate(zip(windows, counts), 2):
        x = b.slice(x, axis, 0, w.reach) if count == 1 else x
    return x


def places(
    windows: Sequence[WindowAxis], outputs: Sequence[AffineExpr], offsets: Sequence[AffineExpr]
) -> list[AffineExpr]:
    """Where in the padded image the loops over the output and over the kernel are."""
    return [at * w.stride + by * w.dilation for w, at, by in zip(windows, outputs, offsets)]


def steps(windows: Sequence[WindowAxis]) -> dict[str, Any]:
    """The attributes of a named op."""
    vector = TensorType(i64, [len(windows)])
    return {
        "strides": DenseIntOrFPElementsAttr.from_list(vector, [w.stride for w in windows]),
        "dilations": DenseIntOrFPElementsAttr.from_list(vector, [w.dilation for w in windows]),
    }
