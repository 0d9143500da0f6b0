"""What a network is trained to do, and how well it does it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from weights import model
from weights.images import Frame
from weights.network import Network
from weights.training.batches import batch
from weights.training.fields import chance, pick
from weights.training.folders import Pair
from weights.training.metrics import score

IGNORED = 255  # the class of pixels that neither train nor count


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """Every worker gets a copy, so that none of them reads files or simulates flare."""

    metric: ClassVar[str]
    tolerance: ClassVar[float]  # what pruning may lose of the metric, by default

    training: Sequence[Pair]
    validation: Sequence[Pair]
    side: int  # of a training sample

    def batch(self, rng: Generator, count: int) -> Pair:
        return batch([self._view(rng, pick(rng, self.training)) for _ in range(count)])

    def _view(self, rng: Generator, pair: Pair) -> Pair:
        top, left = (int(rng.integers(length - self.side + 1)) for length in pair[0].shape[:2])
        step = -1 if chance(rng, 0.5) else 1
        picture, target = (
            x[top : top + self.side, left : left + self.side][:, ::step] for x in pair
        )
        return picture, target

    def quality(self, network: Network, pairs: Sequence[Pair]) -> float:
        """The metric of the integer model, which is the hardware's too."""
        pictures, targets = zip(*pairs, strict=True)
        return self.measure(list(model.run(network, pictures)), targets)

    @abstractmethod
    def measure(self, results: Sequence[Frame], targets: Sequence[Frame]) -> float: ...

    @abstractmethod
    def accuracy(self, quality: float) -> float:
        """A quality on the validation pictures as a number in 0..1, for the score."""


@dataclass(frozen=True, kw_only=True)
class Restoration(Task):
    metric = "PSNR, dB"
    tolerance = 0.2

    def measure(self, results: Sequence[Frame], targets: Sequence[Frame]) -> float:
        return fmean(score(*each).psnr for each in zip(results, targets, strict=True))

    def untouched(self, pairs: Sequence[Pair]) -> float:
        """The quality of doing nothing."""
        return self.measure(*zip(*pairs, strict=True))

    def accuracy(self, quality: float) -> float:
        """The share of the flare's squared error that is gone."""
        return max(0, 1 - 10 ** ((self._untouched - quality) / 10))

    @cached_property
    def _untouched(self) -> float:
        return self.untouched(self.validation)


@dataclass(frozen=True, kw_only=True)
class Segmentation(Task):
    """A target has one channel, which holds each pixel's class."""

    metric = "mean IoU"
    tolerance = 0.02

    classes: tuple[str, ...]

    def measure(self, results: Sequence[Frame], targets: Sequence[Frame]) -> float:
        return float(np.nanmean(iou(results, targets, len(self.classes))))

    def accuracy(self, quality: float) -> float:
        return quality


def iou(results: Sequence[Frame], targets: Sequence[Frame], classes: int) -> NDArray[np.float64]:
    """Each class's intersection over union, over all the pictures; NaN where it is in neither."""
    confusion = np.zeros((classes, classes), np.int64)
    for result, target in zip(results, targets, strict=True):
        counted = target != IGNORED
        cells = target[counted].astype(np.int64) * classes + result[counted]
        confusion += np.bincount(cells, minlength=classes**2).reshape(classes, classes)
    hits = confusion.diagonal()
    with np.errstate(invalid="ignore"):
        return hits / (confusion.sum(axis=0) + confusion.sum(axis=1) - hits)
