"""The variational density matrix: three networks and the orbitals between them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfhydro.analysis.results import Result
from tfhydro.analysis.samples import Samples
from tfhydro.config.config import Config
from tfhydro.devices import hosts
from tfhydro.devices.layout import Layout
from tfhydro.devices.runtime import configure, prepare_gpus
from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike
from tfhydro.models.network import Network
from tfhydro.optim import Peers
from tfhydro.runs import parts, weights
from tfhydro.runs.memory import check_fit, choose_chunks, within_memory
from tfhydro.variational import evaluation
from tfhydro.variational.chains import Chains
from tfhydro.variational.pipeline import Pipeline
from tfhydro.variational.records import Record
from tfhydro.variational.rounds import own_share, to_numpy


def layout_for(config: Config) -> Layout:
    """The layout that a config's device and host options ask for."""
    if config.virtual_devices:
        configure(virtual_cpus=config.virtual_devices)
    prepare_gpus()
    strategy = hosts.join(config.num_hosts, config.server_addr, config.host_idx)
    if strategy and config.devices:
        raise InputError("several hosts use all their GPUs; leave out devices")
    return Layout(config.devices, placement=config.placement, strategy=strategy)


class Model(tf.Module):
    """ρ = ∫ds p(s) Σ_k p(k|s) |s, Ψ_sk⟩⟨s, Ψ_sk|, with fresh weights.

    Attributes:
        config, layout: what it was made with.
        flow, occupations, wavefunction: the networks for p(s), p(k|s) and Ψ.
    """

    def __init__(self, config: Config, *, layout: Layout | None = None) -> None:
        super().__init__()
        self.config = config
        self.layout = layout = layout or layout_for(config)
        check_fit(config, layout, training=False)
        self.chunks = choose_chunks(config, layout)
        with layout.on("orbitals"):
            self.orbitals = parts.mean_field(config)
        with layout.on("flow"):
            self.flow = parts.flow(config)
        with layout.on("occupations"):
            self.occupations = parts.occupations(config, self.orbitals.count)
        with layout.on("wavefunction"):
            self.wavefunction = parts.wavefunction(config, self.orbitals.basis)
        self.pipeline = Pipeline(self)
        # Their kernels are compiled with scores, and using those is quicker than compiling more.
        self.trained_blocks: tuple[str, ...] = ()
        self._retrace()

    def sample(self, count: int, *, seed: int = 0) -> Samples:
        """Snapshots of nuclei, occupations and electrons."""
        return evaluation.sample(self, count, seed)

    def evaluate(self, samples: int, *, seed: int = 0) -> Result:
        """F, E, P and S with error bars, from fresh samples of the present weights."""
        return evaluation.evaluate(self, samples, seed)

    def load_weights(self, source: PathLike, *, blocks: Iterable[str] | None = None) -> Any:
        """Take all or some blocks from another model. Returns what was and was not loaded."""
        return weights.load_into(self, source, blocks)

    def save(self, path: PathLike) -> None:
        """Write the config and weights as a pickle of plain values and arrays."""
        weights.save_model(self, path)

    def networks(self) -> dict[str, Network]:
        """The three networks by the names of their blocks."""
        return {name: getattr(self, name) for name in ("flow", "occupations", "wavefunction")}

    def arrays(self) -> dict[str, dict[str, np.ndarray]]:
        """The weights by block and name."""
        return {
            block: {name: w.numpy() for name, w in zip(net.names, net.weights, strict=True)}
            for block, net in self.networks().items()
        }

    def assign(self, block: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Set those of a block's weights that are named in `arrays`."""
        network = self.networks()[block]
        for name, array in arrays.items():
            network.weights[network.names.index(name)].assign(np.asarray(array, np.float64))

    def flats(self) -> dict[str, tf.Tensor]:
        """Each block's flat weight vector, on its device."""
        flats = {}
        for block, network in self.networks().items():
            with self.layout.on(block):
                flats[block] = network.flat()
        return flats

    def measure(self, counters: np.ndarray, chains: Chains, first: int = 0) -> Record:
        """One round of samples, numbered from `first`."""
        record, witnesses = within_memory(
            lambda: self._measure(counters, chains, np.array(first, np.int32)),
            self.chunks,
            self._retrace,
        )
        self.layout.observe(witnesses)
        return to_numpy(record)

    def _retrace(self) -> None:
        def measure(counters: tf.Tensor, chains: Chains, first: tf.Tensor) -> tuple:
            def replica(peers: Peers) -> tuple:
                batch = own_share(
                    lambda keys, own: self.pipeline(flats, keys, own, self.trained_blocks),
                    counters,
                    chains,
                    peers,
                    first=first,
                )
                return batch.record, batch.witnesses

            flats = self.flats()
            records, witnesses = zip(*self.layout.run_all(replica), strict=True)
            return records[0], witnesses

        self._measure = tf.function(measure, autograph=False)
