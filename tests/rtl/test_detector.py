"""Whole detector and matcher cores, against the integer model."""

import numpy as np
import pytest

from boards.catalogue import find_board
from rtl.mode import Mode, plan_core
from rtl.project import build
from sim.check import run_checked
from sim.core import Core
from sim.recording import Traffic
from sim.verilator import VerilatorEngine
from tests.builds import tiny_network
from tests.detectors import random_detector, texture
from tests.networks import ZCU, in_amaranth, in_verilator
from weights.detection.hog import Descriptor
from weights.detection.pyramid import chained
from weights.detection.records import Detections
from weights.detection.stereo import matcher
from weights.geometry import Size
from weights.images import read_image, resize
from weights.load import load_network

VGA = Size(640, 480)
STALLS = Traffic(input_stall=0.5, output_stall=0.95, seed=1)
THESIS = Descriptor(
    magnitude="difference",
    interpolates=False,
    overlaps=False,
    skips_columns=True,
    normalisation="quantised",
)


def check(core, engine, frames, stalled=STALLS):
    """Returns the results, and the cycles between frames when nothing stalls."""
    run_checked(core, engine, frames, traffic=stalled)
    result = run_checked(core, engine, frames)
    assert result.cycles_per_frame <= 1.001 * core.report["cycles_per_frame"]
    return result.frames, result.cycles_per_frame


@pytest.mark.parametrize("descriptor", [Descriptor(), pytest.param(THESIS, marks=pytest.mark.slow)])
def test_a_filter_and_two_scales_equal_the_model_under_stalls(descriptor):
    size = Size(115, 147)
    network = chained(tiny_network(), random_detector(descriptor, threshold=0, capacity=4))
    core, engine = in_verilator(network, plan_core(network, ZCU, Mode(size=size, fps=5000)))
    frames = [texture(size, seed) for seed in range(5)]
    results, _ = check(core, engine, frames)
    assert core.report["detector"]["scales"] == 2
    assert any(Detections.of(each).left_over for each in results)
    # So slow that the lists back up, and hold up the frames behind them.
    slow = run_checked(core, engine, frames, traffic=Traffic(output_stall=0.99996, seed=2))
    assert slow.recording.activity["hog_detections"].stalled


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (Size(12, 5), {"disparities": 4, "window": 3}),
        pytest.param(Size(72, 3), {}, marks=pytest.mark.slow, id="shipped"),
    ],
)
def test_a_matcher_equals_the_model_under_stalls_at_a_pixel_a_clock(size, options):
    network = matcher(**options)
    core, engine = in_amaranth(network, plan_core(network, ZCU, Mode(size=size)))
    frames = [texture(size, seed, channels=2) for seed in range(2)]
    assert check(core, engine, frames, Traffic(input_stall=0.3, output_stall=0.6))[1] == size.pixels


def built(network, board, mode, folder, **options):
    build(network, find_board(board), mode, folder, **options)
    core = Core.from_build(folder)
    return core, VerilatorEngine(core, (folder / "flarenet.v").read_text())


def streets(outside_data):
    paths = sorted((outside_data / "camvid" / "val" / "images").iterdir())[::40]
    return [resize(read_image(path), VGA) for path in paths]


@pytest.mark.slow
def test_twelve_scales_of_vga_run_at_200_frames_a_second(outside_data, tmp_path):
    core, engine = built(load_network("hog"), "zedboard", Mode(size=VGA, fps=200), tmp_path)
    results, cycles = check(core, engine, streets(outside_data))
    print(f"{cycles} cycles a frame")
    assert core.report["detector"]["scales"] == 12
    assert 150e6 / cycles >= 200
    assert any(Detections.of(each).boxes for each in results)


@pytest.mark.slow
def test_the_shipped_filter_chains_into_the_detector(outside_data, tmp_path):
    network = chained(load_network(), load_network("hog"))
    core, engine = built(network, "kv260", Mode(size=VGA, fps=200), tmp_path)
    results, cycles = check(core, engine, streets(outside_data))
    print(f"{cycles} cycles a frame")
    assert any(Detections.of(each).boxes for each in results)


@pytest.mark.slow
def test_the_matcher_takes_the_cones_at_a_pixel_a_clock(outside_data, tmp_path):
    folder, size = outside_data / "stereo" / "cones", Size(450, 375)
    pair = np.dstack([read_image(folder / f"im{n}.png", "L") for n in (2, 6)])
    core, engine = built(load_network("zsad"), "kv260", Mode(size=size), tmp_path)
    stalled = Traffic(input_stall=0.3, output_stall=0.4)
    assert check(core, engine, [pair, pair[::-1]], stalled)[1] == size.pixels


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "board", "mode"),
    [("hog", "zedboard", Mode(size=VGA, fps=200)), ("zsad", "kv260", Mode(size=Size(450, 375)))],
)
def test_it_fits_by_yosys(model, board, mode, tmp_path):
    report = build(load_network(model), find_board(board), mode, tmp_path, synth=True)
    assert all(report["synthesis"][kind] <= n for kind, n in report["available"].items())
