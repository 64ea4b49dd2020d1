"""Finding a schema by name or by operand types. Each is parsed when it is first asked for."""

from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from pathlib import Path

from xdsl.ir import Attribute

from ..diagnostics import InputDiagnostic
from . import corrections
from .matching import accepts
from .onnx_catalog import DEFINED, form_at, forms, newest_opset
from .onnx_schema import OnnxSchema
from .schema import Schema

_registered: dict[str, list[Schema]] = {}


@cache
def _lines_by_kind() -> dict[str, list[str]]:
    generated = Path(__file__).with_name("torch_schemas.txt").read_text(encoding="utf-8")
    lines: dict[str, list[str]] = {}
    for line in (*generated.splitlines()[1:], *corrections.MISSING_SCHEMAS):
        lines.setdefault(line.partition("(")[0].partition(".")[0], []).append(line)
    return lines


def kinds() -> list[str]:
    """Every kind in the built-in table."""
    return [kind for kind in _lines_by_kind() if kind not in corrections.OPAQUE]


@cache
def overloads(kind: str) -> tuple[Schema, ...]:
    """The schemas of `kind`, in the order in which PyTorch tries them."""
    found = list(_registered.get(kind, ()))
    if kind not in corrections.OPAQUE:
        effect = [] if kind.partition("::")[0] in corrections.PURE_NAMESPACES else ["effect"]
        for line in _lines_by_kind().get(kind, ()):
            text, *tags = line.split("\t")
            found.append(Schema(text, tags + effect))
    return tuple(found)


@cache
def lookup(kind: str, overload: str) -> Schema | None:
    return next((schema for schema in overloads(kind) if schema.overload == overload), None)


@lru_cache(maxsize=1 << 14)
def resolve(kind: str, operands: tuple[Attribute, ...], results: int) -> Schema | None:
    """The overload that takes these operands. It may want more, which then have defaults."""
    candidates: Sequence[Schema] = overloads(kind)
    for lenient, defaults in ((False, False), (False, True), (True, False), (True, True)):
        for schema in candidates:
            if accepts(schema, operands, results, lenient=lenient, defaults=defaults):
                return schema
    return None


@cache
def parse_schema(text: str) -> Schema:
    try:
        return Schema(text)
    except ValueError as error:
        raise InputDiagnostic(f"cannot read the schema {text!r}: {error}") from None


def register_schema(text: str) -> Schema:
    """Describe a custom operator, as in `"my::scale(Tensor x, float by) -> Tensor"`.

    The operator is then taken to write and alias just what the schema says.
    """
    return _register(parse_schema(text))


def _register(schema: Schema) -> Schema:
    _registered.setdefault(schema.kind, []).insert(0, schema)
    for cached in (overloads, lookup, resolve):
        cached.cache_clear()
    return schema


def define_schema(text: str, tags: Collection[str]) -> Schema:
    """Register a custom operator for both sources."""
    kind = parse_schema(text).kind
    if forms(kind):
        raise InputDiagnostic(f"{kind} is an operator of ONNX: choose a name of your own")
    if kind in _lines_by_kind():
        raise InputDiagnostic(f"{kind} is an operator of PyTorch: choose a name of your own")
    DEFINED[kind] = OnnxSchema(text, tags)
    _registered.pop(kind, None)
    return _register(Schema(text, tags))


def is_defined(kind: str) -> bool:
    return kind in DEFINED


def find_schema(name: str, opset: int | None = None) -> Schema | None:
    """The schema of `"aten::add.Tensor"`, or of `"onnx::Conv"` at an opset; by default its newest.

    A PyTorch name without an overload means the one that has no name, or else the first.
    """
    if (newest := newest_opset(name)) is not None or opset is not None:
        return DEFINED.get(name) or form_at(name, (newest or 0) if opset is None else opset)
    kind, overload = split_overload(name)
    return lookup(kind, overload) or (None if overload else next(iter(overloads(kind)), None))


def split_overload(name: str) -> tuple[str, str]:
    """The kind and the overload, which may be empty."""
    namespace, separator, rest = name.rpartition("::")
    base, _, overload = rest.partition(".")
    return namespace + separator + base, overload
