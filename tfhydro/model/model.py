"""The variational density matrix: three networks and the orbitals between them."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfhydro.config.config import Config
from tfhydro.config.fields import MAX_BATCH, Architecture, MachineOptions, check_count, parse_option
from tfhydro.config.options import checked, whole
from tfhydro.devices import hosts
from tfhydro.devices.layout import Layout
from tfhydro.devices.runtime import configure, prepare_gpus
from tfhydro.errors import InputError, recorded_warnings
from tfhydro.formats.files import PathLike, write_through
from tfhydro.model import parts, transfer
from tfhydro.model.memory import check_fit, choose_chunks, within_memory
from tfhydro.model.start import Start, find_start
from tfhydro.model.weights import Weighted
from tfhydro.networks.network import Network
from tfhydro.physics.hamiltonian import Potential
from tfhydro.results.result import Result
from tfhydro.results.samples import Samples
from tfhydro.storage.shelf import FileShelf
from tfhydro.storage.stored import encode
from tfhydro.variational.correction import Correction, Shelf
from tfhydro.variational.evaluation import Evaluation, Observable, Progress
from tfhydro.variational.probes import Probes


def layout_for(config: MachineOptions) -> Layout:
    """The layout that a config's device and host options ask for."""
    if config.virtual_devices:
        configure(virtual_cpus=config.virtual_devices)
    prepare_gpus()
    strategy = hosts.join(config.num_hosts, config.server_addr, config.host_idx)
    if strategy and config.devices:
        raise InputError("several hosts use all their GPUs; leave out devices")
    return Layout(config.devices, placement=config.placement, strategy=strategy)


