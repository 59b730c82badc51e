"""The training step: one tf.function from noise to updated weights."""

import tensorflow as tf

from tfhydro.optim import Peers
from tfhydro.runs.model import Model
from tfhydro.runs.optimizers import loss_unit, optimizer, preconditioner
from tfhydro.units import KB
from tfhydro.variational.chains import Chains
from tfhydro.variational.pipeline import Batch
from tfhydro.variational.records import Record
from tfhydro.variational.rounds import local_rows, own_share


class Step:
    """Trains the networks jointly or, when `pretraining`, the flow on the mean-field surface."""

    def __init__(self, model: Model, pretraining: bool = False) -> None:
        self.model, self.config = model, model.config
        self._compute = model.pipeline.mean_field if pretraining else model.pipeline
        self.draws = 1 if pretraining else self.config.draws
        self.group = twist_group(model)
        with model.layout.on("fisher"):
            self.optimizers = {
                block: optimizer(
                    self.config, block, network, model.layout.devices_of("fisher"), pretraining
                )
                for block, network in model.networks().items()
                if network.size
                and block not in self.config.freeze
                and (block == "flow" or not pretraining)
            }
        self._preconditioners = {
            block: preconditioner(self.config, block, model.networks()[block])
            for block in self.optimizers
        }
        self.retrace()

    def retrace(self) -> None:
        """Forget the graph, so that the next call uses the model's current chunks."""
        self.function = tf.function(self._step, autograph=False)

    def _step(self, counters: tf.Tensor, chains: Chains, scale: tf.Tensor) -> tuple:
        """The record, each optimizer's diagnostics, and the witnesses of each replica.

        No weight changes if a sample failed or any update is not finite.
        """
        layout, flats = self.model.layout, self.model.flats()

        def replica(peers: Peers) -> tuple:
            batch = own_share(
                lambda keys, own: self._compute(flats, keys, own, self.optimizers),
                counters,
                chains,
                peers,
                self.config.acc_steps,
                self.group,
            )
            with layout.on("fisher"), tf.name_scope("stage_update"):
                proposals = self.propose(batch, peers, scale)
            norms = [proposal.diagnostics["norm"] for proposal in proposals.values()]
            return (
                batch.record,
                proposals,
                batch.witnesses | ({"fisher": norms[0]} if norms else {}),
            )

        results = layout.run_all(replica)
        record, proposals, _ = results[0]
        sound = tf.reduce_all(
            [_sound(record), *(proposal.diagnostics["finite"] for proposal in proposals.values())]
        )
        for block, proposal in proposals.items():
            with layout.on(block):
                checked = proposal._replace(diagnostics={"finite": sound})
                self.optimizers[block].commit(checked)
        diagnostics = {block: proposal.diagnostics for block, proposal in proposals.items()}
        return record, diagnostics, [witnesses for *_, witnesses in results]

    def propose(self, batch: Batch, peers: Peers, scale: tf.Tensor) -> dict:
        """Each block's update. All three follow ΔF, the centred and clipped local free energy."""
        kT = KB * self.config.T
        free = tf.linalg.matvec(batch.record.values, tf.constant([1, 1, 1, 1, kT, kT], tf.float64))
        change = self._deviations(free)
        residuals = {
            "flow": tf.reduce_mean(tf.reshape(change, [-1, self.draws]), axis=1),
            "occupations": change,
            "wavefunction": 2 * change[:, None],
        }
        if batch.imaginary.shape[1]:
            imaginary = self._deviations(peers.gather(batch.imaginary)[:, 0])
            residuals["wavefunction"] = 2 * tf.stack([change, imaginary], axis=1)
        proposals = {}
        for block, each in self.optimizers.items():
            precondition = self._preconditioners[block]
            proposal = each.propose(
                precondition(batch.scores[block]),
                local_rows(residuals[block], peers) * loss_unit(self.config),
                peers=peers,
                scale=scale,
            )
            proposals[block] = proposal._replace(change=precondition(proposal.change))
        return proposals

    def _deviations(self, values: tf.Tensor) -> tf.Tensor:
        """Values of the whole batch, centred for each twist, and clipped."""
        rows = tf.reshape(values, [-1, self.group * self.draws] if self.group > 1 else [1, -1])
        centred = tf.reshape(rows - tf.reduce_mean(rows, axis=1, keepdims=True), [-1])
        limit = self.config.clip_factor * tf.reduce_mean(tf.abs(centred))
        return tf.clip_by_value(centred, -limit, limit)


def twist_group(model: Model) -> int:
    """How many nuclear samples of a training batch share one random twist."""
    walkers = model.config.walkers * model.config.acc_steps
    sizes = range(1, min(8, walkers // 2) + 1) if model.config.twist_average else [1]
    return max(size for size in sizes if walkers % size == 0)


def _sound(record: Record) -> tf.Tensor:
    """The graph's side of `Record.failed`."""
    finite = tf.reduce_all(tf.math.is_finite(record.values))
    return finite & tf.reduce_all(record.troubles[:, :3] == 0)
