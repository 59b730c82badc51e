"""Replicas in one process, and each replica's link to the others."""

import functools
import itertools

import tensorflow as tf

_KEY_BASES = itertools.count(2**20, 2**20)


@functools.cache
def mirrored(devices: tuple[str, ...]) -> tf.distribute.MirroredStrategy:
    """The strategy over these devices."""

    class Mirrored(tf.distribute.MirroredStrategy):
        # Every strategy numbers its collectives from this base, and two that share it collide.
        _collective_key_base = next(_KEY_BASES)

    strategy = Mirrored(list(devices))
    # Kernels name no device, so one trace serves every replica.
    strategy.extended._retrace_functions_for_each_device = False
    return strategy


class Replica:
    """The `optim.Peers` of the replica whose function is being traced."""

    def __init__(self) -> None:
        self._context = tf.distribute.get_replica_context()
        self.size: int = self._context.num_replicas_in_sync
        self.index: tf.Tensor = self._context.replica_id_in_sync_group
        self._device = tf.no_op().device

    def sum(self, x: tf.Tensor) -> tf.Tensor:
        """The sum of a real tensor over the replicas."""
        with tf.device(self._device):
            return self._context.all_reduce(tf.distribute.ReduceOp.SUM, tf.identity(x))

    def gather(self, x: tf.Tensor) -> tf.Tensor:
        """Every replica's real tensor, joined along axis 0."""
        with tf.device(self._device):
            joined = self._context.all_gather(tf.identity(x), axis=0)
        return tf.ensure_shape(joined, [x.shape[0] and x.shape[0] * self.size, *x.shape[1:]])
