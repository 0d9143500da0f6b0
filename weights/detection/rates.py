"""The miss rate at a fixed rate of false positives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weights.network import Integers

FALSE_POSITIVES = 0.01
LEVELS = 4096  # of a score; those beyond count as the ends
RESAMPLES = 1000


def tally(scores: NDArray[Any], is_positive: NDArray[np.bool_]) -> Integers:
    """`[negative or positive, level]`: how many have each score, which counts levels from 0."""
    levels = np.rint(scores).clip(0, LEVELS - 1).astype(np.int64) + LEVELS * is_positive
    return np.bincount(levels.ravel(), minlength=2 * LEVELS).reshape(2, LEVELS)


def miss_rate(counts: NDArray[Any]) -> float:
    """At the lowest threshold that no more than `FALSE_POSITIVES` of the negatives pass."""
    negatives, positives = counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True)
    return float(positives[np.searchsorted(negatives, 1 - FALSE_POSITIVES - 1e-12)])


def change_interval(before: Sequence[Integers], after: Sequence[Integers]) -> tuple[float, float]:
    """95% bounds on the change of miss rate, from resampling the scenes whose tallies these are."""
    scenes = len(before)
    draws = np.random.default_rng(0).multinomial(scenes, [1 / scenes] * scenes, RESAMPLES)
    old, new = (np.tensordot(draws.astype(float), np.array(each), 1) for each in (before, after))
    changes = [miss_rate(b) - miss_rate(a) for a, b in zip(old, new, strict=True)]
    low, high = np.quantile(changes, [0.025, 0.975])
    return float(low), float(high)
