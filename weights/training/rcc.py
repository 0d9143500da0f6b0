"""MagIC's task (Asama et al. 2020, section 4): RGB from a blurred, noisy red-clear-clear sensor.

The paper does not say how strong its blur and noise are, so these are ours.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from weights.images import Frame
from weights.training.fields import (
    Floats,
    chance,
    log_uniform,
    pick,
    planes,
    smooth_field,
    to_picture,
)
from weights.training.folders import Pair
from weights.training.samples import GAMMA, Sampler

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
BLUR = 0.5, 1.5  # the Gaussian's deviation, in pixels
SHOT_NOISE = 1e-4, 2e-3  # the variance at white, in linear light
READ_NOISE = 1e-6  # the variance at black
COARSE_NOISE = 0.5  # the deviation of noise two pixels wide, as a share of the fine noise's


def degraded(rng: Generator, picture: Frame) -> Frame:
    """A square `picture` as the sensor gives it, with grey in place of green and blue."""
    colours, side = planes(picture), len(picture)
    grey, blur = np.tensordot(LUMA, colours, 1), rng.uniform(*BLUR)
    red, clear = (cv2.GaussianBlur(each**GAMMA, (0, 0), blur) for each in (colours[0], grey))
    light: Floats = np.stack([red, clear, clear])
    noise = rng.standard_normal(light.shape, np.float32)
    noise += COARSE_NOISE * np.stack([smooth_field(rng, side, side // 2) for _ in light])
    light += noise * np.sqrt(log_uniform(rng, *SHOT_NOISE) * light + READ_NOISE)
    return to_picture(np.clip(light, 0, 1) ** (1 / GAMMA))


def rcc_pairs(photographs: Sequence[Frame]) -> Sampler:
    """Crops, mirrored but not zoomed or turned: sharpness and up both tell what to restore."""

    def sample(rng: Generator, size: int) -> Pair:
        picture = pick(rng, photographs)
        lacking = [(0, max(size - length, 0)) for length in picture.shape[:2]]
        if np.any(lacking):
            picture = np.pad(picture, [*lacking, (0, 0)], "symmetric")
        top, left = (rng.integers(length - size + 1) for length in picture.shape[:2])
        crop = picture[top : top + size, left : left + size]
        target = np.ascontiguousarray(crop[:, ::-1] if chance(rng, 0.5) else crop)
        return degraded(rng, target), target

    return sample
