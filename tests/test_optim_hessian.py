"""Hessian blocks, products and Newton steps, against nested tapes and closed forms."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.linalg import block_diag
from scipy.optimize import nnls

from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.optim import Flat, Newton, hessian_blocks, hessian_vector_product, split_groups

TWO = ["CPU:1", "CPU:2"]


@pytest.fixture(scope="module")
def problem():
    """A Keras layer, a raw vector, a scalar and an unused weight; the loss; its Hessian."""
    rng = np.random.default_rng(0)
    layer = keras.layers.Dense(3, "tanh", dtype="float64")
    layer.build((None, 2))
    head, gain, unused = (tf.Variable(rng.normal(size=shape)) for shape in ((3,), (), (2,)))
    groups, inputs = [[layer], [head, gain, unused]], tf.constant(rng.normal(size=(5, 2)))
    flat = Flat(groups)
    flat.assign(rng.normal(size=flat.size))

    def loss():
        return tf.reduce_sum(tf.sin(gain * tf.reduce_sum(layer(inputs) * head, 1)))

    with tf.GradientTape(persistent=True) as outer:
        with tf.GradientTape() as inner:
            value = loss()
        entries = tf.unstack(flat.flatten(inner.gradient(value, flat.variables)))
    rows = [outer.gradient(e, flat.variables, unconnected_gradients="zero") for e in entries]
    return loss, groups, np.array([np.concatenate([np.ravel(g) for g in row]) for row in rows])


@pytest.mark.parametrize(("devices", "chunk"), [(None, 32), (TWO, 4)])
def test_blocks_assemble_to_the_hessian_on_their_devices(problem, devices, chunk):
    loss, groups, expected = problem
    blocks = hessian_blocks(loss, groups, devices=devices, chunk=chunk)
    assembled = np.block([[block.numpy() for block in row] for row in blocks])
    np.testing.assert_allclose(assembled, expected, rtol=0, atol=1e-10)
    assert np.all(assembled[:-2, :-2]) and not np.any(assembled[-2:])
    for row, device in zip(blocks, devices or ["CPU:0"] * 2, strict=True):
        assert all(block.backing_device.endswith(device) for block in row)


def test_linear_and_unused_groups_give_zeros():
    linear, unused, table = tf.Variable([1.0, 2.0]), tf.Variable(1.0), tf.Variable([1.0, 2.0])
    blocks = hessian_blocks(
        lambda: tf.reduce_sum(linear) + tf.reduce_sum(tf.gather(table, [1, 1]) ** 3),
        [linear, unused, table],
    )
    assembled = np.block([[block.numpy() for block in row] for row in blocks])
    np.testing.assert_array_equal(assembled, np.diag([0, 0, 0, 0, 24]))


def test_hessians_through_loops_match_finite_differences():
    w = tf.Variable(np.array([0.3, 0.7, -0.4]))

    @tf.function(autograph=False)
    def loss():
        def turn(i, h):
            return i + 1, h + w[2] * tf.sin(h * w[0] + w[1])

        return tf.while_loop(lambda i, _: i < 3, turn, (0, w[1]))[1] ** 2

    def at(shift):
        w.assign(centre + shift)
        return float(loss())

    (found,), centre, steps = hessian_blocks(loss, [w])[0], w.numpy(), 1e-4 * np.eye(3)
    differences = [[at(a + b) - at(a - b) - at(b - a) + at(-a - b) for a in steps] for b in steps]
    np.testing.assert_allclose(found, np.array(differences) / 4e-8, atol=1e-6)


def test_hessian_of_map_fn_over_the_weights():
    w = tf.Variable(np.array([1.0, 2.0]))
    blocks = hessian_blocks(lambda: tf.reduce_sum(tf.map_fn(lambda v: v * v * v, w)), [w])
    np.testing.assert_array_equal(blocks[0][0], np.diag([6, 12]))


def test_hessian_vector_product(problem):
    loss, groups, expected = problem
    vector = np.arange(len(expected), dtype=float)
    product = hessian_vector_product(loss, groups, vector)
    np.testing.assert_allclose(product, expected @ vector, rtol=0, atol=1e-10)


def test_split_groups_balances_the_weights():
    variables = [tf.Variable(tf.zeros(size)) for size in (1, 6, 2, 4, 3, 2)]
    groups = split_groups(variables, 3)
    assert [Flat(group).size for group in groups] == [6, 6, 6]
    assert Flat(groups).size == 18


@pytest.mark.parametrize("block_diagonal", [False, True])
def test_newton_step_on_a_quadratic(block_diagonal):
    rng = np.random.default_rng(1)
    root, start = rng.normal(size=(9, 5)), rng.normal(size=5)
    hessian, groups = root.T @ root, [tf.Variable(start[:2]), tf.Variable(start[2:])]

    def loss():
        return tf.reduce_sum(tf.linalg.matvec(root, tf.concat(groups, 0)) ** 2) / 2

    newton = Newton(loss, groups, damping=0.1, block_diagonal=block_diagonal, devices=TWO)
    report = newton.step()
    used = block_diag(hessian[:2, :2], hessian[2:, 2:]) if block_diagonal else hessian
    expected = start - np.linalg.solve(used + 0.1 * np.eye(5), hessian @ start)
    np.testing.assert_allclose(newton.flat.read(), expected, atol=1e-12)
    assert report["rate"] == 1 and float(report["loss"]) == pytest.approx(float(loss()))


def test_newton_descends_rosenbrock_from_an_indefinite_start_and_stays_put_on_nan():
    x, y, stiffness = (tf.Variable(value, dtype=tf.float64) for value in (-0.5, 2.0, np.nan))
    newton = Newton(lambda: (1 - x) ** 2 + stiffness * (y - x**2) ** 2, [[x, y]])
    with pytest.warns(TfhydroWarning, match="loss or its gradient is not finite"):
        assert newton.step()["rate"] == 0 and list(newton.flat.read()) == [-0.5, 2.0]
    stiffness.assign(100)
    reports = [newton.step() for _ in range(40)]
    assert np.all(np.diff([report["loss"] for report in reports]) <= 0)
    assert any(0 < report["rate"] < 1 for report in reports)
    np.testing.assert_allclose(newton.flat.read(), 1, atol=1e-10)


def test_newton_reports_a_hessian_that_is_not_finite():
    x = tf.Variable(np.array([0.0, 1.0]))
    newton = Newton(lambda: tf.reduce_sum(x**1.5), [x])  # Only the curvature diverges at zero.
    with pytest.warns(TfhydroWarning, match="Hessian is not finite"):
        report = newton.step()
    assert not report["finite"] and report["rate"] == 0 and list(x.numpy()) == [0, 1]


def test_newton_finds_the_minimum_within_constraints():
    rng = np.random.default_rng(2)
    a, b = rng.normal(size=(8, 5)) + 1, rng.normal(size=8)
    x = keras.Variable(np.full(5, -1.0), dtype="float64")
    x.constraint = keras.constraints.NonNeg()
    newton = Newton(lambda: tf.reduce_sum((tf.reduce_sum(x * a, 1) - b) ** 2), split_groups(x, 1))
    assert all(newton.step()["finite"] for _ in range(30))
    expected = nnls(a, b)[0]
    assert 0 < np.count_nonzero(expected) < 5
    np.testing.assert_allclose(x.numpy(), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f, a, b: hessian_blocks(f, [[a, b], [b]]), "groups 0 and 1 overlap"),
        (lambda f, a, b: hessian_blocks(f, [[a], []]), "group 1 is empty"),
        (lambda f, a, b: hessian_blocks(f, []), "non-empty list"),
        (lambda f, a, b: hessian_blocks(lambda: a * b, [a, b]), "real scalar"),
        (lambda f, a, b: Newton(lambda: a * b, [a, b]).step(), "real scalar"),
        (lambda f, a, b: hessian_blocks(f, [a, b], devices=["CPU:0"]), "1 devices for 2"),
        (lambda f, a, b: hessian_blocks(f, [a], devices=["CPU:9"]), "no device 'CPU:9'"),
        (lambda f, a, b: hessian_blocks(f, [a], chunk=0), "chunk"),
        (lambda f, a, b: hessian_blocks(f, [a, b], max_bytes=10), "memory"),
        (lambda f, a, b: hessian_blocks(f, [a, tf.Variable(tf.zeros(10**6))]), "memory"),
        (lambda f, a, b: hessian_vector_product(f, [a, b], [1.0]), "length 3"),
        (lambda f, a, b: split_groups([a, b], 3), "2 variables into 3"),
    ],
)
def test_bad_input_names_its_cause_and_keeps_the_weights(call, cause):
    a, b = tf.Variable([1.0, 2.0]), tf.Variable(3.0)
    with pytest.raises(InputError, match=cause):
        call(lambda: tf.reduce_sum(a * b), a, b)
    assert list(Flat([a, b]).read()) == [1, 2, 3]
