"""PyTorch's run-time values, as literals."""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any, cast

from ...dialects.core.dtypes import BY_TORCH_NAME
from ...dialects.core.literals import Tagged
from ...dialects.core.weights import Weight
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.formats.torchscript.stored_objects import (
    Container,
    Rebuilt,
    SavedStorage,
    StoredTensor,
    encode,
)
from ...dialects.nn import WeightAttr
from ._archive import Archive


class Constants:
    """Turns the values in PyTorch's graphs and modules into literals and stored objects."""

    def __init__(self, torch: Any, name: str, saved: Sequence[StoredTensor] = ()) -> None:
        """`saved` are the archive's constant tensors, which have all been loaded onto the CPU."""
        self._saved = saved
        self._devices = {tensor.storage.device for tensor in saved}
        self._torch = torch
        self._name = name
        self._weights: dict[Any, tuple[WeightAttr, Any]] = {}
        self._storages: dict[Any, SavedStorage] = {}

    def literal(self, value: Any) -> Any:
        torch = self._torch
        if value is None or type(value) in (bool, int, float, complex, str):
            return value
        if isinstance(value, torch.device):
            return str(value)
        if isinstance(value, list | tuple):
            items = map(self.literal, cast(Iterable[Any], value))
            return list(items) if isinstance(value, list) else tuple(items)
        if isinstance(value, dict):
            entries = cast("dict[Any, Any]", value).items()
            return {self.literal(key): self.literal(item) for key, item in entries}
        if isinstance(value, torch.Tensor) and self._is_dense(value):
            return self._weight(value)
        if isinstance(value, Enum):
            owner = torch._jit_internal._qualified_name(type(value))
            return Tagged("enum", f"{owner}.{value.name}")
        return Tagged("stored", encode(self.stored(value)))

    def device_of(self, weight: Any) -> str:
        """Where a constant tensor belongs. A model traced on a GPU keeps its numbers on the CPU."""
        devices = self._devices
        if len(devices) > 1 and isinstance(weight, WeightAttr):
            alike = (tensor for tensor in self._saved if tensor.shape == weight.data.shape)
            devices = {tensor.storage.device for tensor in alike if tensor.weight() == weight}
            if len(devices) > 1 and (weight.data.shape or "cpu" not in devices):
                where = " and ".join(sorted(devices))
                raise InputDiagnostic(f"cannot tell apart equal constants on {where}", self._name)
        return next(iter(devices)) if len(devices) == 1 else "cpu"

    def _is_dense(self, tensor: Any) -> bool:
        is_strided = tensor.layout == self._torch.strided and not tensor.is_nested
        return is_strided and not tensor.is_quantized and str(tensor.dtype) in BY_TORCH_NAME

    def _weight(self, tensor: Any) -> WeightAttr:
        """The weight shares the tensor's memory if that is in row-major order."""
        key = tensor._cdata
        if key not in self._weights:
            flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
            raw = flat.as_strided((flat.numel(),), (1,)).view(self._torch.uint8)
            content = memoryview(raw.numpy()).toreadonly()
            dtype = BY_TORCH_NAME[str(tensor.dtype)].name
            # The tensor is kept so that no other gets its address.
            self._weights[key] = WeightAttr(Weight(dtype, tuple(tensor.shape), content)), tensor
        return self._weights[key][0]

    def attribute(self, value: Any) -> Any:
        """A value as `stored_objects` holds it."""
        if value is None or type(value) in (bool, int, float, complex, str):
            return value
        if isinstance(value, self._torch.device):
            return Rebuilt("torch.device", (str(value),))
        if isinstance(value, list | tuple):
            items = map(self.attribute, cast(Iterable[Any], value))
            return Container(list(items)) if isinstance(value, list) else tuple(items)
        if isinstance(value, dict):
            entries = cast("dict[Any, Any]", value).items()
            return Container({self.attribute(key): self.attribute(item) for key, item in entries})
        stored = self.stored(value)
        if isinstance(stored, StoredTensor):  # Each is pickled alone, which hides what they share.
            key = value.untyped_storage()._cdata, value.dtype
            stored.storage = self._storages.setdefault(key, stored.storage)
        return stored

    def stored(self, value: Any) -> Any:
        """A tensor or an object of a native class, as PyTorch pickles it."""
        graph = self._torch._C.Graph()
        is_tensor = isinstance(value, self._torch.Tensor)
        graph.registerOutput(graph.insertConstant(value.detach() if is_tensor else value))
        saved = self._torch._C._create_function_from_graph("constant", graph).save_to_buffer()
        with Archive(saved, self._name) as archive:
            return archive.values("constants")[0]
