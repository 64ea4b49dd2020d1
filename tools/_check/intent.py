"""What passes change on purpose, which they tell by their options and class attributes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.passes import ModulePass


class Intent(NamedTuple):
    """How a model may differ after a pipeline, and still be right."""

    method: str
    """The one function that is kept, if a pass names one."""
    input_types: tuple[str, ...]
    """What the passes are told of the inputs."""
    fixed_defaults: list[str]
    """The arguments that become their defaults."""
    resets_state: bool
    input_modes: set[str]
    """What `fix-inplace` does about writes to the inputs."""
    tolerance: float | None
    """The largest `rounding_error` of a pass that lowers the precision."""
    unrunnable: str
    """The name of a pass that `leaves_nn`, after which no runtime takes the model."""


def intent_of(passes: Sequence[ModulePass]) -> Intent:
    def stated(name: str) -> list[Any]:
        return [value for step in passes if (value := getattr(step, name, None))]

    return Intent(
        next(iter(stated("method")), ""),
        next(iter(stated("input_types")), ()),
        [name for names in stated("fix_defaults") for name in names],
        bool(stated("reset_state")),
        {getattr(step, "inputs", "") for step in passes if step.name == "fix-inplace"},
        max(stated("rounding_error"), default=None),
        next((step.name for step in passes if getattr(step, "leaves_nn", False)), ""),
    )
