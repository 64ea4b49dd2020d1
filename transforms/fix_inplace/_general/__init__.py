"""The general form, for the groups in which identity is decided at run time.

A tensor is an integer handle into three lists that the graph carries: flat `storages`, the `owners`
that say which storage a handle is in, and the `positions` of its elements. A handle passes through
branches, loops and lists like any integer. A view applies to the positions, and a write is an
`index_put`. Lists and dicts get handles in the same way.

The rest of the pass meets it in two places: `decide` stands in for the plain rules, and
`HandleMemory` for the plain memory. Both fall back on those for all other groups.
"""

from ._contiguity import require_contiguous as require_contiguous
from ._memory import HandleMemory as HandleMemory
from ._rules import decide as decide
from ._rules import require_no_escape as require_no_escape
