"""Resizing along one axis, as a convolution's geometry and kernel."""

from collections.abc import Callable
from fractions import Fraction
from math import floor, lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weights.geometry import Axis, meeting

HALF = Fraction(1, 2)

# From an output pixel's number and the scale to its place among the input's pixels.
Placement = Callable[[int, Fraction], Fraction]
Rounding = Callable[[Fraction], int]


class Resampling(NamedTuple):
    axis: Axis
    kernel: NDArray[np.float64]
    denominator: int  # of all the kernel's weights


def half_pixel(output: int, scale: Fraction) -> Fraction:
    return (output + HALF) / scale - HALF


def resampling(
    scale: Fraction, place: Placement = half_pixel, nearest: Rounding | None = None
) -> Resampling:
    """Linear, unless `nearest` says how to round a place to a pixel."""
    taps: dict[tuple[int, int], Fraction] = {}
    for phase in range(scale.numerator):
        at = place(phase, scale)
        left, share = (nearest(at), Fraction()) if nearest else (floor(at), at % 1)
        taps |= {(left + n, phase): part for n, part in enumerate([1 - share, share]) if part}
    axis, elements = meeting(*np.transpose(list(taps)), stride=scale.denominator)
    return Resampling(
        axis.with_positions(1 - scale.denominator),
        np.bincount(elements, list(map(float, taps.values()))).astype(np.float64),
        lcm(*(part.denominator for part in taps.values())),
    )
