"""The built-in lowerings, one module to a family. Importing them fills the table.

`sizes` and `promotion` are not families: they hold what the families share.
"""

from . import (
    activations,
    attention,
    containers,
    convolution,
    creation,
    elementwise,
    indexing,
    joining,
    linear_algebra,
    lists,
    losses,
    normalization,
    packing,
    queries,
    recurrent,
    reductions,
    resampling,
    scalars,
    scattering,
    transcendental,
    views,
)

FAMILIES = (
    activations,
    attention,
    containers,
    convolution,
    creation,
    elementwise,
    indexing,
    joining,
    linear_algebra,
    lists,
    losses,
    normalization,
    packing,
    queries,
    recurrent,
    reductions,
    resampling,
    scalars,
    scattering,
    transcendental,
    views,
)
