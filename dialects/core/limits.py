"""Limits on what is read, past which input is refused."""

MAX_DEPTH = 120
"""How deep regions may nest.

A recursive walk may spend six Python frames on a level and stay within the default recursion limit.
"""