class Model(tf.Module, Weighted):
    """ρ = ∫ds p(s) Σ_k p(k|s) |s, Ψ_sk⟩⟨s, Ψ_sk|, with fresh weights or those that `config` names.

    Args:
        layout: the devices, in place of those that `config` names.
        potential: `potential(nuclei, electrons)` takes float64 tensors [B, n, 3] in bohr, and
            returns an energy [B] in Ha per cell that is added to the Hamiltonian.
        backflow: a `tf.Module` that takes the same tensors and returns z [B, n, 3], in place of
            our network. Its derivatives are automatic.

    Attributes:
        config, layout: what it was made with.
        system, hamiltonian: what it describes.
        flow, occupations, wavefunction: the networks for p(s), p(k|s) and Ψ. Each is a `tf.Module`
            with `weights` and their `names`.
    """

    def __init__(
        self,
        config: Config | Start,
        *,
        layout: Layout | None = None,
        potential: Potential | None = None,
        backflow: tf.Module | None = None,
    ) -> None:
        super().__init__()
        start = config if isinstance(config, Start) else find_start(config)
        self.config = config = start.config
        own = {"potential": potential, "backflow": backflow}
        self.user_parts = tuple(name for name, part in own.items() if part is not None)
        self.layout = layout = layout or layout_for(config)
        check_fit(config, layout, training=False)
        chunks = choose_chunks(config, layout)
        with recorded_warnings() as said:
            self.pipeline = pipeline = parts.pipeline(config, layout, chunks, potential, backflow)
        self._said = tuple(said)
        self.hamiltonian, self.system = pipeline.hamiltonian, pipeline.hamiltonian.system
        self.flow, self.orbitals = pipeline.flow, pipeline.orbitals
        self.occupations, self.wavefunction = pipeline.occupations, pipeline.wavefunction

        guard = functools.partial(within_memory, chunks)
        self.evaluation = Evaluation(pipeline, config.walkers, guard)
        self._probes, self.correction = Probes(pipeline), Correction(pipeline, guard)
        self._shelves: dict[tuple, Shelf] = {}
        self.begin()
        start.load_into(self)
        self.start, self.started = start, self.checksums()
        """What the config named, and the checksums of the weights that this gave."""

    @property
    def surface(self) -> np.ndarray:
        """The coefficients of the surface that guides the flow, loaded and saved with it."""
        return np.array(self.pipeline.surface.coefficients.numpy())

    @surface.setter
    def surface(self, coefficients: np.ndarray) -> None:
        values, own = np.asarray(coefficients, np.float64), self.pipeline.surface.coefficients
        if values.shape != own.shape or not np.isfinite(values).all():
            raise InputError(f"the surface must be a row of {own.shape[0]} finite numbers")
        own.assign(values)

    def sample(
        self,
        count: int,
        *,
        seed: int = 0,
        energies: int = 0,
        correlated: bool = False,
        run: PathLike | None = None,
        progress: Progress = None,
    ) -> Samples:
        """Snapshots of nuclei, occupations and electrons, each with nuclei of its own.

        Args:
            energies: so many draws of the bound's electrons give each snapshot's energy and
                electronic free energy, in `Samples.energies`.
            correlated: take the nuclei and electrons of the correction, which have the better
                structure. `log_prob`, `log_psi`, `scores` and `fisher` need those of the bound.
            run, progress: as for `evaluate`.
        """
        if energies < 0 or energies == 1:
            raise InputError(f"energies needs at least 2 draws for an error bar, not {energies}")
        check_count(count * (energies or 1), 1, seed)
        with recorded_warnings() as said:
            source, moved = self.evaluation, None
            if correlated:
                source, moved = self.correction.sampling(source, self._shelf(run))
            samples = source.sample(count, seed, energies or 1, progress, moved)
        return dataclasses.replace(samples, warnings=(*self.judge()[1], *said))

    def evaluate(
        self,
        samples: int,
        *,
        seed: int = 0,
        draws: int | None = None,
        observables: Mapping[str, Observable] | None = None,
        controls: bool = True,
        second_order: bool = False,
        states: int | None = None,
        max_minutes: float | None = None,
        run: PathLike | None = None,
        progress: Progress = None,
    ) -> Result:
        """F, E, P and S with error bars, from fresh samples of the present weights.

        Args:
            draws: the samples that share a set of nuclei; by default the config's `batch`.
            observables: functions that take `Samples` and return an array [B, ...]. Their means
                are in `Result.observables`, under the same names.
            controls: subtract control variates, which lowers the errors and keeps the means.
            second_order: also measure the corrected values, as `Result.second_order`.
            states: how many correlated states to take for that; by default one for eight samples.
            max_minutes: the most time to spend on them. They always relax, and 16 are measured.
            run: a folder that keeps them as they are finished, and gives back those it has.
            progress: `progress(done, total)` hears of each round of samples, and then of states.
        """
        check_count(samples, 2, seed)
        max_minutes = parse_option("max_minutes", max_minutes)
        states = parse_option("states", states)
        if (max_minutes or states) and not second_order:
            raise InputError("max_minutes and states are for second_order, which was not asked for")
        observables = {} if observables is None else observables
        if not isinstance(observables, Mapping) or not all(map(callable, observables.values())):
            raise InputError("observables must be a dict from names to functions of Samples")
        source, usual = self.evaluation, self.config.draws
        draws = usual if draws is None else checked("draws", whole(1, MAX_BATCH), draws)
        draws = min(draws, samples // 2)
        if draws > usual:  # A round stays the size of a batch, which is known to fit.
            source = dataclasses.replace(source, walkers=max(2, self.config.batchsize // draws))
        with recorded_warnings() as said:
            result = source.evaluate(samples, seed, draws, observables, controls, progress)
            if second_order:
                asked = states or samples // 8, seed, max_minutes, self._shelf(run), progress
                term = self.correction.second_order(*asked)
                result = dataclasses.replace(result, second_order=term)
        return self.judged(result, [*self._said, *said])

    def _shelf(self, run: PathLike | None) -> Shelf:
        """That of the present weights. A user's potential has no name by which to keep one."""
        if self.hamiltonian.potential is not None:
            return {}
        owner = Architecture.of(self.config), self.config.precision, *self.checksums().items()
        if (owner, run) not in self._shelves:
            shelf = {} if run is None else FileShelf(Path(run), owner, self.layout.is_chief)
            self._shelves = {(owner, run): shelf}
        return self._shelves[owner, run]

    def log_prob(self, samples: Samples) -> dict[str, tf.Tensor]:
        """{"flow": ln p(s), "occupations": ln p(k|s)}, float64 [B] each, with s in bohr.

        Derivatives in the weights are exact up to the third.
        """
        return self._probes.log_prob(samples)

    def log_psi(self, samples: Samples, electrons: Any = None) -> tf.Tensor:
        """ln Ψ, complex128 [B], at the samples' electrons or at others [B, n, 3] in bohr.

        ∫|Ψ|² is (n/2)!², and each state's overall phase is arbitrary. Derivatives in the weights
        and in `electrons` are exact up to the fourth.
        """
        return self._probes.log_psi(samples, electrons)

    def local_energy(self, samples: Samples) -> tf.Tensor:
        """Re (HΨ)/Ψ, [B] in Ha per cell, with the exact Laplacian. No tape follows it."""
        return self._probes.local_energy(samples)

    def scores(self, samples: Samples, block: str) -> tf.Tensor:
        """∂ ln p/∂θ or ∂ ln Ψ/∂θ, [B, weights], in the order of the block's flat weights.

        They have the network's precision, and are complex for a complex wavefunction.
        """
        return self._probes.scores(samples, block)

    def fisher(
        self,
        samples: Samples,
        blocks: Sequence[str] | str | None = None,
        devices: Sequence[str] | None = None,
    ) -> dict[str, tf.Tensor]:
        """Re O†O / B for each block's centred scores O, [weights, weights].

        Block i is computed and left on devices[i], by default its own. All are computed at once.
        """
        if blocks is None:
            blocks = [name for name, network in self.networks().items() if network.size]
        names = [blocks] if isinstance(blocks, str) else list(blocks)
        return self._probes.fisher(samples, names, devices)

    def load_weights(
        self, source: PathLike | Mapping[str, Any], *, blocks: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """Take all or some blocks from another model, or from its `arrays()`, pickled or not.

        Returns what was and was not loaded.
        """
        return transfer.load_into(self, source, blocks)

    def save(self, path: PathLike) -> None:
        """Write the config, the weights and their step as a pickle of plain values and arrays."""
        write_through(path, encode(self.stored()))

    def networks(self) -> dict[str, Network]:
        """The three networks by the names of their blocks."""
        return self.pipeline.networks()

    def arrays(self) -> dict[str, dict[str, np.ndarray]]:
        """The weights by block and name."""
        return {
            block: {
                name: np.array(weight.numpy(), np.float64)
                for name, weight in zip(network.names, network.weights, strict=True)
            }
            for block, network in self.networks().items()
        }

    def assign(self, block: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Set those of a block's weights that are named in `arrays`."""
        network = self.networks()[block]
        for name, array in arrays.items():
            weight = network.weights[network.names.index(name)]
            weight.assign(np.asarray(array, weight.dtype.as_numpy_dtype))

    def flats(self) -> dict[str, tf.Tensor]:
        """Each block's flat weight vector, on its device."""
        return self.pipeline.flats()
