"""The training loop: pretraining, joint steps, checkpoints and the final evaluation."""

import contextlib
import math
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tfhydro.config.cautions import cautions
from tfhydro.config.config import Config
from tfhydro.config.fields import MAX_SAMPLES, STARTS, parse_option
from tfhydro.config.options import MODE, NETWORKS, checked
from tfhydro.errors import log, warn
from tfhydro.formats.files import PathLike
from tfhydro.formats.logs import LOG_COLUMNS
from tfhydro.model.start import Start
from tfhydro.results.result import Result
from tfhydro.storage.evaluations import energy_options
from tfhydro.storage.folder import Locked, RunFolder
from tfhydro.storage.journal import format_row, write_json
from tfhydro.storage.pedigree import FEWEST_STEPS, Pedigree
from tfhydro.storage.stored import Stored
from tfhydro.training.callbacks import Callback, evaluation_seed
from tfhydro.training.effort import Scatter, cheapest, cost_in_draws
from tfhydro.training.recorders import recorders
from tfhydro.training.resuming import check_nothing_lost, notice_start, start_in
from tfhydro.training.stopping import Clock, Terminated, deferred_signals, in_overtime
from tfhydro.units import RYDBERGS

if TYPE_CHECKING:
    from tfhydro.model.model import Model


_SAVE_SECONDS, _STEPS_FOR_VARIANCE = 60.0, 10
_ROWS_IN_CHECKPOINT = 100
"""Enough to mend the end of a data.txt that a crash cut short."""


