"""A run's pictures, split into those that train and those that validate."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Self, TypeVar

from numpy.random import Generator

from weights.errors import UserError
from weights.images import Frame
from weights.training.fields import pick
from weights.training.folders import Pair, read_pairs, read_pictures
from weights.training.rcc import rcc_pairs
from weights.training.samples import Sampler, Simulator, real_pairs
from weights.training.settings import FLARE, RCC, USUAL_SHARES, Settings, Shares

HELD_OUT = slice(None, None, 20)
T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    scenes: Sequence[Frame]
    flares: Sequence[Frame]
    pairs: Sequence[Pair]

    @classmethod
    def read(cls, settings: Settings) -> Self:
        if not settings.scenes and (settings.flares or not settings.pairs):
            cause = "--flares need scenes to fall on" if settings.flares else "nothing to train on"
            raise UserError(f"{cause}; give --scenes DIR, a folder of flare-free photographs")
        side = 2 * settings.size
        return cls(
            [x for folder in settings.scenes for x in read_pictures(folder, side).values()],
            [x for folder in settings.flares for x in read_pictures(folder, side).values()],
            [x for folder in settings.pairs for x in read_pairs(folder, side).values()],
        )

    def digest(self) -> str:
        digest = sha256()
        for picture in (*self.scenes, *self.flares, *(x for pair in self.pairs for x in pair)):
            digest.update(picture.tobytes())
        return digest.hexdigest()

    def split(self) -> tuple["Dataset", "Dataset"]:
        """Training and validation. They share a picture only where it is the only one."""
        return (
            Dataset(_kept(self.scenes), _kept(self.flares), _kept(self.pairs)),
            Dataset(self.scenes[HELD_OUT], self.flares[HELD_OUT], self.pairs[HELD_OUT]),
        )

    def sampler(
        self, size: int, seed: int, task: str = FLARE, shares: Shares = USUAL_SHARES
    ) -> "Mixture":
        """It holds enough detail for pairs of `size`, or with some softness of twice that."""
        real = real_pairs(self.pairs, size) if self.pairs else None
        if not self.scenes:
            return Mixture(None, real)
        if task == RCC:
            return Mixture(rcc_pairs(self.scenes), real)
        return Mixture(Simulator(self.scenes, size, seed, self.flares, shares), real)


@dataclass(frozen=True)
class Mixture:
    """A `Sampler` of simulated and real pairs, equally often where there are both."""

    simulator: Sampler | None
    real: Sampler | None

    @property
    def clean(self) -> Sampler | None:
        """Pictures that should come back unchanged, if the task has any."""
        return self.simulator.clean if isinstance(self.simulator, Simulator) else None

    def __call__(self, rng: Generator, size: int) -> Pair:
        samplers: list[Sampler] = [each for each in (self.simulator, self.real) if each]
        return pick(rng, samplers)(rng, size)


def _kept(items: Sequence[T]) -> Sequence[T]:
    kept = list(items)
    del kept[HELD_OUT]
    return kept or items
