"""A progress bar with the running F and the time left; plain lines when stderr is a file."""

import datetime
import logging
import statistics
import time
from collections import deque

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from tfhydro.runs.callbacks import Callback, Metrics, Run

log = logging.getLogger("tfhydro")

_SECONDS_BETWEEN_LINES = 20.0


class ProgressBar(Callback):
    """F is the mean of the last ten steps."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._values: deque[float] = deque(maxlen=10)
        self._times: deque[float] = deque(maxlen=20)

    def start(self, trainer: Run, until: int) -> None:
        self._until, self._phase, self._next_line = until, "", 0.0
        self._deadline = time.monotonic() + 60 * (trainer.model.config.max_minutes or float("inf"))
        self._chief = trainer.model.layout.is_chief
        console = Console(stderr=True)
        if self._chief and console.is_terminal:
            columns = (
                TextColumn("{task.description}"),
                BarColumn(bar_width=None),
                MofNCompleteColumn(),
                TextColumn("{task.fields[status]}"),
            )
            self._bar = Progress(*columns, console=console, redirect_stdout=False)
            self._task = self._bar.add_task("compiling", total=None, status="")
            self._bar.start()

    def pretrained(self, step: int, total: int, metrics: Metrics) -> None:
        self._show("pretraining", step, total, "F_excess", metrics)

    def __call__(self, step: int, metrics: Metrics, trainer: Run) -> None:
        self._show("training", step, self._until, "F", metrics)

    def _show(self, phase: str, step: int, total: int, name: str, metrics: Metrics) -> None:
        now = time.monotonic()
        if phase != self._phase:
            self._phase, self._next_line = phase, now
            self._values.clear()
            self._times.clear()
        self._values.append(metrics[name])
        self._times.append(now)
        status = f"{name} = {statistics.fmean(self._values):.4f} Ha/atom"
        if len(self._times) > 1:
            pace = (now - self._times[0]) / (len(self._times) - 1)
            left = max(min(pace * (total - step), self._deadline - now), 0)
            status += f", {datetime.timedelta(seconds=round(left))} left"
        if self._bar is not None:
            self._bar.update(
                self._task, description=phase, completed=step, total=total, status=status
            )
        elif self._chief and (now >= self._next_line or step == total):
            self._next_line = now + _SECONDS_BETWEEN_LINES
            log.info(f"{phase} {step}/{total}: {status}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
