"""Registers the pass with xDSL. Every xdsl-opt run imports this, so the pass itself loads late."""

from xdsl.passes import ModulePass
from xdsl.universe import Universe


def _pass() -> type[ModulePass]:
    from .fold import FoldBatchNormPass

    return FoldBatchNormPass


UNIVERSE = Universe(all_passes={"fold-batchnorm": _pass})
