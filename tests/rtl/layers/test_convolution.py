from dataclasses import replace

import numpy as np
import pytest

from boards.device import ECP5, SERIES_7
from rtl.layers.convolution.schedule import Folding
from sim.layer import run_layer
from sim.recording import Traffic
from tests.networks import (
    BILINEAR,
    DOUBLING,
    HALVING,
    POINT,
    SAME,
    TARGET,
    Builder,
    lone_stage,
    traces_of,
)
from weights import model
from weights.geometry import Axis, Size

STALLS = Traffic(input_stall=0.4, output_stall=0.6, seed=1)
SIZE = Size(6, 4)
DILATED = Axis(kernel=3, dilation=2, before=2, after=2)

CASES = {
    "one multiplier": ({"channels": 2}, Folding(1, 1)),
    "packed pairs": ({"channels": 4}, Folding(4, 2)),
    "an odd output left unpaired": ({"channels": 3}, Folding(2, 3)),
    "a width that does not divide the channels": ({"channels": 2}, Folding(3, 2)),
    "a kernel row at once": ({"channels": 4}, Folding(2, 2, all_columns=True)),
    "the kernel at once": ({"channels": 4}, Folding(4, 2, 1, True, True)),
    "unrolled into shift-add": ({"channels": 4}, Folding(4, 4, 1, True, True)),
    "three positions at once": ({"channels": 4}, Folding(4, 2, 3)),
    "pointwise": ({"channels": 6, "rows": POINT}, Folding(2, 2)),
    "depthwise": ({"channels": None, "low": -128, "high": 127}, Folding(2, 2)),
    "depthwise at once": ({"channels": None}, Folding(2, 2, 2, True, True)),
    "strided": ({"channels": 2, "rows": HALVING}, Folding(4, 2, 3, True)),
    "dilated": ({"channels": 2, "rows": DILATED}, Folding(4, 2, 1, True)),
    "rectangular and unpadded": (
        {"channels": 2, "rows": Axis(kernel=2), "columns": Axis(kernel=5)},
        Folding(2, 2),
    ),
    "transposed": ({"channels": 4, "rows": DOUBLING}, Folding(2, 2)),
    "transposed, both phases at once": ({"channels": 4, "rows": DOUBLING}, Folding(2, 2, 1, True)),
    "transposed, two positions at once": ({"channels": 4, "rows": DOUBLING}, Folding(4, 2, 2)),
    "bilinear": ({"channels": None, "rows": BILINEAR, "edge": "replicate"}, Folding(2, 2)),
    "bilinear at once": (
        {"channels": None, "rows": BILINEAR, "edge": "replicate"},
        Folding(4, 4, 2, True),
    ),
    "replicated edges": ({"channels": 2, "edge": "replicate"}, Folding(2, 2, 1, True, True)),
}


def planned(options, folding, *, size=SIZE, multiplier="dsp", source=None, **choices):
    net = Builder(4, **(source or {}))
    net.conv(**options)
    return lone_stage(net.network(), size, folding=folding, multiplier=multiplier, **choices)


def check(plan, traffic=STALLS, frames=3):
    return run_layer(plan, "conv1", traces_of(plan.network, plan.size, frames), traffic=traffic)


@pytest.mark.parametrize("case", CASES)
def test_equals_the_integer_model_under_stalls(case):
    check(planned(*CASES[case]))


@pytest.mark.parametrize("case", CASES)
def test_frames_follow_each_other_in_the_planned_cycles(case):
    plan = planned(*CASES[case])
    ends = check(plan, Traffic()).output.cycles.reshape(3, -1)[:, -1]
    assert ends[2] - ends[1] == plan.cycles


@pytest.mark.parametrize("source", [{}, {"low": -128, "high": 127}], ids=["unsigned", "signed"])
@pytest.mark.parametrize("weight_limit", [127, 255, 1])
def test_lut_multipliers_equal_the_integer_model(source, weight_limit):
    options = {"channels": 2, "rows": DOUBLING, "weight_limit": weight_limit}
    check(planned(options, Folding(2, 2), multiplier="lut", source=source))


