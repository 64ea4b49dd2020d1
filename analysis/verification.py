"""xDSL's verifier, with errors that say where."""

from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException

from ..dialects.diagnostics import Diagnostic
from ..dialects.editing import ops_under


def verify(root: Operation, error: type[Diagnostic], file: str = "", context: str = "") -> None:
    """Raise `error` at the first op that is not valid, or at `file` if the op has no location."""
    for op in (*ops_under(root), root):
        try:
            op.verify(verify_nested_ops=False)
            for region in op.regions:
                for block in region.blocks:
                    if block.is_empty:
                        block.verify()
        except (DiagnosticException, ValueError) as cause:
            reason = str(cause).strip().removeprefix("Operation does not verify: ")
            found = error(f"{context}{op.name}: {reason}", op)
            if not found.origin.file:
                found.origin = found.origin._replace(file=file)
            raise found from None
