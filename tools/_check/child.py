"""A runner in a process of its own, so that a crash or an endless loop is only a failed run."""

import copy
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from typing import Any, NoReturn

from ...dialects.diagnostics import Diagnostic
from .comparison import EXACT
from .runs import Endless, Invocation, Outcome, RunFailed, Runner


class _Server:
    """The child's side. It answers a call with the outcome, and the state that has changed."""

    def __init__(self, build: Callable[[], Runner]) -> None:
        self._build = build
        self._runner: Runner | None = None
        self._sent: dict[str, Any] = {}

    def answer(self, call: Invocation | None) -> tuple[Outcome | Exception | None, dict[str, Any]]:
        outcome: Outcome | Exception | None = None
        try:
            self._runner = self._runner or self._build()
            outcome = call and self._runner.run(call)
        except (RunFailed, Diagnostic) as error:
            outcome = error
        state: Mapping[str, Any] = self._runner.state() if self._runner else {}
        changes = {
            path: copy.deepcopy(value)
            for path, value in state.items()
            if path not in self._sent or EXACT.difference(path, self._sent[path], value)
        }
        self._sent |= changes
        return outcome, changes

    def serve(self, connection: Any) -> NoReturn:
        """An alarm, with its default action, ends the process even inside a runtime's own code."""
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            for number in (signal.SIGALRM, signal.SIGINT):
                signal.signal(number, signal.SIG_DFL)
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(1)  # Its threads do not survive a fork.
            while True:
                call, seconds = pickle.loads(connection.recv_bytes())
                signal.setitimer(signal.ITIMER_REAL, seconds)
                try:
                    reply = pickle.dumps(self.answer(call))
                except Exception as error:
                    reply = pickle.dumps((RunFailed(f"{type(error).__name__}: {error}"), {}))
                signal.setitimer(signal.ITIMER_REAL, 0)
                connection.send_bytes(reply)
        finally:
            os._exit(0)  # pyright: ignore[reportPrivateUsage]


class Child:
    """A model that is loaded in a forked process, and loaded again if that process has died.

    A fork needs no second import of PyTorch, and has the operators that the caller registered.
    Where there is none, as on Windows, the model runs in this process, with no time limit.
    """

    def __init__(self, build: Callable[[], Runner], seconds: float) -> None:
        """`seconds` is the most that loading, or one run, may take."""
        self._build, self._seconds = build, seconds
        self._process = 0
        self._connection: Any = None
        self.state: dict[str, Any] = {}
        """A module's attributes by path, as the last call left them."""
        self.changed: set[str] = set()
        """The paths that any call has changed."""
        self.is_disturbed = False
        """Whether a call that failed had changed the state, or has lost it."""
        self._start()

    def _start(self) -> None:
        self._server = _Server(self._build)
        if hasattr(os, "fork"):
            self._connection, theirs = Pipe()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python warns of a fork beside other threads.
                self._process = os.fork()
            if not self._process:
                self._connection.close()
                self._server.serve(theirs)
            theirs.close()
        error, self.state = self._ask(None, self._seconds)
        if isinstance(error, Exception):
            self.close()
            raise error

    def _ask(self, call: Invocation | None, seconds: float) -> tuple[Any, dict[str, Any]]:
        if self._connection is None:
            return copy.deepcopy(self._server.answer(call))
        try:
            self._connection.send_bytes(pickle.dumps((call, seconds)))
            return pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            status = os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])
        self._process = 0
        self.is_disturbed |= bool(self.changed)
        if status == -signal.SIGALRM:
            return Endless(seconds), {}
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return RunFailed(f"the runtime crashed ({cause})"), {}

    def run(self, call: Invocation, seconds: float | None = None) -> Outcome:
        if self._connection is not None and not self._process:
            self._start()
        outcome, changes = self._ask(call, min(seconds or self._seconds, self._seconds))
        self.state = self.state | changes
        self.changed |= changes.keys()
        if isinstance(outcome, Exception):
            self.is_disturbed |= bool(changes)
            raise outcome
        return outcome._replace(state=self.state)

    def close(self) -> None:
        if self._process:
            os.kill(self._process, signal.SIGKILL)
            os.waitpid(self._process, 0)
            self._process = 0
            self._connection.close()
