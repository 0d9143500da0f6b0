"""The kinds of candidate, as plain data that can be sent to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from weights.search.genome import Blueprint

SCALES = 2, 4, 8, 16  # of the U-Net, that can be switched off


@dataclass(frozen=True)
class Pruned:
    """The U-Net with only `scales` on. Its `weights`, once trained, are the whole U-Net's."""

    scales: tuple[int, ...]
    weights: Sequence[NDArray[np.float32]] = field(default=(), compare=False, repr=False)

    @property
    def name(self) -> str:
        return "-".join(map(str, ("scales", 1, *self.scales)))

    def describe(self) -> str:
        off = [str(scale) for scale in SCALES if scale not in self.scales]
        return f"the U-Net without {', '.join(off)}" if off else "the whole U-Net"


@dataclass(frozen=True)
class Listing1:
    """The thesis's network, to compare with."""

    residual: bool

    @property
    def name(self) -> str:
        return "listing-1" + "-residual" * self.residual

    def describe(self) -> str:
        return "Listing 1" + " with the candidates' residual head" * self.residual


Design = Blueprint | Pruned | Listing1


def ablations() -> list[Pruned]:
    """Every choice of scales. First comes the paper's study, which drops them from the finest."""
    progressive = [SCALES[start:] for start in range(len(SCALES) + 1)]
    every = [kept for n in range(len(SCALES), 0, -1) for kept in combinations(SCALES, n)]
    return [Pruned(scales) for scales in dict.fromkeys([*progressive, *every])]