@pytest.mark.parametrize("family", [TARGET.family, SERIES_7, ECP5], ids=lambda family: family.name)
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1), (1, 0), (0, -1)])
def test_packed_lanes_hold_the_largest_weights_on_a_white_frame(family, signs):
    net = Builder(16)
    net.conv(4, POINT, low=-(2**19), high=2**19 - 1)
    weights = np.tile([*np.multiply(signs, 127), *np.multiply(signs, 126)], (1, 1, 16, 1))
    net.nodes["conv1"] = replace(
        net.nodes["conv1"], weights=weights, bias=np.zeros(4, int), shift=np.zeros(4, int)
    )
    target = replace(TARGET, family=family)
    plan = lone_stage(
        net.network(), Size(2, 1), folding=Folding(16, 2), multiplier="dsp", target=target
    )
    white = model.trace(plan.network, np.full((1, 2, 16), 255))
    assert white["conv1"][0, 0, 0] == signs[0] * 127 * 255 * 16
    run_layer(plan, "conv1", [white])


def test_two_products_share_a_dsp48_but_not_an_ecp5_multiplier():
    costs = [
        planned({"channels": 4}, Folding(4, 2), target=replace(TARGET, family=family)).cost.dsp
        for family in (TARGET.family, SERIES_7, ECP5)
    ]
    assert costs == [4, 4, 8]


def test_a_transposed_convolution_multiplies_no_inserted_zero():
    plan = planned({"channels": 4, "rows": DOUBLING}, Folding(1, 1))
    assert check(plan, Traffic(), frames=1).activity["conv1"].busy == SIZE.pixels * 9 * 4 * 4


def test_each_product_can_be_floored_as_in_the_thesis():
    options = {
        "channels": 2,
        "weight_limit": 2000,
        "product_shift": 10,
        "low": -(2**17),
        "high": 2**17 - 1,
    }
    check(planned(options, Folding(2, 2), source={"low": -4096, "high": 4095}))


@pytest.mark.parametrize("size", [Size(1, 1), Size(1, 5), Size(5, 1), Size(2, 2)], ids=str)
@pytest.mark.parametrize("rows", [SAME, DOUBLING, DILATED])
def test_frames_smaller_than_the_kernel_work(size, rows):
    check(planned({"channels": 2, "rows": rows}, Folding(4, 2, 1, True), size=size), frames=6)


def test_two_pixels_a_beat_go_at_two_pixels_a_cycle():
    plan = planned({"channels": 2}, Folding(4, 2, 2, True, True), input_pixels=2)
    check(plan)
    ends = check(plan, Traffic()).output.cycles.reshape(3, -1)[:, -1]
    assert ends[2] - ends[1] == SIZE.pixels // 2


@pytest.mark.parametrize("multiplier", ["dsp", "lut"])
def test_extra_registers_change_no_bit(multiplier):
    target = replace(TARGET, extra_registers=2)
    check(
        planned(
            {"channels": 4, "rows": DOUBLING}, Folding(2, 2), multiplier=multiplier, target=target
        )
    )


def test_very_slow_input_still_flushes_the_last_frame():
    check(planned({"channels": None}, Folding(4, 4)), Traffic(pace=40), frames=1)


@pytest.mark.parametrize("edge", ["zero", "replicate"])
def test_a_kernel_wider_than_the_frame_reads_the_right_pixels(edge):
    net, size = Builder(channels=1), Size(3, 7)
    net.conv(1, POINT, Axis(kernel=21, before=10, after=10), edge=edge)
    network = net.network()
    plan = lone_stage(network, size, folding=Folding(1, 1), multiplier="dsp")
    run_layer(plan, "conv1", traces_of(network, size, 2))
