"""Putting nodes in topological order."""

import heapq
from collections.abc import Iterable

from ...dialects.formats.onnx.protos import Malformed, Proto, text, texts


class BadName(Malformed):
    """A fault that is best shown where the model mentions `name`."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


def sort_nodes(nodes: Proto, given: Iterable[str]) -> set[str]:
    """Sort `nodes` and their subgraphs in place, stably. Return the outer names they need."""
    listed = list(nodes)
    producers = {name: i for i, node in enumerate(listed) for name in texts(node.output) if name}
    needs = [_needs(node) for node in listed]
    awaited = [{producers[name] for name in names if name in producers} for names in needs]
    users: list[list[int]] = [[] for _ in listed]
    for index, sources in enumerate(awaited):
        for source in sources:
            users[source].append(index)
    ready = [index for index, sources in enumerate(awaited) if not sources]
    order: list[int] = []
    while ready:
        order.append(done := heapq.heappop(ready))
        for user in users[done]:
            awaited[user].remove(done)
            if not awaited[user]:
                heapq.heappush(ready, user)
    if len(order) < len(listed):
        raise _cycle(listed, awaited)
    if order != sorted(order):
        del nodes[:]
        nodes.extend([listed[index] for index in order])
    return set[str]().union(*needs).difference(producers, given)


def sort_graph(graph: Proto) -> set[str]:
    given = {text(value.name) for value in (*graph.input, *graph.initializer)}
    given.update(text(sparse.values.name) for sparse in graph.sparse_initializer)
    returned = {text(value.name) for value in graph.output}
    returned.difference_update(given, *[texts(node.output) for node in graph.node])
    return sort_nodes(graph.node, given) | returned


def _needs(node: Proto) -> set[str]:
    names = set(texts(node.input))
    for attribute in node.attribute:
        for graph in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
            names |= sort_graph(graph)
    return names


def _cycle(nodes: list[Proto], awaited: list[set[int]]) -> BadName:
    index = next(i for i, sources in enumerate(awaited) if sources)
    path: dict[int, int] = {}
    while index not in path:
        path[index] = len(path)
        index = min(awaited[index])
    names = [next(filter(None, texts(nodes[i].output))) for i in list(path)[path[index] :]]
    shown = [repr(name) for name in names[:8]] + ["..."] * (len(names) > 8)
    chain = " needs ".join([*shown, repr(names[0])])
    return BadName(f"the graph has a cycle: {chain}", names[0])
