"""What stands for a TorchScript value while its graph is converted.

Whatever is known at conversion time is plain Python: None, numbers, strings, and lists, tuples
and dicts of values. `Tensor`, `Scalar` and the classes below stand for what is known only at run
time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from ...analysis.facts.torch import arguments as facts
from ...analysis.facts.torch.promotion import COMPLEX_OF
from ._arithmetic import Int
from ._tensor import Refusal, Tensor


class Vector(facts.Items):
    """A list of numbers whose length is decided at run time, held in a tensor of rank 1."""

    def __init__(self, tensor: Tensor, kind: type):
        super().__init__(facts.Number(kind))
        self.tensor = tensor
        self.kind = kind


class Sequences(facts.Items):
    """Any other list whose length is decided at run time.

    `form` describes an item, and there is one ONNX sequence for each tensor that an item takes.
    """

    def __init__(self, form: Any, columns: Sequence[SSAValue]):
        super().__init__(form if isinstance(form, facts.KnownTensor) else facts.ANY_VALUE)
        self.form = form
        self.columns = columns
        self.recipe: tuple[Int, Callable[[Int], Any]] | None = None
        """The length, and how to compute one item. With it, the sequences may go unused."""


class Maybe:
    """A value that is None or not, as decided at run time."""

    def __init__(self, present: Any, value: Any):
        self.present = present
        self.value = value


class Entry:
    """What a dict holds for a key that it has or lacks, as decided at run time.

    The keys that it has are always in the order of the Python dict that stands for it. If it lacks
    this key, it lacks all later ones, so adding the key keeps that order.
    """

    def __init__(self, present: Any, value: Any):
        self.present = present
        self.value = value


class Gap(Entry):
    """An entry that a dict may lack although it has a later one."""


class Complex(facts.KnownTensor):
    """A complex tensor or number, as its two parts. onnxruntime has no complex tensors."""

    def __init__(self, real: Any, imag: Any):
        dtype = COMPLEX_OF.get(getattr(real, "dtype", ""))
        super().__init__(dtype, getattr(real, "shape", ()))
        self.real = real
        self.imag = imag


INTEGERS_OF = {"qu8": "u8", "qi8": "i8"}


class Quantized(facts.KnownTensor):
    """A quantized tensor, whose value is `(integers - zero_point) * scale`."""

    def __init__(self, integers: Any, scale: Any, zero_point: Any):
        dtype = getattr(integers, "dtype", None)
        super().__init__(dtype and f"q{dtype}", getattr(integers, "shape", None))
        self.integers = integers
        self.scale = scale
        self.zero_point = zero_point


class Failed:
    """A value that could not be converted. That is an error only if an output depends on it."""

    def __init__(
        self,
        causes: Sequence[Failed] = (),
        refusal: Refusal | None = None,
        at: Operation | None = None,
    ):
        self.causes = causes
        self.refusal = refusal
        self.at = at


def unsupported(reason: str) -> Failed:
    """Stands for one result of an operator, and is an error only if that result is used."""
    return Failed(refusal=Refusal(reason))


class Undefined:
    """A value that is never read."""


UNDEFINED = Undefined()
OPEN_KEYS = "the keys of a dict are decided at run time; add all of them first, in one order"

Ints = list[Int] | Vector
AnyList = list[Any] | Vector | Sequences
Tensors = list[Tensor] | Sequences


def parts_of(value: Any) -> list[Any] | None:
    """The values in a value of fixed structure."""
    if isinstance(value, Maybe | Entry):
        return [value.present, value.value]
    if isinstance(value, Complex):
        return [value.real, value.imag]
    if isinstance(value, Quantized):
        return [value.integers, value.scale, value.zero_point]
    if type(value) is dict:
        return list(value.values())  # pyright: ignore
    return list(value) if type(value) in (list, tuple) else None


def with_parts(value: Any, parts: list[Any]) -> Any:
    if isinstance(value, Maybe | Entry | Complex | Quantized):
        return type(value)(*parts)
    return dict(zip(value, parts)) if type(value) is dict else type(value)(parts)  # pyright: ignore


def failures_in(value: Any) -> list[Failed]:
    if isinstance(value, Failed):
        return [value]
    return [failure for part in parts_of(value) or () for failure in failures_in(part)]
