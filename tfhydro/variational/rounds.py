"""Dividing a whole batch among replicas and accumulation steps, and putting it together again."""

from collections.abc import Callable

import tensorflow as tf

from tfhydro.optim import Peers
from tfhydro.variational.chains import Chains
from tfhydro.variational.pipeline import Batch, Keys, make_keys
from tfhydro.variational.records import Record


def own_share(
    compute: Callable[[Keys, Chains], Batch],
    counters: tf.Tensor,
    chains: Chains,
    peers: Peers,
    parts: int = 1,
    group: int = 1,
    first: tf.Tensor | int = 0,
) -> Batch:
    """This replica's samples, computed in `parts` one after another, numbered from `first`.

    The record is that of the whole batch.
    """
    walkers = chains.nuclei.shape[0]
    size, draws = walkers // (peers.size * parts), chains.electrons.shape[0] // walkers
    batches: list[Batch] = []
    for part in range(parts):
        with tf.control_dependencies([batch.record.values for batch in batches[-1:]]):
            start = tf.identity((peers.index * parts + part) * size)
        indices = start + tf.range(size)
        own = Chains(
            tf.gather(chains.nuclei, indices),
            tf.gather(chains.electrons, start * draws + tf.range(size * draws)),
            chains.widths,
        )
        batches.append(compute(make_keys(counters, first + indices, group), own))
    batch = tf.nest.map_structure(lambda *x: tf.concat(x, 0), *batches) if parts > 1 else batches[0]
    return batch._replace(record=_gathered(batch.record, peers), witnesses=batches[0].witnesses)


def local_rows(whole: tf.Tensor, peers: Peers) -> tf.Tensor:
    """This replica's rows of a tensor over the whole batch."""
    return tf.gather(tf.reshape(whole, [peers.size, -1, *whole.shape[1:]]), peers.index)


def to_numpy(record: Record) -> Record:
    """The record on the host."""
    return Record(*(field.numpy() for field in record))


def _gathered(record: Record, peers: Peers) -> Record:
    if peers.size == 1:
        return record
    widths = [field.shape[1:].num_elements() for field in record]
    rows = [tf.reshape(x, [x.shape[0], width]) for x, width in zip(record, widths, strict=True)]
    parts = tf.split(peers.gather(tf.concat(rows, axis=1)), widths, axis=1)
    return Record(
        *(
            tf.reshape(x, [x.shape[0], *like.shape[1:]])
            for x, like in zip(parts, record, strict=True)
        )
    )
