"""Rounds a convolution's weights so that their errors cancel on the calibration pictures.

The method is GPTQ's (Frantar et al. 2022): round one term at a time, and move the terms still to
come so as to undo the error, as far as their inputs are correlated with that term's.
"""

from typing import NamedTuple

import numpy as np

from weights.calibration import Moments
from weights.graph import Conv, Floats
from weights.network import Integers
from weights.planes import Elements, matrices

DAMPING = 0.001  # how much of its energy a term is taken to share with no other
MAX_DRIFT = 4  # no weight ends further than this many steps from its exact value


class Phase(NamedTuple):
    """One phase's statistics, with terms in the order in which they are rounded."""

    order: Integers  # [group, term]
    feedback: Floats  # [group, term, term]: the upper Cholesky factor of the inverse moments
    mean: Floats  # [group, term], in the original order


def term_scales(node: Conv, elements: Elements, source_scale: Floats) -> Floats:
    """The scale of the input that each term multiplies, `[group, term]`."""
    taps = len(elements[0]) * len(elements[1])
    return np.repeat(source_scale, taps).reshape(node.groups, -1)


def phase(moments: Moments, scales: Floats) -> Phase:
    """The statistics of the integer inputs, which are the float ones divided by `scales`."""
    second = moments.second / moments.count / scales[:, :, None] / scales[:, None, :]
    energy = np.diagonal(second, axis1=1, axis2=2)
    # The inputs' own rounding adds 1/12, which also keeps a dead input harmless.
    noise = DAMPING * energy.mean(axis=1, keepdims=True) + 1 / 12
    second = second + noise[:, :, None] * np.eye(energy.shape[1])
    order = np.argsort(-energy.astype(np.float32), axis=1, kind="stable")
    groups = np.arange(len(order))[:, None, None]
    inverse = np.linalg.inv(second[groups, order[:, :, None], order[:, None, :]])
    return Phase(
        order, np.linalg.cholesky(inverse).swapaxes(1, 2), moments.first / moments.count / scales
    )


def phases(
    node: Conv, moments: dict[Elements, Moments], source_scale: Floats
) -> dict[Elements, Phase]:
    return {
        elements: phase(sums, term_scales(node, elements, source_scale))
        for elements, sums in moments.items()
    }


def noise_gain(node: Conv, by_phase: dict[Elements, Phase]) -> Floats:
    """The variance that rounding the weights adds to each total, over that of one rounding."""
    diagonals = [np.diagonal(each.feedback, axis1=1, axis2=2) for each in by_phase.values()]
    gain: Floats = np.mean([(diagonal**-2).sum(axis=1) for diagonal in diagonals], axis=0)
    return gain.repeat(node.channels // node.groups)


def round_weights(
    exact: Floats, by_phase: dict[Elements, Phase], groups: int, limit: int
) -> tuple[Integers, Floats]:
    """Weights within `±limit`, and the mean error that they leave in each channel's total."""
    rounded = np.rint(exact)
    indices = np.arange(exact.size).reshape(exact.shape)
    mean_error = np.zeros(exact.shape[3])
    for elements, (order, feedback, mean) in by_phase.items():
        natural = matrices(indices, elements, groups)
        ordered = np.take_along_axis(natural, order[:, None], axis=2)
        rounded.flat[ordered] = _round_in_turn(exact.flat[ordered], feedback, limit)
        errors = rounded.flat[natural] - exact.flat[natural]
        mean_error += (errors @ mean[:, :, None]).ravel() / len(by_phase)
    return rounded.astype(np.int64), mean_error


def _round_in_turn(exact: Floats, feedback: Floats, limit: int) -> Floats:
    exact = exact.clip(-limit - 0.5, limit + 0.5)
    least = np.maximum(np.ceil(exact - MAX_DRIFT), -limit)
    greatest = np.minimum(np.floor(exact + MAX_DRIFT), limit)
    rounded, errors = np.empty_like(exact), np.zeros_like(exact)
    for term in range(exact.shape[2]):
        wanted = exact[..., term] - (errors[..., :term] @ feedback[:, :term, term, None])[..., 0]
        rounded[..., term] = np.rint(wanted).clip(least[..., term], greatest[..., term])
        errors[..., term] = (wanted - rounded[..., term]) / feedback[:, term, term, None]
    return rounded
