"""Emits the ONNX operators of one function."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, cast

import numpy as np
import onnx
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...analysis.facts.contents import MOST_DIMS, Fact
from ...analysis.facts.onnx.inference import Rejected
from ...analysis.facts.onnx.node import OnnxNode
from ...analysis.facts.onnx.operators import checked_types
from ...analysis.facts.torch.arguments import Shape
from ...dialects.core import types
from ...dialects.core.literals import literal_key
from ...dialects.core.origins import NO_ORIGIN
from ...dialects.editing import erase, ops_of
from ...dialects.formats.onnx.protos import Malformed
from ...dialects.formats.onnx.types import code_of
from ...dialects.names import UNDERSCORED, Namespace
from ...dialects.nn import NOT_CONSTANT, ConstantOp, InitializerOp, OperatorOp, WeightAttr
from ._arithmetic import DTYPE_OF_KIND, Scalar, kind_of
from ._kernels import OPSET, is_data_input, working_dtype
from ._symbolic import Vector
from ._tensor import Refusal, Tensor

_MOST_FOLDED = 64
_RANKING = ("TopK", "Unique")


class OpenBlock:
    """A block under construction. Its values are reused while it, or one in it, is filled."""

    def __init__(self, arguments: Sequence[Attribute] = ()):
        self.block = Block(arg_types=arguments)
        self.is_open = False


def onnx_code(dtype: str) -> int:
    try:
        return code_of(dtype)
    except Malformed:
        raise Refusal(f"ONNX has no dtype {dtype}") from None


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(onnx_code(dtype))


def integer_range(dtype: str) -> tuple[int, int]:
    limits = np.iinfo(numpy_dtype(dtype))
    return int(limits.min), int(limits.max)


def _converted(array: Any, dtype: str) -> WeightAttr:
    with np.errstate(all="ignore"):
        return WeightAttr.from_numpy(np.asarray(array).astype(numpy_dtype(dtype)))


def _fact(tensor: Tensor | None) -> Fact:
    """Only short lists of integers matter to inference: they may be shapes or axes."""
    if tensor is None:
        return types.NONE, None
    weight = tensor.weight if tensor.dtype == "i64" else None
    content = weight if weight and weight.size <= MOST_DIMS else NOT_CONSTANT
    return types.tensor(tensor.dtype, tensor.shape), content


class Builder:
    """What a lowering emits ONNX operators with."""

    def __init__(self) -> None:
        self._scope = OpenBlock()
        self._scope.is_open = True
        self._inferred: dict[Hashable, list[Attribute]] = {}
        self._emitted: dict[Hashable, tuple[OpenBlock, Operation]] = {}
        self._constants: dict[Hashable, Tensor] = {}
        self._weight_names = Namespace(UNDERSCORED)
        self._scopes: dict[OpenBlock, None] = {}
        self.body = self._scope.block
        self.prologue: list[Operation] = []
        """Constants and initializers, which every scope may use."""
        self.origin = NO_ORIGIN
        self.narrowed: dict[str, Any] = {}
        """The operators that had to compute float64 in float32, and where."""

    def op(self, kind: str, *inputs: Any, **attrs: Any) -> Tensor:
        """Emit an operator of the default domain, such as `g.op("Softmax", x, axis=1)`.

        A number among the inputs takes the dtype of the first tensor, a list of integers becomes
        an int64 vector, and None is an omitted input. Attributes that are None are left out.
        """
        return self.ops(kind, 1, *inputs, **attrs)[0]

    def ops(self, kind: str, count: int, *inputs: Any, **attrs: Any) -> list[Tensor]:
        """Like `op`, for an operator with `count` outputs."""
        data = (x for i, x in enumerate(inputs) if isinstance(x, Tensor) and is_data_input(kind, i))
        dtype = next((x.dtype for x in data), None)
        working = dtype and working_dtype(kind, dtype)
        operands = [self._operand(item, dtype) for item in inputs]
        while operands and operands[-1] is None:
            operands.pop()
        if working != dtype:
            if dtype == "f64":
                self.narrowed.setdefault(kind, self.origin)
            operands = [
                self.tensor(x, working) if x is not None and is_data_input(kind, i) else x
                for i, x in enumerate(operands)
            ]
        attrs = {k: int(v) if type(v) is bool else v for k, v in attrs.items() if v is not None}
        found = self._result_types(
            OnnxNode(f"onnx::{kind}", OPSET, attrs, tuple(map(_fact, operands)), count)
        )
        values = [self.none() if x is None else x.value for x in operands]
        results = list(map(self.wrap, self.emit(f"onnx::{kind}", values, found, attrs)))
        if working == dtype:
            return results
        typed = 0 if kind in ("ArgMax", "ArgMin", "NonZero") else 1 if kind in _RANKING else count
        return [
            self.tensor(x, dtype) if index < typed and x.dtype == working else x
            for index, x in enumerate(results)
        ]

    def _result_types(self, node: OnnxNode) -> list[Attribute]:
        key = node.kind, literal_key(node.attrs), node.operands, node.result_count
        if key not in self._inferred:
            try:
                self._inferred[key] = checked_types(node)
            except Rejected as error:
                raise Refusal(str(error)) from None
        return self._inferred[key]

    def custom(
        self,
        kind: str,
        *inputs: Any,
        dtype: str,
        shape: Shape | None = None,
        opset: int = 1,
        **attrs: Any,
    ) -> Tensor:
        """Emit `domain::Type`, which has one output of the given dtype and shape."""
        operands = [self._operand(item, None) for item in inputs]
        values = [self.none() if x is None else x.value for x in operands]
        return self.wrap(self.emit(kind, values, [types.tensor(dtype, shape)], attrs, opset)[0])

    def tensor(self, value: Any, dtype: str | None = None) -> Tensor:
        """A tensor, number or numpy array as a tensor, cast to `dtype` if one is given."""
        if isinstance(value, Scalar):
            value = self.op("Squeeze", value.tensor, [0]) if value.tensor.shape else value.tensor
        if isinstance(value, np.ndarray):
            array = cast("np.ndarray[Any, Any]", value)
            return self.constant(
                _converted(array, dtype) if dtype else WeightAttr.from_numpy(array)
            )
        if not isinstance(value, Tensor):
            return self._literal(value, dtype or DTYPE_OF_KIND[type(value)])  # pyright: ignore
        if dtype is None or dtype == value.dtype:
            return value
        weight = value.weight
        if weight and weight.size <= _MOST_FOLDED and type(value.value.owner) is ConstantOp:
            return self.constant(_converted(weight.numpy(), dtype))
        attrs = {"to": onnx_code(dtype)}
        result_type = types.tensor(dtype, value.shape)
        return self.wrap(self.emit("onnx::Cast", [value.value], [result_type], attrs)[0])

    def vector(self, items: Any, dtype: str = "i64") -> Tensor:
        """A list of numbers as a tensor of rank 1. Vectors among them are spliced in."""
        if isinstance(items, Vector | Tensor):
            items = [items]
        parts: list[Tensor] = []
        for run in _runs(items):
            first = run[0]
            if isinstance(first, Scalar):
                parts.append(self._scalars_as_vector(run).to(dtype))
            elif isinstance(first, Vector | Tensor):
                parts.append(self.tensor(getattr(first, "tensor", first), dtype))
            else:
                parts.append(self._literal(run, dtype))
        if len(parts) > 1:
            return self.op("Concat", *parts, axis=0)
        return parts[0] if parts else self._literal([], dtype)

    def refuse(self, reason: str) -> NoReturn:
        """Give up on the operator. The error that the user sees names it and its location."""
        raise Refusal(reason)

    def constant(self, weight: WeightAttr) -> Tensor:
        if weight not in self._constants:
            self.prologue.append(op := ConstantOp(weight))
            self._constants[weight] = self.wrap(op.result)
        return self._constants[weight]

    def initializer(self, name: str, array: Any) -> Tensor:
        """A weight that the source does not hold as a tensor. `name` is varied if it is taken."""
        weight = WeightAttr.from_numpy(np.ascontiguousarray(array))
        if (name, weight) not in self._constants:
            self.prologue.append(op := InitializerOp(self._weight_names.claim(name), weight))
            self._constants[name, weight] = self.wrap(op.result)
        return self._constants[name, weight]

    def none(self) -> SSAValue:
        if None not in self._emitted:
            self.prologue.append(op := ConstantOp(None))
            self._emitted[None] = self._scope, op
        return self._emitted[None][1].results[0]

    def wrap(self, value: SSAValue) -> Tensor:
        found = value.type
        if not isinstance(found, types.AnyTensorType) or found.dtype is None:
            raise Refusal("the dtype of a result is not known")
        return Tensor(self, value, found.dtype, found.shape)

    def emit(
        self,
        kind: str,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        attrs: dict[str, Any] | None = None,
        opset: int = OPSET,
    ) -> Sequence[SSAValue]:
        """Add an operator as it is given, unless the same one is at hand."""
        key = kind, tuple(operands), literal_key(attrs or None), tuple(result_types)
        scope, op = self._emitted.get(key, (None, None))
        if scope is None or op is None or not scope.is_open:
            op = OperatorOp(kind, operands, result_types, attrs, opset=opset)
            self.add(op)
            if kind.startswith("onnx::") and not op.is_random:
                self._emitted[key] = self._scope, op
        return op.results

    def add(self, op: Operation) -> Sequence[SSAValue]:
        op.location = self.origin.location
        self._scope.block.add_op(op)
        return op.results

    def adopt(self, scope: OpenBlock) -> None:
        """Move the ops of a finished scope to the end of the current one."""
        for op in ops_of(scope.block):
            self._scope.block.add_op(scope.block.detach_op(op))

    @contextmanager
    def inside(self, scope: OpenBlock) -> Generator[None]:
        outer, origin = self._scope, self.origin
        self._scope, self._scopes[scope], scope.is_open = scope, None, True
        try:
            yield
        finally:
            self._scope, self.origin, scope.is_open = outer, origin, False

    def finish(self) -> Block:
        """The body, which ends with its return by now, without the ops that nothing needs."""
        for scope in self._scopes:
            if scope.block.parent is None:
                for op in ops_of(scope.block):
                    op.drop_all_references()
        self.body.insert_ops_before(self.prologue, cast(Operation, self.body.first_op))
        _sweep(self.body)
        return self.body

    def _literal(self, value: Any, dtype: str) -> Tensor:
        key = literal_key(value), dtype
        if key not in self._constants:
            self._constants[key] = self.constant(_converted(value, dtype))
        return self._constants[key]

    def _operand(self, item: Any, dtype: str | None) -> Tensor | None:
        if item is None or isinstance(item, Tensor):
            return item
        if isinstance(item, list | tuple | range | Vector):
            return self.vector(item)
        return self.tensor(item, dtype or DTYPE_OF_KIND[kind_of(item)])

    def _scalars_as_vector(self, run: list[Scalar]) -> Tensor:
        first = run[0]
        if len(run) == 1 or first.size_of is None:
            return first.tensor if first.tensor.shape else self.op("Unsqueeze", first.tensor, [0])
        source, start = first.size_of
        end = start + len(run)
        return self.op(
            "Shape", source, start=start or None, end=None if end == source.rank else end
        )


def _sweep(block: Block) -> None:
    for op in reversed(ops_of(block)[:-1]):
        if all(result.first_use is None for result in op.results):
            erase(op)
        else:
            for region in op.regions:
                _sweep(region.block)


def _continues(before: Any, item: Any) -> bool:
    if isinstance(before, Scalar) and isinstance(item, Scalar):
        if before.size_of is None or item.size_of is None or before.size_of[1] < 0:
            return False
        same = before.size_of[0].value is item.size_of[0].value
        return same and before.size_of[1] + 1 == item.size_of[1]
    return isinstance(before, int | float) and isinstance(item, int | float)


def _runs(items: Sequence[Any]) -> list[list[Any]]:
    """Group neighbours that one operator can supply: constants, or sizes of one tensor."""
    runs: list[list[Any]] = []
    for item in items:
        if runs and _continues(runs[-1][-1], item):
            runs[-1].append(item)
        else:
            runs.append([item])
    return runs
