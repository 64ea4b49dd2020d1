"""Finds the function that a call names. xDSL's own lookup reads the whole module for each."""

from weakref import WeakKeyDictionary, WeakValueDictionary

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.traits import SymbolTable
from xdsl.utils.exceptions import VerifyException

from ..diagnostics import did_you_mean
from ._strings import text_of

_last_seen = WeakKeyDictionary[Operation, WeakValueDictionary[str, Operation]]()
"""The symbols that each module had. One is believed only if it is still there, under that name."""


def _name_of(symbol: Operation) -> str | None:
    name = symbol.get_attr_or_prop("sym_name")
    return text_of(name) if isinstance(name, StringAttr) else None


def callee_of(call: Operation, reference: SymbolRefAttr) -> Operation | None:
    """None if the call is in no module. Raises if its module has no such symbol."""
    module = call.parent_op()
    while module is not None and not module.has_trait(SymbolTable, value_if_unregistered=False):
        module = module.parent_op()
    if module is None:
        return None
    if reference.nested_references:
        raise VerifyException(f"{reference} is not a function of this module")
    name = text_of(reference.root_reference)
    found = _last_seen[module].get(name) if module in _last_seen else None
    if found is not None and found.parent_op() is module and _name_of(found) == name:
        return found
    symbols = {known: op for op in module.regions[0].ops if (known := _name_of(op)) is not None}
    _last_seen[module] = WeakValueDictionary(symbols)
    if name not in symbols:
        raise VerifyException(f"the module has no function {name!r}{did_you_mean(name, symbols)}")
    return symbols[name]
