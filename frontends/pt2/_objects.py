"""Builds a module with submodules from the paths of a program's tensors."""

from typing import Any

from xdsl.ir import SSAValue

from ...dialects.core import types
from ...dialects.core.limits import MAX_DEPTH
from ...dialects.formats.torchscript.saved_code import SavedCode, module_declaration
from ...dialects.formats.torchscript.stored_objects import Instance, StoredTensor, walk
from ...dialects.nn import GetAttrOp
from ._builder import BodyBuilder
from .program import FlatProgram

ROOT_CLASS = "__torch__.Exported"


def _module(class_name: str) -> Instance:
    return Instance(class_name, {"training": False})


def root_of(program: FlatProgram) -> Instance:
    """Each submodule has a class of its own, in a file of its own."""
    root, count = _module(ROOT_CLASS), 0
    for path, tensor in program.tensors.items():
        holder: Any = root
        *outer, last = path.split(".")
        for name in outer[:MAX_DEPTH]:
            if name not in holder.attributes:
                holder.attributes[name] = _module(f"__torch__.___torch_mangle_{count}.Module")
                count += 1
            if not isinstance(holder := holder.attributes[name], Instance):
                break
        if len(outer) > MAX_DEPTH or not isinstance(holder, Instance) or last in holder.attributes:
            raise ValueError(f"{path!r:.200} cannot be the path of a tensor")
        holder.attributes[last] = tensor
    return root


def code_of(program: FlatProgram, root: Instance) -> SavedCode:
    code = SavedCode(extra_files=program.extra_files)
    for path, holder in walk(root):
        if not isinstance(holder, Instance):
            continue
        declared = {
            name: part.class_name if isinstance(part, Instance) else "Tensor"
            for name, part in holder.attributes.items()
            if isinstance(part, Instance | StoredTensor)
        }
        roles = {name: program.roles.get(".".join((*path, name))) for name in declared}
        code.classes[holder.class_name] = module_declaration(
            holder.class_name.rpartition(".")[2],
            declared,
            [name for name, role in roles.items() if role == "parameter"],
            [name for name, role in roles.items() if role == "buffer"],
        )
    return code


def read_attributes(
    b: BodyBuilder, program: FlatProgram, root: Instance, this: SSAValue
) -> dict[str, SSAValue]:
    """The value of each lifted input of the graph, by its name."""
    read: dict[tuple[SSAValue, str], SSAValue] = {}
    values: dict[str, SSAValue] = {}
    for name, path in program.lifted.items():
        if path not in program.tensors:
            raise ValueError(f"no data is given for {path!r}")
        stored: Any = root
        value = this
        for step in path.split("."):
            stored = stored.attributes[step]
            is_module = isinstance(stored, Instance)
            if (value, step) not in read:
                found = types.object_of(stored.class_name) if is_module else types.REF
                op = GetAttrOp(value, step, found, b.origin.named(step if is_module else name))
                read[value, step] = b.add(op)[0]
            value = read[value, step]
        values[name] = value
        b.recorded_dtypes[value] = program.tensors[path].storage.weight.data.dtype
    return values
