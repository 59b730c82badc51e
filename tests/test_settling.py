import itertools
import json

import numpy as np
import pytest

import tfhydro
from tfhydro.cli.main import main
from tfhydro.config.fields import POTENTIAL
from tfhydro.runs.start import find_start
from tfhydro.tools.settling import lowest

pytestmark = pytest.mark.filterwarnings("ignore:the topmost levels")
POOR = {"exchange": 2, "cloud_screening": 0.4}


def chosen(free_energy, noise, seed):
    rng = np.random.default_rng(seed)
    steps = rng.integers(-1, 2, (2000, 2))
    grid = np.array(list(itertools.product(np.linspace(-1, 1, 9), repeat=2)))
    return lowest(steps, free_energy(*steps.T) + noise * rng.normal(size=2000), grid)


def test_the_minimum_of_a_skew_parabola_is_found_with_an_honest_error():
    def parabola(x, y):
        return 7 + (x - 0.5) ** 2 + (x + y + 0.25) ** 2

    found = [chosen(parabola, 0.5, seed) for seed in range(200)]
    assert all(best.tolist() == [0.5, -0.75] for best, *_ in found)
    scores = [(change + 0.3125) / error for _, change, error in found]
    assert abs(np.mean(scores)) < 0.2 and 0.85 < np.std(scores) < 1.15


def test_noise_does_not_lead_far_from_a_minimum():
    losses = [np.sum(chosen(lambda x, y: 0.05 * (x**2 + y**2), 1, s)[0] ** 2) for s in range(200)]
    assert np.mean(losses) < 0.2


def test_the_command_lowers_the_bound_and_a_run_inherits_its_choice(reference, tmp_path, capsys):
    poor, start, out = reference.fresh(**POOR), tmp_path / "a.pkl", tmp_path / "b.pkl"
    poor.save(start)
    assert main(["settle", str(start), "--samples", "2048", "--out", str(out), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["options"]["scf_mixing"] == 1  # It has no cycles.
    before, after = (model.evaluate(1024, seed=1).F for model in (poor, tfhydro.load(out)))
    error = np.linalg.norm([before.error, after.error, found["change_error"]])
    assert after.value < before.value - 3 * error
    assert after.value - before.value == pytest.approx(found["change"], abs=3 * error)
    config = find_start(tfhydro.Config(weights=out), None, "append").config
    assert {name: getattr(config, name) for name in POTENTIAL} == found["options"]
    assert main(["settle", str(start), "--out", str(out)]) == 2


def test_the_model_stays_as_it_is(reference):
    model = reference.fresh(exchange=2)
    before = model.evaluate(24)
    assert tfhydro.settle(model, 2049)["options"]["exchange"] <= 2
    assert model.evaluate(24).F == before.F
    with pytest.raises(tfhydro.InputError, match="only mixed"):
        tfhydro.settle(reference.fresh(orbital="pw"))
