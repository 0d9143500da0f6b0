"""The detector against scikit-image's, and the matcher against OpenCV's."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.feature import hog

from weights import model
from weights.detection import rates, svm
from weights.detection.crops import FOLDS, Crops
from weights.detection.hog import Descriptor, Floats, Recipe
from weights.detection.nodes import BINS, CELL, SCORE_UNIT
from weights.images import read_image
from weights.network import Network

FLOAT_COSTS = 0.003, 0.01, 0.03, 0.1, 1.0
BLOCK_SIZES = 5, 9, 15
MIDDLEBURY_SCALE, TOLERANCE = 4, 2

_PLAIN = Recipe(rounds=0, jitters=0, cost=0.02)
_THESIS: dict[str, dict[str, Any]] = {
    "magnitude abs(gx - gy)": {"magnitude": "difference"},
    "no interpolation": {"interpolates": False},
    "no block overlap": {"overlaps": False},
    "column skipping": {"skips_columns": True},
    "quantised normalisation": {"normalisation": "quantised"},
}
_TOGETHER = Descriptor(**{name: n for each in _THESIS.values() for name, n in each.items()})
APPROXIMATIONS = {
    "none": _PLAIN,
    "magnitude abs(gx) + abs(gy)": replace(_PLAIN, descriptor=Descriptor(magnitude="sum")),
    **{name: replace(_PLAIN, descriptor=Descriptor(**each)) for name, each in _THESIS.items()},
    "cost ratio 2.3": replace(_PLAIN, cost_ratio=2.3),
    "the thesis's six together": replace(_PLAIN, descriptor=_TOGETHER, cost_ratio=2.3),
}


class Verdict(NamedTuple):
    """Shares of the crops, at a threshold of 0; and the miss rate of `rates`."""

    accuracy: float
    missed: float
    false_alarms: float
    miss_rate: float

    @classmethod
    def of(cls, scores: Floats, is_person: NDArray[np.bool_]) -> Self:
        wrong = (scores >= 0) != is_person
        miss_rate = rates.miss_rate(rates.tally(levels(scores), is_person))
        return cls(1 - wrong.mean(), wrong[is_person].mean(), wrong[~is_person].mean(), miss_rate)


def levels(scores: Floats) -> Floats:
    return scores / SCORE_UNIT + rates.LEVELS // 2


def against_float(crops: Crops, network: Network) -> Iterator[tuple[str, Verdict]]:
    """On fold 0, which `network` must not have been trained on."""
    seen, unseen = crops.split()
    yield "integer model", Verdict.of(svm.scores(network, unseen.pixels), unseen.is_person)
    known, unknown = (
        np.array([hog(crop, BINS, (CELL, CELL), (2, 2), "L2-Hys") for crop in each.pixels])
        for each in (seen, unseen)
    )
    for cost in FLOAT_COSTS:
        fitted = svm.fit(known, seen.is_person, replace(_PLAIN, cost=cost))
        verdict = Verdict.of(fitted.decision_function(unknown), unseen.is_person)
        yield f"scikit-image, C = {cost:g}", verdict


def approximations(crops: Crops) -> Iterator[tuple[str, Verdict]]:
    """Every crop is scored by the integer model, with an SVM that did not see its photograph."""
    for name, recipe in APPROXIMATIONS.items():
        scores = np.zeros(len(crops.fold))
        for fold in range(FOLDS):
            seen, unseen = crops.split(fold)
            scores[crops.fold == fold] = svm.scores(svm.train(seen, recipe), unseen.pixels)
        yield name, Verdict.of(scores, crops.is_person)


class Errors(NamedTuple):
    """Shares of the pixels whose disparity is known."""

    bad: float  # either of the others
    unmatched: float
    wrong: float


def against_stereo_bm(folder: Path, network: Network) -> Iterator[tuple[str, Errors]]:
    """`folder` is a Middlebury 2003 scene at quarter size."""
    left, right, coded = (read_image(folder / f"{n}.png", "L") for n in ("im2", "im6", "disp2"))
    truth, disparities = coded[coded > 0] / MIDDLEBURY_SCALE, network.nodes[-1].tensor.high + 1

    def errors(found: NDArray[Any]) -> Errors:
        unmatched = found[coded > 0] <= 0
        wrong = ~unmatched & (np.abs(found[coded > 0] - truth) > TOLERANCE)
        return Errors((unmatched | wrong).mean(), unmatched.mean(), wrong.mean())

    yield "integer model", errors(next(model.run(network, [np.dstack([left, right])]))[..., 0])
    for size in BLOCK_SIZES:
        matcher = cv2.StereoBM.create(disparities, size)
        yield f"StereoBM {size}×{size}", errors(matcher.compute(left, right) / 16)
        # By default it gives up on the first columns, and on every doubtful match.
        matcher.setUniquenessRatio(0)
        matcher.setTextureThreshold(0)
        padded = (np.pad(each, [(0, 0), (disparities, 0)], "edge") for each in (left, right))
        found = matcher.compute(*padded)[:, disparities:] / 16
        yield f"StereoBM {size}×{size}, padded and unchecked", errors(found)
