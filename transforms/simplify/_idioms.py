"""Groups of ONNX operators that runtimes know by their form, and run as one.

A rewrite that saves a node in such a group costs the whole fusion. So a group stays in its region,
and is merged with an equal one only as a whole. Most are not rewritten either. The forms are those
of onnxruntime and of its transformer optimizer.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...dialects.nn import NOT_CONSTANT, OperatorOp, constant_of, is_operator


class _Form(NamedTuple):
    """A path through an operator. `A|B` is either kind, and `A?` may be absent."""

    before: str
    """Its producer, that one's producer, and so on."""
    after: str = ""
    """Its user, that one's user, and so on."""
    beside: str = ""
    """Another producer of the last user, that one's producer, and so on."""


_FORMS = {
    "onnx::Sqrt": (
        # Layer norm and RMS norm
        _Form("Add ReduceMean Pow|Mul? Sub? ReduceMean?", "Div|Reciprocal Mul? Mul? Add?"),
        # The scale of PyTorch's `scaled_dot_product_attention`
        _Form("Div Sqrt Slice Shape"),
    ),
    # GELU, which is halved at the end or at the start
    "onnx::Erf": (_Form("Div|Mul", "Add Mul Mul"), _Form("Div|Mul", "Add Mul", "Mul")),
    "onnx::Tanh": (
        _Form("Mul Add Mul Pow|Mul?", "Add Mul Mul"),
        _Form("Mul Add Mul Pow|Mul?", "Add Mul", "Mul"),
    ),
    # Attention without scale or biases, as in T5
    "onnx::Softmax": (
        _Form(
            "Add MatMul Transpose Reshape MatMul",
            "MatMul Transpose Reshape",
            "Concat Unsqueeze Gather Shape",
        ),
    ),
    # Attention masks
    "onnx::Unsqueeze": (_Form("Unsqueeze", "Expand? Sub|Equal Mul|Where"),),
    "onnx::And": (_Form("Reshape Reshape Gather Flatten", "Expand Where"),),
    "onnx::GreaterOrEqual": (
        _Form("Unsqueeze Unsqueeze Unsqueeze Range Gather Shape", "Expand Where"),
    ),
    "onnx::Slice": (
        # The positions of an embedding layer
        _Form("Unsqueeze Add? Gather Shape", "Gather"),
        # The halves that a rotary embedding swaps
        _Form("Unsqueeze Div Gather Shape", "Neg? Concat Mul Add"),
    ),
    # Its angles
    **dict.fromkeys(
        ("onnx::Sin", "onnx::Cos"), (_Form("Concat Transpose MatMul", "Mul Unsqueeze"),)
    ),
}

_PASSED_OVER = ("onnx::Identity", "onnx::Cast", "onnx::Dropout", "onnx::Slice")
"""Exporters leave these anywhere, and they often do nothing."""
_MOST_PASSED_OVER = 3
_MOST_NEIGHBOURS = 8

_QUANTIZERS = ("onnx::QuantizeLinear", "onnx::DynamicQuantizeLinear")

_Neighbours = Callable[[Operation], Iterable[OperatorOp]]
_Step = tuple[tuple[str, ...], bool]


def _beside(op: Operation, others: Iterable[object]) -> list[OperatorOp]:
    return [other for other in others if type(other) is OperatorOp and other.parent is op.parent]


def _producers(op: Operation) -> list[OperatorOp]:
    return _beside(op, (value.owner for value in islice(op.operands, _MOST_NEIGHBOURS)))


def _users(op: Operation, most: int | None = _MOST_NEIGHBOURS) -> list[OperatorOp]:
    uses = (use for result in op.results for use in result.uses)
    return _beside(op, (use.operation for use in islice(uses, most)))


@cache
def _steps(path: str) -> tuple[_Step, ...]:
    return tuple(
        (tuple(f"onnx::{name}" for name in step.rstrip("?").split("|")), step.endswith("?"))
        for step in path.split()
    )


def _follow(
    op: Operation, steps: Sequence[_Step], neighbours: _Neighbours, passed: int = 0
) -> list[OperatorOp] | None:
    """The ops on a path that starts next to `op`."""
    if not steps:
        return []
    kinds, is_optional = steps[0]
    for other in neighbours(op):
        rest = _follow(other, steps[1:], neighbours) if other.kind in kinds else None
        if rest is None and other.kind in _PASSED_OVER and passed < _MOST_PASSED_OVER:
            rest = _follow(other, steps, neighbours, passed + 1) or None
        if rest is not None:
            return [other, *rest]
    return _follow(op, steps[1:], neighbours, passed) if is_optional else None


