"""The equation of an `einsum`, which PyTorch and ONNX spell alike."""

Label = str | int
"""The letter of an axis. Those under an ellipsis are numbered from the back, as they broadcast."""


def split_equation(equation: str) -> tuple[list[str], str]:
    """The term of each operand, and that of the result, even if the equation leaves it out."""
    terms, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(c for c in terms if c.isalpha() and terms.count(c) == 1))
    return terms.split(","), result


def operand_labels(term: str, rank: int) -> list[Label]:
    return _labels(term, rank - len(term.replace("...", "")))


def result_labels(term: str, of_operands: set[Label]) -> list[Label]:
    return _labels(term, sum(type(label) is int for label in of_operands))


def _labels(term: str, ellipsis_rank: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *(range(-ellipsis_rank, 0) if ellipsis else ()), *after]
