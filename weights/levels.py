"""Tables between a model's 8-bit sRGB and a port's levels, which may be finer, or linear."""

import numpy as np

from weights.graph import WHITE
from weights.network import Integers

# IEC 61966-2-1
SLOPE, KNEE, GAMMA, OFFSET = 12.92, 0.04045, 2.4, 0.055


def to_model(white: int, linear: bool) -> Integers:
    """For each of a port's levels up to `white`."""
    x = np.arange(white + 1) / white
    if linear:
        x = np.where(x * SLOPE <= KNEE, x * SLOPE, (1 + OFFSET) * x ** (1 / GAMMA) - OFFSET)
    return np.rint(x * WHITE).astype(np.int64)


def from_model(white: int, linear: bool) -> Integers:
    """For each of a model's levels."""
    x = np.arange(WHITE + 1) / WHITE
    if linear:
        x = np.where(x <= KNEE, x / SLOPE, ((x + OFFSET) / (1 + OFFSET)) ** GAMMA)
    return np.rint(x * white).astype(np.int64)