def _matches(op: OperatorOp) -> Iterator[list[OperatorOp]]:
    """The ops of each form that passes through `op`. The last one gives its result."""
    for form in _FORMS[op.kind]:
        before = _follow(op, _steps(form.before), _producers)
        if before is None or (after := _follow(op, _steps(form.after), _users)) is None:
            continue
        path = [*before, op, *after]
        if (beside := _follow(path[-1], _steps(form.beside), _producers)) is not None:
            yield [*beside, *path]


def _is_projection(product: OperatorOp) -> bool:
    """Whether a `MatMul` gives the queries, keys or values of a self-attention."""
    if _follow(product, _steps("Add Reshape Transpose"), _users) is None:
        return False
    uses = islice(product.operands[0].uses, _MOST_NEIGHBOURS)
    return sum(is_operator(use.operation, "onnx::MatMul") for use in uses) == 3


def _stored_source(value: SSAValue) -> list[Operation]:
    """A constant and the ops that turn it into `value`, or nothing."""
    ops: list[Operation] = []
    while isinstance(op := value.owner, Operation) and len(ops) <= _MOST_PASSED_OVER:
        ops.append(op)
        if constant_of(value) is not NOT_CONSTANT:
            return ops
        if not (is_operator(op, *_PASSED_OVER, "onnx::Transpose", "onnx::Reshape") and op.operands):
            break
        value = op.operands[0]
    return []


class Idioms:
    """The groups among some ops."""

    def __init__(self, ops: Iterable[Operation] = ()) -> None:
        self.members: set[Operation] = set()
        self.inner: set[Operation] = set()
        """The members whose results a fused operator would not give, so they may gain no user."""
        self.fixed: set[Operation] = set()
        """The members that have to keep their form."""
        for op in ops:
            if type(op) is not OperatorOp:
                continue
            if (kind := op.kind) in _FORMS:
                for group in _matches(op):
                    self.members.update(group)
                    self.fixed.update(group)
                    self.inner.update(group[:-1])
            elif kind == "onnx::DequantizeLinear":
                self._add_quantized(op)
            elif kind in _QUANTIZERS:
                self.members.add(op)
            elif kind == "onnx::MatMul" and op.operands and _is_projection(op):
                self.members.add(op)
                self.inner.add(op)

    def _add_quantized(self, dequantizer: OperatorOp) -> None:
        """A group is an operator, what dequantizes its operands, and what quantizes its result."""
        self.members.add(dequantizer)
        self.inner.add(dequantizer)
        if _follow(dequantizer, _steps("Transpose? MatMul|Gemm"), _users) is not None:
            self._add_weights(dequantizer)
        for operator in _users(dequantizer, None):
            self.members.add(operator)
            clamps = [u for u in _users(operator) if is_operator(u, "onnx::Relu", "onnx::Clip")]
            for last in (operator, *clamps):
                if any(user.kind == "onnx::QuantizeLinear" for user in _users(last)):
                    self.members.add(last)
                    self.inner.update((operator, last))

    def _add_weights(self, dequantizer: OperatorOp) -> None:
        """onnxruntime packs a weight and its scale for their product, if nothing else uses them.

        It does not load the model if it then finds them in an outer region.
        """
        sources = list(map(_stored_source, dequantizer.operands))
        for index, ops in enumerate(sources if sources and sources[0] else ()):
            own = [op for op in ops if op.parent is dequantizer.parent]
            self.members.update(own)
            self.inner.update(own if index < 2 else ())

    def can_move(self, op: Operation) -> bool:
        """Neither a member may, nor the twin of one: onnxruntime would merge the two."""
        if op in self.members or type(op) is not OperatorOp or not (self.inner and op.operands):
            return op not in self.members
        others = (use.operation for use in islice(op.operands[0].uses, _MOST_NEIGHBOURS))
        return not any(
            other in self.inner
            and is_operator(other, op.kind)
            and [*other.operands] == [*op.operands]
            for other in others
        )

    def hand_over(self, old: Operation, new: Operation) -> None:
        """`new` takes the place of the member `old`."""
        self.members.add(new)
        if old in self.inner:
            self.inner.add(new)


def is_harmless(pattern: str, fixed: Operation) -> bool:
    """Whether a pattern does no more to a fixed op than onnxruntime does before it fuses."""
    if pattern == "fold":
        are_constant = (constant_of(value) is not NOT_CONSTANT for value in fixed.operands)
        return is_operator(fixed, "onnx::Shape") or all(are_constant)
    return pattern == "no-op" and is_operator(fixed, *_PASSED_OVER)


def starts_a_fusion(op: Operation) -> bool:
    """Whether `op` is a layer whose bias, activation or attention a runtime may fuse with it."""
    return is_operator(op, "onnx::Conv", "onnx::Gemm", "onnx::MatMul") and bool(_users(op))
