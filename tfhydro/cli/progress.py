"""A progress bar with the running F and the time left; plain lines when stderr is a file."""

import datetime
import math
import statistics
import time
from collections import deque

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress

from tfhydro.errors import log
from tfhydro.training.callbacks import Callback, Metrics, Run

_SECONDS_BETWEEN_LINES = 20.0


class Meter:
    """Shows how far one phase after another has come. `meter(done, total)` is for samples."""

    def __init__(self, *, shown: bool = True, minutes: float | None = None) -> None:
        self._shown = shown
        self._deadline = time.monotonic() + 60 * (minutes or math.inf)
        self._phase, self._next_line = "", 0.0
        self._marks: deque[tuple[float, int]] = deque(maxlen=20)
        console = Console(stderr=True)
        self._has_bar = shown and console.is_terminal
        self._bar = Progress(
            "{task.description}",
            BarColumn(bar_width=None),
            MofNCompleteColumn(),
            "{task.fields[status]}",
            console=console,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("compiling", total=None, status="")
        if self._has_bar:
            self._bar.start()

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, done: int, total: int) -> None:
        # An evaluation that counts from the start again has gone on to its states.
        again = self._phase == "sampling" and self._marks and done <= self._marks[-1][1]
        is_later = again or self._phase == "second order"
        self.show("second order" if is_later else "sampling", done, total)

    def show(self, phase: str, done: int, total: int, *remarks: str) -> None:
        now = time.monotonic()
        if phase != self._phase:
            self._phase, self._next_line = phase, now
            self._marks.clear()
        if done:  # The time before the first is mostly compilation.
            self._marks.append((now, done))
        if self._marks and done > self._marks[0][1]:
            pace = (now - self._marks[0][0]) / (done - self._marks[0][1])
            allowed = math.inf if phase == "sampling" else self._deadline - now
            left = max(min(pace * (total - done), allowed), 0)
            remarks += (f"{datetime.timedelta(seconds=round(left))} left",)
        status = ", ".join(remarks)
        self._bar.update(self._task, description=phase, completed=done, total=total, status=status)
        if self._shown and not self._has_bar and (now >= self._next_line or done == total):
            self._next_line = now + _SECONDS_BETWEEN_LINES
            log.info(f"{phase} {done}/{total}: {status}".removesuffix(": "))

    def close(self) -> None:
        if self._has_bar:
            self._bar.stop()


class ProgressBar(Callback):
    """F is the mean of the last ten steps, with the ideal terms that a Result has."""

    def __init__(self) -> None:
        self._meter = Meter(shown=False)

    def start(self, trainer: Run, until: int) -> None:
        config = trainer.model.config
        self._until = until
        self._unit = "Ha/atom" if config.system == "hydrogen" else "Ha/electron"
        self._values: dict[str, deque[float]] = {}
        self._meter = Meter(shown=trainer.model.layout.is_chief, minutes=config.max_minutes)

    def pretrained(self, step: int, total: int, metrics: Metrics) -> None:
        self._show("pretraining", step, total, "mean-field F", metrics)

    def __call__(self, step: int, metrics: Metrics, trainer: Run) -> None:
        self._show("training", step, max(step, self._until), "F", metrics)

    def evaluated(self, done: int, total: int) -> None:
        self._meter(done, total)

    def _show(self, phase: str, step: int, total: int, name: str, metrics: Metrics) -> None:
        values = self._values.setdefault(phase, deque(maxlen=10))
        values.append(metrics["F"])
        mean = statistics.fmean(values)
        self._meter.show(phase, step, total, f"{name} = {mean:.4f} {self._unit}")

    def close(self) -> None:
        self._meter.close()
