"""Flicker and trails: the default model on made-up 1080p night video, in both modes."""

from collections.abc import Iterator

import numpy as np

from weights import model
from weights.accuracy import psnr
from weights.geometry import Size
from weights.graph import WHITE, Floats
from weights.images import Frame, read_image, resize
from weights.load import SAMPLE, load_network
from weights.training.scenes import dead_leaves
from weights.wrapping import Wrapping, wrapped

SIZE = Size(1920, 1080)
FRAMES = 5  # of which the first only gives the second its estimate
GAMMA, NOISE = 2.2, 2.0  # the sensor's, in levels
CLIPS = {"still lamp": 0, "lamp at 8 pixels a frame": 8, "lamp at 32 pixels a frame": 32}


def motion_figures() -> dict[str, dict[str, dict[str, float]]]:
    """By clip and by estimate: PSNR, flicker and trail, in levels. docs/video.md defines them."""
    network, random = load_network(), np.random.default_rng(0)
    street, other = (_scene(random) for _ in range(2))
    clips = {name: list(_lamp(random, street, speed)) for name, speed in CLIPS.items()}
    unlit = _encoded(other)
    clips["cut to a clean scene"] = [clips["still lamp"][0], (unlit, unlit)]

    figures = {}
    for name, pairs in clips.items():
        flared, targets = zip(*pairs, strict=True)
        figures[name] = {"none": _scores(list(flared), flared, targets)}
        for estimate in "same", "previous":
            wrapping = Wrapping(previous=estimate == "previous").settled(network, SIZE)
            results = list(model.run(wrapped(network, wrapping, SIZE), flared))
            figures[name][estimate] = _scores(results, flared, targets)
    return figures


def _scores(
    results: list[Frame], flared: tuple[Frame, ...], targets: tuple[Frame, ...]
) -> dict[str, float]:
    result, given, target = (np.array(each[1:], np.float32) for each in (results, flared, targets))
    scores = {
        "psnr": min(psnr(result, target), 60),
        "trail": np.percentile(np.maximum(target - result, 0), 99.9),
    }
    if len(result) > 1:
        scores["flicker"] = np.sqrt(np.mean(np.diff(given - result, axis=0) ** 2))
    return {name: round(float(value), 2) for name, value in scores.items()}


def _scene(random: np.random.Generator) -> Floats:
    leaves = resize(dead_leaves(random, SIZE.height, read_image(SAMPLE)), SIZE)
    return 0.15 * (leaves / WHITE) ** GAMMA


def _lamp(random: np.random.Generator, scene: Floats, speed: int) -> Iterator[tuple[Frame, Frame]]:
    """Frames with the lamp's glare and streak, and without; both have the same noise."""
    y, x = np.ogrid[: SIZE.height, : SIZE.width]
    for frame in range(FRAMES):
        across, down = x - 700 - speed * frame, y - 380
        squared = (across**2 + down**2)[..., None]
        streak = np.exp(-((down - 0.3 * across) ** 2) / 150)[..., None] / (1 + squared / 300**2)
        lit = scene + 4 * np.exp(-((squared / 25**2) ** 2))
        glare = (0.7 / (1 + squared / 90**2) + 0.15 * streak) * np.array([1, 0.8, 0.55])
        noise = random.normal(0, NOISE, scene.shape)
        yield _encoded(lit + glare, noise), _encoded(lit, noise)


def _encoded(light: Floats, noise: Floats | float = 0) -> Frame:
    return np.rint(WHITE * light ** (1 / GAMMA) + noise).clip(0, WHITE).astype(np.uint8)
