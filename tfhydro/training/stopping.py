"""Stopping a run between two steps: on a signal, in time for a deadline, or once F is flat."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from tfhydro.errors import RunError
from tfhydro.storage.pedigree import FEWEST_STEPS, trend


class Terminated(RunError):
    """The run was told to stop, and has saved its state."""


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect SIGTERM and Ctrl-C in the list instead of dying. A second Ctrl-C acts at once."""
    received: list[int] = []

    def note(number: int, _frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if in_main_thread else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def in_overtime(free: Sequence[float], left: int) -> bool:
    """Whether F, given for each step, calls for one more of the steps that are `left`."""
    return left > 0 and len(free) >= FEWEST_STEPS and bool(trend(free))


class Clock:
    """The time left to a run, and what its steps have cost."""

    def __init__(self, minutes: float | None) -> None:
        self.seconds = math.inf if minutes is None else 60 * minutes
        self._began = time.monotonic()
        self._first: float | None = None
        self._typical: float | None = None

    def spent(self) -> float:
        return time.monotonic() - self._began

    def count(self, seconds: float) -> None:
        """Note the duration of a step. The first one includes compilation."""
        if self._first is None:
            self._first = seconds
        else:
            self._typical = 0.7 * (self._typical or seconds) + 0.3 * seconds

    def allows(self, steps: float) -> bool:
        """Whether there is time for this many steps' work, and to compile the evaluation."""
        step = self._typical or 0.0
        compilation = 0.5 * max((self._first or 0.0) - step, 0.0)
        return self.spent() + steps * step + compilation < self.seconds
