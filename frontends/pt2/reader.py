"""Makes of an exported program the `forward` of a module, as if that had been scripted."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ...analysis.aliases.graph import holds_tensor
from ...dialects.core import types
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import paused_gc
from ...dialects.formats.torchscript.stored_objects import set_root_object
from ...dialects.nn import FuncOp, OperatorOp, Origin, ReturnOp
from ...dialects.schemas.kinds import UNPACKS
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


def _views_of(tensors: Iterable[SSAValue], block: Block) -> set[SSAValue]:
    """Whatever may share memory with the tensors. What a branch or a loop gives is new."""
    views = set(tensors)
    for op in block.ops:
        if isinstance(op, OperatorOp) and not views.isdisjoint(op.operands):
            schema = op.schema
            if schema is None or op.kind in UNPACKS or schema.is_view or schema.may_alias:
                views.update(result for result in op.results if holds_tensor(result.type))
    return views


def _write_back(b: BodyBuilder, program: FlatProgram, graph: GraphReader) -> list[Any]:
    """Store the new values that a decomposed program returns, and give its other results.

    All are as they were before the first store, though one may be a view of what another replaces.
    """
    targets = [graph.operand(ValueUse(name)) for name, _ in program.writes]
    stale = _views_of(targets, b.here()) if targets else ()

    def kept(output: Any) -> Any:
        value = graph.operand(output)
        return b.op("aten::clone", value) if value in stale else value

    results = list(map(kept, program.results))
    values = [kept(output) for _, output in program.writes]
    for (name, _), target, value in zip(program.writes, targets, values):
        if program.roles.get(program.lifted.get(name, "")) == "parameter":
            target = b.op("aten::detach", target)  # Autograd allows no other write to it.
        b.op("aten::copy_", target, value, False)
    return results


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
    result = packed(b, program.result_nest, iter(_write_back(b, program, graph)))
    b.finish(ReturnOp(result, location=origin))
    info = {"class": ROOT_CLASS, "method": "forward", **signature.info()}
    module = ModuleOp([FuncOp("forward", block, info, location=origin)])
    set_root_object(module, root)
    code_of(program, root).store(module)
    return module
