"""Reads MLIR text, with errors of the same form as the other formats'."""

import re
import sys
from collections.abc import Generator
from contextlib import contextmanager
from functools import cached_property

from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import DiagnosticException, ParseError

from ..dialects.core.limits import MAX_DEPTH
from ..dialects.core.origins import SourceFile
from ..dialects.diagnostics import Diagnostic, InputDiagnostic
from ..dialects.editing import ops_of, paused_gc

_FRAMES_PER_GENERIC_REGION = 12


class _Parser(Parser):
    """Resources are global to a process. xDSL renames one whose key is taken, and loses it."""

    @cached_property
    def _resource_keys(self) -> dict[tuple[str, str], str]:
        return {}

    def _parse_dialect_resource_handle(
        self, dialect_name: str, interface: OpAsmDialectInterface
    ) -> str:
        written = self.parse_identifier(context_msg=" for resource handle")
        if (dialect_name, written) not in self._resource_keys:
            self._resource_keys[dialect_name, written] = interface.declare_resource(written)
        return self._resource_keys[dialect_name, written]


def full_context() -> Context:
    """A context that loads any installed dialect when it is first used."""
    from xdsl.universe import Universe

    ctx = Context()
    for name, factory in Universe.get_multiverse().all_dialects.items():
        ctx.register_dialect(name, factory)
    return ctx


@contextmanager
def _room_for_generic_form() -> Generator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES_PER_GENERIC_REGION * MAX_DEPTH)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _require_depth(module: ModuleOp) -> None:
    """The custom syntax counts the depth as it is read, but the generic one does not."""
    level: list[Operation] = [module]
    for _ in range(MAX_DEPTH + 2):  # The module and a function do not count.
        blocks = (block for op in level for region in op.regions for block in region.blocks)
        level = [op for block in blocks for op in ops_of(block) if op.regions]
    if level:
        raise InputDiagnostic(f"regions nest more than {MAX_DEPTH} deep", level[0])


@paused_gc()
def read_mlir(text: str, name: str, ctx: Context, implicit_module: bool = True) -> ModuleOp:
    """The module is not verified."""
    parser = None
    try:
        parser = _Parser(ctx, text.encode("utf-8", "surrogateescape"), name)
        with _room_for_generic_form():
            module = parser.parse_module(implicit_module)
        _require_depth(module)
        return module
    except Diagnostic:
        raise
    except ParseError as error:
        message, offset = error.msg, error.span.start
    except RecursionError:
        message, offset = "the text nests too deep", parser.pos if parser else 0
    except (DiagnosticException, ValueError, TypeError, LookupError, AssertionError) as error:
        # xDSL builds attributes while it parses, and lets their errors through.
        message, offset = str(error) or "this is not valid MLIR", parser.pos if parser else 0
    before = text.encode("utf-8", "surrogateescape")[:offset].decode("utf-8", "surrogateescape")
    at = SourceFile(name, text).at(min(len(before), len(text.rstrip())))
    raise InputDiagnostic(re.sub(r"\s*\n\s*", " ", message.strip()), at)
