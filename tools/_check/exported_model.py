"""A program of `torch.export` in PyTorch, called as the module that we read from it would be."""

import io
import logging
import warnings
from collections.abc import Generator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from ...frontends.pt2.archive import ProgramArchive
from .._examples import Example
from .runs import RunFailed

_PYTREE = "torch.utils._pytree"


@contextmanager
def _quietly() -> Generator[None]:
    """PyTorch warns and logs of much while it loads."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def import_loader() -> Any:
    """It is slow to import, so do that before forking."""
    import_module("torch._dynamo")
    return import_module("torch.export.pt2_archive._package")


def module_of(exported: Any) -> Any:
    """The program, which is changed, as a module that does what the model did.

    PyTorch stores the new values of a decomposed program one by one, though a later output may be
    the old value of an earlier target, or a view of it. Copies of the outputs keep them apart.
    """
    torch, graph = import_module("torch"), exported.graph
    if any(spec.kind.name.endswith("MUTATION") for spec in exported.graph_signature.output_specs):
        end = graph.output_node()
        with graph.inserting_before(end):
            for node in end.all_input_nodes:
                if isinstance(node.meta.get("val"), torch.Tensor):
                    copy = graph.call_function(torch.ops.aten.clone.default, (node,))
                    copy.meta = node.meta.copy()
                    end.replace_input_with(node, copy)
    return exported.module()


class _Attributes:
    """The tensors and submodules of a module, handed out as TorchScript does."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def getattr(self, name: str) -> Any:
        if name == "training":
            return False  # An exported program has no modes.
        found = getattr(self._module, name)
        return _Attributes(found) if hasattr(found, "named_children") else found


class ExportedModel(_Attributes):
    """Takes and gives plain tuples, lists and dicts, whatever classes the program has for them."""

    def __init__(self, content: Path | bytes) -> None:
        with _quietly(), ProgramArchive(content, "") as archive:
            self._program = archive.program()
            file = io.BytesIO(content) if isinstance(content, bytes) else str(content)
            try:
                exported = import_loader().load_pt2(file).exported_programs[archive.model]
                super().__init__(module_of(exported))
            except Exception as error:  # Its errors are of many unrelated classes.
                raise RunFailed(str(error.__cause__ or error).strip().partition("\n")[0]) from None
        self._in_spec = exported.call_spec.in_spec

    def forward(self, *arguments: Any) -> Any:
        pytree, nests = import_module(_PYTREE), self._program.argument_nests.values()
        leaves = [leaf for nest, value in zip(nests, arguments) for leaf in nest.leaves_of(value)]
        positional, keywords = pytree.tree_unflatten(leaves, self._in_spec)
        results = self._module(*positional, **keywords)
        return self._program.result_nest.filled(iter(pytree.tree_leaves(results)))


def saved_samples(content: Path | bytes) -> list[Example]:
    """The inputs that the program was exported with, if they are there and can be loaded."""
    torch, pytree = import_module("torch"), import_module(_PYTREE)
    with _quietly(), ProgramArchive(content, "") as archive, suppress(Exception):
        program = archive.program()
        saved = torch.load(io.BytesIO(archive.samples()), "cpu", weights_only=False)
        leaves = pytree.tree_leaves(saved)
        tensors = (leaf for leaf in leaves if isinstance(leaf, torch.Tensor))
        has_data = all(type(tensor.data) is torch.Tensor and tensor.is_cpu for tensor in tensors)
        if has_data and len(leaves) == len(program.arguments):
            remaining = iter(leaves)
            return [tuple(nest.filled(remaining) for nest in program.argument_nests.values())]
    return []


def archive_of(exported: Any) -> bytes | None:
    """A live program as `torch.export.save` writes it; None if it cannot."""
    with _quietly(), suppress(Exception):
        import_module("torch").export.save(exported, file := io.BytesIO())
        return file.getvalue()
    return None
