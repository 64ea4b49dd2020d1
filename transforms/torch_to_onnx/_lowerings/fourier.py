"""Fourier transforms and spectrograms."""

from collections.abc import Sequence
from typing import Any

from ....analysis.facts.torch.promotion import COMPLEX_OF
from .._arithmetic import Int, Number, choose, equal, is_nonnegative, larger
from .._builder import Builder
from .._lowering_table import lowers
from .._symbolic import Complex
from .._tensor import Tensor
from .complex_numbers import pairs
from .elementwise import mul
from .joining import stack
from .promotion import as_float, dtype_of
from .scattering import index_add
from .sizes import (
    along,
    axis,
    count_up,
    cut,
    expand_like,
    flat,
    full,
    per_axis,
    pick,
    size,
    sizes,
    swap,
    where,
)
from .views import flatten, pad, roll, windows

Signal = Tensor | Complex
_UNSCALED, _BY_ROOT, _BY_LENGTH = range(3)
"""PyTorch's codes for what a transform is divided by."""


def _parts(x: Signal) -> list[Tensor]:
    parts = [x.real, x.imag] if isinstance(x, Complex) else [as_float(x)]
    if parts[0].dtype not in COMPLEX_OF:
        parts[0].builder.refuse(f"tensors of dtype {parts[0].dtype} are not transformed")
    return parts


def _resized(x: Tensor, dim: int, length: Int) -> Tensor:
    """`x` cut, or padded with zeros, at the end of an axis."""
    missing = larger(length - size(x, dim), 0)
    x = pad(x.builder, x, [*[0, 0] * (x.ndim - 1 - axis(x, dim)), 0, missing])
    return x if isinstance(length, int) and size(x, dim) == length else cut(x, dim, 0, length)


def _dft(g: Builder, parts: list[Tensor], dim: int, inverse: bool, scaling: int) -> list[Tensor]:
    """Both parts of the transform along one axis."""
    x = parts[0]
    dim, n = axis(x, dim), size(x, dim)
    # onnxruntime loses three digits of float32 at other lengths than powers of two, and scales its
    # inverse in float32. So that is a forward transform between two conjugations.
    dtype = x.dtype if isinstance(n, int) and n.bit_count() == 1 else "f64"
    given = stack(g, [x, -parts[1]] if inverse and parts[1:] else parts, -1)
    found = g.op("DFT", given.to(dtype), None, g.tensor(dim)).shaped((*x.dims, 2))
    if scaling != _UNSCALED:
        found = found / (g.op("Sqrt", g.tensor(n, dtype)) if scaling == _BY_ROOT else n)
    real, imag = (pick(found.to(x.dtype), -1, index) for index in (0, 1))
    imag = -imag if inverse else imag
    if len(parts) == 1:  # Rounding errors in what is exactly zero would turn a phase of pi around.
        imag = where(along(g.op("Mod", count_up(g, n) * 2, n).equals(0), x, dim), 0, imag)
    return [real, imag]


