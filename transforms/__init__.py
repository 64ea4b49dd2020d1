"""Passes: one to a module or package, each an xDSL `ModulePass`.

`optimize` runs several of the others in order. Two modules are no passes, but serve them:
`input_types` reads and applies the types that a user states, and `forks` edits forked tasks.
"""
