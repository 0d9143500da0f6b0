"""The sets of pictures that a model is scored on. Each picture is its central square."""

from pathlib import Path

import cv2
import numpy as np
from rich.progress import track

from weights.images import Frame
from weights.training.console import CONSOLE
from weights.training.fields import Floats, planes
from weights.training.folders import Pair, read_pairs, read_pictures
from weights.training.metrics import score
from weights.training.rcc import degraded
from weights.training.samples import GAMMA, Simulator

THESIS_STRENGTH = 0.803, 0.105  # SSIM and MAE of its flared inputs (table 5)
STRENGTH_UNITS = 0.04, 0.02  # differences from those that count alike
DRAWS_A_SCENE = 48
CONTRAST = 1, 1.4  # without deep shadows, flare of the thesis's MAE leaves too high an SSIM
FLARES_A_SCENE = 4
OVERSIZE = 4  # pictures up to this many times the size are area-averaged in a single step


def square(picture: Frame, size: int) -> Frame:
    side = min(picture.shape[:2])
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    middle = picture[top : top + side, left : left + side]
    method = cv2.INTER_AREA if side >= size else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(middle, (size, size), interpolation=method))


def real(folder: Path, size: int) -> dict[str, Pair]:
    pairs = read_pairs(folder, OVERSIZE * size)
    return {name: (square(a, size), square(b, size)) for name, (a, b) in pairs.items()}


def unchanged(folder: Path, size: int) -> dict[str, Pair]:
    """Each photograph as its own target."""
    pictures = read_pictures(folder, OVERSIZE * size)
    return {name: (square(picture, size),) * 2 for name, picture in pictures.items()}


def rcc(folder: Path, size: int, seed: int = 0) -> dict[str, Pair]:
    """Each photograph as a red-clear-clear sensor gives it."""
    rng = np.random.default_rng(seed)
    return {name: (degraded(rng, x), x) for name, (x, _) in unchanged(folder, size).items()}


def synthetic(folder: Path, size: int, seed: int = 0) -> dict[str, Pair]:
    """Simulated daytime flare, on average as strong as the thesis's, on each photograph."""
    simulator, rng = Simulator([], size, seed), np.random.default_rng(seed)
    scenes = unchanged(folder, size)
    pairs, owed = {}, np.zeros(2)
    for name in track(list(scenes), "Adding flare", console=CONSOLE, transient=True):
        linear = planes(scenes[name][0]) ** GAMMA
        contrasts = rng.uniform(*CONTRAST, DRAWS_A_SCENE).tolist()
        draws = [simulator.sunlit(rng, linear**contrast) for contrast in contrasts]
        misses = [_miss(pair) for pair in draws]
        for number in range(FLARES_A_SCENE):
            # Some scenes cannot reach the thesis's figures, so later ones make up the difference.
            nearest = int(np.linalg.norm(misses + owed.clip(-2, 2), axis=1).argmin())
            pairs[f"{name} {number + 1}"] = draws.pop(nearest)
            owed += misses.pop(nearest)
    return pairs


def _miss(pair: Pair) -> Floats:
    strength = score(*pair)
    return (np.array([strength.ssim, strength.mae]) - THESIS_STRENGTH) / STRENGTH_UNITS
