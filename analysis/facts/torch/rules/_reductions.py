"""Rules for reductions, scans and sorting."""

from ... import sizes
from ..arguments import (
    Call,
    Shape,
    axis,
    is_list,
    items_of,
    known,
    shape_of,
    size,
    size_along,
    unknown,
    with_size,
)
from ._registry import accumulated, floating, index, promoted, real, rule, same, stated, unchanged

rule("cumsum cumprod", stated(accumulated))(unchanged)
rule("sort.stable sort cummax cummin", same, index)(unchanged)
rule("argsort", index)(unchanged)


def _truth(call: Call) -> str | None:
    return same(call) and ("u8" if same(call) == "u8" else "bool")


@rule("sum nansum prod", stated(accumulated))
@rule("mean nanmean", stated(same))
@rule("norm linalg_vector_norm linalg_norm frobenius_norm var std", stated(real))
@rule("amax amin")
@rule("aminmax", same, same)
@rule("var_mean std_mean", real, same)
@rule("max min median kthvalue mode", same, index)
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


rule("det linalg_det")(lambda call: call.shape[:-2])


@rule("trace", accumulated)
@rule("dist", lambda call: real(call) and promoted(0, 1)(call))
@rule("dot vdot")
def scalar(call: Call) -> Shape:
    return ()
