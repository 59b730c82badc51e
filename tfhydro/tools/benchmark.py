"""Timing real training steps, and the stages inside them."""

import contextlib
import resource
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tfhydro.config.config import Config
from tfhydro.config.fields import STARTS
from tfhydro.config.options import checked, whole
from tfhydro.devices.layout import Layout
from tfhydro.devices.replicas import Replica
from tfhydro.errors import InputError, RunError, warn
from tfhydro.formats.files import PathLike
from tfhydro.model.model import Model
from tfhydro.training.engine import Engine
from tfhydro.variational.pipeline import Batch, make_keys
from tfhydro.variational.step import Step


def bench(
    config_or_model: Config | Model, *, steps: int = 10, trace: PathLike | None = None
) -> dict[str, Any]:
    """Time `steps` training steps after a first one, and leave a model's weights as they were.

    `ms_per_sample` is the median wall time of a step over its whole batch, and `compile_s` what
    the first step took beyond that. Each of the `stages` is timed alone, on one replica's share of
    the batch, so their sum can exceed the step. `trace` is a folder for TensorBoard's profiler.

    `limit` is the block that takes longest on the busiest device. With several devices, `gain` is
    the step's time on the first of them alone over its time on all. It is None for one device,
    for several hosts, for a model with parts of your own, and where one device cannot hold it.
    """
    steps = checked("steps", whole(1), steps)
    model = config_or_model if isinstance(config_or_model, Model) else Model(config_or_model)
    start, engine = model.stored(), Engine(model)
    try:
        first = seconds(engine.step, 1)
        with tf.profiler.experimental.Profile(str(trace)) if trace else contextlib.nullcontext():
            timing = timed_steps(engine, steps, first)
    finally:
        model.put_back(start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    stages, alone = _stages(model, engine.joint, min(steps, 3)), _step_alone(model, steps)
    return {
        **timing,
        "peak_rss_mb": peak / 2 ** (20 if sys.platform == "darwin" else 10),
        "stages": stages,
        "limit": limiting_block(stages.values()),
        "gain": alone and alone / timing["step_s"],
    }


def limiting_block(stages: Iterable[dict[str, Any]]) -> str:
    """Of the device whose stages take longest, the block whose stages do."""
    loads: dict[str, Counter] = defaultdict(Counter)
    for stage in stages:
        for device in stage["device"].split(","):
            loads[device][stage["block"]] += stage["ms_per_sample"]
    return max(loads.values(), key=Counter.total).most_common(1)[0][0]


def _step_alone(model: Model, steps: int) -> float | None:
    """The seconds of a step on the model's first device, if there is such a thing to compare."""
    first, *others = model.layout.describe()
    if not others or model.user_parts or model.layout.replicas > 1 + len(others):
        return None
    try:
        alone = Model(model.config.replace(**dict.fromkeys(STARTS)), layout=Layout(first))
        alone.put_back(model.stored())
        engine = Engine(alone)
        return timed_steps(engine, steps, seconds(engine.step, 1))["step_s"]
    except (InputError, RunError) as error:
        warn(f"the step cannot be timed on {first} alone: {error}")
        return None


def timed_steps(engine: Engine, steps: int, first: float) -> dict[str, float]:
    """The times of an engine whose first step took `first` seconds."""
    step = statistics.median(seconds(engine.step, 2 + i) for i in range(steps))
    return {
        "ms_per_sample": 1e3 * step / (engine.config.batchsize * engine.config.acc_steps),
        "step_s": step,
        "compile_s": max(first - step, 0.0),
    }


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    """The wall time of a call, until every device has finished."""
    start = time.perf_counter()
    function(*arguments)
    tf.test.experimental.sync_devices()
    return time.perf_counter() - start


def watched_batch(step: Step, walkers: int, watch: Callable[..., Any]) -> Batch:
    """A batch of `step`, with `watch` in place of `Pipeline.stage`, outside any graph."""
    pipeline, rule = step.pipeline, step.rule
    chains = tf.nest.map_structure(tf.constant, pipeline.sampling.fresh(walkers, rule.draws, 0))
    keys = make_keys(tf.zeros([1], tf.int64), tf.range(walkers), rule.group)
    pipeline.stage = watch  # type: ignore[method-assign]
    try:
        return step.compute(pipeline.flats(), keys, chains, step.optimizers)
    finally:
        del pipeline.stage


def _stages(model: Model, step: Step, repeats: int) -> dict[str, dict[str, Any]]:
    config, plain, observed = model.config, model.pipeline.stage, model.layout.observed()
    walkers, stages = max(config.walkers // model.layout.replicas, step.rule.group), {}
    walkers -= walkers % step.rule.group

    def timed(name: str, block: str, function: Callable[..., Any], *inputs: Any) -> Any:
        graph = tf.function(function, autograph=False)
        result = graph(*inputs)
        least = min(seconds(graph, *inputs) for _ in range(repeats))
        cost = 1e3 * least / (walkers * config.draws)
        stages[name] = {"ms_per_sample": cost, "block": block, "device": observed.get(block, "")}
        return result

    def stage(name: str, block: str, function: Callable[..., Any], *inputs: Any) -> Any:
        return timed(name, block, lambda *x: plain(name, block, function, *x), *inputs)

    def update(batch: Batch) -> dict:
        with model.layout.on("fisher"):
            return step.propose(batch, Replica(), tf.ones([], tf.float64))

    timed("update", "fisher", update, watched_batch(step, walkers, stage))
    return stages
