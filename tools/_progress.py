"""Times the stages of a run, and shows a terminal which one is taking long."""

import sys
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager

_QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.5
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """The time that each stage took, and the status line of the current one."""

    def __init__(self) -> None:
        self.times: list[tuple[str, float]] = []
        self._started = time.perf_counter()
        self._shown = False

    @contextmanager
    def stage(self, name: str) -> Generator[None]:
        start, done = time.perf_counter(), threading.Event()
        ticker = threading.Thread(target=self._tick, args=(name, done), daemon=True)
        if sys.stderr.isatty():
            ticker.start()
        try:
            yield
        finally:
            self.times.append((name, time.perf_counter() - start))
            done.set()
            if ticker.is_alive():
                ticker.join()
            self._clear()

    def say(self, text: str) -> None:
        """Print to standard error, on a line of its own."""
        self._clear()
        print(text, file=sys.stderr, flush=True)

    def _tick(self, name: str, done: threading.Event) -> None:
        while not done.wait(_REFRESH_SECONDS):
            if (elapsed := time.perf_counter() - self._started) >= _QUIET_SECONDS:
                self._shown = True
                print(
                    f"{_CLEAR_LINE}{name}... {elapsed:.0f} s", end="", file=sys.stderr, flush=True
                )

    def _clear(self) -> None:
        if self._shown:
            self._shown = False
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
