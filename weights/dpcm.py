"""Differential pulse-code modulation along rows.

Each value is coded as the step that best takes its left neighbour's decoded value to it, so an
error is made up for by the next step. A row starts from zero.
"""

import numpy as np
from numpy.typing import NDArray

from weights.planes import Planes

Steps = NDArray[np.int64]

CODE_BITS = range(3, 7)
COMPANDING = 64  # about how many times finer the steps are near zero than at the ends
LARGEST_STEP = 0.62  # of the values' range; a greater jump takes two pixels


def steps_for(bits: int, span: int) -> Steps:
    """What each code adds, in rising order, for values that range over `span`."""
    count = 2 ** (bits - 1) - 1
    index = np.arange(count + 1)
    sizes = ((1 + COMPANDING) ** (index / count) - 1) / COMPANDING * LARGEST_STEP * span
    sizes = np.maximum.accumulate(np.rint(sizes).astype(np.int64) - index) + index  # all differ
    return np.concatenate([-sizes[:0:-1], sizes])


def thresholds(steps: Steps) -> Steps:
    """The least difference that takes each code but the first."""
    return (steps[:-1] + steps[1:]) // 2 + 1


def overshoot(steps: Steps) -> int:
    """How far a decoded value can pass the one that it stands for."""
    return int(np.diff(steps).max() + 1) // 2


def encode(planes: Planes, steps: Steps) -> Planes:
    columns, limits = np.moveaxis(planes, 2, 0).astype(np.int32, order="C"), thresholds(steps)
    decoded = np.zeros_like(columns[0])
    for column in columns:
        column[:] = np.searchsorted(limits, column - decoded, side="right")
        decoded += steps[column]
    return np.moveaxis(columns, 0, 2)


def decode(codes: Planes, steps: Steps) -> Planes:
    return steps.astype(np.int32)[codes].cumsum(axis=2, dtype=np.int32)