class Trainer:
    """Minimises a model's free energy, and keeps the run in the folder `out`.

    If `out` holds a run, mode "append" continues it, "write" replaces it and "fail" refuses.
    A model that holds other weights than the run's, loaded or trained, does not continue it.
    After each step every callback is called as callback(step, metrics, trainer), and stops the
    run by returning True.

    Attributes:
        model: the model.
        iteration: the number of joint steps done.
        resumed: whether the run goes on from a checkpoint in `out`.
        folder: the run folder, on the host that writes it; otherwise None.
    """

    def __init__(
        self,
        config_or_model: "Config | Model",
        *,
        out: PathLike | None = None,
        mode: str = "append",
        callbacks: Iterable[Callable[[int, dict[str, float], "Trainer"], Any]] = (),
    ) -> None:
        given = None if isinstance(config_or_model, Config) else config_or_model
        config = config_or_model if isinstance(config_or_model, Config) else config_or_model.config
        if given is not None:  # It holds its start weights already.
            config = config.replace(**dict.fromkeys(STARTS))
        self._folder = None if out is None else RunFolder(out)
        mode = checked("mode", MODE, mode)
        self._replace = mode == "write"
        if self._folder and config.num_hosts == 1 and "TF_CONFIG" not in os.environ:
            self._folder.check_free()
        self._seen = self._folder.version() if self._folder else []
        start = start_in(self._folder, config, mode)
        notice_start(config, start, self._folder)
        for caution in cautions(start.config):
            warn(caution)
        self._callbacks: list[Any] = [*recorders(start.config, self._folder), *callbacks]
        self._hooks = [each for each in self._callbacks if isinstance(each, Callback)]

        from tfhydro.model.model import Model
        from tfhydro.training.engine import Engine

        self.model = Model(start) if given is None else given
        if given is not None:
            built = given.checksums() == given.started
            if self._folder and start.resumed:
                check_nothing_lost(given, built, start, self._folder)
                start.load_into(given)
            elif built and not given.start.resumed:  # That was another trainer's folder.
                start = given.start
        self.folder = self._folder if self.model.layout.is_chief else None
        self._engine = Engine(self.model)
        self._rows: deque[str] = deque()
        self._restore(start)

    def _restore(self, start: Start) -> None:
        config, checkpoint = self.model.config, start.checkpoint
        progress = checkpoint.progress if checkpoint else {}
        self.iteration = checkpoint.step if checkpoint else 0
        self.resumed = start.resumed
        self._free: list[float] = []
        self._variances = deque(progress.get("variances", ()), _STEPS_FOR_VARIANCE)
        self._within = deque(progress.get("within", ()), _STEPS_FOR_VARIANCE)
        self._warm = bool(progress.get("warm", "flow" in self.model.pedigrees))
        self._pretrained = int(progress.get("pretrained", 0))
        self._pretraining = progress.get("phase", "pretrain") == "pretrain" and not self.iteration
        if checkpoint and checkpoint.carry:
            self._engine.restore(checkpoint.carry)
        if self._folder and start.resumed:
            self._rows.extend(progress.get("rows", ()))
            self._free = self._folder.free_energies(self.iteration, self._rows)
            self._judge()
        for _, stored, blocks in start.origins:
            if stored.walkers and blocks is None and stored.config.n == config.n:
                nuclei, electrons = (stored.walkers[k] * config.rs for k in ("nuclei", "electrons"))
                self._engine.start_chains(nuclei, electrons, *stored.walkers["widths"].tolist())

    @property
    def step_function(self) -> Any:
        """The joint step as a `tf.function`: `step_function(*step_arguments())` moves the weights.

        It returns the batch's record, each optimizer's diagnostics and one tensor from each block.
        Unlike `step`, it counts nothing, and does not rewind after a failed sample.
        """
        return self._engine.joint.function

    def step_arguments(self, step: int | None = None) -> tuple:
        """What `step_function` takes for that step's noise, by default the next step's."""
        return self._engine.arguments(self.iteration + 1 if step is None else step)

    def step(self) -> dict[str, float]:
        """One joint update of all networks. It touches no file; run() logs it later."""
        metrics = {"epoch": self.iteration + 1, **self._engine.step(self.iteration + 1)}
        self.iteration += 1
        self._pretraining = False
        self._free.append(metrics["f"] / RYDBERGS)
        samples = self.model.config.batchsize * self.model.config.acc_steps
        self._variances.append(float(samples * (metrics["f_err"] / RYDBERGS) ** 2))
        self._within.append(metrics["F_variance_within"])
        self._judge()
        if self._folder is not None:
            self._rows.append(format_row(self.iteration, LOG_COLUMNS, metrics))
        return metrics

    def _judge(self) -> None:
        """Bring the model's step and pedigrees up to date. A few steps prove nothing new."""
        model, steps = self.model, len(self._free)
        model.step, here = self.iteration, Pedigree.of_run(model.config, steps, self._free)
        for block in NETWORKS if steps else ():
            before = model.pedigrees.get(block)
            if steps >= FEWEST_STEPS or before is None or before.converged is False:
                model.pedigrees[block] = here

    def run(self, until: int | None = None, *, max_minutes: float | None = None) -> Result:
        """Train up to step `until` (default: config.epoch), then evaluate on fresh samples.

        `max_minutes` covers compilation, pretraining and the evaluation. SIGTERM and Ctrl-C save
        the run and raise RunError and KeyboardInterrupt, without an evaluation.
        """
        config, layout = self.model.config, self.model.layout
        until = config.epoch if until is None else parse_option("epoch", until)
        clock = Clock(parse_option("max_minutes", max_minutes) or config.max_minutes)
        layout.any(False)  # Every host has read the folder before the chief writes it.
        with contextlib.ExitStack() as stack:
            if folder := self.folder:
                stack.enter_context(folder.locked())
            with deferred_signals() as signals:
                self._open()
                for hook in self._hooks:
                    stack.callback(hook.close)
                    hook.start(self, until)
                self._pretrain(clock, signals)
                self._train(until, clock, signals)
                self._save()
                if layout.any(bool(signals)):
                    saved = "; the same command continues the run" if self._folder else ""
                    stop = KeyboardInterrupt if signal.SIGINT in signals else Terminated
                    raise stop(f"stopped by a signal after step {self.iteration}{saved}")
            return self._evaluate(clock)

    def _open(self) -> None:
        """Bring the folder's files to this trainer's step, and save that step."""
        config = self.model.config
        self._to_pretrain = self._engine.pretrain_steps(self._warm) if self._pretraining else 0
        self._pretraining = self._pretrained < self._to_pretrain
        if folder := self.folder:
            if folder.version() != self._seen:
                raise Locked(f"another run has written {folder.path} since this one read it")
            if self._replace and folder.options() is not None:
                folder.clear()
            self._replace = False
            self._seen = folder.version()
            folder.record(config, self.iteration, self.model.layout.describe())
        self._save()
        if folder:
            folder.data.rewind(self.iteration, self._rows)
            if self._pretraining or self._pretrained:
                folder.pretraining.rewind(self._pretrained)
        devices = ", ".join(self.model.layout.describe())
        system = f"n={config.n}, rs={config.rs:g}, T={config.T:g} K"
        log.info(f"{system}, {config.ansatz} ansatz, {config.orbital} orbitals, on {devices}")
        if self.iteration:
            log.info(f"continuing after step {self.iteration}")

    def _pretrain(self, clock: Clock, signals: list[int]) -> None:
        config, layout, total = self.model.config, self.model.layout, self._to_pretrain
        # Where the number of steps is our choice, leave most of the time to the joint steps.
        chosen = config.pretrain is None
        while self._pretraining and not layout.any(bool(signals)):
            metrics = self._engine.pretrain(self._pretrained + 1)
            self._pretrained += 1
            if folder := self.folder:
                journal = folder.pretraining
                journal.append(format_row(self._pretrained, journal.columns, metrics))
            for hook in self._hooks:
                hook.pretrained(self._pretrained, total, metrics)
            late = layout.any(clock.spent() > clock.seconds * (1 / 3 if chosen else 2 / 3))
            self._pretraining = self._pretrained < total and not (late and chosen)
            if late:
                log.info(f"max_minutes ends pretraining after {self._pretrained} of {total} steps")
                break
            self._save_if_due(self._pretrained)

    def _train(self, until: int, clock: Clock, signals: list[int]) -> None:
        config, layout = self.model.config, self.model.layout
        first, stop = self.iteration + 1, self._pretraining
        if 0 < until < first and not self._goes_on(until):
            log.info(f"step {until} is already reached; a larger epoch trains further")
        while self._goes_on(until) and not layout.any(stop or bool(signals)):
            began = time.monotonic()
            metrics = self.step()
            clock.count(time.monotonic() - began)
            if self.iteration == first:
                observed = layout.observed().items()
                log.info("computed on: " + ", ".join(f"{k} {device}" for k, device in observed))
            if folder := self.folder:
                folder.data.append(self._rows[-1])
            while len(self._rows) > _ROWS_IN_CHECKPOINT:
                self._rows.popleft()
            answers = [callback(self.iteration, metrics, self) for callback in self._callbacks]
            stop = any(isinstance(answer, bool | np.bool_) and answer for answer in answers)
            self._save_if_due(self.iteration)
            evaluation = self._final_samples()[0] / (config.batchsize * config.acc_steps)
            if not stop and self._goes_on(until) and not clock.allows(1 + evaluation):
                log.info(f"max_minutes ends training after step {self.iteration} of {until}")
                stop = True

    def _goes_on(self, until: int) -> bool:
        left = until + self.model.config.overtime - self.iteration
        return self.iteration < until or in_overtime(self._free, left)

    def snapshot(self, **progress: Any) -> Stored:
        """All that a continuation needs. Every host must call this together."""
        progress |= {
            "phase": "pretrain" if self._pretraining else "train",
            "pretrained": self._pretrained,
            "warm": self._warm,
            "rows": list(self._rows),
            "variances": list(self._variances),
            "within": list(self._within),
        }
        return self.model.stored(step=self.iteration, carry=self._engine.carry(), progress=progress)

    def _save(self) -> None:
        began = time.monotonic()
        if self._folder is not None:
            snapshot = self.snapshot()
            if folder := self.folder:
                try:
                    folder.save(snapshot, self.model.config.keep)
                finally:
                    self._seen = folder.version()
        now = time.monotonic()
        self._next_save = now + max(_SAVE_SECONDS, 20 * (now - began))

    def _save_if_due(self, count: int) -> None:
        every = self.model.config.save_every
        due = time.monotonic() > self._next_save if every is None else count % every == 0
        if self.model.layout.any(due):
            self._save()

    def _final_samples(self) -> tuple[int, int]:
        """How many, and the draws of each set of nuclei."""
        config = self.model.config
        size, draws, error = config.batchsize, config.draws, config.target_error
        if config.samples or not error or not self._variances:
            return config.samples or size * min(max(self.iteration // 10, 1), 16), draws
        within = float(np.mean(self._within or 0))
        scatter = Scatter.of(float(np.mean(self._variances)), within, draws)
        cost = cost_in_draws(config.n, self.model.orbitals.basis.size)
        # Markov walkers are the independent groups, so none can be spared.
        walkers = config.walkers if config.mc_alg == "direct" else 1
        samples, draws = cheapest(scatter, error, cost, walkers, draws)
        return size * int(np.ceil(samples / size).clip(1, MAX_SAMPLES // size)), draws

    def _evaluate(self, clock: Clock) -> Result:
        config, (samples, draws) = self.model.config, self._final_samples()
        log.info(f"evaluating step {self.iteration} on {samples} fresh samples")
        seed = evaluation_seed(config.seed, self.iteration)

        def progress(done: int, total: int) -> None:
            for hook in self._hooks:
                hook.evaluated(done, total)

        more: dict[str, Any] = {}
        if config.states:
            left = max(clock.seconds - clock.spent(), 1) / 60 if clock.seconds < math.inf else None
            more = {"second_order": True, "states": config.states, "max_minutes": left}
            more["run"] = self._folder.path if self._folder else None
        result = self.model.evaluate(samples, seed=seed, draws=draws, progress=progress, **more)
        if folder := self.folder:
            where = {"step": self.iteration, "pretrained": self._pretrained}
            asked = {name: getattr(config, name) for name in ("epoch", "max_minutes")}
            options = {"asked": asked, "options": energy_options(config)}
            write_json(folder.result_file, result.to_dict() | where | options)
        return result
