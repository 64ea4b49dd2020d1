"""PyTorch's graphs as functions: read from their text, then given what the text leaves out."""

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...analysis.attributes.storage_reach import gaps_observed, storage_observed
from ...dialects.core import types
from ...dialects.core.data_ops import is_elided
from ...dialects.core.literals import Tagged, literal
from ...dialects.core.operator_op import operator
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.editing import erase, functions, ops_under, replace_uses, retype
from ...dialects.formats.torchscript.saved_code import SavedCode
from ...dialects.formats.torchscript.stored_objects import (
    StoredTensor,
    encode,
    leaves_gaps,
    permutes_axes,
)
from ...dialects.formats.torchscript.type_text import parse_torch_type
from ...dialects.nn import (
    CallOp,
    ConstantOp,
    FuncOp,
    LoopOp,
    OperatorOp,
    Origin,
    WeightAttr,
    origin_of,
)
from ...dialects.schemas.catalog import parse_schema, resolve
from ...dialects.schemas.kinds import CALLS
from ..torchscript.reader import read_text
from ._constants import Constants
from ._self_copies import drop_self_copies

_NUMBERS = (int, float, complex)
_ODD_ATTRIBUTE = re.compile(r'GetAttr\[name="\w*[^\w"]')


def _nodes(block: Any) -> Iterator[Any]:
    """The nodes in the order of `ops_under`: a subgraph follows the blocks of its node."""
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes(inner)
        if node.hasAttribute("Subgraph"):
            yield from _nodes(node.g("Subgraph"))


def _with_plain_names(graph: Any) -> Any:
    """A value is named after the attribute that it reads, and that may be called `fc (3x3)`."""
    graph = graph.copy()
    for node in _nodes(graph):
        inner = (value for block in node.blocks() for value in block.inputs())
        for value in (*node.outputs(), *inner):
            if (plain := re.sub(r"[^\w.]", "_", value.debugName())) != value.debugName():
                value.setDebugName(plain)
    return graph


