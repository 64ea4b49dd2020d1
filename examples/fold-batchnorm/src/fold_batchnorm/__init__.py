"""Registers the passes with xDSL. Every xdsl-opt run imports this, so they load late."""

from xdsl.passes import ModulePass
from xdsl.universe import Universe


def _fold() -> type[ModulePass]:
    from .fold import FoldBatchNormPass

    return FoldBatchNormPass


def _fuse() -> type[ModulePass]:
    from .fuse import FuseSiluPass

    return FuseSiluPass


UNIVERSE = Universe(all_passes={"fold-batchnorm": _fold, "fuse-silu": _fuse})
