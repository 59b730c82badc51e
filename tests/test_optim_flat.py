"""Flat weights and per-sample scores, for arbitrary nests of variables."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfhydro.errors import InputError
from tfhydro.optim import Flat, NaturalGradient, scores


def variable(shape, dtype, from_keras):
    values = np.random.default_rng(shape).normal(size=shape).astype(dtype)
    return keras.Variable(values, dtype=dtype) if from_keras else tf.Variable(values)


def branches(inner):
    lists = st.lists(inner, min_size=1, max_size=3)
    return lists | lists.map(tuple) | st.dictionaries(st.sampled_from("zab"), inner, min_size=1)


shapes = st.lists(st.integers(1, 3), max_size=4)
leaves = st.builds(variable, shapes, st.sampled_from(["float32", "float64"]), st.booleans())
nests = st.recursive(leaves, branches, max_leaves=6)


def values(nest):
    return np.concatenate([np.ravel(leaf.numpy()) for leaf in tf.nest.flatten(nest)])


@given(nests)
def test_flatten_then_assign_is_the_identity(nest):
    flat, before = Flat(nest), values(nest)
    vector = flat.read()
    np.testing.assert_array_equal(vector, before)
    flat.assign(np.arange(flat.size))
    np.testing.assert_array_equal(values(nest), np.arange(flat.size))
    flat.assign(vector)
    np.testing.assert_array_equal(values(nest), before)
    pieces = flat.unflatten(vector)
    tf.nest.assert_same_structure(pieces, nest)
    for piece, leaf in zip(tf.nest.flatten(pieces), tf.nest.flatten(nest), strict=True):
        assert piece.dtype == leaf.dtype and np.array_equal(piece, leaf.numpy())


@settings(max_examples=5)
@given(nests)
def test_compiled_steps_update_in_place_and_trace_once(nest):
    optimizer = NaturalGradient(nest, lr=lambda t: 1 / (2 + t), damping=0, center=False)
    flat, before = optimizer.flat, values(nest)
    step = tf.function(lambda: optimizer.apply(tf.eye(flat.size), flat.read()), autograph=False)
    for _ in range(3):
        step()
    np.testing.assert_allclose(values(nest), before / 4, rtol=1e-5)  # 1/2 × 2/3 × 3/4
    assert step.experimental_get_tracing_count() == 1
    for leaf in tf.nest.flatten(nest):
        assert isinstance(leaf.value if isinstance(leaf, keras.Variable) else leaf, tf.Variable)


@pytest.mark.parametrize(("chunk", "compiled"), [(None, False), (3, False), (3, True)])
def test_scores_match_the_closed_form_for_any_chunk(chunk, compiled):
    layer = keras.layers.Dense(1, dtype="float64")
    layer.build((None, 2))
    x, t = np.random.default_rng(0).normal(size=(7, 2)), np.arange(7.0)
    gain, unused = tf.Variable(np.float64(1.5)), tf.Variable([1.0])

    def function(sample):
        return tf.stack([gain * layer(sample["x"][None])[0, 0], gain**2 * sample["t"]])

    def run(x, t):
        return scores(function, [layer, gain, unused], {"x": x, "t": t}, chunk=chunk)

    if compiled:
        signature = [tf.TensorSpec([None, 2], tf.float64), tf.TensorSpec([None], tf.float64)]
        run = tf.function(run, signature, autograph=False)
    expected = np.zeros((7, 2, 5))
    expected[:, 0, :4] = np.column_stack([1.5 * x, np.full(7, 1.5), layer(x)])
    expected[:, 1, 3] = 3 * t
    np.testing.assert_allclose(run(x, t), expected, atol=1e-14)


def test_scores_of_an_lstm_match_a_tape_for_each_sample():
    net = keras.Sequential([keras.Input((3, 1)), keras.layers.LSTM(1)])
    flat, x = Flat(net), tf.reshape(tf.range(6.0) / 6, [2, 3, 1])
    for sample, found in zip(x, scores(lambda s: net(s[None])[0, 0], net, x), strict=True):
        with tf.GradientTape() as tape:
            y = net(sample[None])
        np.testing.assert_allclose(found, flat.flatten(tape.gradient(y, flat.variables)), atol=1e-7)


def test_the_manuals_example_fits_its_data():
    page = (Path(__file__).parents[1] / "docs" / "optim.md").read_text(encoding="utf-8")
    code, names = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {}
    exec(code, names)
    assert len(code.splitlines()) < 20
    assert np.abs(names["net"](names["x"])[:, 0] - names["y"]).max() < 0.01


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda v: Flat(v).assign([1.0, 2.0, 3.0]), "length 2"),
        (lambda v: Flat([v, v]), "twice"),
        (lambda v: Flat([]), "no weights"),
        (lambda v: Flat([v, tf.ones(2)]), "expected a TensorFlow or Keras variable"),
        (lambda v: Flat([v, tf.Variable(1)]), "int32"),
        (lambda v: Flat([v, keras.layers.Dense(2)]), "not built"),
        (lambda v: scores(lambda x: v * x, v, tf.ones([3, 2, 2])), "scalar or"),
        (lambda v: scores(lambda x: v, v, (tf.ones(3), tf.ones(4))), "leading axis"),
    ],
)
def test_bad_input_names_its_cause_and_keeps_the_weights(call, cause):
    weights = tf.Variable([5.0, 6.0])
    with pytest.raises(InputError, match=cause):
        call(weights)
    assert list(weights.numpy()) == [5, 6]
