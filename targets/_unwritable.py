"""The error of the parts of a target that spell one type or literal, and know no location."""


class Unwritable(Exception):
    """The format has no spelling for something. Whoever catches this knows the place."""
