"""The error for code that writes one type or literal, and so does not know its location."""


class Unwritable(Exception):
    """The format cannot express something. The caller that catches this adds the location."""
