"""The original model, and how to start it, its trials and its rewritten forms in their runtimes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial

from xdsl.dialects.builtin import ModuleOp

from ...dialects.diagnostics import Diagnostic, InputDiagnostic
from ...dialects.editing import copy_module, functions, ops_under
from ...dialects.formats.torchscript.stored_objects import root_object
from ...dialects.nn import OperatorOp, origin_of
from .._examples import entry_of, holds_onnx, inputs_of
from .child import Child
from .comparison import EXACT
from .export_runner import ExportRunner
from .exported_model import import_loader, saved_samples
from .onnx_runner import OnnxRunner, onnxruntime
from .rounding import TRIALS, ShakenOnnx, Shaker, WideOnnx, is_quantized
from .runs import Invocation, Original, Outcome, RunFailed, Runner, Settings, is_method
from .torch_rounding import ShakenTorch, WideTorch
from .torch_runner import TorchRunner, parsed_graph, pytorch


class Reference:
    """What a rewritten model is compared with. It owns every process of a check."""

    def __init__(self, module: ModuleOp, original: Original | None, settings: Settings) -> None:
        self.module, self.settings = module, settings
        self.function = entry_of(module)
        self.file = origin_of(self.function).file or None
        self.is_onnx = holds_onnx(module)
        self.notes: list[str] = []
        self._children: list[Child] = []
        (onnxruntime if self.is_onnx else pytorch)()  # Once, rather than in each child.
        if is_method(module) and root_object(module) is None:
            message = "cannot check the graph of a module without its weights: give the .pt file"
            raise InputDiagnostic(message, self.function)
        self._original = original if original and self._can_run(original) else None
        self.is_pt2 = original is not None and original.format == "pt2"
        self.samples = saved_samples(original.content) if original and self.is_pt2 else []
        self.model = self._start_exported() if self.is_pt2 else self._start()
        self._first_state = self.model.state

    def _can_run(self, original: Original) -> bool:
        if original.format != "torchscript":
            return original.format != "mlir"
        if len(functions(self.module)) > 1:
            return False
        if parsed_graph(original.text()) is None:
            self.notes.append("PyTorch cannot parse the file, so it ran the graph as read")
            return False
        return True

    def child(self, build: Callable[[], Runner]) -> Child:
        self._children.append(Child(build, self.settings.timeout))
        return self._children[-1]

    def close(self) -> None:
        while self._children:
            self._children.pop().close()

    def _start(self) -> Child:
        module, original, settings = self.module, self._original, self.settings
        try:
            if self.is_onnx:
                return self.child(lambda: OnnxRunner(module, settings.libraries, original))
            return self.child(partial(self._torch_runner, original))
        except RunFailed as error:
            runtime = "onnxruntime" if self.is_onnx else "PyTorch"
            message = f"cannot check: {runtime} does not load the original: {error}"
            if self.is_onnx and "not a registered" in str(error):
                message += "; --check-ops gives it custom operators"
            raise InputDiagnostic(message, self.file) from None

    def _start_exported(self) -> Child:
        """PyTorch loads an archive only if the classes and operators in it are registered."""
        import_loader()
        try:
            return self.child(partial(self._torch_runner, self._original))
        except RunFailed as error:
            note = f"PyTorch cannot load the file, so it ran the graph as read ({error})"
            self.notes.append(f"{note}; --import can register a class or an operator that it lacks")
        self._original = None
        return self._start()

    def _torch_runner(self, original: Original | None) -> Runner:
        return TorchRunner(self.module, self.settings.seed, original=original)

    def restart(self) -> None:
        """Go back to the saved state."""
        self.model.close()
        self.model = self._start()

    def is_frozen(self, after: ModuleOp) -> bool:
        return is_method(self.module) and not is_method(after)

    def start_rewritten(self, after: ModuleOp) -> Child:
        settings = self.settings
        if self.is_onnx:
            return self.child(lambda: OnnxRunner(after, settings.libraries))
        if holds_onnx(after):
            onnxruntime()
            names, state = [name for name, _ in inputs_of(self.function)], self._first_state
            return self.child(
                lambda: ExportRunner(
                    OnnxRunner(after, settings.libraries), entry_of(after), names, state
                )
            )
        name, frozen = self.function.function_name, self.is_frozen(after)
        entered = after if entry_of(after).function_name == name else copy_module(after, name)
        return self.child(
            lambda: TorchRunner(entered, settings.seed, as_text=settings.as_text, frozen=frozen)
        )

    def _trial_runner(self, trial: int, narrowest: str) -> Runner:
        """Trial 0 is the one in a wider dtype."""
        module, libraries, seed = self.module, self.settings.libraries, self.settings.seed
        original = None if self.is_pt2 else self._original
        if not trial and self.is_onnx:
            return WideOnnx(module, libraries, narrowest)
        if not trial:
            return WideTorch(module, seed, original)
        shaker = Shaker(trial - 1, narrowest, is_quantized(module))
        if self.is_onnx:
            return ShakenOnnx(module, libraries, shaker)
        return ShakenTorch(module, seed, original, shaker)

    def _is_read_right(self, calls: Sequence[Invocation], expected: Outcome) -> bool:
        """Where trials run the module, a fault in reading the file would pass for rounding."""

        def build() -> Runner:
            if self.is_onnx:
                return OnnxRunner(self.module, self.settings.libraries)
            return self._torch_runner(None)

        with suppress(RunFailed, Diagnostic), closing(self.child(build)) as model:
            outcomes = [model.run(call) for call in calls]
            return not EXACT.difference("", expected.results, outcomes[-1].results)
        return False

    def trials(
        self, calls: Sequence[Invocation], expected: Outcome, narrowest: str, seconds: float
    ) -> Iterator[Outcome]:
        """The outcome of the last of `calls` in each trial that does not fail."""
        if (self.is_onnx or self.is_pt2) and not self._is_read_right(calls, expected):
            return
        # A cast copies, so a wider model may write other tensors than the original does.
        has_writes = any(type(op) is OperatorOp and op.written for op in ops_under(self.module))
        for trial in range(has_writes, 1 + TRIALS):
            build = partial(self._trial_runner, trial, narrowest)
            with suppress(RunFailed, Diagnostic), closing(self.child(build)) as model:
                outcomes = [model.run(call, seconds) for call in calls]
                yield outcomes[-1]
