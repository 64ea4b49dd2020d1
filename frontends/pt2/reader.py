"""Makes of an exported program the `forward` of a module, as if that had been scripted."""

from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ...dialects.core import types
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import paused_gc
from ...dialects.formats.torchscript.stored_objects import set_root_object
from ...dialects.nn import FuncOp, Origin, ReturnOp
from ._builder import BodyBuilder
from ._graphs import GraphReader
from ._interface import Signature, packed
from ._live import LiveReader
from ._objects import ROOT_CLASS, code_of, read_attributes, root_of
from .archive import ProgramArchive
from .program import MALFORMED, FlatProgram, Unsupported, ValueUse, why_malformed


@paused_gc()
def read_exported(source: Any, name: str) -> ModuleOp:
    """Read a path, the bytes of a file, or an `ExportedProgram`."""
    try:
        if not isinstance(source, Path | bytes):
            return _module(LiveReader().program(source), name)
        with ProgramArchive(source, name) as archive:
            return _module(archive.program(), name)
    except Unsupported as error:
        raise InputDiagnostic(str(error), name) from None
    except MALFORMED as error:
        raise InputDiagnostic(f"the program is malformed: {why_malformed(error)}", name) from None


def _write_back(b: BodyBuilder, program: FlatProgram, graph: GraphReader) -> None:
    """A decomposed program returns the new values of what it writes."""
    for name, value in program.writes:
        target = graph.operand(ValueUse(name))
        if program.roles.get(program.lifted.get(name, "")) == "parameter":
            target = b.op("aten::detach", target)  # Autograd allows no other write to it.
        b.op("aten::copy_", target, graph.operand(value), False)


def _module(program: FlatProgram, file: str) -> ModuleOp:
    if program.result_nest.leaf_count != len(program.results):
        raise ValueError("the outputs do not fit their nesting")
    root, signature, origin = root_of(program), Signature(program), Origin(file=file)
    block = Block(arg_types=[types.object_of(ROOT_CLASS)])
    block.args[0].location = origin.named(signature.names[0]).location
    b = BodyBuilder(block, origin)
    inputs = signature.add_arguments(b, block) | read_attributes(b, program, root, block.args[0])
    graph = GraphReader(b, dict.fromkeys(program.tokens) | inputs)
    graph.read(program.nodes)
    _write_back(b, program, graph)
    result = packed(b, program.result_nest, iter(graph.operand(program.results)))
    b.finish(ReturnOp(result, location=origin))
    info = {"class": ROOT_CLASS, "method": "forward", **signature.info()}
    module = ModuleOp([FuncOp("forward", block, info, location=origin)])
    set_root_object(module, root)
    code_of(program, root).store(module)
    return module
