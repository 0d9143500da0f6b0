"""Turns a detector of one scale into a search of a frame, behind a filter or on its own::

filter ─▶ grey ─┬───────────▶ cells … scores ─▶ candidates ─┬─▶ suppress
                ├─▶ shrink ─▶ cells … scores ─▶ candidates ─┤
                ⋮                                           ⋮
"""

from dataclasses import replace
from itertools import takewhile
from math import ceil, log10, prod
from operator import itemgetter
from typing import NamedTuple

from weights.detection.nodes import (
    CANDIDATES,
    CELL,
    DETECTIONS,
    GREY,
    HIGHEST,
    SCORE_UNIT,
    STEP_BITS,
    WINDOW,
    Candidates,
    Pyramid,
    Shrink,
    Suppress,
    gives_pictures,
    pyramid_of,
)
from weights.errors import UserError
from weights.framing import padded_size
from weights.geometry import Size
from weights.network import Conv, Network, Node

CANDIDATES_A_DETECTION = 2  # at each scale
RISE_A_DECADE = 0.18  # of the threshold, for ten times as many windows
WHOLE_PIXEL = 1 << STEP_BITS


class Parts(NamedTuple):
    front: Network  # the filter, or else the input alone
    grey: Node
    pyramid: Pyramid
    level: tuple[Node, ...]


def parts_of(detector: Network) -> Parts:
    pyramid = pyramid_of(detector)
    assert pyramid
    at = detector.nodes.index(pyramid)
    grey = detector.nodes[at - 1]
    front = replace(detector, nodes=detector.nodes[: at - 1], outputs=grey.inputs)
    return Parts(front, grey, pyramid, detector.nodes[at + 1 :])


def chained(flare_filter: Network, detector: Network) -> Network:
    """`detector`, looking at what `flare_filter` gives."""
    if not pyramid_of(detector):
        raise UserError("--detect takes a detector, such as hog; give a filter as --model")
    front, grey, pyramid, level = parts_of(detector)
    (source,), (result,) = flare_filter.inputs, flare_filter.outputs
    is_rgb = all(flare_filter.by_name[end].tensor.channels == 3 for end in (source, result))
    if not (gives_pictures(flare_filter) and is_rgb):
        raise UserError("--detect needs a --model that takes and gives RGB pictures; drop one")
    size = padded_size(flare_filter, WINDOW)
    if flare_filter.sizes(size)[result] != size:
        raise UserError("--detect needs a --model that keeps the frame's size; drop one")
    taken = {node.name for node in (grey, pyramid, *level)} & flare_filter.by_name.keys()
    if taken or len(front.nodes) > 1:
        raise UserError("that detector is already behind a filter; give it as --model alone")

    assert isinstance(grey, Conv)
    order = ["rgb".index(colour) for colour in flare_filter.metadata.channel_order]
    grey = replace(grey, inputs=(result,), weights=grey.weights[:, :, order])
    nodes = *flare_filter.nodes, grey, pyramid, *level
    return replace(flare_filter, nodes=nodes, outputs=detector.outputs)


def searching(detector: Network, front: Network, size: Size) -> Network:
    """`front`, which is ready for frames of `size`, and then every scale that holds a window."""
    if max(size) > HIGHEST:
        raise UserError(f"{size} is too large to search; give a --size of at most {HIGHEST} a side")
    _, grey, pyramid, level = parts_of(detector)
    nodes = [*front.nodes, replace(grey, inputs=front.outputs)]
    lists: dict[str, Size] = {}

    def add_list(scale: int, step: int, threshold: int, capacity: int) -> None:
        candidates = Candidates(
            name=f"hog_candidates_{scale}",
            inputs=(nodes[-1].name,),
            tensor=CANDIDATES,
            threshold=threshold,
            capacity=capacity,
            step=step * CELL,
        )
        nodes.append(candidates)
        lists[candidates.name] = Size(*(round(side * step / WHOLE_PIXEL) for side in WINDOW))

    steps = (round(pyramid.ratio**scale * WHOLE_PIXEL) for scale in range(pyramid.scales))
    shrinks = (
        Shrink(name=f"hog_shrink_{scale}", inputs=(grey.name,), tensor=GREY, step=step)
        for scale, step in enumerate(steps)
    )
    windows = dict(takewhile(itemgetter(1), ((s, _windows(s, size)) for s in shrinks)))
    for scale, shrink in enumerate(windows):
        nodes += [shrink] if scale else []
        for node in level:
            nodes.append(replace(node, name=f"{node.name}_{scale}", inputs=(nodes[-1].name,)))
        capacity = min(CANDIDATES_A_DETECTION * pyramid.capacity, max(windows.values()))
        add_list(scale, shrink.step, _threshold(pyramid, sum(windows.values())), capacity)
    if not windows:  # the frame must still be taken in, and answered with an empty list
        add_list(0, 1, GREY.high + 1, 1)

    suppress = Suppress(
        name="hog_detections",
        inputs=tuple(lists),
        tensor=DETECTIONS,
        boxes=tuple(lists.values()),
        capacity=pyramid.capacity,
    )
    return replace(front, nodes=(*nodes, suppress), outputs=(suppress.name,))


def _windows(shrink: Shrink, size: Size) -> int:
    shrunk = size if shrink.step == WHOLE_PIXEL else shrink.output_size(size)
    return prod(max((n - side) // CELL + 1, 0) for n, side in zip(shrunk, WINDOW, strict=True))


def _threshold(pyramid: Pyramid, windows: int) -> int:
    """Every window is another chance of a false alarm, so by default more of them ask for more."""
    usual = RISE_A_DECADE * log10(windows)
    return ceil((usual if pyramid.threshold is None else pyramid.threshold) / SCORE_UNIT)
