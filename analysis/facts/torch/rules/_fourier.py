"""Rules for Fourier transforms, and for the operators between real and complex tensors."""

from typing import Any

from ... import sizes
from ..arguments import (
    Call,
    Dim,
    Shape,
    Undecided,
    broadcast,
    dim_of,
    is_list,
    items_of,
    known,
    shape_of,
    size,
    size_along,
    with_size,
)
from ..promotion import COMPLEX_OF, PART_OF
from ._registry import always, floating, like, rule, same, stated, unchanged


def _part(call: Call) -> str | None:
    return PART_OF.get(same(call) or "") or floating(call)


def _complex(call: Call) -> str | None:
    return COMPLEX_OF.get(_part(call) or "")


rule("complex polar", _complex)(lambda call: broadcast(call.shape, shape_of(call[1])))
rule("view_as_complex view_as_complex_copy", _complex)(lambda call: call.shape[:-1])
rule("view_as_real view_as_real_copy", _part)(lambda call: (*call.shape, 2))
rule("imag", _part)(unchanged)
rule("fft_fftshift fft_ifftshift")(unchanged)
rule("_fft_c2c")(unchanged)


def _length(value: Any) -> Dim:
    """For an argument that may also be negative."""
    return size(value) if sizes.is_at_most(0, size(value)) else None


def _bins(length: Dim) -> Dim:
    """The length of half a spectrum."""
    return sizes.add(sizes.floor_divide(length, 2), 1)


rule("fft_fftfreq", stated(always("f32")))(lambda call: (size(call[0]),))
rule("fft_rfftfreq", stated(always("f32")))(lambda call: (_bins(_length(call[0])),))


def _axes(call: Call) -> list[tuple[int, Any]]:
    """The axes that are transformed, each with the length that is asked for or None."""
    if "n" in call.schema.position:
        return [(known(call["dim"]), call["n"])]
    lengths, dims = call["s"], call["dim"]
    if dims is None:
        dims = list(range(-len(call.shape if lengths is None else items_of(lengths)), 0))
    dims = list(map(known, dims if is_list(dims) else [dims]))
    return list(zip(dims, [None] * len(dims) if lengths is None else items_of(lengths)))


def _transformed(call: Call) -> Shape:
    shape, axes = call.shape, _axes(call)
    for dim, length in axes:
        if length is not None and dim_of(length) != -1:
            shape = with_size(shape, dim, _length(length))
    return shape


rule("fft_fft fft_ifft fft_fft2 fft_ifft2 fft_fftn fft_ifftn", _complex)(_transformed)


@rule("fft_rfft fft_ihfft fft_rfft2 fft_ihfft2 fft_rfftn fft_ihfftn", _complex)
def halved(call: Call) -> Shape:
    shape, (dim, _) = _transformed(call), _axes(call)[-1]
    return with_size(shape, dim, _bins(size_along(shape, dim)))


@rule("fft_irfft fft_hfft fft_irfft2 fft_hfft2 fft_irfftn fft_hfftn", _part)
def doubled(call: Call) -> Shape:
    shape, (dim, length) = _transformed(call), _axes(call)[-1]
    if length is not None and dim_of(length) != -1:
        return shape
    return with_size(shape, dim, sizes.multiply(sizes.subtract(size_along(shape, dim), 1), 2))


@rule("_fft_r2c", _complex)
def core_halved(call: Call) -> Shape:
    return halved(call) if known(call["onesided"]) else call.shape


rule("_fft_c2r", _part)(lambda c: with_size(c.shape, _axes(c)[-1][0], size(c["last_dim_size"])))


def _hop(call: Call) -> Dim:
    hop = call["hop_length"]
    return sizes.floor_divide(size(call["n_fft"]), 4) if hop is None else size(hop)


def _margins(call: Call) -> Dim:
    half = sizes.floor_divide(size(call["n_fft"]), 2)
    return sizes.multiply(half, 2) if known(call.get("center", False)) else 0


def _gives_complex(call: Call) -> bool:
    """Without the argument, `stft` takes only complex operands."""
    return call["return_complex"] is None or bool(known(call["return_complex"]))


def _spectral_dtype(call: Call) -> str | None:
    if call["window"] is not None and like("window")(call) not in (same(call), _part(call)):
        return None
    return _complex(call) if _gives_complex(call) else _part(call)


@rule("stft", _spectral_dtype)
def spectrogram(call: Call) -> Shape:
    (*batch, length), width, onesided = call.shape, size(call["n_fft"]), call["onesided"]
    if call["align_to_window"] is not None:
        raise Undecided
    dtypes = [same(call), *([] if call["window"] is None else [like("window")(call)])]
    if onesided is None and all(dtype in (*COMPLEX_OF, *PART_OF) for dtype in dtypes):
        onesided = all(dtype in COMPLEX_OF for dtype in dtypes)
    bins = (_bins(width) if onesided else width) if isinstance(onesided, bool) else None
    slack = sizes.subtract(sizes.add(length, _margins(call)), width)
    frames = sizes.add(sizes.floor_divide(slack, _hop(call)), 1)
    return *batch, bins, frames, *(() if _gives_complex(call) else (2,))


@rule("istft", _spectral_dtype)
def waveform(call: Call) -> Shape:
    *batch, _, frames = call.shape
    if call["length"] is not None:
        return *batch, size(call["length"])
    whole = sizes.add(size(call["n_fft"]), sizes.multiply(_hop(call), sizes.subtract(frames, 1)))
    return *batch, sizes.subtract(whole, _margins(call))
