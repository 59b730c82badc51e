"""Geometry of the periodic cube."""

import numpy as np
import tensorflow as tf


def minimum_image(d: tf.Tensor, L: tf.Tensor | float) -> tf.Tensor:
    """The shortest periodic copy of each separation."""
    return d - L * tf.stop_gradient(tf.floor(d * (1 / L) + 0.5))


def wrap(x: tf.Tensor, L: tf.Tensor | float) -> tf.Tensor:
    """The copy of each position that lies in [0, L)³."""
    return x - L * tf.floor(x / L)


def integer_cube(radius: int) -> np.ndarray:
    """All integer vectors with components up to `radius`, [count, 3]. Reversing negates them."""
    line = np.arange(-radius, radius + 1)
    return np.stack(np.meshgrid(line, line, line, indexing="ij"), axis=-1).reshape(-1, 3)


def integer_ball(squared_radius: float) -> np.ndarray:
    """The integer vectors with m² ≤ `squared_radius`, [count, 3]. Reversing negates them."""
    cube = integer_cube(int(np.sqrt(max(squared_radius, 0))))
    return cube[(cube**2).sum(axis=1) <= squared_radius]
