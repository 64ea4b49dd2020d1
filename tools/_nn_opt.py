"""`nn-opt`: xdsl-opt with formats chosen by content, short errors and safe output."""

from __future__ import annotations

import argparse
import atexit
import dataclasses
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any, NoReturn, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_spec
from xdsl.utils.exceptions import DiagnosticException, ShrinkException
from xdsl.utils.frontend import Frontend
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from ..dialects.diagnostics import (
    Diagnostic,
    DiagnosticWarning,
    InputDiagnostic,
    OutputDiagnostic,
    PassDiagnostic,
)
from ..frontends import loading
from ..frontends.detection import is_binary
from ..targets import saving
from ..targets.files import is_stream, write_text_file
from ._check.report import TIMEOUT
from ._pipeline import (
    configure,
    declare_input_types,
    parse_passes,
    reading_spec,
    wants_input_types,
    with_input_types,
)
from ._progress import Progress

_SPLIT_MARK = "// -----"
_DESCRIPTION = "Read a TorchScript, ONNX or MLIR model, run passes on it, and write it."
_USAGE = "nn-opt [INPUT] [-p PIPELINE] [-o OUTPUT] [options]"


class _NotGiven(str):
    """Marks the default of an option."""

    def __str__(self) -> str:
        return self  # argparse passes a default through `str`.


