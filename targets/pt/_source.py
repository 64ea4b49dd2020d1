"""Prints a function as the TorchScript source that PyTorch compiles when it loads an archive."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.aliases.graph import lists_with_written_items, only_reads
from ...analysis.facts.torch.type_tests import is_none
from ...dialects.core import types
from ...dialects.core.function_info import input_names
from ...dialects.diagnostics import OutputDiagnostic
from ...dialects.editing import ops_of
from ...dialects.formats.torchscript.saved_code import quoted
from ...dialects.nn import (
    CallOp,
    ConstantOp,
    FuncOp,
    GetAttrOp,
    IfOp,
    InitializerOp,
    LoopOp,
    OperatorOp,
    ReturnOp,
    SetAttrOp,
    YieldOp,
    constant_of,
    is_operator,
    name_of,
    origin_of,
)
from ...dialects.schemas.kinds import UNPACKS
from .._unwritable import Unwritable
from ._barriers import BARRIER, needs_barrier
from ._operators import expression_of
from ._spelling import BUILTINS, Identifiers, Speller, is_identifier, member_name

_ENDLESS = 2**63 - 1
_LONGEST_NESTED = 200
_LAUNCHERS = {"prim::fork": "fork", "prim::awaitable": "awaitable"}


class Line(NamedTuple):
    """A line of source, and the op that it was printed for."""

    text: str
    op: Operation | None = None
    expression: str = ""
    """The right-hand side, if the line sets a temporary that may be folded into its one use."""


class Callee(NamedTuple):
    """How the source calls a function of the module."""

    name: str
    """The name of a method, or the qualified name of a function."""
    is_method: bool


class FunctionPrinter:
    """Prints one function, with a variable for each value.

    Only the results of branches and the carried values of loops are assigned more than once.
    """

    def __init__(self, speller: Speller, callees: Mapping[str, Callee], indent: int) -> None:
        self.lines: list[Line] = []
        self._speller = speller
        self._callees = callees
        self._indent = indent
        self._names = Identifiers()
        self._variables: dict[SSAValue, str] = {}
        """What stands for each value: a variable, or a literal."""
        self._op: Operation | None = None
        self._printers: dict[type, Callable[[Any], None]] = {
            ConstantOp: self._constant,
            InitializerOp: self._constant,
            GetAttrOp: self._get_attr,
            SetAttrOp: self._set_attr,
            CallOp: self._call,
            IfOp: self._if,
            LoopOp: self._loop,
            OperatorOp: self._operator,
        }

    def print(self, function: FuncOp, name: str, added_self: str = "") -> list[Line]:
        """With `added_self`, the function becomes a method of that class."""
        self._op = function
        try:
            hiding = self._signature(function, name, added_self)
            self._indent += 1
            for given, variable in hiding.items():
                self._line(f"{variable} = {given}")
                self._line(f"del {given}")
            self._return(self._body(function.block))
        except Unwritable as error:
            raise OutputDiagnostic(str(error), self._op) from None
        return self.lines

    def _signature(self, function: FuncOp, name: str, added_self: str) -> dict[str, str]:
        """Returns the arguments that hide a builtin, such as `range`, and a variable for each."""
        arguments = list(function.block.args)
        names = list(input_names(function))
        formals: list[str] = []
        if added_self:
            formals.append(f"{self._names.fresh('self')}: {added_self}")
            if arguments and isinstance(arguments[0].type, types.ObjectType):
                unused = arguments[0].first_use is None
                if unused and name_of(arguments[0]).startswith("self"):
                    del arguments[0], names[0]
        defaults = {**function.info.get("defaults", {}), **function.info.get("initial", {})}
        for argument, given in zip(arguments, names):
            # A stated input type may have ruled out the None that was the default.
            if defaults.get(given, 0) is None and is_none(argument.type) is False:
                del defaults[given]
        required = [index for index, name in enumerate(names) if name not in defaults]
        # The names that can stay are claimed first, so that no made-up one takes their place.
        for argument, given in sorted(zip(arguments, names), key=lambda a: not is_identifier(a[1])):
            self._variables[argument] = self._names.fresh(given)
        hiding: dict[str, str] = {}
        for index, (argument, given) in enumerate(zip(arguments, names)):
            variable = self._variables[argument]
            if given in BUILTINS and given not in hiding:
                hiding[given], variable = variable, given
            formal = f"{variable}: {self._speller.type(argument.type)}"
            if not required or index > required[-1]:
                formal += f"={self._speller.literal(defaults[given], argument.type)}"
            formals.append(formal)
        returned = tuple(function.return_op.operand_types)
        actual = returned[0] if len(returned) == 1 else types.tuple_of(*returned)
        declared = function.info.get("returns") if len(returned) == 1 else None
        result = self._speller.type(declared or actual) if returned else "NoneType"
        self._line(f"def {name}({', '.join(formals)}) -> {result}:")
        return hiding

    def _line(self, text: str, expression: str = "") -> None:
        self.lines.append(Line(f"{'  ' * self._indent}{text}\n", self._op, expression))

    def _define(self, value: SSAValue) -> str:
        variable = self._variables[value] = self._names.fresh(name_of(value))
        return variable

    def _uses(self, values: Sequence[SSAValue]) -> list[str]:
        return [self._variables[value] for value in values]

    def _nested_uses(self, op: Operation) -> list[str]:
        """The expressions for the operands. Temporaries of the last lines are moved into them.

        This keeps variables few, and PyTorch's compiler quick.
        """
        uses = self._uses(op.operands)
        here = _source_line(op)
        for index, operand in reversed(list(enumerate(op.operands))):
            _, last, expression = self.lines[-1]
            if expression and last and last is operand.owner and _source_line(last) in ("", here):
                uses[index] = self.lines.pop().expression
        return uses

    def _assign(self, op: Operation, expression: str, unpacks: bool = False) -> None:
        targets = [self._define(result) for result in op.results]
        left = ", ".join(targets) + "," * (unpacks and len(targets) == 1)
        is_temporary = (
            len(targets) == 1
            and not unpacks
            and len(expression) <= _LONGEST_NESTED
            and op.results[0].has_one_use()
            and not name_of(op.results[0]).strip("0123456789")
            and not is_operator(op, "prim::isinstance")  # As a condition, it would change types.
        )
        self._line(f"{left} = {expression}" if targets else expression, expression * is_temporary)

    def _join(self, targets: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        uses, outer = self._uses(values), self._op
        last = self.lines[-1].op
        if len(values) == 1 and last is values[0].owner and self.lines[-1].expression:
            uses, self._op = [self.lines.pop().expression], last
        for target, use in zip(targets, uses):
            self._line(f"{self._variables[target]} : {self._speller.type(target.type)} = {use}")
        self._op = outer

    def _return(self, values: Sequence[SSAValue]) -> None:
        uses = self._uses(values)
        self._line(
            f"return {self._speller.tuple_of(uses, None) if uses[1:] else ''.join(uses) or None}"
        )

    def _body(self, block: Block) -> list[SSAValue]:
        """Print the ops of a block, and return the values that it ends with."""
        *ops, end = ops_of(block)
        outer, indent = self._op, self._indent
        for op in ops:
            self._op = op
            self._printers.get(type(op), self._foreign)(op)
            if self._indent < indent:
                raise Unwritable("prim::Exit has no prim::Enter in its block")
        if self._indent != indent:
            raise Unwritable("a prim::Enter of this block has no prim::Exit")
        self._op = outer
        return list(end.operands)

    def _end_suite(self) -> None:
        if self.lines[-1].text.endswith(":\n"):
            self._line("pass")
        self.lines[-1] = self.lines[-1]._replace(expression="")  # It must stay in its `with`.
        self._indent -= 1

    def _foreign(self, op: Operation) -> None:
        raise Unwritable(f"{op.name} has no TorchScript form")

    def _constant(self, op: ConstantOp | InitializerOp) -> None:
        result = op.results[0]
        if result.type == types.FUNCTION:
            self._variables[result] = ""  # Only a call without a body uses it, and is refused.
            return
        text = self._speller.literal(op.value, result.type)
        if isinstance(result.type, types.OptionalType):
            text = f"annotate({self._speller.type(result.type)}, {text})"
        if type(op.value) in (bool, int, float, str) or op.value is None:
            self._variables[result] = text  # The index of a tuple has to be a literal.
        else:
            self._assign(op, text)

    def _attribute(self, owner: SSAValue, name: str) -> str:
        variable = self._variables[owner]
        if is_identifier(name):
            return f"{variable}.{name}"
        return f"getattr({variable}, {quoted(name)})"

    def _get_attr(self, op: GetAttrOp) -> None:
        self._assign(op, self._attribute(op.object, op.attribute_name))

    def _set_attr(self, op: SetAttrOp) -> None:
        owner, value = self._uses(op.operands)
        self._line(f"{owner}.{member_name(op.attribute_name)} = {value}")

    def _call(self, op: CallOp) -> None:
        callee = self._callees.get(op.callee_name)
        if callee is None:
            raise Unwritable(f"the module has no function {op.callee_name}")
        uses = self._nested_uses(op)
        target = f"{uses.pop(0)}.{callee.name}" if callee.is_method and uses else callee.name
        self._assign(op, f"{target}({', '.join(uses)})")

    def _if(self, op: IfOp) -> None:
        for result in op.results:
            self._define(result)
        is_one_sided = not op.results and len(ops_of(op.regions[1].block)) == 1
        regions = op.regions[:1] if is_one_sided else op.regions
        for head, region in zip((f"if {self._nested_uses(op)[0]}:", "else:"), regions):
            self._line(head)
            self._indent += 1
            self._join(op.results, self._body(region.block))
            self._end_suite()

    def _loop(self, op: LoopOp) -> None:
        index, going, *carried = op.block.args
        if len(op.results) != len(carried):
            raise Unwritable("a TorchScript loop has no scan outputs")
        for result, argument in zip(op.results, carried):
            self._variables[argument] = self._define(result)
        self._join(carried, op.initial)
        conditions = op.condition, op.next_condition
        is_endless = constant_of(op.trip_count) in (None, _ENDLESS)
        is_counted = not is_endless and all(constant_of(c) in (True, None) for c in conditions)
        counter, trips = self._define(index), self._variables[op.trip_count]
        counts = not is_counted and (not is_endless or index.first_use is not None)
        running = self._names.fresh()

        def continues(condition: SSAValue) -> str:
            test = "True" if condition.type == types.NONE else f"bool({self._variables[condition]})"
            return test if is_endless else f"torch.__and__({test}, torch.lt({counter}, {trips}))"

        if counts:
            self._line(f"{counter} = 0")
        if not is_counted:
            self._line(f"{running} = {continues(op.condition)}")
        self._line(f"for {counter} in range({trips}):" if is_counted else f"while {running}:")
        self._indent += 1
        self._variables[going] = "True"
        condition, *values = self._body(op.block)
        updates = [(self._variables[t], self._variables[v]) for t, v in zip(carried, values)]
        # A yielded value may be the variable that an earlier update overwrites.
        copies = [(self._names.fresh(), value) for _, value in updates]
        for copy, value in copies:
            self._line(f"{copy} = {value}")
        if counts:
            self._line(f"{counter} = torch.add({counter}, 1)")
        if not is_counted:
            self._line(f"{running} = {continues(condition)}")
        for (target, _), (copy, _) in zip(updates, copies):
            self._line(f"{target} = {copy}")
        self._end_suite()
        if needs_barrier(op):
            self._line(BARRIER)

    def _operator(self, op: OperatorOp) -> None:
        kind, uses = op.kind, self._uses(op.operands)
        if op.opset is not None:
            raise Unwritable(f"{kind} is an ONNX operator, which a .pt file cannot hold")
        if kind in _LAUNCHERS and len(op.regions) == 1:
            self._launch(op)
        elif op.regions:
            raise Unwritable(f"{kind} has a subgraph, which a .pt file cannot hold")
        elif kind == "prim::Enter":
            self._line(f"with {uses[0]} as {self._define(op.results[0])}:")
            self._indent += 1
        elif kind == "prim::Exit":
            self._end_suite()
            self._variables.update(dict.fromkeys(op.results, "None"))
        elif kind == "prim::ModuleContainerIndex":
            declared = self._speller.type(op.results[0].type)
            self._line(f"{self._define(op.results[0])} : {declared} = {uses[0]}[{uses[1]}]")
        elif kind == "aten::_assert_scalar":  # As a call, PyTorch would take it for dead code.
            self._line(f"if not bool({uses[0]}):")
            self._line(f"  ops.prim.RaiseException({uses[1]})")
        elif _is_built_where_used(op):
            self._variables[op.results[0]] = expression_of(self._speller, op, uses)
        elif kind in UNPACKS:
            self._assign(op, uses[0], unpacks=True)
        elif lists := lists_with_written_items(op):
            self._write_items(op, lists)
        else:
            uses = self._nested_uses(op)
            self._assign(op, expression_of(self._speller, op, uses))

    def _write_items(self, op: OperatorOp, lists: Sequence[SSAValue]) -> None:
        """PyTorch takes `_foreach_add_` to write only the list, and so may find it dead."""
        self._assign(op, expression_of(self._speller, op, self._uses(op.operands)))
        for written in self._uses(lists):
            item = self._names.fresh()
            self._line(f"for {item} in {written}:")
            self._line(f"  torch.copy_({item}, {item})")

    def _launch(self, op: OperatorOp) -> None:
        block, name = op.regions[0].block, self._names.fresh("__launched")
        self._variables.update(zip(block.args, self._uses(op.operands)))
        self._line(f"def {name}():")
        self._indent += 1
        self._return(self._body(block))
        self._indent -= 1
        self._assign(op, f"{_LAUNCHERS[op.kind]}({name})")


def _is_built_where_used(op: OperatorOp) -> bool:
    """Whether a tuple or list must be spelled out at its use, and not kept in a variable.

    Otherwise PyTorch's compiler drops a write to an element that comes between the two.
    """
    if op.kind not in ("prim::TupleConstruct", "prim::ListConstruct") or len(op.results) != 1:
        return False
    users = [use.operation for use in op.results[0].uses]
    if op.kind == "prim::ListConstruct":
        return all(map(only_reads, users))
    return all(type(user) in (ReturnOp, YieldOp) and _ends_graph(user) for user in users)


def _ends_graph(end: Operation) -> bool:
    return not isinstance(end.parent_op(), IfOp | LoopOp)


def _source_line(op: Operation) -> str:
    return origin_of(op).source.rpartition(":")[0]
