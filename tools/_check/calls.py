"""The calls that a check makes: the user's examples, made-up inputs, and other methods between."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...dialects.nn import FuncOp, WeightAttr
from .._examples import Example, inputs_of
from .comparison import map_leaves
from .reference import Reference
from .runs import Invocation
from .samples import Sampler
from .torch_runner import asks_for_gradients, saved_arguments, to_numpy

_SPLIT = (
    "axes that the model calls by one name had different sizes here; "
    "--input-types can give them different names"
)
_TRIES_PER_METHOD = 4
_RESIZED_SAMPLES = 3


def _for_onnx(leaf: Any) -> Any:
    """A weight is the input's default, which the model has to supply itself."""
    if isinstance(leaf, WeightAttr):
        return None
    return to_numpy(leaf) if hasattr(leaf, "detach") else leaf


class Caller:
    """A source of calls, which is told whether each of them ran."""

    def __init__(
        self,
        reference: Reference,
        examples: Sequence[Example],
        input_types: Sequence[str],
        methods: Sequence[FuncOp],
        becomes_onnx: bool,
        fixed: Mapping[int, Any],
    ) -> None:
        """`fixed` has the values of the arguments that the result does not take, by position."""
        self._fixed = fixed
        self._reference, seed = reference, reference.settings.seed
        self.sampler = Sampler(reference.module, reference.function, input_types, seed)
        self._methods = {f: Sampler(reference.module, f, (), seed) for f in methods}
        self._turns = itertools.cycle(methods)
        self._tries = dict.fromkeys(methods, 0)
        self.never_ran = {method.function_name for method in methods}
        # With gradients on, PyTorch's attention layers take the path that the export does.
        asks = asks_for_gradients(reference.module) and not reference.is_pt2
        modes = [True, becomes_onnx] if asks else [False]
        self._gradients = itertools.cycle(modes)
        # An archive's samples need not have the types that the user states.
        self._has_own_examples = bool(examples)
        examples = examples or ([] if input_types else reference.samples)
        self.given = [self._given(example) for example in examples]

    def _with_fixed(self, arguments: Example) -> Example:
        return tuple(self._fixed.get(index, value) for index, value in enumerate(arguments))

    def _call(self, arguments: Example, **fields: Any) -> Invocation:
        is_onnx, arguments = self._reference.is_onnx, self._with_fixed(arguments)
        plain = map_leaves(_for_onnx, arguments) if is_onnx else to_numpy(arguments)
        return Invocation(plain, gradients=next(self._gradients), **fields)

    def _given(self, example: Example) -> Invocation:
        saved = b"" if self._reference.is_onnx else saved_arguments(self._with_fixed(example))
        return self._call(example, saved=saved, is_given=True)

    def made_up(self, boldly: bool) -> Invocation:
        """With examples, only a `boldly` made one goes far from their values."""
        examples = [call.arguments for call in self.given]
        return self._call(
            self.sampler.vary(examples, boldly) if examples else self.sampler.sample()
        )

    def with_unequal_sizes(self) -> Iterator[Invocation]:
        """Small or equal sizes hide a fault that takes one axis for another."""
        if not self._has_own_examples and (example := self.sampler.lopsided()):
            yield self._call(example)
        for _ in range(_RESIZED_SAMPLES if self.given and not self._has_own_examples else 0):
            if (example := self.sampler.sample_if_possible()) and self.sampler.sizes.has_open_axes:
                yield self._call(example)
        for apart in self.sampler.sizes.splits():
            yield self._call(self.sampler.sample(apart), remark=_SPLIT)

    @property
    def has_untried_methods(self) -> bool:
        waiting = (f for f in self._methods if f.function_name in self.never_ran)
        return any(self._tries[method] < _TRIES_PER_METHOD for method in waiting)

    def of_another_method(self, last: Invocation) -> Invocation | None:
        """Its arguments are those of the `last` call where name or type agree, or else made up."""
        if (method := next(self._turns, None)) is None:
            return None
        self._tries[method] += 1
        known = list(zip(inputs_of(self._reference.function), last.arguments))
        by_type = {type: value for (_, type), value in reversed(known)}
        reuses_types = self._tries[method] % 2
        arguments: list[Any] = []
        for position, (name, type) in enumerate(inputs_of(method)):
            if (name, type) in dict(known):
                arguments.append(dict(known)[name, type])
            elif reuses_types and type in by_type:
                arguments.append(by_type[type])
            elif (made := self._methods[method].sample_if_possible()) is None:
                return None
            else:
                arguments.append(made[position])
        return self._call(tuple(arguments), method=method.function_name)
