"""Reads MLIR text, with errors of the same form as the other formats'."""

import re

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser
from xdsl.utils.exceptions import DiagnosticException, ParseError

from ..dialects._ir import paused_gc
from ..dialects._origins import SourceFile
from ..dialects.diagnostics import Diagnostic, InputDiagnostic


def full_context() -> Context:
    """A context that loads any installed dialect when it is first used."""
    from xdsl.universe import Universe

    ctx = Context()
    for name, factory in Universe.get_multiverse().all_dialects.items():
        ctx.register_dialect(name, factory)
    return ctx


@paused_gc()
def read_mlir(text: str, name: str, ctx: Context, implicit_module: bool = True) -> ModuleOp:
    """The module is not verified."""
    parser = None
    try:
        parser = Parser(ctx, text.encode("utf-8", "surrogateescape"), name)
        return parser.parse_module(implicit_module)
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
