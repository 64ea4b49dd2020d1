"""Removes `with torch.no_grad():` and its like, which change no value."""

from ...dialects.core.types import ObjectType
from ...dialects.editing import erase, ops_under
from ...dialects.nn import FuncOp, SetAttrOp, is_operator
from ...dialects.schemas.kinds import CONTEXTS

_MODULE = "__torch__.torch.autograd.grad_mode."


def remove_grad_modes(function: FuncOp) -> None:
    for op in ops_under(function):
        made = op.results[0].type if is_operator(op, "prim::CreateObject") else None
        if not (isinstance(made, ObjectType) and made.labels[0].startswith(_MODULE)):
            continue
        users = {use.operation: use.index for use in op.results[0].uses}
        is_only_entered = all(
            (type(user) is SetAttrOp or is_operator(user, *CONTEXTS))
            and index == 0
            and not any(result.first_use for result in user.results)
            for user, index in users.items()
        )
        for removed in (*users, op) if is_only_entered else ():
            erase(removed)
