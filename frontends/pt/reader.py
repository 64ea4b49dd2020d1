"""Saved TorchScript models, and live modules, functions and graphs."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.weight_files import WeightFile
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import paused_gc
from ...dialects.formats.torchscript.pytorch import gist, import_torch
from ...dialects.formats.torchscript.saved_code import SavedCode
from ...dialects.formats.torchscript.stored_objects import (
    Instance,
    set_root_object,
    tensors_in,
)
from ._archive import Archive
from ._constants import Constants
from ._graphs import FunctionReader
from ._hollow import hollow_copy

_PICKLING_METHODS = ("__getstate__", "__setstate__")
_UNKNOWN_OPERATOR = re.compile(r"Unknown builtin op: |Unknown type name '__torch__\.torch\.classes")


@paused_gc()
def read_saved(source: Any, name: str) -> ModuleOp:
    """Read a path, the bytes of a file, or a `ScriptModule`, `ScriptFunction` or `Graph`."""
    if isinstance(source, Path | bytes):
        return _read_archive(WeightFile(source) if isinstance(source, Path) else source, name)
    torch = import_torch("reading a TorchScript object", InputDiagnostic)
    native = source._c if isinstance(source, torch.jit.ScriptModule) else source
    if isinstance(native, torch._C.ScriptModule):
        saved = _saved(native)
        return _read_archive(saved, name) if saved else _read_unsavable(torch, native, name)
    if isinstance(source, torch._C.ScriptMethod):
        return _read_graph(torch, source.graph, None, name)
    if isinstance(source, torch._C.ScriptFunction):
        return _read_graph(torch, source.graph, source.schema, name)
    if isinstance(source, torch._C.Graph):
        return _read_graph(torch, source, None, name)
    kind = source.__class__.__name__
    cure = "make it TorchScript with torch.jit.script, or export it with torch.export.export"
    raise InputDiagnostic(f"cannot load a {kind}: {cure}", name)


def _saved(native: Any) -> bytes | None:
    """None for what PyTorch cannot save, such as a graph that calls Python."""
    try:
        return native.save_to_buffer()
    except Exception:  # PyTorch maps its C++ errors to unrelated classes.
        return None


def _compile(torch: Any, archive: Archive, copy: bytes | None = None) -> tuple[Any, Any]:
    """The compilation unit and the module of an archive, or of a `copy` with the same code."""
    unit, source = torch._C.CompilationUnit(), copy or archive.source
    device = torch.device("cpu")
    try:
        if isinstance(source, bytes):
            return unit, torch._C.import_ir_module_from_buffer(unit, source, device, {}, False)
        return unit, torch._C.import_ir_module(unit, os.fsencode(source), device, {}, False)
    except Exception as error:
        message = f"PyTorch cannot load the model: {gist(error)}"
        if _UNKNOWN_OPERATOR.search(str(error)):
            message += "; load the library that defines it first, with nn-opt's --import MODULE"
        raise InputDiagnostic(message, archive.name) from None


def _operator_changes(torch: Any) -> dict[str, int]:
    changes: dict[str, int] = {}
    for overload, entries in torch._C._get_operator_version_map().items():
        kind = overload.partition(".")[0]
        changes[kind] = max(changes.get(kind, 0), *(entry.bumped_at_version for entry in entries))
    return changes


def _read_archive(source: WeightFile | bytes, name: str, upgrade: bool = True) -> ModuleOp:
    with Archive(source, name) as archive:
        torch = import_torch("reading a .pt file", InputDiagnostic, name)
        code = archive.code()
        root = archive.values("data")
        unit, native = _compile(torch, archive, hollow := hollow_copy(archive, root))
        if upgrade and archive.is_outdated(_operator_changes(torch)):
            if hollow:
                _, native = _compile(torch, archive)
            # Loading has brought the operators up to date, and the saved source must agree.
            return _read_archive(native.save_to_buffer(code.extra_files), name, upgrade=False)
    if not isinstance(root, Instance):
        raise InputDiagnostic("the archive holds no module", name)
    constants = Constants(torch, name, tensors_in(tuple(code.constants.values())))
    methods = _public_methods(native)
    module = _read_methods(constants, native, methods, unit.find_function, name, code)
    _add_unpickled_attributes(torch, constants, root, native)
    set_root_object(module, root)
    saved = code.methods.get(root.class_name, {})
    code.methods[root.class_name] = {m: text for m, text in saved.items() if m not in methods}
    code.drop_unused_constants()
    code.store(module)
    return module


def _public_methods(native: Any) -> list[str]:
    names = [name for name in native._method_names() if name not in _PICKLING_METHODS]
    return sorted(names, key=lambda name: name != "forward")


def _read_methods(
    constants: Constants,
    native: Any,
    methods: Sequence[str],
    find: Callable[[str], Any],
    file: str,
    code: SavedCode,
) -> ModuleOp:
    owner = native._type().qualified_name()
    reader = FunctionReader(
        constants, find, file, {f"{owner}.{name}": name for name in methods}, code.twin_records()
    )
    for name in methods:
        method = native._get_method(name)
        reader.read(name, method.graph, method.schema, {"class": owner, "method": name})
    return reader.finish(code)


def _add_unpickled_attributes(
    torch: Any, constants: Constants, root: Instance, native: Any
) -> None:
    """The attributes of a module with `__setstate__` are not in the file, so ask PyTorch."""
    pending = [(root, native, False)]
    while pending:
        instance, module, is_made = pending.pop()
        children = dict(torch._C.ModuleDict(module).items())
        is_made = is_made or bool(instance.pickled)
        if is_made:
            with suppress(RuntimeError):  # It cannot hand out objects of script classes.
                for name, value in torch._C._jit_debug_module_iterators(module)["named_attributes"]:
                    if name in children:
                        instance.attributes[name] = Instance(value._type().qualified_name())
                    else:
                        instance.attributes[name] = constants.attribute(value)
        for name, child in children.items():
            if isinstance(held := instance.attributes.get(name), Instance):
                pending.append((held, child, is_made))


def _read_unsavable(torch: Any, native: Any, name: str) -> ModuleOp:
    """As with graph text, the attributes' values are missing."""
    find = torch.jit._state._python_cu.find_function
    constants, methods = Constants(torch, name), _public_methods(native)
    return _read_methods(constants, native, methods, find, name, SavedCode())


def _read_graph(torch: Any, graph: Any, schema: Any, name: str) -> ModuleOp:
    """A graph does not lead to its callees and classes, but an archive made of it has them."""
    find, code = torch.jit._state._python_cu.find_function, None
    if re.search(r"prim::Call|__torch__|NamedTuple", str(graph)):
        with suppress(Exception):
            saved = torch._C._create_function_from_graph("forward", graph).save_to_buffer()
            with Archive(saved, name) as archive:
                unit, native = _compile(torch, archive)
                find, code = unit.find_function, archive.code()
            holder = native._type().qualified_name()
            del code.classes[holder], code.methods[holder]
    reader = FunctionReader(Constants(torch, name), find, name, {})
    reader.read("main", graph, schema, {})
    module = reader.finish(code or SavedCode())
    if code is not None:
        code.drop_unused_constants()
        code.store(module)
    return module
