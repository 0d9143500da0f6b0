"""Losses, each giving one value a picture."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from weights.training.metrics import SIGMA, WINDOW, similarity

Measure = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # of the target and the result
Loss = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]  # of the input and those two
PICTURE_AXES = (1, 2, 3)
FLOOR = 1e-6  # under each square root, whose slope at zero is infinite
VISIBLE_HARM = 0.015  # an RMSE, about 36 dB
HARM_BANDS = 4


def mae(target: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.abs(result - target), PICTURE_AXES)


def mse(target: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(result - target), PICTURE_AXES)


def rmse(target: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    """Unlike MSE, it pulls as hard on a nearly right picture as on a badly flared one."""
    return tf.sqrt(mse(target, result) + FLOOR)


def dark(target: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    """RMSE of what is too dark. Flare left in looks natural; a hole in the picture does not."""
    return rmse(0.0, tf.nn.relu(target - result))


def edges(target: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    """RMSE of the error's slope, where streaks and blocks show far more than haze does."""
    error = result - target
    _, height, width, _ = error.shape
    # The gradient of `tf.slice` is many times faster than that of indexing.
    here, below, right = (
        tf.slice(error, (0, row, column, 0), (-1, height - 2, width - 2, -1))
        for row, column in ((0, 0), (2, 0), (0, 2))
    )
    return tf.sqrt(mse(here, below) + mse(here, right) + FLOOR)


def ssim(target: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    """The thesis's loss, 1 - SSIM."""
    return _dissimilarity(target, result, stride=1)


def sparse_ssim(target: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    """`ssim` from one window in 25, which is nearly the same and far cheaper."""
    return _dissimilarity(target, result, stride=5)


def _dissimilarity(a: tf.Tensor, b: tf.Tensor, stride: int) -> tf.Tensor:
    """Windows are banded matrices, since a CPU is slow at the gradient of `tf.image.ssim`."""

    def windows(length: int) -> tf.Tensor:
        offsets = np.arange(length) - np.arange(WINDOW // 2, length - WINDOW // 2, stride)[:, None]
        bells = np.exp(-0.5 * (offsets / SIGMA) ** 2) * (np.abs(offsets) <= WINDOW // 2)
        return tf.constant(bells / bells.sum(axis=1, keepdims=True), tf.float32)

    _, height, width, channels = a.shape
    down, across = windows(height), windows(width)

    def local(x: tf.Tensor) -> tf.Tensor:
        rows = tf.matmul(down, tf.reshape(x, (-1, height, width * channels)))
        return tf.tensordot(tf.reshape(rows, (-1, down.shape[0], width, channels)), across, (2, 1))

    return 1 - tf.reduce_mean(similarity(a, b, local), PICTURE_AXES)


def harm(flared: tf.Tensor, target: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    """A result's error beyond its input's, in its worst band of rows, squared while it is slight.

    The other losses would gladly spoil one clean picture in fifty to clear a few more flared ones,
    above all in the top rows, where a network that looks little ahead has to guess.
    """
    rows = tf.reduce_mean(tf.square(result - target) - tf.square(flared - target), (2, 3))
    bands = [
        tf.reduce_mean(tf.gather(rows, band, axis=1), 1)
        for band in np.array_split(np.arange(rows.shape[1]), HARM_BANDS)
    ]
    excess = tf.nn.relu(tf.reduce_max(bands, 0))
    return tf.sqrt(excess + VISIBLE_HARM**2) - VISIBLE_HARM


def _ignoring_input(measure: Measure) -> Loss:
    return lambda _, target, result: measure(target, result)


LOSSES: dict[str, Loss] = {
    each.__name__: _ignoring_input(each)
    for each in (mae, mse, rmse, dark, edges, ssim, sparse_ssim)
} | {"harm": harm}


def weighted(weights: Mapping[str, float]) -> Loss:
    """The weighted sum of the named losses, averaged over a batch."""

    def total(*pictures: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(sum(k * LOSSES[name](*pictures) for name, k in weights.items()))

    return total