class NNOpt(xDSLOptMain):
    """The `nn-opt` command: reads a model, runs passes, checks the result and writes it."""

    frontend: Frontend | None = None
    """The one that has read the input, unless the format is built in."""

    passes: list[ModulePass]

    def __init__(self, args: Sequence[str] | None = None) -> None:
        self.progress = Progress()
        with reading_spec("options", " ".join(sys.argv[1:] if args is None else args)):
            super().__init__(_DESCRIPTION, args)
        self.input_name = "<stdin>" if self.args.input_file in (None, "-") else self.args.input_file
        self.output: str | None = None if self.args.output_file == "-" else self.args.output_file
        implied = self.output and isinstance(self.args.target, _NotGiven)
        implied = implied and saving.named_format(self.output or "")
        self.target_spec = parse_spec(implied or self.args.target)
        if self.target_spec.name == "dot" and saving.named_format(self.output or "") == "svg":
            self.target_spec = ArgSpec("svg", self.target_spec.parameters)
        if self.args.external_data is not None:
            self.target_spec = self.with_external_data(self.args.external_data)
        self.target: Target = configure(
            "target", self.target_spec, cast(Any, self.available_targets)
        )

    def with_external_data(self, is_wanted: bool) -> ArgSpec:
        spec, flag = self.target_spec, "--external-data" if is_wanted else "--no-external-data"
        has_file = "path" in spec.parameters or (self.output and not is_stream(self.output))
        if spec.name != "onnx" or (is_wanted and not has_file):
            raise OutputDiagnostic(f"{flag} is for a binary ONNX file, as in -o out.onnx")
        others = {
            k: v for k, v in spec.parameters.items() if k.replace("_", "-") != "external-data"
        }
        return ArgSpec(spec.name, {**others, "external-data": (is_wanted,)})

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.prog, arg_parser.usage = "nn-opt", _USAGE
        arg_parser.set_defaults(target=_NotGiven("mlir"))
        add = arg_parser.add_argument
        add(
            "--import",
            dest="imports",
            metavar="MODULE",
            action="append",
            default=[],
            help="A Python module or file, or a shared library, to load first",
        )
        add("--input-types", metavar="TYPES", help="Types of the inputs: 'x:f32[batch,3],n:int'")
        add("--inputs", metavar="FILE", help="Example inputs: an .npz, or a torch.save'd list")
        add("--save-state", metavar="FILE", help="An .npz for the first state of an export")
        add("--check", action="store_true", help="Run the model before and after, and compare")
        add("--check-runs", metavar="N", type=int, default=32, help="The most runs to make up")
        add("--check-seed", metavar="N", type=int, default=0, help="For inputs and random ops")
        add("--check-tolerance", metavar="T", type=float, help="The relative error to allow")
        add("--check-input-types", metavar="TYPES", help="Like --input-types, for the check alone")
        add("--check-timeout", metavar="S", type=float, default=TIMEOUT, help="Seconds for one run")
        add("--check-ops", metavar="LIB", action="append", default=[], help="For onnxruntime")
        add(
            "--external-data",
            action=argparse.BooleanOptionalAction,
            help="Write ONNX weights to OUTPUT.data, or not; by default, as the input has them",
        )
        add("--stats", action="store_true", help="Describe the model on standard error")
        add("--verify-each", action="store_true", help="Run the verifier after each pass")

    def setup_pipeline(self) -> None:
        self.passes = parse_passes(self.args.passes, self.available_passes)

    def run(self) -> None:
        if self.args.imports:
            from ._imports import import_user_code

            for code in self.args.imports:
                import_user_code(code)
        name = self.input_name
        source = sys.stdin.buffer.read() if name == "<stdin>" else loading.open_source(name)
        frontend = self.choose_frontend(source)
        if not self.args.split_input_file:
            self.run_piece(source, frontend, None)
            return
        if hasattr(self.target, "path"):
            raise OutputDiagnostic("--split-input-file needs a text format to write")
        collected = StringIO() if self.output else None
        lines_before = 0
        for index, piece in enumerate(loading.read_source_text(source, name).split(_SPLIT_MARK)):
            if index:
                _write(f"{_SPLIT_MARK}\n", collected)
            padded = "\n" * lines_before + piece
            self.run_piece(padded.encode("utf-8", "surrogateescape"), frontend, collected)
            lines_before += piece.count("\n")
        if collected is not None and self.output:
            write_text_file(self.output, collected.getvalue())

    def run_piece(self, source: Path | bytes, frontend: ArgSpec, into: StringIO | None) -> None:
        expected = self.args.verify_diagnostics or self.args.parsing_diagnostics
        try:
            self.progress.times.clear()
            with self.progress.stage("read"):
                module = self.read(source, frontend)
            expected = self.args.verify_diagnostics
            if self.args.verify_each or (frontend.name == "mlir" and not self.args.disable_verify):
                self.verify(module, InputDiagnostic)
            self.compile(module, into, source, frontend.name)
        except DiagnosticException as error:
            if not expected:
                raise
            _write(f"{_message(error)}\n", None)

    def compile(
        self, module: ModuleOp, into: StringIO | None, source: Path | bytes, format: str
    ) -> None:
        stats = None
        if self.args.stats:
            from ._stats import Stats

            path = getattr(self.target, "path", None) or (None if into else self.output)
            stats = Stats(module, source, path)
        if self.args.check:
            self.transform_and_check(module, source, format)
        else:
            self.transform(module, self.take_inputs(module)[0])
        if not self.shows_only_stats:
            with self.progress.stage("write"):
                self.write(module, into)
        if self.args.save_state or any(hasattr(step, "reset_state") for step in self.passes):
            self.hand_over_state(module)
        if stats:
            report = stats.table if self.passes else stats.summary
            self.progress.say(report(module, self.progress.times))

    @property
    def shows_only_stats(self) -> bool:
        """A person who asks only for a summary does not want the whole module above it."""
        asks_for_more = (
            self.passes or self.args.output_file or not isinstance(self.args.target, _NotGiven)
        )
        return self.args.stats and not asks_for_more and sys.stdout.isatty()

    @property
    def runs_foreign_code(self) -> bool:
        """Whether a user's own code or a plug-in takes part."""
        parts = (self.frontend or self, *self.passes, self.target)
        packages = {type(part).__module__.partition(".")[0] for part in parts}
        return bool(self.args.imports or packages - {"xdsl", "xdsl_nn"})

    def hand_over_state(self, module: ModuleOp) -> None:
        from ._state_inputs import save_state, state_note

        if self.args.save_state:
            save_state(module, self.args.save_state)
        if note := state_note(module):
            self.progress.say(note)

    def choose_frontend(self, source: Path | bytes) -> ArgSpec:
        if self.args.frontend:
            return parse_spec(self.args.frontend)
        extension = Path(self.input_name).suffix[1:]
        if extension in self.available_frontends and extension not in loading.FORMATS:
            return ArgSpec(extension, {})
        format = loading.choose_format(source, self.input_name)
        if format is None and (not isinstance(source, bytes) or is_binary(source)):
            raise loading.unknown_format(self.input_name)
        return ArgSpec(format or "mlir", {})

    def read(self, source: Path | bytes, spec: ArgSpec) -> ModuleOp:
        name = self.input_name
        if spec.name in loading.FORMATS - {"mlir"} and not spec.parameters:
            return loading.read_as(spec.name, source, name)
        frontend: Frontend = configure("frontend", spec, cast(Any, self.available_frontends))
        self.frontend = frontend
        if spec.name != "mlir":
            data = source if isinstance(source, bytes) else loading.read_bytes(source)
            return frontend.parse(self.ctx, BytesIO(data), name)
        from ..frontends.mlir import read_mlir

        explicit = self.args.no_implicit_module or getattr(frontend, "no_implicit_module", False)
        text = loading.read_source_text(source, name)
        return read_mlir(text, name, self.ctx, not explicit)

    def verify(self, module: ModuleOp, error: type[Diagnostic], context: str = "") -> None:
        from ..analysis.verification import verify

        verify(module, error, self.input_name, context)

    def take_inputs(self, module: ModuleOp) -> tuple[list[ModulePass], list[tuple[Any, ...]]]:
        """The pipeline with the input types that the flags state or imply, and the examples."""
        args, passes = self.args, self.passes
        if not (args.input_types or args.inputs):
            return passes, []
        from ..transforms.input_types import split_items

        items, examples = split_items(args.input_types or ""), list[tuple[Any, ...]]()
        if items and not any(hasattr(step, "input_types") for step in passes):
            declare_input_types(module, passes, items)
        if args.inputs and (args.check or not items):
            from ._check.runs import as_entered
            from ._examples import input_types_of, load_examples

            entered = as_entered(module, passes)
            examples = load_examples(args.inputs, entered)
            if not items and any(map(wants_input_types, passes)):
                items = input_types_of(examples, entered)
        return with_input_types(passes, items, module), examples

    def transform(self, module: ModuleOp, passes: Sequence[ModulePass]) -> None:
        self.ctx.get_optional_op("nn.func")  # Loads the dialect, as parsing MLIR would have.
        for number, step in enumerate(passes, 1):
            first = len(self.progress.times)
            for part in cast(Any, step).steps(module) if step.name == "nn-optimize" else (step,):
                with self.progress.stage(part.name):
                    part.apply(self.ctx, module)
            if self.args.time_passes:
                seconds = sum(taken for _, taken in self.progress.times[first:])
                self.report(f"Pass {step.name} took {seconds} seconds\n")
            if self.args.verify_each:
                self.verify(module, PassDiagnostic, f"after {step.name}: ")
            if self.args.print_between_passes and number < len(passes):
                self.report(f"IR after {step.name}:\n{self.mlir(module, elide=True)}\n\n\n")

    def transform_and_check(self, module: ModuleOp, source: Path | bytes, format: str) -> None:
        from ..transforms.input_types import split_items
        from ._check.checker import Checker
        from ._check.runs import Original, Settings

        args, output = self.args, self.output
        beside = Path(output if output and not is_stream(output) else Path(self.input_name).name)
        settings = Settings(
            args.check_runs,
            args.check_seed,
            args.check_tolerance,
            split_items(args.check_input_types or args.input_types or ""),
            args.check_timeout,
            args.check_ops,
            save_as=beside.with_name(f"{beside.stem.strip('<>')}.mismatch"),
            as_text=self.target_spec.name == "torchscript",
        )
        passes, examples = self.take_inputs(module)
        original = Original(format, source) if format in loading.FORMATS else None
        with self.progress.stage("load for check"):
            checker = Checker(module, original, passes, settings)
        with closing(checker):
            self.transform(module, passes)
            with self.progress.stage("check"):
                report = checker.check(module, examples)
        self.progress.say(str(report))

    def report(self, text: str) -> None:
        """Print where xdsl-opt does, unless a binary model goes there."""
        if getattr(self.target, "path", "") is None and not self.output:
            self.progress.say(text.rstrip("\n"))
        else:
            _write(text, None)

    def mlir(self, module: ModuleOp, elide: bool = False, locations: bool = False) -> str:
        from ..targets.mlir import mlir_text

        locations = locations or self.args.print_debuginfo
        return mlir_text(
            module, locations=locations, generic=self.args.print_op_generic, elide=elide
        )

    def write(self, module: ModuleOp, into: StringIO | None) -> None:
        """To `into` if it is given, and else to the output file or to standard output."""
        format, path = self.target_spec.name, None if into else self.output
        styled = self.args.syntax_highlight or self.args.print_no_properties
        plain = not self.target_spec.parameters and not (format == "mlir" and styled)
        if format == "mlir" and plain:
            if path:
                from ..targets.mlir import write_mlir

                write_mlir(module, path, generic=self.args.print_op_generic)
            else:
                _write(self.mlir(module, not into and sys.stdout.isatty(), bool(into)) + "\n", into)
        elif getattr(self.target, "path", "") is None:
            if not path and sys.stdout.isatty():
                raise OutputDiagnostic(f"{format} is a binary format: name a file with -o")
            target = dataclasses.replace(self.target, path=path or "/dev/stdout")
            target.emit(self.ctx, module, sys.stdout)
        elif path and plain and format in saving.FORMATS and format != "mlir":
            saving.write_as(format, module, path)
        else:
            self.args.target = str(self.target_spec)
            text = self.output_resulting_program(module)
            if path:
                write_text_file(path, text)
            else:
                _write(text, into)


