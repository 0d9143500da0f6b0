"""A ZSAD block matcher as a network, and the distance of what it matches."""

from dataclasses import dataclass

import numpy as np

from weights.detection.nodes import Zsad, integers
from weights.detection.records import Box
from weights.geometry import Axis
from weights.graph import WHITE
from weights.images import Frame
from weights.network import Conv, Input, Network


def matcher(disparities: int = 64, window: int = 5) -> Network:
    """From two channels, the left grey picture and the right, to the left one's disparities."""
    pair = Input(name="pair", tensor=integers(0, WHITE, 2))
    taps, around = window**2, Axis(kernel=window, before=window // 2, after=window // 2)
    windows = Conv(
        name="zsad_windows",
        inputs=(pair.name,),
        tensor=integers(0, WHITE, 2 * taps),
        rows=around,
        columns=around,
        weights=np.tile(np.eye(taps, dtype=np.int64), 2).reshape(window, window, 1, -1),
        bias=np.zeros(2 * taps, np.int64),
        shift=np.zeros(2 * taps, np.int64),
        groups=2,
        edge="replicate",
        useful=0.0,
    )
    match = Zsad(
        name="zsad_disparity",
        inputs=(windows.name,),
        tensor=integers(0, disparities - 1),
        disparities=disparities,
    )
    return Network(nodes=(pair, windows, match), outputs=(match.name,))


@dataclass(frozen=True)
class Rig:
    focal_length: float  # in pixels
    baseline: float  # in the unit that distances will have

    def distance(self, disparities: Frame, box: Box) -> float | None:
        """From the median over the torso, since most of a window is background.

        None if most of it has a disparity of 0: it is too far, or too plain to match.
        """
        rows = slice(box.y + box.height // 4, box.y + box.height // 2)
        columns = slice(box.x + 3 * box.width // 8, box.x + 5 * box.width // 8)
        disparity = float(np.median(disparities[rows, columns]))
        return self.focal_length * self.baseline / disparity if disparity else None
