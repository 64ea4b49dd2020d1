"""The state of a module: what its attributes hold, now and after any sequence of calls.

`accesses` says which attribute each get and set of one function means. `_flow` follows the methods
through their calls, and builds the graph of `_sources`, which says where each value's memory comes
from. `sharing` answers from that graph what the methods read, set and write, and which attributes
may share a storage. `storage_reach` says which operators see beyond a slice of one. `callees` sums
up what a function does for its callers.
"""
