"""Which values may share storage, who writes them, and who could tell a copy from a view.

`graph` builds the `classes` of a function's values. `observers` finds the tensors whose identity or
strides can be seen, and `permissions` says what all this allows a rewrite to do.
"""
