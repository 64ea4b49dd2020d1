"""Choosing opset imports and the IR version."""

from collections.abc import Mapping

from xdsl.ir import Operation

from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.formats.onnx.protos import Proto, set_text

Uses = Mapping[tuple[str, str, int], Operation]
"""An op for each domain, operator type and opset version that occurs."""


def _revision(domain: str, op_type: str, opset: int) -> int | None:
    import onnx.defs

    if not onnx.defs.has(op_type, opset, domain):
        return None
    return onnx.defs.get_schema(op_type, opset, domain).since_version


def choose_opsets(uses: Uses, declared: Mapping[str, int]) -> dict[str, int]:
    """One version for each domain, under which every operator means what it did."""
    by_domain: dict[str, list[tuple[str, int]]] = {}
    for domain, op_type, opset in uses:
        by_domain.setdefault(domain, []).append((op_type, opset))
    chosen = dict(declared)
    for domain, used in by_domain.items():
        versions = sorted({opset for _, opset in used}, reverse=True)
        candidates = [declared[domain], *versions] if domain in declared else versions

        def misfit(version: int, domain: str = domain) -> tuple[str, int] | None:
            for op_type, opset in by_domain[domain]:
                if opset == version:
                    continue
                if _revision(domain, op_type, opset) != _revision(domain, op_type, version):
                    return op_type, opset
            return None

        fitting = next((version for version in candidates if misfit(version) is None), None)
        if fitting is None:
            op_type, opset = misfit(candidates[0]) or used[0]
            raise OutputDiagnostic(
                f"{op_type} of opset {opset} means something else in opset {candidates[0]}, "
                "which the rest of the graph needs",
                uses[domain, op_type, opset],
            )
        chosen[domain] = fitting
    return chosen


def write_opsets(proto: Proto, opsets: Mapping[str, int]) -> None:
    """Write the imports of a model or a function."""
    for domain, version in opsets.items():
        set_text(proto.opset_import.add(version=version), "domain", domain)
