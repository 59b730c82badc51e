"""Networks without streams: the same maps as with idle streams, and how weights reach them."""

import numpy as np
import pytest
import small
import tensorflow as tf

import tfhydro
from tfhydro.model import parts
from tfhydro.storage.locate import read_model

LEAN = {"n": 4, "flow_depth": 0, "wfn_depth": 0}
COLD = "n14-rs2-T10000-learned"


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (parts.flow_layer, {}),
        (parts.flow_layer, {"flow_gated": True}),
        (parts.backflow_layer, {}),
        (parts.backflow_layer, {"gated": True}),
        (parts.backflow_layer, {"gated": True, "system": "electron_gas"}),
    ],
)
def test_heads_alone_move_particles_as_they_do_beside_idle_streams(layer, options):
    full, lean = layer(small.config(**options)), layer(small.config(**LEAN, **options))
    rng = np.random.default_rng(0)
    heads = {name: 0.2 * rng.normal(size=x.shape) for name, x in lean.initial(rng).items()}
    assert lean.size() == sum(x.size for x in heads.values())
    y = tf.constant(rng.random((3, sum(full.groups), 3)) * float(full.L))

    def moved(net, arrays):
        return net.displace({name: tf.constant(x[None]) for name, x in arrays.items()}, y, True)

    for found, expected in zip(
        moved(lean, heads), moved(full, full.initial(rng) | heads), strict=True
    ):
        assert np.abs(expected).max() > 0.05
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_lean_model_takes_the_heads_of_any_other_and_is_not_converged(tmp_path):
    stored, model = read_model(COLD), tfhydro.Model(tfhydro.Config(**LEAN, weights=COLD))
    for block in ("flow", "wavefunction"):
        heads = {k: x for k, x in stored.blocks[block].items() if k.endswith("radial")}
        np.testing.assert_equal(model.arrays()[block], heads)
    assert stored.config.flow_h1size != model.config.flow_h1size == tfhydro.Config().flow_h1size
    converged, warnings = model.judge()
    assert converged is False and "cut down" in warnings[0]
    model.save(tmp_path / "lean.pkl")
    np.testing.assert_equal(read_model(tmp_path / "lean.pkl").blocks, model.arrays())


def test_a_shorter_lean_stack_takes_the_means_of_its_stretches():
    old = [read_model(COLD).blocks["flow"][f"step{i}/gated/radial"] for i in range(8)]
    new = tfhydro.Model(tfhydro.Config(**LEAN, weights=COLD, flow_steps=3)).arrays()["flow"]
    np.testing.assert_allclose(new["step0/gated/radial"], np.average(old[:3], 0, [3, 3, 2]))
    np.testing.assert_allclose(new["step1/gated/radial"], np.average(old[2:6], 0, [1, 3, 3, 1]))


@pytest.mark.parametrize("options", [{"wfn_depth": 1}, {"flow_depth": 0, "ansatz": "classic"}])
def test_depths_that_make_no_network_are_refused(options):
    with pytest.raises(tfhydro.InputError, match="at least 2, or 0 with ansatz cusp"):
        tfhydro.Config(**options)
