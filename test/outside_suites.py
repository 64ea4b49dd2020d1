"""Counts how we do on the suites of ONNX and PyTorch: `python test/outside_suites.py`."""

import argparse
import os
import sys

from support.onnx_runs import node_test_faults, node_tests
from support.operator_database import OPERATORS, judge_of_operators
from support.workers import count_faults


def count_node_test_faults():
    faults, ran = node_test_faults("nn-optimize")
    print(f"ONNX's node tests: {ran} run, {len(faults)} FAULT, {len(node_tests()) - ran} invalid")
    for name, fault in faults.items():
        print(f"    {name}: {fault}")
    return len(faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="by default, every core")
    parser.add_argument("--show", nargs=2, metavar=("KIND", "N"), help="judge one operator here")
    args = parser.parse_args()
    if args.show:
        kind, number = args.show[0], int(args.show[1])
        print(OPERATORS[kind][number].full_name, flush=True)
        return print(judge_of_operators(kind)(number))
    faults = count_node_test_faults()
    print("PyTorch's operator database:")
    for kind, operators in OPERATORS.items():
        faults += count_faults(judge_of_operators, kind, range(len(operators)), args.jobs)
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
