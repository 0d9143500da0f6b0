"""Whether removing flare helps: the same scenes clean, flared and filtered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from rich.progress import track

from weights import model
from weights.detection import rates, svm
from weights.detection.accuracy import levels
from weights.detection.crops import Crops
from weights.detection.nodes import WINDOW
from weights.geometry import Size
from weights.images import Frame, grey
from weights.network import Integers, Network
from weights.training.console import CONSOLE
from weights.training.fields import Floats, planes, to_picture
from weights.training.folders import Pair
from weights.training.samples import GAMMA, Simulator
from weights.wrapping import Wrapping, wrapped

SIDE = 512
CROPS_A_SCENE = 16  # which cover half of it
NIGHT_EXPOSURE = 0.5  # of a crop's grey levels
SUNS_A_PHOTOGRAPH = 4
CANNY, EDGE_MARGIN = (50, 150), 2


class Outcome(NamedTuple):
    """Miss rates, and 95% bounds on what filtering changes."""

    clean: float
    flared: float
    filtered: float
    least_change: float
    most_change: float

    @classmethod
    def of(cls, scenes: Sequence[Sequence[Integers]]) -> "Outcome":
        """From each scene's three tallies."""
        clean, flared, filtered = zip(*scenes, strict=True)
        missed = [rates.miss_rate(np.sum(each, axis=0)) for each in (clean, flared, filtered)]
        return cls(missed[0], missed[1], missed[2], *rates.change_interval(flared, filtered))


@dataclass(frozen=True, kw_only=True)
class Study:
    """All its pictures are `SIDE` pixels square."""

    flare_filter: Network
    detectors: Sequence[Network]  # for each fold, one that did not see it
    crops: Crops
    photographs: Sequence[Frame]  # free of flare
    night_pairs: Sequence[Pair]

    def outcomes(self) -> Iterator[tuple[str, Outcome]]:
        rng = np.random.default_rng(0)
        suns = [self._sunlit(rng, each) for each in [*self.photographs] * SUNS_A_PHOTOGRAPH]
        yield "edges, simulated sun", self._edges(suns)
        yield "edges, real night flare", self._edges(self.night_pairs)
        yield "pedestrians, simulated sun", self._pedestrians(rng, at_night=False)
        yield "pedestrians, real night flare", self._pedestrians(rng, at_night=True)

    @cached_property
    def _core(self) -> Network:
        size = Size(SIDE, SIDE)
        return wrapped(self.flare_filter, Wrapping().settled(self.flare_filter, size), size)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator([], SIDE, seed=0)

    def _sunlit(self, rng: Generator, scene: Frame) -> Pair:
        return self._simulator.sunlit(rng, _linear(scene))

    def _three_ways(self, pair: Pair) -> list[Frame]:
        flared, clean = pair
        return [grey(each)[..., 0] for each in (clean, flared, *model.run(self._core, [flared]))]

    def _edges(self, pairs: Sequence[Pair]) -> Outcome:
        """Sobel's magnitude should pick out the clean picture's Canny edges."""
        scenes, around = [], np.ones((2 * EDGE_MARGIN + 1,) * 2, np.uint8)
        for pair in track(pairs, "Finding edges", console=CONSOLE, transient=True):
            pictures = self._three_ways(pair)
            edges = cv2.Canny(pictures[0], *CANNY, L2gradient=True)
            judged = (edges > 0) | (cv2.dilate(edges, around) == 0)
            scenes.append([rates.tally(_sobel(p)[judged], edges[judged] > 0) for p in pictures])
        return Outcome.of(scenes)

    def _pedestrians(self, rng: Generator, *, at_night: bool) -> Outcome:
        """Crops are pasted into each scene before it is flared, and scored where they lie."""
        order = rng.permutation(len(self.crops.fold))
        groups = np.array_split(order, -(-len(order) // CROPS_A_SCENE))
        slots = [
            np.s_[y : y + WINDOW.height, x : x + WINDOW.width]
            for y in range(0, SIDE, WINDOW.height)
            for x in range(0, SIDE, WINDOW.width)
        ]
        backgrounds = cycle(self.night_pairs if at_night else [(p, p) for p in self.photographs])
        scenes = []
        for group in track(groups, "Finding pedestrians", console=CONSOLE, transient=True):
            (with_flare, background), crops = next(backgrounds), self.crops.where(group)
            places = [slots[n] for n in rng.permutation(len(slots))[: len(group)]]
            scene = background.copy()
            for place, crop in zip(places, crops.pixels, strict=True):
                scene[place] = crop[..., None] * (NIGHT_EXPOSURE if at_night else 1)
            if at_night:
                light = _linear(scene) + np.maximum(_linear(with_flare) - _linear(background), 0)
                pair = to_picture(np.minimum(light, 1) ** (1 / GAMMA)), scene
            else:
                pair = self._sunlit(rng, scene)

            tallies = []
            for picture in self._three_ways(pair):
                scores = [
                    svm.score_map(self.detectors[fold], picture[place]).item()
                    for place, fold in zip(places, crops.fold, strict=True)
                ]
                tallies.append(rates.tally(levels(np.array(scores)), crops.is_person))
            scenes.append(tallies)
        return Outcome.of(scenes)


def _linear(picture: Frame) -> Floats:
    return planes(picture) ** GAMMA


def _sobel(picture: Frame) -> Floats:
    return np.linalg.norm(np.array(cv2.spatialGradient(picture), np.float32), axis=0)