class FunctionReader:
    """Reads graphs, and every function that they call and that `find` knows."""

    def __init__(
        self,
        constants: Constants,
        find: Callable[[str], Any],
        file: str,
        symbols: Mapping[str, str],
        twins: Collection[str] = (),
    ) -> None:
        """`symbols` has the names of the public functions, by their qualified names.

        `twins` are the classes of named tuples that their fields do not tell apart.
        """
        self._twins = twins
        self._constants = constants
        self._find = find
        self._file = file
        self._symbols = dict(symbols)
        self._pending: list[tuple[str, Any, dict[str, str]]] = []
        self._functions: list[FuncOp] = []
        self._tensors: dict[ConstantOp, Any] = {}

    def read(
        self, name: str, graph: Any, schema: Any, info: Mapping[str, Any], private: bool = False
    ) -> None:
        text = str(graph)
        if _ODD_ATTRIBUTE.search(text):
            text = str(graph := _with_plain_names(graph))
        try:
            parsed = functions(read_text(text, self._file))[0]
        except InputDiagnostic as error:
            raise InputDiagnostic(f"cannot read {name}: {error.message}", self._file) from None
        body = parsed.detach_region(0)
        entries = {**info, **(self._signature(schema) if schema else {})}
        function = FuncOp(name, body, entries, private, origin_of(parsed))
        ops = ops_under(function)
        self._forget_text_positions([function, *ops])
        printed = [op for op in ops if _was_printed(op)]
        if self._twins:
            self._name_records(function, graph, zip(printed, _nodes(graph)))
        for op, node in zip(printed, _nodes(graph), strict=True):
            if type(op) is ConstantOp:
                self._complete_constant(op, node)
            elif type(op) is OperatorOp and op.kind in CALLS:
                self._resolve_call(op, node)
            elif type(op) is OperatorOp and op.schema is None:
                _add_schema(op, node)
        for op in ops:
            is_function = type(op) is ConstantOp and op.result.type == types.FUNCTION
            if is_function and not op.results[0].uses:
                erase(op)
            elif type(op) is OperatorOp:
                drop_self_copies(op)
        self._functions.append(function)

    def finish(self, code: SavedCode) -> ModuleOp:
        """The functions that have been read, and then all that they call."""
        for name, callee, info in self._pending:  # It grows as they are read.
            self.read(name, callee.graph, callee.schema, info, True)
        module = ModuleOp([*self._functions])
        if self._tensors:
            self._state_strides(module, code)
            self._keep_storages(storage_observed(module, code))
        return module

    def _state_strides(self, module: ModuleOp, code: SavedCode) -> None:
        """A weight is in row-major order, and the types in a saved file have no strides."""
        strided = {op: tensor for op, tensor in self._tensors.items() if not tensor.is_contiguous()}
        if not strided:
            return
        observed = gaps_observed(module, code)
        new_types: dict[SSAValue, Attribute] = {}
        for op, tensor in strided.items():
            declared, shape, strides = op.result.type, tuple(tensor.shape), tensor.stride()
            # Gaps take room in a file, and results do not inherit them as they do an order of axes.
            has_only_gaps = leaves_gaps(shape, strides) and not permutes_axes(shape, strides)
            if type(declared) is types.RefType and (op.result in observed or not has_only_gaps):
                dtype = cast(WeightAttr, op.value).data.dtype
                info = declared.data._replace(dtype=dtype, shape=shape, strides=strides)
                new_types[op.result] = types.with_info(types.RefType, info)
        retype(new_types)

    def _keep_storages(self, observed: Container[SSAValue]) -> None:
        """A constant that is a slice is no mere weight if an op may see the rest of its storage."""
        for op in (op for op in self._tensors if op.result in observed):
            stored = self._constants.stored(self._tensors[op])
            if not (isinstance(stored, StoredTensor) and stored.fills_storage):
                op.literal = literal(Tagged("stored", encode(stored)))

    def _forget_text_positions(self, ops: list[Operation]) -> None:
        """Drop positions in the printed graph, a text that the user never sees."""
        for op in ops:
            for holder in (op, *(arg for region in op.regions for arg in region.block.args)):
                old = origin_of(holder)
                source = "" if old.source.startswith(":") else old.source  # It has no file.
                holder.location = Origin(old.names, self._file, 0, 0, source, *old[5:]).location

    def _with_classes(self, parsed: Attribute, native: Any) -> Attribute:
        """A type in which each of the twins has its class after its fields."""
        if not (self._twins and isinstance(parsed, types.CompositeType) and parsed.elements):
            return parsed
        elements = tuple(map(self._with_classes, parsed.elements, native.containedTypes()))
        own = [native.annotation_str] if native.annotation_str in self._twins else []
        return types.composite(type(parsed), elements, (*parsed.labels, *own))

    def _name_records(
        self, function: FuncOp, graph: Any, nodes: Iterable[tuple[Operation, Any]]
    ) -> None:
        pairs: list[tuple[SSAValue, Any]] = [*zip(function.block.args, graph.inputs())]
        for op, node in nodes:
            pairs += zip(op.results, node.outputs())
            if type(op) is LoopOp:
                pairs += zip(reversed(op.carried), reversed(list(next(node.blocks()).inputs())))
        named = {value: self._with_classes(value.type, native.type()) for value, native in pairs}
        retype({value: new for value, new in named.items() if new != value.type})

    def _signature(self, schema: Any) -> dict[str, Any]:
        entries: dict[str, Any] = {"inputs": [argument.name for argument in schema.arguments]}
        defaulted = [argument for argument in schema.arguments if argument.has_default_value()]
        if defaulted:
            entries["defaults"] = {a.name: self._default(schema, a) for a in defaulted}
        if len(schema.returns) == 1:
            native = schema.returns[0].type
            entries["returns"] = self._with_classes(parse_torch_type(native.str()), native)
        return entries

    def _default(self, schema: Any, argument: Any) -> Any:
        # PyTorch cannot hand out a member of an enum whose Python class is not there.
        member = re.search(rf" {re.escape(argument.name)}=Enum<[\w.]*\.(\w+)>", str(schema))
        owner = re.search(r"Enum<([\w.]+)>", argument.type.str())
        if member and owner:
            return Tagged("enum", f"{owner[1]}.{member[1]}")
        return self._constants.literal(argument.default_value)

    def _complete_constant(self, op: ConstantOp, node: Any) -> None:
        declared = op.result.type
        if is_elided(op.value) or isinstance(declared, types.AnyTensorType | types.ObjectType):
            value = node.output().toIValue()
            if isinstance(declared, types.AnyTensorType) and isinstance(value, _NUMBERS):
                _pass_as_number(op, value)
                if not op.result.uses:
                    return erase(op)
                value = node.t("value")
            op.literal = literal(self._constants.literal(value))
            if isinstance(op.value, WeightAttr):
                self._tensors[op] = value
            device = self._constants.device_of(op.value)
            if device != "cpu" and isinstance(declared, types.AnyTensorType):
                info = declared.data._replace(device=device)
                retype({op.result: types.with_info(type(declared), info)})

    def _resolve_call(self, op: OperatorOp, node: Any) -> None:
        operands, owner = list(op.operands), node.inputsAt(0).type()
        info: dict[str, str] = {}
        if op.kind == "prim::CallFunction":
            qualified = owner.annotation_str
            del operands[0]
        elif owner.kind() == "ClassType":
            info = {"class": owner.annotation_str, "method": node.s("name")}
            qualified = f"{info['class']}.{info['method']}"
        else:
            return
        if qualified not in self._symbols:
            callee = self._find(qualified)
            if callee is None:
                return
            self._symbols[qualified] = qualified
            self._pending.append((qualified, callee, info))
        call = CallOp(self._symbols[qualified], operands, op.result_types, {}, origin_of(op))
        cast(Block, op.parent).insert_op_before(call, op)
        replace_uses(dict(zip(op.results, call.results)))
        erase(op)