def _write(text: str, into: StringIO | None) -> None:
    if into is not None:
        into.write(text)
        return
    try:
        data = memoryview(text.encode("utf-8", "surrogateescape"))
        while data:
            data = data[sys.stdout.buffer.write(data) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would try the write again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise OutputDiagnostic(f"cannot write: {error.strerror}", "<stdout>") from None


def _message(error: DiagnosticException) -> str:
    return str(error) if isinstance(error, Diagnostic) else f"error: {error}"


def _run(tool: NNOpt) -> int:
    def show_warning(message: Warning | str, category: type[Warning], *_: Any) -> None:
        first_line = str(message).strip().partition("\n")[0]
        tool.progress.say(first_line if category is DiagnosticWarning else f"warning: {first_line}")

    warnings.showwarning = cast(Any, show_warning)
    warnings.simplefilter("always", DiagnosticWarning)
    try:
        tool.run()
    except ShrinkException:
        if not tool.args.shrink:
            raise
        print("Success, can shrink")
        return 0
    if tool.args.shrink:
        print("Failure, can't shrink")
    return int(tool.args.shrink)


def _skip_teardown(status: int) -> None:
    """Taking PyTorch apart at exit costs a fifth of a second, and all our files are closed."""
    atexit.register(os._exit, status)  # pyright: ignore[reportPrivateUsage]
    if sys.stdout:
        atexit.register(sys.stdout.flush)  # The last to be registered runs first.


def run(args: Sequence[str] | None = None, *, ends_process: bool = False) -> int:
    """Run the command, and give its exit status."""
    try:
        with warnings.catch_warnings():
            status = _run(tool := NNOpt(args))
        if ends_process and "torch" in sys.modules and not tool.runs_foreign_code:
            _skip_teardown(status)
        return status
    except DiagnosticException as error:
        message, status = _message(error), 1
    except MemoryError:
        message, status = "error: out of memory", 1
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    except BrokenPipeError:
        return 141  # The reader has all that it wants, as with `| head`.
    with suppress(OSError):
        print(message, file=sys.stderr)
    return status


def main() -> NoReturn:
    gc.disable()
    status = run(ends_process=True)
    gc.freeze()  # Collecting the graph at exit would take as long as reading it.
    sys.exit(status)
