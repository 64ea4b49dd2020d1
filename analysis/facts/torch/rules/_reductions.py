"""Rules for reductions, scans and sorting."""

from ... import sizes
from ..arguments import (
    Call,
    Shape,
    Undecided,
    axis,
    broadcast,
    is_list,
    is_positive,
    items_of,
    known,
    shape_of,
    size,
    size_along,
    unknown,
    with_size,
)
from ._registry import (
    accumulated,
    floating,
    if_float,
    index,
    like,
    promoted,
    real,
    rule,
    same,
    stated,
    unchanged,
)

rule("cumsum cumprod", stated(accumulated))(unchanged)
rule("sort.stable sort cummax cummin", same, index)(unchanged)
rule("argsort", index)(unchanged)


def _truth(call: Call) -> str | None:
    return same(call) and ("u8" if same(call) == "u8" else "bool")


@rule("sum nansum prod", stated(accumulated))
@rule("mean nanmean", stated(same))
@rule("norm linalg_vector_norm linalg_norm linalg_matrix_norm frobenius_norm var std", stated(real))
@rule("amax amin")
@rule("aminmax", same, same)
@rule("var_mean std_mean", real, same)
@rule("max min median nanmedian kthvalue mode", same, index)
@rule("argmax argmin count_nonzero", index)
@rule("any all", _truth)
@rule("logsumexp special_logsumexp", floating)
def reduced(call: Call) -> Shape:
    dims, keep = call["dim"], known(call.get("keepdim", False))
    if dims == [] and call.schema.overload == "dims":
        return call.shape  # `any` and `all` reduce nothing, where the others reduce everything.
    if dims is None or dims == []:
        return (1,) * len(call.shape) if keep else ()
    single = call.schema.arguments[call.schema.position["dim"]].pattern == ("int",)
    dims = [dims] if single or isinstance(dims, int) else items_of(dims)
    shape = call.shape
    if not (is_list(dims) and all(isinstance(dim, int) for dim in dims)):
        return unknown(len(shape) - (0 if keep else len(dims)))
    axes = {axis(dim, len(shape)) for dim in dims}
    return tuple(1 if i in axes else dim for i, dim in enumerate(shape) if keep or i not in axes)


@rule("topk", same, index)
def topk(call: Call) -> Shape:
    return with_size(call.shape, call["dim"], size(call["k"]))


@rule("diff", lambda call: same(call) if call["prepend"] is call["append"] is None else None)
def differences(call: Call) -> Shape:
    order, parts = known(call["n"]), (call[0], call["prepend"], call["append"])
    if order == 0:
        return call.shape
    total = sizes.total(size_along(shape_of(x), call["dim"]) for x in parts if x is not None)
    return with_size(call.shape, call["dim"], sizes.maximum(sizes.subtract(total, order), 0))


rule("det linalg_det logdet")(lambda call: call.shape[:-2])
rule("linalg_slogdet slogdet", same, real)(lambda call: call.shape[:-2])
rule("sum_to_size", lambda call: same(call) if same(call) == accumulated(call) else None)(
    lambda call: tuple(map(size, items_of(call[1])))
)


@rule("quantile nanquantile")
def quantiles(call: Call) -> Shape:
    return *shape_of(call["q"]), *reduced(call)


def _areas(call: Call) -> Shape:
    """Of the trapezoids along an axis. A vector of places lies along that axis."""
    shape, places, dim = call.shape, shape_of(call.get("x", 0)), call["dim"]
    if call["x"] is not None and len(places) not in (1, len(shape)):
        raise Undecided
    given = (shape, places) if len(places) > 1 else (shape,)
    if not all(is_positive(size_along(s, dim)) for s in given):
        raise Undecided
    return broadcast(*(with_size(s, dim, sizes.subtract(size_along(s, dim), 1)) for s in given))


def _area_dtype(call: Call) -> str | None:
    return if_float(same)(call) if call["x"] is None or like("x")(call) == same(call) else None


rule("cumulative_trapezoid", _area_dtype)(_areas)
rule("trapezoid trapz", _area_dtype)(lambda call: with_size(_areas(call), call["dim"]))


@rule("trace", accumulated)
@rule("dist", lambda call: real(call) and promoted(0, 1)(call))
@rule("dot vdot")
def scalar(call: Call) -> Shape:
    return ()
