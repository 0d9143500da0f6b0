"""Batches of training pairs: square ones, and wide ones like frames of video."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from weights.graph import WHITE
from weights.images import Frame
from weights.training.fields import Floats, chance
from weights.training.folders import Pair
from weights.training.samples import Sampler

Batches = Callable[[Generator], Pair]
TEACHER_SHARE = 0.8


@dataclass(frozen=True)
class Miner:
    """Finds hard negatives. Most clean pictures already come back unchanged, and teach nothing."""

    clean: Sampler
    damage: Callable[[Frame], Floats]  # what the model now does to each picture of a batch
    tries: int


def batches(
    sampler: Sampler, size: int, count: int, wide_share: float, miner: Miner | None = None
) -> Batches:
    """A wide batch has half as many pairs, so that it takes about as long to learn from."""

    def draw(rng: Generator) -> Pair:
        wide = chance(rng, wide_share)

        def shaped(source: Sampler) -> Pair:
            return widened(rng, source(rng, 2 * size)) if wide else source(rng, size)

        def mined(pair: Pair) -> Pair:
            if miner is None or not np.array_equal(*pair):
                return pair
            tried = [pair, *(shaped(miner.clean) for _ in range(miner.tries - 1))]
            return tried[np.argmax(miner.damage(batch(tried)[0]))]

        return batch([mined(shaped(sampler)) for _ in range(-(-count // 2) if wide else count)])

    return draw


def taught(source: Batches, teacher: Callable[[Frame], Floats]) -> Batches:
    """Moves the targets most of the way to `teacher`'s results, in 0..255, but for clean ones.

    Much of a true target cannot be told from its input, and to a small model that part is noise.
    """

    def draw(rng: Generator) -> Pair:
        flared, target = source(rng)
        share = TEACHER_SHARE * np.any(flared != target, axis=(1, 2, 3), keepdims=True)
        moved = target + share * (np.clip(teacher(flared), 0, WHITE) - target)
        return flared, np.rint(moved).astype(np.uint8)

    return draw


def batch(pairs: Sequence[Pair]) -> Pair:
    flared, target = zip(*pairs, strict=True)
    return np.stack(flared), np.stack(target)


def widened(rng: Generator, pair: Pair) -> Pair:
    """A square pair at half its height: partly cropped, and squeezed for the rest.

    The crop keeps the row with the most flare, since a veil with no source in sight is just mist.
    """
    side = len(pair[0])
    rows = int(rng.integers(side // 2, side + 1))
    flare = cv2.absdiff(*pair).reshape(side, -1).sum(axis=1)
    kept = int(flare.argmax() if flare.any() else rng.integers(side))
    top = int(rng.integers(max(kept - rows + 1, 0), min(kept, side - rows) + 1))
    flared, target = (
        np.asarray(cv2.resize(each[top : top + rows], (side, side // 2)), np.uint8) for each in pair
    )
    return flared, target
