"""What became of a candidate, and how candidates are ranked."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from weights.search.genome import MAX_PARAMETERS
from weights.search.hardware import Cost
from weights.search.settings import PARAMETERS, Settings


@dataclass(frozen=True, kw_only=True)
class Trial:
    name: str
    layers: str
    steps: int = 0
    parameters: int = 0  # trainable
    macs: float = 0  # a pixel of the network's input
    quality: float | None = None  # on the validation pictures; None if it was never trained
    cost: Cost | None = None  # None if it was refused
    refusal: str | None = None

    @classmethod
    def from_json(cls, facts: Mapping[str, Any]) -> Self:
        return cls(**{**facts, "cost": facts["cost"] and Cost(**facts["cost"])})

    @property
    def usable(self) -> bool:
        return self.quality is not None and self.cost is not None


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    files: Mapping[str, bytes] = field(default_factory=dict)  # its models, by suffix


@dataclass(frozen=True)
class Ranking:
    """Of usable trials."""

    settings: Settings

    @property
    def unit(self) -> str:
        if self.settings.cost == PARAMETERS:
            return "parameters"
        return "share of the board" if self.settings.hardware.has_rate else "cycles a frame"

    def cost(self, trial: Trial) -> float:
        assert trial.cost
        if self.settings.cost == PARAMETERS:
            return trial.parameters
        return trial.cost.board_share if self.settings.hardware.has_rate else trial.cost.cycles

    def smallness(self, trial: Trial) -> float:
        """Equation 1 of Loni et al., in 0..1. Cycles have no worst case, but they have a best."""
        if self.settings.cost == PARAMETERS:
            return (MAX_PARAMETERS - self.cost(trial)) / MAX_PARAMETERS
        if self.settings.hardware.has_rate:
            return 1 - self.cost(trial)
        return self.settings.hardware.port_cycles / self.cost(trial)

    def score(self, trial: Trial, accuracy: float) -> float:
        """Their equation 2."""
        weight = self.settings.cost_weight
        return weight * self.smallness(trial) + (1 - weight) * accuracy

    def front(self, trials: Iterable[Trial]) -> list[Trial]:
        """From the cheapest, each trial that is better than all that cost no more."""
        front: list[Trial] = []
        usable = (trial for trial in trials if trial.usable)
        for trial in sorted(usable, key=lambda each: (self.cost(each), -quality(each))):
            if not front or quality(trial) > quality(front[-1]):
                front.append(trial)
        return front


def cheapest_near(
    whole: Trial, front: Sequence[Trial], trained: Callable[[Trial], Trial], tolerance: float
) -> Trial:
    """The first of `front` that, once `trained`, is within `tolerance` of `whole`; or the last.

    Training wins back much of what pruning cost, so each must be tried; bisection tries few.
    """
    least = (trained(whole).quality or 0) - tolerance

    def is_near(trial: Trial) -> bool:
        return (found := trained(trial)).usable and quality(found) >= least

    return front[bisect_left(front, True, hi=len(front) - 1, key=is_near)]


def quality(trial: Trial) -> float:
    assert trial.quality is not None
    return trial.quality
