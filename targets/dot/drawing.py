"""Turning a module into a picture."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from ...analysis.aliases.graph import Aliases
from ...analysis.dominance import undominated_uses
from ...dialects import nn
from ...dialects.core.effects import Effect, effect_of
from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.editing import functions, ops_of, ops_under, paused_gc
from ._labels import details, literal_text, shortened, title, value_text, wrapped
from ._picture import Box, Edge, Picture, Vertex


@paused_gc()
def draw(module: ModuleOp, depth: int | None = None, function: str | None = None) -> Picture:
    roots: Sequence[Operation] = ops_of(module.body.block)
    if function is not None:
        roots = [op for op in functions(module) if op.function_name == function.removeprefix("@")]
        if not roots:
            known = ", ".join(wrapped([op.function_name for op in functions(module)]))
            raise OutputDiagnostic(f"cannot draw {function!r}: the functions are {known}")
    drawing = _Drawing(module, roots, depth)
    drawing.add_ops(roots, drawing.picture.root, 0)
    drawing.connect()
    return drawing.picture


def _written_values(function: nn.FuncOp) -> list[SSAValue]:
    """The values that an operator is known to write, and their aliases.

    Calls are left out: counting each as a write would mark almost every value.
    """
    aliases = Aliases(function, is_pure=lambda op: True)
    return [value for value, found in aliases.classes() if found.writes]


def _written_operands(op: Operation) -> tuple[int, ...]:
    if type(op) is nn.SetAttrOp:
        return (0,)
    return op.written if type(op) is nn.OperatorOp else ()


def _home(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


class _Drawing:
    """Builds the picture of some functions."""

    def __init__(self, module: ModuleOp, roots: Sequence[Operation], depth: int | None) -> None:
        self.picture = Picture()
        self._depth = depth
        self._stray_uses = set(undominated_uses(module))
        self._stray = {value for value, _ in self._stray_uses}
        self._written = {v for op in roots if type(op) is nn.FuncOp for v in _written_values(op)}
        self._rebound = {op.attribute_name for op in module.walk() if type(op) is nn.SetAttrOp}
        self._folded: dict[SSAValue, str] = {}
        self._sources: dict[SSAValue, Vertex] = {}
        self._users: dict[Operation, Vertex] = {}

    def add_ops(self, ops: Sequence[Operation], box: Box, level: int) -> None:
        for op in ops:
            if type(op) is nn.FuncOp:
                self._add_block(
                    op.block, box, Box(shortened(f"@{op.function_name}"), "function"), 0
                )
            elif (text := self._folded_text(op)) is not None:
                self._folded[op.results[0]] = text
            elif op.regions and (self._depth is None or level < self._depth):
                self._add_regions(op, box, level)
            else:
                self._add_leaf(op, box)

    def _folded_text(self, op: Operation) -> str | None:
        """The text for a constant, a list of them or a parameter, which its users show inline."""
        if len(op.results) != 1 or op.results[0] in self._stray or op.results[0] in self._written:
            return None
        if isinstance(op, nn.ConstantOp | nn.InitializerOp):
            return literal_text(op.value)
        if any(operand in self._stray for operand in op.operands):
            return None
        if type(op) is nn.GetAttrOp and op.attribute_name not in self._rebound:
            owner = op.object
            if type(owner) is BlockArgument and type(owner.block.parent_op()) is nn.FuncOp:
                return f"{nn.name_of(owner).partition('.')[0] or 'self'}.{op.attribute_name}"
            if owner in self._folded:
                return f"{self._folded[owner]}.{op.attribute_name}"
        if nn.is_operator(op, "prim::ListConstruct") and all(
            v in self._folded for v in op.operands
        ):
            return shortened(f"[{', '.join(self._folded[item] for item in op.operands)}]")
        return None

    def _node(self, box: Box, lines: list[str], mark: str, values: list[SSAValue]) -> Vertex:
        node = Vertex([*lines, *wrapped([text for v in values if (text := value_text(v))])], [mark])
        box.items.append(node)
        if not self._written.isdisjoint(values):
            node.marks.append("written")
        self._sources.update(dict.fromkeys(values, node))
        return node

    def _op_node(self, op: Operation, box: Box, results: list[SSAValue]) -> Vertex:
        lines = [shortened(title(op)), *details(op, self._folded)]
        is_structure = op.regions or isinstance(op, nn.YieldOp | nn.ReturnOp)
        node = self._users[op] = self._node(box, lines, "flow" if is_structure else "op", results)
        if _written_operands(op):
            node.marks.append("writer")
        elif effect_of(op) is Effect.UNKNOWN:
            node.marks.append("unknown")
        return node

    def _add_leaf(self, op: Operation, box: Box) -> None:
        node = self._op_node(op, box, list(op.results))
        if not op.regions:
            return
        inside = ops_under(op)
        node.lines.append(f"({len(inside)} ops inside)")
        node.marks.append("closed")
        self._users.update(dict.fromkeys(inside, node))
        for inner in (op, *inside):
            arguments = [a for region in inner.regions for b in region.blocks for a in b.args]
            self._sources.update(dict.fromkeys((*inner.results, *arguments), node))
        if any(map(_written_operands, inside)):
            node.marks.append("writer")

    def _add_block(self, block: Block, outer: Box, box: Box, level: int) -> None:
        outer.items.append(box)
        is_loop = type(block.parent_op()) is nn.LoopOp
        for argument in block.args:
            if not is_loop or argument.index >= 2 or argument.first_use is not None:
                node = self._node(box, [], "argument", [argument])
                role = ("index", "condition", "carried")[min(argument.index, 2)]
                node.lines = node.lines or [role if is_loop else f"#{argument.index}"]
        ops = ops_of(block)
        self.add_ops(ops, box, level)
        for op in ops[:-1]:  # An op that nothing uses, such as a write, still goes above the end.
            if op in self._users and not op.regions and not any(r.first_use for r in op.results):
                end = self._users.get(ops[-1])
                self.picture.edges += [Edge(self._users[op], end, ("order",))] if end else []

    def _add_regions(self, op: Operation, outer: Box, level: int) -> None:
        """A box with the op at the top, then its regions, then its results."""
        outer.items.append(box := Box("", "structure"))
        head = self._op_node(op, box, [])
        blocks = [block for region in op.regions for block in region.blocks]
        titles = ("then", "else") if type(op) is nn.IfOp else ("body",) * len(blocks)
        for block, name in zip(blocks, titles):
            self._add_block(block, box, region := Box(name, "region"), level + 1)
            first: Vertex | Box | None = next(iter(region.items), None)
            while isinstance(first, Box):
                first = next(iter(first.items), None)
            if first is not None:
                self.picture.edges.append(Edge(head, first, ("control",)))
            for node in map(self._users.get, filter(self._starts_region, ops_of(block))):
                if node is not None and node is not first:
                    self.picture.edges.append(Edge(head, node, ("order",)))
        ends = [self._users[end] for b in blocks if (end := b.last_op) and end in self._users]
        if op.results:
            foot = self._node(box, [], "argument", list(op.results))
            foot.lines = foot.lines or ["result"]
            self.picture.edges += [Edge(end, foot) for end in ends]
        if type(op) is nn.LoopOp:
            carried = [self._sources[argument] for argument in op.carried]
            self.picture.edges += [Edge(node, end, ("again",)) for end in ends for node in carried]

    def _starts_region(self, op: Operation) -> bool:
        return all(value in self._folded or _home(value) is not op.parent for value in op.operands)

    def connect(self) -> None:
        edges = dict.fromkeys(self.picture.edges)
        for op, node in self._users.items():
            written = _written_operands(op)
            for index, value in enumerate(op.operands):
                if value not in self._sources:
                    self._name(value, node)
                elif edge := self._edge(op, index, value, index in written):
                    edges[edge] = None
        self.picture.edges = list(edges)
        for value, node in self._sources.items():
            self._name(value, node)

    def _edge(self, op: Operation, index: int, value: SSAValue, writes: bool) -> Edge | None:
        source, target = self._sources[value], self._users[op]
        if (value, op) in self._stray_uses:
            target.marks.append("stray")
            return Edge(source, target, ("stray",), "does not dominate")
        if type(op) is nn.LoopOp and 2 <= index < len(op.block.args):
            target = self._sources[op.block.args[index]]
        if source is target:
            return None
        owner = value.owner
        marks = () if _home(value) is op.parent else ("captured",)
        if writes:
            return Edge(source, target, (*marks, "write"), "writes")
        is_one_of_many = isinstance(owner, Operation) and len(owner.results) > 1
        label = shortened(nn.name_of(value) or f"#{value.index}") if is_one_of_many else ""  # pyright: ignore
        return Edge(source, target, marks, label)

    def _name(self, value: SSAValue, node: Vertex) -> None:
        if name := nn.name_of(value):
            self.picture.named.setdefault(name, []).append(node)
