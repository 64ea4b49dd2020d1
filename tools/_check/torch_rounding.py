"""Trials of a TorchScript model, in which all that PyTorch leaves open comes out differently.

That is the rounding of sums, the content of uninitialized memory, and the order of ties.
"""

from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ...dialects.schemas.kinds import aten
from .comparison import map_leaves
from .rounding import Shaker
from .runs import Invocation, Original, RunFailed
from .torch_runner import TorchRunner, pytorch

# These are the operators as the dispatcher sees them, after composite ones are taken apart.
_ACCUMULATING = aten("""
    mm addmm bmm baddbmm addbmm mv addmv dot convolution _convolution mkldnn_rnn_layer sum mean
    cumsum prod var std linalg_vector_norm native_layer_norm native_group_norm _softmax _log_softmax
    _scaled_dot_product_flash_attention_for_cpu _native_multi_head_attention _fft_r2c _fft_c2r
    _transformer_encoder_layer_fwd quantize_per_tensor sin cos exp
""")
_UNINITIALIZED = aten("empty empty_like empty_strided new_empty new_empty_strided")
_RANKING = aten("topk sort")
_ANY_TIE = _RANKING | aten("kthvalue median mode")


class WideTorch(TorchRunner):
    """Runs a model in float64. One that names a narrower dtype may fail."""

    def __init__(self, module: ModuleOp, seed: int, original: Original | None) -> None:
        super().__init__(module, seed, original=original)
        if isinstance(self._model, pytorch().nn.Module):
            self._model.double()

    def arguments_of(self, call: Invocation) -> Any:
        def wider(leaf: Any) -> Any:
            return leaf.double() if _is_float_tensor(leaf) else leaf

        return map_leaves(wider, super().arguments_of(call))

    def invoke(self, callee: Any, arguments: Any) -> Any:
        before = pytorch().get_rng_state()
        results = callee(*arguments)
        if not before.equal(pytorch().get_rng_state()):
            raise RunFailed("in float64 it draws other random numbers, which is not rounding")
        return results


def _is_float_tensor(value: Any) -> bool:
    torch = pytorch()
    is_plain = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return is_plain and not value.is_nested and value.is_floating_point()


class ShakenTorch(TorchRunner):
    """Runs a model with each operator passed through `_dispatch`."""

    def __init__(
        self, module: ModuleOp, seed: int, original: Original | None, shaker: Shaker
    ) -> None:
        super().__init__(module, seed, original=original)
        self._shaker = shaker

    def arguments_of(self, call: Invocation) -> Any:
        arguments = super().arguments_of(call)
        map_leaves(self._shake_in_place, arguments)
        return arguments

    def _shake_in_place(self, value: Any) -> None:
        shaken = self._shaken(value)
        if shaken is not value and 0 not in value.stride():
            value.copy_(shaken)

    def _shaken(self, value: Any) -> Any:
        torch = pytorch()
        if not _is_float_tensor(value):
            return value
        moved = value * torch.as_tensor(self._shaker.factors(value.shape))
        return torch.where(value % 1 == 0, value, moved.to(value.dtype))

    def _with_other_ties(self, operator: Any, arguments: Any, keywords: Any) -> Any:
        """Shuffle the axis, and give the indices that the picked elements had before."""
        names = [argument.name for argument in operator._schema.arguments]
        named = dict(zip(names, arguments)) | keywords
        tensor, axis = named["self"], named.get("dim", -1)
        if "dim" not in names or named.get("stable") or not tensor.dim():
            return operator(*arguments, **keywords)
        places = self._shaker.numbers.permutation(tensor.shape[axis])
        places = places if self._shaker.trial else sorted(places, reverse=True)
        order = pytorch().as_tensor(places, dtype=pytorch().int64)
        shuffled = tensor.index_select(axis, order)
        if operator._schema.name not in _RANKING:
            values, indices = operator(shuffled, *arguments[1:], **keywords)
            return values, order[indices]
        # Near ties may go either way too, here and in a later `nms`. Equal values stay equal.
        indices = operator(self._shaken(shuffled), *arguments[1:], **keywords)[1]
        distinct, which = shuffled.gather(axis, indices).unique(return_inverse=True)
        return self._shaken(distinct)[which], order[indices]

    def _dispatch(self, operator: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        kind, keywords = operator._schema.name, keywords or dict[str, Any]()
        if operator._schema.is_mutable:
            return operator(*arguments, **keywords)
        if kind in _ANY_TIE:
            return self._with_other_ties(operator, arguments, keywords)
        if kind in _ACCUMULATING:
            arguments = map(self._shaken, arguments)
        result = operator(*arguments, **keywords)
        if kind in _UNINITIALIZED:
            garbage = float("nan") if result.is_floating_point() else 1
            result.fill_(garbage if self._shaker.trial % 2 else 0)
        return result

    def invoke(self, callee: Any, arguments: Any) -> Any:
        base = import_module("torch.utils._python_dispatch").TorchDispatchMode
        members: dict[str, Any] = {
            "__torch_dispatch__": lambda _, *given: self._dispatch(*given),  # pyright: ignore
            "_should_skip_dynamo": classmethod(lambda _: False),  # Spares its slow import.
        }
        mode: AbstractContextManager[Any] = type("Shaking", (base,), members)()
        with mode:
            return callee(*arguments)
