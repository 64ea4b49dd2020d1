"""Carries out a plan."""

from ...dialects.core.control_ops import terminator
from ..emitter import Emitter
from ._action import Workspace
from ._boundary import Boundary
from ._general import HandleMemory
from ._memory import Memory
from ._plan import Plan


def rewrite(plan: Plan) -> None:
    body = plan.function.regions[0]
    builder = Emitter(body.block, plan.options.autocasts)
    memory = HandleMemory(builder, plan) if plan.conflicts else Memory(builder, plan)
    boundary = Boundary(builder, memory, plan)
    out = Workspace(memory, boundary)
    boundary.enter()
    out.run(plan.actions)
    builder.before(terminator(body))
    boundary.leave(terminator(body))
    out.finish()
    boundary.drop_idle_clones()
