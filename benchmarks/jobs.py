"""One measurement in a process of its own: `jobs.py TOOL IN OUT [PIPELINE SMALL]` prints JSON.

TOOL is a peer or `xdsl-nn`. Times are CPU seconds, and leave imports out.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

Job = Callable[[Path, Path], object]


def _data_name(source: Path, target: Path) -> str | None:
    """The output's weights go in a file beside it if the input's are."""
    return f"{target.name}.data" if Path(f"{source}.data").exists() else None


def _on_proto(optimise: Callable) -> Job:
    import onnx

    def job(source: Path, target: Path) -> None:
        data = _data_name(source, target)
        model = optimise(onnx.load(source))
        onnx.save(model, str(target), save_as_external_data=data is not None, location=data)

    return job


def _on_ir(optimise: Callable) -> Job:
    import onnx_ir

    def job(source: Path, target: Path) -> None:
        model = onnx_ir.load(source)
        optimise(model)
        onnx_ir.save(model, target, external_data=_data_name(source, target))

    return job


def _onnx_ir() -> Job:
    from onnx_ir.passes import Sequential, common

    lift = common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)
    merge, remove = common.CommonSubexpressionEliminationPass(), common.RemoveUnusedNodesPass()
    return _on_ir(Sequential(common.InlinePass(), lift, merge, remove))


def _onnxscript() -> Job:
    import onnxscript.optimizer

    return _on_ir(onnxscript.optimizer.optimize)


def _onnxoptimizer() -> Job:
    import onnxoptimizer

    return _on_proto(onnxoptimizer.optimize)


def _onnxsim() -> Job:
    sys.modules["torch"] = None  # Or it spends seconds on an import that it does not need.
    import onnxsim

    return _on_proto(lambda model: onnxsim.simplify(model)[0])


def _onnxslim() -> Job:
    import onnxslim

    return _on_proto(onnxslim.slim)


def _torch() -> Job:
    import torch

    def job(source: Path, target: Path) -> None:
        graph = torch._C.parse_ir(source.read_text(encoding="utf-8"))
        torch._C._jit_pass_remove_mutation(graph)
        torch._C._jit_pass_cse(graph)
        torch._C._jit_pass_dce(graph)
        target.write_text(str(torch._C._jit_pass_canonicalize(graph)), encoding="utf-8")

    return job


def _torch_jit() -> Job:
    import torch

    return lambda source, target: torch.jit.load(source).save(target)


def examples_beside(saved: Path) -> Path:
    return saved.with_suffix(".inputs.pt")


def _old_torch_onnx() -> Job:
    """The TorchScript exporter, with every size dynamic as in ours. Inputs are x0, x1 and so on."""
    import torch

    def job(source: Path, target: Path) -> None:
        (example,) = torch.load(examples_beside(source))
        given = {f"x{i}": value for i, value in enumerate(v for v in example if v is not None)}
        axes = {name: list(range(v.dim())) for name, v in given.items() if torch.is_tensor(v)}
        options = {"input_names": list(given), "dynamic_axes": axes, "dynamo": False}
        torch.onnx.export(torch.jit.load(source), example, target, **options)

    return job


def _torch_onnx() -> Job:
    import torch

    def job(source: Path, target: Path) -> None:
        torch.onnx.export(torch.export.load(source), f=target, verbose=False)

    return job


PEERS = {
    "onnx_ir": _onnx_ir,
    "onnxscript": _onnxscript,
    "onnxoptimizer": _onnxoptimizer,
    "onnxsim": _onnxsim,
    "onnxslim": _onnxslim,
    "torch": _torch,
    "torch.jit": _torch_jit,
    "torch.onnx": _torch_onnx,
    "torch.onnx.old": _old_torch_onnx,
}


def _ours(pipeline: str, source: Path, target: Path, small: Path) -> dict[str, float]:
    """Time each stage. A small model of the same format goes first, to have the imports done."""
    from xdsl.context import Context

    from xdsl_nn.frontends import load
    from xdsl_nn.targets import save
    from xdsl_nn.tools._pipeline import parse_passes

    if "expand-operators" in pipeline:
        from xdsl_nn.transforms.toolkit import define_operator

        schema = "bench::Square(Tensor x) -> Tensor"
        define_operator(schema, reference=lambda builder, x: builder.op("onnx::Mul", x, x))
    passes = parse_passes(pipeline)
    times: dict[str, float] = {}
    for path in (small, source):
        start = time.process_time()
        module = load(path)
        times = {"read": time.process_time() - start}
        for step in passes:
            start = time.process_time()
            step.apply(Context(), module)
            times[step.name] = time.process_time() - start
        start = time.process_time()
        save(module, target)
        times["write"] = time.process_time() - start
    return times


def main(tool: str, source: str, target: str, pipeline: str = "", small: str = "") -> None:
    warnings.simplefilter("ignore")
    if tool == "xdsl-nn":
        times = _ours(pipeline, Path(source), Path(target), Path(small))
    else:
        job = PEERS[tool]()
        start = time.process_time()
        job(Path(source), Path(target))
        times = {"all": time.process_time() - start}
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