def _was_printed(op: Operation) -> bool:
    """Whether PyTorch has a node for it. Terminators and filled-in operands have none."""
    return op.next_op is not None and (type(op) is not ConstantOp or bool(origin_of(op).names))


def _pass_as_number(constant: ConstantOp, number: complex) -> None:
    """A live trace keeps the 2 of `x * 2` in a special tensor, which promotes like a number."""
    for use in list(constant.result.uses):
        user = use.operation
        if type(user) is not OperatorOp:
            continue
        scalar, given = ConstantOp(number), list(user.operand_types)
        given[use.index] = scalar.result.type
        found = resolve(user.kind, tuple(given), len(user.results))
        if found and len(found.arguments) == len(given):
            added: list[Operation] = [scalar]
            user.operator = operator(found.kind, found.overload)
        elif use.index == 0 and given[1:] and isinstance(given[1], types.AnyTensorType):
            added = [scalar, *_as_tensor_beside(scalar.result, user.operands[1])]
        else:
            continue
        cast(Block, user.parent).insert_ops_before(added, user)
        user.operands[use.index] = added[-1].results[0]


def _as_tensor_beside(number: SSAValue, other: SSAValue) -> list[Operation]:
    """Ops that give `number` as a tensor, in the dtype to which it promotes with `other`."""
    promoted, none = OperatorOp("aten::mul", [other, number], [types.REF]), ConstantOp(None)
    dtype = OperatorOp("prim::dtype", promoted.results, [types.INT])
    operands = [number, dtype.results[0], *[none.result] * 3]
    return [promoted, dtype, none, OperatorOp("aten::scalar_tensor", operands, [types.REF])]


def _add_schema(op: OperatorOp, node: Any) -> None:
    """The schema of a custom operator, unless PyTorch only guessed it from C++ types."""
    text = node.schema()
    if text == "(no schema)" or op.kind.startswith(("aten::", "prim::")):
        return
    try:
        schema = parse_schema(text)
    except InputDiagnostic:
        return
    if "_0" not in schema.position:
        op.operator = operator(schema.kind, schema.overload, None, schema.text)
