"""What our passes owe to the ops of other dialects that share a module with ours."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import chain
from typing import TypeVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import PatternRewriterListener

from ..analysis.region_flow import is_foreign, passages
from ..dialects import nn
from ..dialects.core.function_info import is_onnx
from ..dialects.diagnostics import PassDiagnostic
from ..dialects.editing import function_around, functions, ops_of, ops_under
from .rewriting import Edits, rewriter_for

_Apply = TypeVar("_Apply", bound=Callable[..., None])


def on_nn_functions(apply: _Apply) -> _Apply:
    """For the `apply` of a pass that works on each `nn.func`.

    It refuses `nn` ops anywhere else, which it would skip, and keeps the types of foreign ops.
    """

    @wraps(apply)
    def checked(
        self: object, ctx: Context, op: ModuleOp, listener: PatternRewriterListener | None = None
    ) -> None:
        require_nn_functions(op)
        with foreign_types_kept(op, Edits(rewriter_for(op, listener))):
            apply(self, ctx, op, *([] if listener is None else [listener]))

    return cast(_Apply, checked)


@contextmanager
def foreign_types_kept(root: ModuleOp | nn.FuncOp, edits: Edits) -> Generator[None]:
    """A value may be replaced by one of a narrower type, which is cast back for a foreign user."""
    given = {user: user.operand_types for user in _foreign_ops(root)}
    yield
    if given:
        for user in _foreign_ops(root):
            if user in given and not (user.regions and passages(user)) and not _ends_flow(user):
                _cast_operands(user, 0, given[user], edits)
            match_passed_types(user, edits)


def match_passed_types(op: Operation, edits: Edits) -> None:
    """`scf` wants exactly the same type on both sides of what it passes on."""
    for sender, start, receivers in passages(op) or ():
        _cast_operands(sender, start, [value.type for value in receivers], edits)


def has_foreign_user(op: Operation) -> bool:
    return any(is_foreign(use.operation) for result in op.results for use in result.uses)


def require_nn_functions(module: ModuleOp) -> None:
    for outer in ops_of(module.body.block):
        if type(outer) is nn.FuncOp:
            continue
        if ours := next((op for op in (outer, *ops_under(outer)) if not is_foreign(op)), None):
            where = "outside of any function" if ours is outer else f"in a {outer.name}"
            message = f"this pass works on the nn.func ops of a module, but this op is {where}"
            raise PassDiagnostic(message, ours)


def _foreign_ops(root: ModuleOp | nn.FuncOp) -> list[Operation]:
    searched = functions(root) if isinstance(root, ModuleOp) else [root]
    ops = list(chain.from_iterable(map(ops_under, searched)))
    one_of_each_class = dict(zip(map(type, ops), ops)).values()
    return list(filter(is_foreign, ops)) if any(map(is_foreign, one_of_each_class)) else []


def _ends_flow(op: Operation) -> bool:
    return op.next_op is None and passages(cast(Operation, op.parent_op())) is not None


def _cast_operands(user: Operation, start: int, types: Sequence[Attribute], edits: Edits) -> None:
    if type(user) is UnrealizedConversionCastOp:
        return
    for index, type_ in enumerate(types, start):
        if (value := user.operands[index]).type == type_:
            continue
        if is_onnx(cast(nn.FuncOp, function_around(user))):
            converted = UnrealizedConversionCastOp.get([value], [type_])
        else:
            origin = nn.origin_of(user).named()
            converted = nn.OperatorOp("prim::unchecked_cast", [value], [type_], None, origin)
        user.operands[index] = edits.insert(converted, user).results[0]
        edits.modified(user)