def _mirrored(g: Builder, parts: list[Tensor], dim: int, length: Int) -> list[Tensor]:
    """The whole spectrum of a real signal, from its first half."""
    places = count_up(g, length)
    sources = g.op("Min", places, length - places)
    real, *imag = (pick(_resized(x, dim, length // 2 + 1), dim, sources) for x in parts)
    signs = g.op("Sign", length - places * 2) * (places > 0).to("i64")
    return [real, *(x * along(signs.to(x.dtype), x, dim) for x in imag)]


def _transform(
    g: Builder,
    x: Signal,
    dims: Sequence[int],
    lengths: Sequence[Int | None],
    half: str,
    inverse: bool,
    scaling: int,
) -> Signal:
    """`half` says whether the "input" or the "result" is half a spectrum, along the last axis."""
    parts, steps = _parts(x), list(zip(dims, lengths, strict=True))
    if not steps:
        g.refuse("there is no axis to transform")
    for index in range(len(steps))[:: 1 if half == "input" else -1]:
        (dim, length), is_last = steps[index], index == len(steps) - 1
        if is_last and half == "input":
            length = 2 * (size(parts[0], dim) - 1) if length is None else length
            return _dft(g, _mirrored(g, parts, dim, length), dim, inverse, scaling)[0]
        parts = parts if length is None else [_resized(part, dim, length) for part in parts]
        parts = _dft(g, parts, dim, inverse, scaling)
        if is_last and half == "result":
            parts = [cut(part, dim, 0, size(part, dim) // 2 + 1) for part in parts]
    return Complex(*parts)


def _scaling(g: Builder, norm: str | None, inverse: bool) -> int:
    if norm not in (None, "backward", "forward", "ortho"):
        g.refuse(f"there is no normalization {norm!r}")
    if norm == "ortho":
        return _BY_ROOT
    return _UNSCALED if inverse == (norm == "forward") else _BY_LENGTH


def fft(
    g: Builder, x: Signal, n: Int | None, dim: int, norm: str | None, half: str, inverse: bool
) -> Signal:
    return _transform(g, x, [dim], [n], half, inverse, _scaling(g, norm, inverse))


def fftn(
    g: Builder,
    x: Signal,
    s: list[Int] | None,
    dim: list[int] | int | None,
    norm: str | None,
    half: str,
    inverse: bool,
) -> Signal:
    real = _parts(x)[0]
    dims = range(-(real.ndim if s is None else len(s)), 0) if dim is None else per_axis(dim, 1)
    lengths: list[Int | None] = [None] * len(dims)
    for index, n in enumerate(s or ()):  # A length of -1 stands for the default.
        own = size(real, dims[index])
        default = 2 * (own - 1) if half == "input" and index == len(dims) - 1 else own
        lengths[index] = n if is_nonnegative(n) else choose(equal(n, -1), default, n)
    return _transform(g, x, dims, lengths, half, inverse, _scaling(g, norm, inverse))


for _name, _half in {
    "fft": "",
    "ifft": "",
    "rfft": "result",
    "irfft": "input",
    "hfft": "input",
    "ihfft": "result",
}.items():
    lowers(f"fft_{_name}", half=_half, inverse=_name[0] == "i")(fft)
    lowers(f"fft_{_name}2 fft_{_name}n", half=_half, inverse=_name[0] == "i")(fftn)


@lowers("_fft_c2c _fft_r2c")
@lowers("_fft_c2r", forward=False)
def core_fft(
    g: Builder,
    x: Signal,
    dim: list[int],
    normalization: int,
    forward: bool = True,
    onesided: bool = False,
    last_dim_size: Int | None = None,
) -> Signal:
    half = "input" if last_dim_size is not None else "result" if onesided else ""
    lengths = [*[None] * (len(dim) - 1), last_dim_size]
    return _transform(g, x, dim, lengths, half, not forward, normalization)


@lowers("fft_fftshift", extra=0)
@lowers("fft_ifftshift", extra=1)
def shifted(g: Builder, x: Tensor, dim: list[int] | int | None, extra: int) -> Tensor:
    dims = list(range(x.ndim)) if dim is None else per_axis(dim, 1)
    return roll(g, x, [(size(x, each) + extra) // 2 for each in dims], dims)


@lowers("fft_fftfreq", is_half=False)
@lowers("fft_rfftfreq", is_half=True)
def frequencies(g: Builder, n: Int, d: Number, dtype: int | None, is_half: bool) -> Tensor:
    places = count_up(g, n // 2 + 1 if is_half else n)
    places = places if is_half else where(places < (n + 1) // 2, places, places - n)
    return (places.to("f64") / (n * d)).to(dtype_of(dtype, "f32"))


def _window(g: Builder, window: Tensor | None, used: Int | None, width: Int, dtype: str) -> Tensor:
    """The window in the middle of a frame."""
    used = width if used is None else used
    window = full(g, [used], 1, dtype) if window is None else window
    return pad(g, window, [(width - used) // 2, (width - used + 1) // 2])


@lowers("stft")
def stft(
    g: Builder,
    x: Signal,
    n_fft: Int,
    hop_length: Int | None,
    win_length: Int | None,
    window: Tensor | None,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    center: bool = False,
    pad_mode: str = "reflect",
) -> Signal:
    hop, parts = n_fft // 4 if hop_length is None else hop_length, _parts(x)
    weights = _window(g, window, win_length, n_fft, parts[0].dtype)
    parts = [pad(g, part, [n_fft // 2] * 2, pad_mode) if center else part for part in parts]
    places = windows(g, (size(parts[0], -1) - n_fft) // hop + 1, hop, n_fft)
    frames = [mul(g, pick(part, -1, places), weights) for part in parts]
    found = _dft(g, frames, -1, False, _BY_ROOT if normalized else _UNSCALED)
    if isinstance(x, Tensor) if onesided is None else onesided:
        found = [cut(part, -1, 0, n_fft // 2 + 1) for part in found]
    result = Complex(*(swap(part, -1, -2) for part in found))
    return pairs(g, result) if return_complex is False else result


@lowers("istft")
def istft(
    g: Builder,
    x: Complex,
    n_fft: Int,
    hop_length: Int | None,
    win_length: Int | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: Any,
    length: Int | None,
    return_complex: bool,
) -> Signal:
    """A real result needs only the first half of each spectrum, whether or not there is more."""
    hop = n_fft // 4 if hop_length is None else hop_length
    parts = [swap(part, -1, -2) for part in _parts(x)]
    weights, count = _window(g, window, win_length, n_fft, parts[0].dtype), size(parts[0], -2)
    parts = parts if return_complex else _mirrored(g, parts, -1, n_fft)
    frames = _dft(g, parts, -1, True, _BY_ROOT if normalized else _BY_LENGTH)
    places, total = windows(g, count, hop, n_fft), n_fft + hop * (count - 1)
    start = n_fft // 2 if center else 0

    def overlapped(frames: Tensor) -> Tensor:
        silence = full(g, [*sizes(frames, 0, -2), total], 0, frames.dtype)
        added = index_add(g, silence, -1, flat(places), flatten(g, frames, -2, -1), 1)
        return cut(added, -1, start, total - start if length is None else start + length)

    envelope = overlapped(expand_like(weights * weights, places))
    found = [overlapped(mul(g, part, weights)) for part in frames[: 1 + return_complex]]
    found = [part / envelope.to(part.dtype) for part in found]
    found = found if length is None else [_resized(part, -1, length) for part in found]
    return Complex(*found) if return_complex else found[0]
