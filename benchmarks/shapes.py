"""Graphs of the shapes on which a careless pass is quadratic. Each takes a size and a path."""

from itertools import pairwise
from pathlib import Path

import onnx.parser

_HEADER = """graph(%x : Tensor,
      %flag : bool):
  %zero : int = prim::Constant[value=0]()
  %one : int = prim::Constant[value=1]()
  %y : Tensor = aten::sin(%x)
"""


def _write_text(out: Path, lines: list[str], results: list[str]) -> None:
    lines = [
        *lines,
        f"%all : Tensor[] = prim::ListConstruct({', '.join(results)})",
        "%out : Tensor = aten::cat(%all, %zero)",
        "return (%out)",
    ]
    out.write_text(_HEADER + "".join(f"  {line}\n" for line in lines), encoding="utf-8")


def ts_wide_if(size: int, out: Path) -> None:
    """One If that writes `size` tensors and has as many results."""
    numbers = range(size)
    lines = [f"%t{i} : Tensor = aten::cos({f'%t{i - 1}' if i else '%y'})" for i in numbers]
    lines += [", ".join(f"%r{i} : Tensor" for i in numbers) + " = prim::If(%flag)", "  block0():"]
    lines += [f"    %w{i} : Tensor = aten::neg_(%t{i})" for i in numbers]
    lines += [f"    %a{i} : Tensor = aten::abs(%t{i})" for i in numbers]
    lines += [f"    -> ({', '.join(f'%a{i}' for i in numbers)})", "  block1():"]
    lines += [f"    -> ({', '.join('%x' for _ in numbers)})"]
    _write_text(out, lines, [f"%{name}{i}" for i in reversed(numbers) for name in "rt"])


def ts_many_ifs(size: int, out: Path) -> None:
    """`size` Ifs on one condition, each of which may write the result of the last."""
    lines, last = [], "%y"
    for i in range(size):
        lines += [
            f"%r{i} : Tensor = prim::If(%flag)",
            "  block0():",
            f"    %a{i} : Tensor = aten::relu_({last})",
            f"    -> (%a{i})",
            "  block1():",
            f"    %b{i} : Tensor = aten::tanh({last})",
            f"    -> (%b{i})",
        ]
        last = f"%r{i}"
    _write_text(out, lines, [last])


def ts_many_views(size: int, out: Path) -> None:
    """`size` views of one tensor, all taken first, then each written, then all read."""
    lines = [f"%i{i} : int = prim::Constant[value={i}]()" for i in range(size)]
    lines += [f"%v{i} : Tensor = aten::select(%y, %zero, %i{i})" for i in range(size)]
    lines += [f"%w{i} : Tensor = aten::neg_(%v{i})" for i in range(size)]
    _write_text(out, lines, [f"%v{i}" for i in range(size)])


def ts_equal_chains(size: int, out: Path) -> None:
    """A loop that carries two chains, whose links turn out to be equal one after another."""
    sources = {f"{c}{i}": f"{c}{i - 1}" if i else "y" for c in "ab" for i in range(size)}

    def each(form: str) -> str:
        return ", ".join(form.format(link) for link in sources)

    lines = [
        "%n : int = aten::len(%x)",
        f"{each('%last_{} : Tensor')} = prim::Loop(%n, %flag, {each('%x')})",
        f"  block0(%i : int, {each('%{} : Tensor')}):",
        *(f"    %next_{link} : Tensor = aten::cos(%{last})" for link, last in sources.items()),
        f"    -> (%flag, {each('%next_{}')})",
    ]
    _write_text(out, lines, [f"%last_a{size - 1}", f"%last_b{size - 1}"])


def ts_written_list(size: int, out: Path) -> None:
    """`size` tensors, each written after it has been appended to one list."""
    lines, last = ["%list : Tensor[] = prim::ListConstruct()"], "%y"
    for i in range(size):
        lines += [
            f"%t{i} : Tensor = aten::cos({last})",
            f"%l{i} : Tensor[] = aten::append(%list, %t{i})",
            f"%w{i} : Tensor = aten::relu_(%t{i})",
        ]
        last = f"%t{i}"
    _write_text(out, [*lines, "%joined : Tensor = aten::cat(%list, %zero)"], ["%joined"])


def _write_model(out: Path, body: str, functions: str = "") -> None:
    text = f"""<ir_version: 10, opset_import: ["": 18, "bench": 1]>
    shape (float[4] x, bool flag) => (float[?] out) {{ {body} }} {functions}"""
    out.write_bytes(onnx.parser.parse_model(text).SerializeToString())


def _branch(name: str, nodes: list[str], outputs: list[str]) -> str:
    declared = ", ".join(f"float[4] {output}" for output in outputs)
    return f"{name} () => ({declared}) {{ {' '.join(nodes)} }}"


def onnx_wide_if(size: int, out: Path) -> None:
    def chain(prefix: str, kind: str) -> str:
        names = [f"{prefix}{i}" for i in range(size)]
        nodes = [f"{name} = {kind}({last})" for name, last in zip(names, ["x", *names])]
        return _branch(prefix, nodes, names)

    results = [f"r{i}" for i in range(size)]
    branches = f"then_branch = {chain('a', 'Sin')}, else_branch = {chain('b', 'Cos')}"
    used = ", ".join(reversed(results[::2]))
    _write_model(
        out, f"{', '.join(results)} = If <{branches}> (flag) out = Concat <axis = 0> ({used})"
    )


def onnx_many_ifs(size: int, out: Path) -> None:
    nodes, last = [], "x"
    for i in range(size):
        then = _branch(f"t{i}", [f"a{i} = Sin({last})"], [f"a{i}"])
        otherwise = _branch(f"e{i}", [f"b{i} = Cos({last})"], [f"b{i}"])
        nodes.append(f"r{i} = If <then_branch = {then}, else_branch = {otherwise}> (flag)")
        last = f"r{i}"
    _write_model(out, f"{' '.join(nodes)} out = Neg({last})")


def onnx_many_functions(size: int, out: Path) -> None:
    header = '<domain: "bench", opset_import: ["": 18]>'
    functions = [f"{header} F{i} (a) => (b) {{ s = Sin(a) b = Add(s, a) }}" for i in range(size)]
    names = ["x", *(f"r{i}" for i in range(size - 1)), "out"]
    calls = [f"{names[i + 1]} = bench.F{i}({names[i]})" for i in range(size)]
    _write_model(out, " ".join(calls), " ".join(functions))


def onnx_custom_operators(size: int, out: Path) -> None:
    """A chain of the operator that `jobs.py` defines."""
    names = ["x", *(f"r{i}" for i in range(size - 1)), "out"]
    _write_model(out, " ".join(f"{b} = bench.Square({a})" for a, b in pairwise(names)))
