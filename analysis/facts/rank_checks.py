"""What a check such as `if x.dim() != 4: raise` proves of the code after it."""

from xdsl.ir import SSAValue

from ...dialects.nn import is_operator
from .contents import MOST_DIMS
from .queries import FactQueries


def checked_rank(
    condition: SSAValue, truth: bool, facts: FactQueries
) -> tuple[SSAValue, int] | None:
    """The tensor whose rank is settled if `condition` has this truth, and that rank."""
    test = condition.owner
    if not is_operator(test, "aten::eq" if truth else "aten::ne") or len(test.operands) != 2:
        return None
    query, rank = test.operands[0].owner, facts.content_of(test.operands[1])
    if not is_operator(query, "aten::dim") or type(rank) is not int or not 0 <= rank <= MOST_DIMS:
        return None
    tensor = query.operands[0]
    return None if facts.sharing and facts.sharing.is_reshaped(tensor) else (tensor, rank)
