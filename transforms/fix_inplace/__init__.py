"""`fix-inplace`: removes every mutation from a TorchScript graph.

Glossary
--------
group         Values that may share memory, of which at least one is written (`_groups`).
tracked       In a group, or holding something that is. The pass leaves all other values alone.
storage       A tracked tensor, list or dict that is not known to view another (`_refs`).
view          A storage and a chain of steps, such as `select` or `t`.
place         A storage or a view: something that can be written.
bundle        A tuple, or a list that never changes, whose members are known.
snapshot      A storage that may or may not be another one, like the result of an `if`. It is taken
              for a copy, which is right unless one side is written and the other read afterwards.
conflict      Such a write (`_conflicts`). Its group takes the general form.
general form  A tensor is an integer handle into lists that the graph carries (`_general`).
twin          The pure operator that computes what a write stores: `add` for `add_` (`_twins`).
action        What becomes of one op. A *rule* decides it, and it rewrites the op (`_rules`).
trace         The one walk over a function, which asks a rule about each op (`_trace`).
plan          The actions of the first trace that shows no new conflict. It is frozen (`_plan`).
memory        The current value of each storage while the actions run (`_memory`).

Example
-------
    before               decided                  after
    y = sin(x)           y is a storage           y = sin(x)
    for i in range(n):   the loop writes y        y1 = for i in range(n), with y2 = y:
        row = y[i]       row is a view of y           row = y2[i]
        row.relu_()      a write to y, by row         yield select_scatter(y2, relu(row), 0, i)
    return y             a read of y              return y1

Where things are
----------------
One file both decides and rewrites each kind of op: `_rules/view.py` a view, `_rules/write.py` a
write, and `_rules/loop.py` a loop. `_rules` lists the others.

`steps` prepares a module's calls and state. Then, for each function, `_decide` makes a plan or
refuses, and `_rewrite` carries the plan out.
"""

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..embedding import on_nn_functions
from .steps import fix_inplace

__all__ = ["FixInplacePass"]


@dataclass(frozen=True)
class FixInplacePass(ModulePass):
    """Replaces writes to tensors, lists, dicts and attributes by pure operators."""

    name = "fix-inplace"

    inputs: Literal["clone", "copy-back", "return"] = "clone"
    """What becomes of a write to a graph input."""
    pure: tuple[str, ...] = ()
    """Operators with no schema that only read their operands and return new tensors."""

    @on_nn_functions
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        fix_inplace(op, self.inputs, self.pure)
