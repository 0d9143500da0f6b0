"""Each layer of the detector and of the matcher, alone, against the integer model."""

import numpy as np
import pytest

from rtl.layers import STAGES
from rtl.layers.base import Depths
from rtl.link import Route
from rtl.planner.plan import Plan
from sim.layer import run_layer
from sim.recording import Traffic
from tests.detectors import texture
from tests.networks import TARGET
from weights.detection import nodes
from weights.detection.arithmetic import compute
from weights.detection.nodes import (
    CANDIDATES,
    DETECTIONS,
    GREY,
    HIGHEST,
    HISTOGRAMS,
    LOWEST,
    SHARES,
    integers,
)
from weights.geometry import Size
from weights.network import Input, Network
from weights.planes import to_frame, to_planes

RNG = np.random.default_rng


def check(kind, source, tensor, frames, *, keeps_rate=True, **fields):
    """Each of `frames` has a picture for each input. Returns the model's results."""
    names = tuple(f"x{n}" for n in range(len(frames[0])))
    node = kind(name="y", inputs=names, tensor=tensor, **fields)
    size = Size(*frames[0][0].shape[1::-1])
    stage = STAGES[kind](
        node=node, sources=(source,) * len(names), size=size, target=TARGET, depths=Depths(0, 40)
    )
    inputs = (Input(name=name, tensor=source) for name in names)
    plan = Plan(
        network=Network(nodes=(*inputs, node), outputs=("y",)),
        size=size,
        target=TARGET,
        port=stage.inputs[0],
        stages=(stage,),
        routes={
            "y": tuple(
                Route(source=n, beats=(b,)) for n, b in zip(names, stage.inputs, strict=True)
            )
        },
    )
    results = [to_frame(compute(node, [to_planes(x) for x in each])) for each in frames]
    traces = [
        dict(zip(names, each, strict=True)) | {"y": y}
        for each, y in zip(frames, results, strict=True)
    ]
    run_layer(plan, "y", traces, traffic=Traffic(input_stall=0.3, output_stall=0.8, seed=1))
    if keeps_rate:
        ends = run_layer(plan, "y", traces).output.cycles.reshape(len(frames), -1)[:, -1]
        assert 0.85 * stage.cycles < ends[-1] - ends[-2] <= stage.cycles
    return results


def pictures(size):
    return [[texture(size, seed, 1)] for seed in range(2)]


@pytest.mark.parametrize("scale", [1.01, 1.1, 2, 2.853])
def test_shrinking(scale):
    check(nodes.Shrink, GREY, GREY, pictures(Size(23, 14)), step=round(scale * 4096))


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (Size(27, 19), {}),
        (Size(8, 16), {"magnitude": "sum", "interpolates": False}),
        (Size(16, 16), {"magnitude": "difference", "skips_columns": True}),
    ],
)
def test_cells(size, options):
    noise = RNG(0).choice(np.uint8([0, 3, 128, 255]), (size.height, size.width, 1))
    check(nodes.Cells, GREY, HISTOGRAMS, [pictures(size)[0], [noise]], **options)


def test_blocks_from_empty_cells_to_the_fullest():
    bins = RNG(0).integers(0, 3000, (2, 3, 4, 9)) >> RNG(1).integers(0, 12, (2, 3, 4, 1))
    bins[1, :2, :2], bins[1, 1:, 2:] = 0, 0
    bins[1, 0, 0, 3] = bins[1, 1:, 2:, 5] = HISTOGRAMS.high
    cells = np.concatenate([bins.sum(-1, keepdims=True), bins], axis=-1)
    results = check(nodes.Blocks, HISTOGRAMS, SHARES, [[each] for each in cells])
    assert results[1].max() > 500


@pytest.mark.parametrize(("width", "spacing"), [(3, 1), (1, 2)])
def test_window_sums(width, spacing):
    frames = [[each] for each in RNG(0).integers(-100, 101, (2, 9, width, 4))]
    rows, sums = integers(-100, 100, 4), integers(-400, 400)
    check(nodes.WindowSum, rows, sums, frames, terms=4, spacing=spacing)


def test_candidates_that_find_no_room_are_counted():
    scores = RNG(0).integers(-50, 50, (4, 5, 6, 1)) + np.reshape([0, -99, 99, -40], (4, 1, 1, 1))
    frames = [[each] for each in scores]
    fields = {"threshold": 0, "capacity": 7, "step": 36045}
    results = check(nodes.Candidates, integers(-150, 150), CANDIDATES, frames, **fields)
    assert [each[0, -1, 0] for each in results] == [(scores[0] >= 0).sum() - 7, 0, 30 - 7, 0]


def test_suppression_with_ties_overflow_and_nothing():
    lists = RNG(0).integers(0, [260, 200, 4], (4, 3, 1, 7, 3))
    lists[1, ..., 2] = lists[2, :, :, 1:, 2] = LOWEST
    lists[..., -1, :] = 0, 0, LOWEST
    lists[3, ..., -1, 0] = HIGHEST
    boxes = Size(64, 128), Size(70, 141), Size(150, 301)
    frames = [list(each) for each in lists]
    results = check(nodes.Suppress, CANDIDATES, DETECTIONS, frames, boxes=boxes, capacity=3)
    crowded, empty, few, flooded = (each[0, -1, :3].tolist() for each in results)
    assert crowded[::2] == [3, 1]
    assert empty == [0, 0, 0]
    assert few[0] > 0
    assert few[1:] == [0, 0]
    assert flooded == [3, HIGHEST, 1]


def test_zsad():
    windows = RNG(0).choice([0, 1, 100, 254, 255], (2, 3, 12, 18))
    windows[1, 0] = 7  # all disparities tie
    frames = [[each] for each in windows]
    results = check(nodes.Zsad, integers(0, 255, 18), integers(0, 4), frames, disparities=5)
    assert set(results[0].ravel()) == set(range(5))
