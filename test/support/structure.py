"""What a reader owes even for a damaged file, whose operators may break their schemas."""

import re

from xdsl_nn.analysis.verification import verify
from xdsl_nn.dialects.diagnostics import InputDiagnostic


def has_valid_operators(module):
    """Fails if anything but an operator is at fault."""
    try:
        verify(module, InputDiagnostic)
    except InputDiagnostic as error:
        assert re.match(r"nn\.op: |nn\.(if|loop): in ONNX, ", error.message), error
        return False
    return True
