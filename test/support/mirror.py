"""A picture of a module that is kept up to date only by what a listener hears."""

from xdsl.pattern_rewriter import PatternRewriterListener

from xdsl_nn.dialects.editing import ops_under


def _state(op):
    arguments = [tuple(block.args) for region in op.regions for block in region.blocks]
    return list(op.operands), list(op.results), dict(op.properties), list(op.regions), arguments


def _ops(region):
    return [op for block in region.blocks for op in block.ops]


class Mirror:
    def __init__(self, module):
        self.module, self.events = module, 0
        self._states, self._homes, self._contents = {}, {}, {}
        self._learn(module)
        self.listener = PatternRewriterListener(
            operation_insertion_handler=[self._inserted],
            operation_removal_handler=[self._removed],
            operation_modification_handler=[self._modified],
        )

    def _learn(self, root):
        for op in (root, *ops_under(root)):
            self._states[op] = _state(op)
            for region in op.regions:
                self._contents[region] = _ops(region)
                self._homes.update(dict.fromkeys(self._contents[region], region))

    def _hear(self, op):
        assert self.module.is_ancestor(op), f"heard of an erased {op.name}"
        self.events += 1

    def _inserted(self, op):
        self._hear(op)
        if op in self._states:
            self._contents[self._homes[op]].remove(op)
        else:
            self._learn(op)
        self._homes[op] = op.parent_region()
        ops, following = self._contents[self._homes[op]], op.next_op
        while following is not None and following not in ops:  # Several may come at once.
            following = following.next_op
        ops.insert(len(ops) if following is None else ops.index(following), op)

    def _removed(self, op):
        self._hear(op)
        self._contents[self._homes[op]].remove(op)

    def _modified(self, op):
        self._hear(op)
        self._states[op] = _state(op)

    def unheard(self):
        """The ops that differ from their picture, or that hold other ops than it shows."""
        return [
            op
            for op in (self.module, *ops_under(self.module))
            if self._states.get(op) != _state(op)
            or any(self._contents.get(region) != _ops(region) for region in op.regions)
        ]
