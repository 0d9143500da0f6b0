"""Trains the detector's linear SVM with scikit-learn, and mines hard negatives for it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from sklearn.svm import LinearSVC

from weights import model
from weights.detection.arithmetic import compute
from weights.detection.crops import Crops
from weights.detection.hog import Floats, Recipe, detector
from weights.detection.nodes import CELL, GREY, SCORE_UNIT, STEP_BITS, WINDOW, Shrink
from weights.detection.pyramid import parts_of
from weights.images import Frame
from weights.network import Input, Network

MOSAIC = 8, 16  # rows and columns of crops
MINED_SCALES = 1.25, 1.6  # beside the mosaic itself
JITTER, ZOOM = 3, 1.05
HARD_SCORE = -0.8  # just inside the margin
MOST_MINED = 4000  # in one round
# Mining lowers every score. This puts the best threshold for a lone crop back at about 0.
LIFT = 0.5


def fit(features: Floats, is_person: NDArray[np.bool_], recipe: Recipe) -> LinearSVC:
    return LinearSVC(
        C=recipe.cost,
        class_weight={True: recipe.cost_ratio, False: 1},
        intercept_scaling=10,  # liblinear penalises the bias as it does a weight
        dual=True,
        tol=0.01,
        max_iter=5000,
        random_state=recipe.seed,
    ).fit(features, is_person)


def train(
    crops: Crops, recipe: Recipe, announce: Callable[[str], None] = lambda step: None
) -> Network:
    rng, descriptor = np.random.default_rng(recipe.seed), recipe.descriptor
    announce("Describing the crops")
    people = crops.pixels[crops.is_person]
    moved = [_jittered(person, rng) for _ in range(recipe.jitters) for person in people]
    features = descriptor.features([*crops.pixels, *moved])
    labels = np.append(crops.is_person, np.ones(len(moved), bool))

    def fitted(lift: float = 0) -> Network:
        announce(f"Fitting the SVM to {len(labels):,} windows")
        svm = fit(features, labels, recipe)
        return detector(descriptor, svm.coef_[0], float(svm.intercept_[0]) + lift)

    network = fitted()
    for done in range(recipe.rounds):
        announce(f"Mining hard negatives, round {done + 1} of {recipe.rounds}")
        hard = hard_negatives(network, crops.pixels[~crops.is_person], rng)
        features = np.vstack([features, descriptor.features(hard)])
        labels = np.append(labels, np.zeros(len(hard), bool))
        network = fitted(LIFT if done == recipe.rounds - 1 else 0)
    return network


def score_map(network: Network, picture: Frame) -> Floats:
    """The integer model's score for each window of a grey `[row, column]` picture, unscaled."""
    *_, pyramid, level = parts_of(network)
    from_grey = replace(network, nodes=(Input(name=pyramid.name, tensor=GREY), *level))
    return dict(model.evaluate(from_grey, picture[..., None]))[level[-1].name][0] * SCORE_UNIT


def scores(network: Network, crops: Frame) -> Floats:
    return np.array([score_map(network, crop).item() for crop in crops])


def hard_negatives(network: Network, negatives: Frame, rng: Generator) -> list[Frame]:
    """The windows that look most like a person, in mosaics of crops that hold none.

    They are cut out as pixels, so that their borders are treated as those of the positives are.
    """
    found = []
    for picture in _mosaics(negatives, rng):
        scored = score_map(network, picture)
        for row, column in np.argwhere(scored > HARD_SCORE):
            window = picture[row * CELL :, column * CELL :][: WINDOW.height, : WINDOW.width]
            found.append((scored[row, column], window))
    return [window for _, window in sorted(found, key=lambda each: -each[0])[:MOST_MINED]]


def _jittered(crop: Frame, rng: Generator) -> Frame:
    """As far off centre and off scale as the window nearest to a person may be."""
    middle = np.array(WINDOW) / 2
    centre = middle + rng.uniform(-JITTER, JITTER, 2) + CELL
    reach = middle * rng.uniform(1 / ZOOM, ZOOM)
    padded = Image.fromarray(np.pad(crop, CELL, "edge"))
    box = (*(centre - reach), *(centre + reach))
    return np.asarray(padded.resize(WINDOW, Image.Resampling.BICUBIC, box))


def _mosaics(crops: Frame, rng: Generator) -> Iterator[Frame]:
    rows, columns = MOSAIC
    order = np.resize(rng.permutation(len(crops)), (-(-len(crops) // (rows * columns)), *MOSAIC))
    for chosen in order:
        mosaic = np.hstack(list(np.hstack(list(crops[chosen]))))[:, :: rng.choice([1, -1])]
        yield mosaic
        for scale in MINED_SCALES:
            shrink = Shrink(name="x", inputs=(), tensor=GREY, step=round(scale * 2**STEP_BITS))
            yield compute(shrink, [mosaic[None]])[0].astype(np.uint8)
