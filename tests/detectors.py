"""Detectors with random weights, and pictures for them."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from weights.detection.hog import Descriptor, detector
from weights.detection.nodes import pyramid_of
from weights.geometry import Size
from weights.images import resize


def random_weights(descriptor, seed=0):
    weights = np.random.default_rng(seed).normal(0, 0.1, np.prod(descriptor.shape))
    return weights - weights.mean()


def random_detector(descriptor=None, **search):
    descriptor = descriptor or Descriptor()
    network = detector(descriptor, random_weights(descriptor), 0.25)
    pyramid = pyramid_of(network)
    nodes = (replace(node, **search) if node is pyramid else node for node in network.nodes)
    return replace(network, nodes=tuple(nodes))


def texture(size, seed=0, channels=3):
    """Blobs with edges in every direction, from flat to black against white."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (size.height // 6 + 2, size.width // 6 + 2, channels), np.uint8)
    picture = resize(coarse, Size(*size))
    picture[: size.height // 4] = (picture[: size.height // 4] > 127) * 255
    picture[-size.height // 5 :, : size.width // 2] = 90
    return picture


def figure(window):
    """A 64x128 `window`, faded, with a dark stick figure on it."""
    picture = Image.fromarray(150 + window // 8)
    pen = ImageDraw.Draw(picture)
    pen.ellipse((25, 16, 39, 32), "black")
    pen.rounded_rectangle((18, 32, 46, 72), 7, "black")
    pen.line((22, 112, 29, 66), "black", 9)
    pen.line((41, 112, 35, 66), "black", 9)
    return np.array(picture)
