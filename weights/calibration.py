"""Calibration: the pictures, and what the float graph does on them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from weights import graph as floats
from weights.errors import UserError
from weights.framing import losses, padded_size
from weights.geometry import Size
from weights.graph import WHITE, Floats, Graph
from weights.images import Frame, grey, list_images, read_frame, resize
from weights.network import flow
from weights.planes import Elements, strips
from weights.procedural import picture
from weights.sensitivity import Sensitivity, gradients

PICTURES = 64
SIDE = 128
MARGIN = 0.1  # of the output range; a good model may overshoot by this much
MOMENT_WORK = 1 << 27  # products a picture, past which a wide layer samples its windows


def pictures(graph: Graph, folder: str | Path | None = None) -> list[Frame]:
    """Pictures of a size that `graph` takes: from `folder`, or else procedural ones."""
    size, channels = _size(graph), graph.nodes[0].channels
    random = np.random.default_rng(0)
    if folder is None:
        frames = [_procedural(random, size, channels) for _ in range(PICTURES)]
    else:
        paths = list_images(folder, arrays=True)
        paths = paths[:: -(-len(paths) // (PICTURES // 2))]
        frames = []
        for path in paths:
            # The whole picture has the extremes of brightness; crops have the fine detail.
            image = read_frame(path, channels)
            frames.append(resize(image, size))
            for _ in range(PICTURES // len(paths) - 1):
                top = random.integers(max(image.shape[0] - size.height, 0) + 1)
                left = random.integers(max(image.shape[1] - size.width, 0) + 1)
                frames.append(
                    resize(image[top : top + size.height, left : left + size.width], size)
                )
    return frames


def _size(graph: Graph) -> Size:
    """About `SIDE`, or more if the model's unpadded windows would leave little of that."""
    return padded_size(graph, Size(*(SIDE + lost for lost in losses(graph))))


def _procedural(random: np.random.Generator, size: Size, channels: int) -> Frame:
    first = picture(random, size)
    if channels <= 3:
        return grey(first) if channels == 1 else first[..., :channels]
    # The further channels may be a second view of the scene, or something else altogether.
    second = np.roll(first, 1, axis=1) if random.random() < 0.5 else picture(random, size)
    return np.dstack([first, second])[..., :channels]


@dataclass
class Moments:
    """Sums over the windows of one phase of a convolution."""

    count: int
    first: Floats  # [group, term]
    second: Floats  # [group, term, term]


@dataclass
class Statistics:
    """By node: each channel's extremes before any ReLU, the windows' moments, and sensitivity."""

    least: dict[str, Floats] = field(default_factory=dict)
    greatest: dict[str, Floats] = field(default_factory=dict)
    moments: dict[str, dict[Elements, Moments]] = field(default_factory=dict)
    sensitivity: dict[str, Sensitivity] = field(default_factory=dict)
    results: list[Floats] = field(default_factory=list)  # each picture's, in unrounded pixels
    beyond: list[float] = field(default_factory=list)  # the share of each that is out of range


def observe(graph: Graph, frames: Iterable[Frame]) -> Statistics:
    seen = Statistics(sensitivity={node.name: Sensitivity(node.channels) for node in graph.nodes})

    def step(node: floats.Node, planes: list[Floats]) -> Floats:
        if isinstance(node, floats.Conv) and not node.denominator:
            _add_moments(seen.moments.setdefault(node.name, {}), node, planes[0])
        total = node.total(*planes) if isinstance(node, floats.Sum) else node(*planes)
        if not np.abs(total).max() < floats.HUGE:
            raise UserError(
                f"{node.name} overflows or has no value on the calibration pictures; "
                "check the model's weights and --input-range"
            )
        least, greatest = total.min(axis=(1, 2)), total.max(axis=(1, 2))
        seen.least[node.name] = np.minimum(seen.least.get(node.name, least), least)
        seen.greatest[node.name] = np.maximum(seen.greatest.get(node.name, greatest), greatest)
        return node.activate(total) if isinstance(node, floats.Sum) else total

    random = np.random.default_rng(0)
    for frame in frames:
        values = dict(flow(graph.nodes, graph.input_planes(frame), step))
        result = values[graph.nodes[-1].name]
        seen.results.append(graph.picture(result))
        from_grey = np.abs(result / graph.output_step / WHITE - 0.5)
        seen.beyond.append(float(np.mean(from_grey > 0.5 + MARGIN)))
        for name, gradient in gradients(graph, values, random):
            # A ninth of a large tensor is enough, and an odd stride visits all its phases.
            every = 3 if min(gradient.shape[1:]) >= SIDE else 1
            sample = np.s_[:, ::every, ::every]
            seen.sensitivity[name].add(values[name][sample], gradient[sample] * every)
    return seen


def _add_moments(by_phase: dict[Elements, Moments], node: floats.Conv, planes: Floats) -> None:
    positions = node.rows.positions(planes.shape[1]) * node.columns.positions(planes.shape[2])
    for elements, windows, _ in strips(node, planes, np.float64):
        groups, terms, _ = windows.shape
        work = groups * terms**2 * positions * node.rows.upsample * node.columns.upsample
        if work > 2 * MOMENT_WORK and positions > SIDE:
            windows = np.ascontiguousarray(windows[:, :, :: work // MOMENT_WORK | 1])
        if elements not in by_phase:
            zeros = np.zeros((groups, terms)), np.zeros((groups, terms, terms))
            by_phase[elements] = Moments(0, *zeros)
        moments = by_phase[elements]
        moments.count += windows.shape[2]
        moments.first += windows.sum(axis=2)
        moments.second += windows @ windows.swapaxes(1, 2)
