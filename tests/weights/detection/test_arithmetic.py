"""The integer model against the same things done plainly, in floating point."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.detectors import random_detector, random_weights, texture
from tests.networks import POINT, Builder
from weights import model
from weights.detection import nodes, rates
from weights.detection.arithmetic import compute
from weights.detection.hog import Descriptor
from weights.detection.nodes import DETECTIONS, GREY, LOWEST, SCORE_UNIT, WINDOW
from weights.detection.pyramid import chained
from weights.detection.records import Box, Detections
from weights.detection.stereo import Rig, matcher
from weights.geometry import Size
from weights.images import grey
from weights.wrapping import Wrapping, wrapped


def detect(network, picture):
    size = Size(*picture.shape[1::-1])
    whole = wrapped(network, Wrapping().settled(network, size), size)
    return Detections.of(next(model.run(whole, [picture])))


@pytest.mark.parametrize("interpolates", [False, True])
def test_cells_are_histograms_of_the_arctangent_weighted_by_the_root(interpolates):
    picture = texture(Size(43, 50), channels=1)[..., 0]
    x = picture[:48, :40].astype(float)
    gx, gy = np.zeros((2, 48, 40))
    gx[2:, 2:], gy[2:, 2:] = x[1:-1, 2:] - x[1:-1, :-2], x[2:, 1:-1] - x[:-2, 1:-1]
    degrees = np.degrees(np.arctan2(gy, gx)) % 180
    if interpolates:
        apart = (np.round(degrees, -1)[..., None] - np.arange(10, 180, 20) + 90) % 180 - 90
        shares = np.maximum(1 - np.abs(apart) / 20, 0)
    else:
        shares = degrees[..., None] // 20 == np.arange(9)
    clear = (gy != 0) & (np.abs(gx) != np.abs(gy))  # of the borders between sectors
    sure, unsure = (
        (np.hypot(gx, gy)[..., None] * each).reshape(6, 8, 5, 8, -1).sum(axis=(1, 3))
        for each in (shares * clear[..., None], ~clear[..., None])
    )

    node = Descriptor(interpolates=interpolates).nodes[0]
    bins = np.moveaxis(compute(node, [picture[None]]), 0, -1)[..., 1:]
    assert (bins >= 0.96 * sure - 16).all()
    assert (bins <= 1.04 * (sure + unsure) + 16).all()
    assert sure.sum() > 3 * unsure.sum()


def test_shrinking_samples_a_slope_at_the_right_places():
    slope = (np.arange(60) * 3 + np.arange(30)[:, None] * 2).astype(np.uint8)
    node = nodes.Shrink(name="y", inputs=("x",), tensor=GREY, step=round(1.331 * 4096))
    (small,) = compute(node, [slope[None]])
    rows, columns = ((np.arange(n) + 0.5) * 1.331 - 0.5 for n in small.shape)
    assert small.shape == (22, 45)
    assert np.abs(small - (columns * 3 + rows[:, None] * 2)).max() < 1.3


@pytest.mark.parametrize(
    "descriptor", [Descriptor(), Descriptor(overlaps=False, normalisation="quantised")]
)
def test_the_network_scores_a_window_as_its_svm_does(descriptor):
    for seed in range(3):
        window = texture(WINDOW, seed, channels=1)
        (box,) = detect(random_detector(descriptor, threshold=-99), window.repeat(3, 2)).boxes
        (expected,) = descriptor.features([window[..., 0]]) @ random_weights(descriptor) + 0.25
        assert box == pytest.approx((0, 0, *WINDOW, expected), abs=0.03)


def test_each_scale_reports_its_windows_in_the_frames_own_pixels():
    size, network = Size(640, 480), random_detector(threshold=0)
    whole = wrapped(network, Wrapping().settled(network, size), size)
    assert [box.height for box in whole.nodes[-1].boxes] == [round(128 * 1.1**n) for n in range(12)]
    last = whole.by_name["hog_candidates_11"]
    scores = np.full((1, *whole.sizes(size)[last.inputs[0]][::-1]), -1)
    scores[0, 5, 20] = 0
    assert compute(last, [scores])[:, 0, 0].tolist() == [int(160 * 1.1**11), int(40 * 1.1**11), 0]


@pytest.mark.parametrize(("size", "threshold"), [(WINDOW, 0), (Size(640, 480), 0.746)])
def test_the_usual_threshold_rises_with_the_number_of_windows(size, threshold):
    network = random_detector()
    lists = wrapped(network, Wrapping().settled(network, size), size).by_name["hog_candidates_0"]
    assert lists.threshold * SCORE_UNIT == pytest.approx(threshold, abs=0.005)


def test_suppression_keeps_the_best_of_each_cluster():
    small = [(0, 0, 5), (31, 0, 4), (32, 0, 3), (300, 50, 6), (0, 0, LOWEST)]
    large = [(290, 0, 9), *[(0, 0, LOWEST)] * 4]
    node = nodes.Suppress(
        name="y", inputs=("a", "b"), tensor=DETECTIONS, boxes=(WINDOW, Size(128, 256)), capacity=8
    )
    records = compute(node, [np.transpose(each)[:, None] for each in (small, large)])
    assert Detections.of(np.moveaxis(records, 0, -1)) == (
        [
            Box(290, 0, 128, 256, 9 * SCORE_UNIT),
            Box(0, 0, 64, 128, 5 * SCORE_UNIT),
            Box(32, 0, 64, 128, 3 * SCORE_UNIT),
        ],
        0,
    )


@pytest.mark.parametrize("size", [Size(1, 1), Size(63, 300), Size(300, 127)])
def test_a_frame_smaller_than_the_window_gives_no_detections(size):
    assert detect(random_detector(threshold=-99), texture(size)) == ([], 0)


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_a_chain_detects_in_the_filtered_picture(order):
    net = Builder()
    net.conv(3, POINT)
    flare_filter = net.network()
    flare_filter = replace(
        flare_filter, metadata=replace(flare_filter.metadata, channel_order=order)
    )
    picture, network = texture(Size(120, 160)), random_detector(threshold=-1)
    found = detect(chained(flare_filter, network), picture)
    assert found == detect(network, next(model.run(flare_filter, [picture])))
    assert found != detect(network, picture)


def test_zsad_finds_a_shift_whatever_the_exposure():
    scene = np.random.default_rng(0).integers(0, 200, (20, 140), np.uint8)
    left, right = scene[:, :100], scene[:, 37:137] + 50
    (found,) = model.run(matcher(), [np.dstack([left, right])])
    assert (found[:, 39:-2] == 37).all()
    assert (found[..., 0] <= np.arange(100)).all()


def test_zsad_is_the_least_zero_mean_sum():
    pair = np.dstack([grey(texture(Size(30, 20), seed)) for seed in (0, 1)])
    windows = sliding_window_view(np.pad(pair, [(2, 2), (2, 2), (0, 0)], "edge"), (5, 5), (0, 1))
    centred = windows - windows.mean(axis=(3, 4), keepdims=True)
    (found,) = model.run(matcher(8), [pair])
    for row, column in np.ndindex(20, 30):
        rights = centred[row, column::-1, 1][:8]
        costs = np.abs(centred[row, column, 0] - rights).sum(axis=(1, 2))
        assert costs[found[row, column, 0]] <= costs.min() + 25  # the means are rounded


def test_distance_ignores_the_background_of_a_box():
    disparities, box = np.full((200, 200, 1), 3, np.uint8), Box(40, 20, 64, 128, 1)
    disparities[36:132, 60:84] = 20
    assert Rig(focal_length=700, baseline=0.12).distance(disparities, box) == pytest.approx(4.2)
    assert Rig(focal_length=700, baseline=0.12).distance(0 * disparities, box) is None


def test_miss_rate_is_taken_where_one_negative_in_a_hundred_passes():
    scores = np.concatenate([np.arange(200), [150, 197, 198, 300]])
    counts = rates.tally(scores, np.arange(204) >= 200)
    assert rates.miss_rate(counts) == 0.5
    better = rates.tally(scores + 100 * (np.arange(204) >= 200), np.arange(204) >= 200)
    assert rates.change_interval([counts] * 3, [better] * 3) == (-0.5, -0.5)
