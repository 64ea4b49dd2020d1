"""The ops, types and attributes of the dialect, with their syntax, verifiers and effects.

Other folders take what `dialects.nn` exports from there, and only the rest from here.
"""
