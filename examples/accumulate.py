"""Prints the graph that accumulate.torchscript holds."""

import torch


def accumulate(x: torch.Tensor, steps: int) -> torch.Tensor:
    total = torch.zeros_like(x)
    for i in range(steps):
        if i % 2 == 0:
            total += x
        else:
            total[0].mul_(2.0)
    return total


if __name__ == "__main__":
    graph = str(torch.jit.script(accumulate).inlined_graph)
    print(graph.replace(__file__, "accumulate.py"), end="")
