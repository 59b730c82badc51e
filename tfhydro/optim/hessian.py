"""Exact second derivatives of a loss: blocks of the Hessian, and products with it."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfhydro.devices.runtime import full_precision
from tfhydro.errors import InputError
from tfhydro.optim.flat import Flat, as_float64
from tfhydro.optim.jacobian import ROWS, vectorised
from tfhydro.optim.limits import check_chunk, check_devices, check_memory
from tfhydro.optim.matrix import placed
from tfhydro.optim.solvers import spread

Loss = Callable[[], tf.Tensor]


def split_groups(variables: Any, count: int) -> list[list[tf.Variable]]:
    """Split variables into `count` groups of about equal cost.

    Each weight costs one backward pass, so the groups hold about equally many. No variable is cut.
    """
    flat = Flat(variables)
    available = sum(size > 0 for size in flat.sizes)
    if not 1 <= count <= available:
        raise InputError(f"cannot split {available} variables into {count} non-empty groups")
    labels = [str(i) for i in range(count)]
    chosen = list(zip(flat.leaves, spread(flat.sizes, labels), strict=True))
    return [[variable for variable, group in chosen if group == label] for label in labels]


def value_and_gradient(loss: Loss, flat: Flat) -> tuple[tf.Tensor, tf.Tensor]:
    """The scalar loss, and its gradient [P]."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(flat.variables)
        value = tf.convert_to_tensor(loss())
    if not value.shape.is_compatible_with([]) or not value.dtype.is_floating:
        raise InputError(
            f"the loss must be a real scalar, got {value.dtype.name} of shape {value.shape}"
        )
    return value, flat.flatten(tape.gradient(value, flat.variables))


def hessian_vector_product(loss: Loss, variables: Any, vector: Any) -> tf.Tensor:
    """H v, [P], for a closure `loss()` and a flat vector [P], without forming H."""
    full_precision()
    flat = Flat(variables)
    vector = tf.cast(as_float64(vector), flat.dtype)
    flat.unflatten(vector)  # checks its length
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(flat.variables)
        _, gradient = value_and_gradient(loss, flat)
    return flat.flatten(tape.gradient(gradient, flat.variables, vector))


class Groups:
    """Disjoint, non-empty groups of variables, each with a device."""

    def __init__(self, groups: Sequence[Any], devices: Sequence[str] | None) -> None:
        if not isinstance(groups, Sequence) or not groups:
            raise InputError("groups must be a non-empty list, with a nest of variables in each")
        full_precision()
        self.flats: list[Flat] = []
        owners: dict[int, int] = {}
        for i, group in enumerate(groups):
            if not tf.nest.flatten(group):
                raise InputError(f"group {i} is empty")
            self.flats.append(Flat(group))
            for variable in self.flats[i].variables:
                if (first := owners.setdefault(id(variable), i)) != i:
                    raise InputError(f"groups {first} and {i} overlap in variable {variable.name}")
        if devices is not None:
            check_devices(devices)
            if len(devices) != len(groups):
                raise InputError(f"got {len(devices)} devices for {len(groups)} groups")
        self.devices: list[str | None] = list(devices) if devices else [None] * len(groups)
        self.whole = Flat([flat.leaves for flat in self.flats])

    def check_memory(self, entries: int, limit: int | None = None) -> None:
        """Raise unless this many entries fit three times: as chunks, joined, and cut in blocks."""
        check_memory(
            f"the Hessian of {self.whole.size} weights",
            3 * entries * self.whole.dtype.size,
            "use fewer weights, hessian_vector_product or NaturalGradient",
            limit,
        )

    def rows(self, loss: Loss, i: int, columns: range, chunk: int) -> list[tf.Tensor]:
        """The blocks of row i in the given columns, computed on its device from start to end."""
        own, flats = self.flats[i], [self.flats[j] for j in columns]
        others = Flat([flat.variables for flat in flats])
        with placed(self.devices[i]):
            with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
                tape.watch(others.variables)
                _, gradient = value_and_gradient(loss, own)

            def row(index: tf.Tensor) -> tf.Tensor:
                unit = tf.one_hot(index, own.size, dtype=own.dtype)
                return others.flatten(tape.gradient(gradient, others.variables, unit))

            rows = tf.cast(vectorised(row, tf.range(own.size), chunk), self.whole.dtype)
            return list(tf.split(rows, [flat.size for flat in flats], 1))

    def blocks(self, loss: Loss, chunk: int) -> list[list[tf.Tensor]]:
        """All blocks. Those below the diagonal are transposes of those above."""
        count = len(self.flats)
        upper = [self.rows(loss, i, range(i, count), chunk) for i in range(count)]
        blocks = []
        for i, device in enumerate(self.devices):
            with placed(device):
                blocks.append([tf.transpose(upper[j][i - j]) for j in range(i)] + upper[i])
        return blocks


def hessian_blocks(
    loss: Loss,
    groups: Sequence[Any],
    *,
    devices: Sequence[str] | None = None,
    chunk: int = ROWS,
    max_bytes: int | None = None,
) -> list[list[tf.Tensor]]:
    """blocks[i][j] = ∂² loss / ∂ groups[i] ∂ groups[j], with each group flattened as by `Flat`.

    The rows of blocks are computed at the same time, in one graph. An eager call traces that graph
    anew, so call this inside a `tf.function` to repeat it. Unused weights get zeros.

    Args:
        loss: a closure that returns a scalar. Each row calls it, so it must not draw noise.
        groups: disjoint nests of variables.
        devices: row i is computed and left on devices[i].
        chunk: backward passes to vectorise at a time, which bounds the working memory.
        max_bytes: refuse a Hessian that needs more; by default the job's memory on the host.
    """
    check_chunk(chunk)
    parts = Groups(groups, devices)
    parts.check_memory(parts.whole.size**2, max_bytes)
    if tf.executing_eagerly():
        return list(tf.function(lambda: parts.blocks(loss, chunk), autograph=False)())
    return parts.blocks(loss, chunk)
