"""The layers that take a beat a cycle: max-pool, add, ReLU, sigmoid, pad and crop."""

import numpy as np
import pytest

from sim.layer import run_layer
from sim.recording import Traffic
from tests.networks import Builder, lone_stage, traces_of
from weights.geometry import Size
from weights.network import Crop, Multiply, Pad

SIZE = Size(12, 6)


def resized(kind, size):
    return lambda net: net.nodes.update(
        y=kind(name="y", inputs=("x",), tensor=net.nodes["x"].tensor, size=size)
    )


LAYERS = {
    "pool 2x2": (lambda net: net.pool(), [1, 2, 4, 8, 16]),
    "pool 3x2": (lambda net: net.pool(3, 2), [2, 12]),
    "pool 1x3": (lambda net: net.pool(1, 3), [4, 8]),
    "relu": (lambda net: net.add(), [1, 4, 8]),
    "add": (lambda net: net.add("x", low=-100, high=100), [2, 8]),
    "sigmoid": (lambda net: net.sigmoid(), [1, 8]),
    "pad both ways": (resized(Pad, Size(16, 8)), [4, 8]),
    "pad right": (resized(Pad, Size(13, 6)), [4]),
    "pad below": (resized(Pad, Size(12, 7)), [4]),
    "crop": (resized(Crop, Size(10, 5)), [2, 4, 8]),
    "crop below": (resized(Crop, Size(12, 1)), [4]),
}


@pytest.mark.parametrize(
    ("layer", "values"), [(name, n) for name, (_, widths) in LAYERS.items() for n in widths]
)
def test_equals_the_integer_model_under_stalls_and_keeps_its_rate(layer, values):
    net = Builder(4, low=-128, high=127)
    LAYERS[layer][0](net)
    plan = lone_stage(net.network(), SIZE, values=values)
    traces = traces_of(plan.network, SIZE)
    assert len(np.unique(traces[0][net.last])) > 10

    run_layer(plan, net.last, traces, traffic=Traffic(input_stall=0.3, output_stall=0.8, seed=2))
    ends = run_layer(plan, net.last, traces).output.cycles.reshape(3, -1)[:, -1]
    assert ends[2] - ends[1] == plan.cycles


@pytest.mark.parametrize(("low", "multiplier"), [(0, "lut"), (-128, "lut"), (-128, "dsp")])
def test_a_product_needs_a_dsp_only_if_it_is_given_one(low, multiplier):
    net = Builder(2, low=low, high=low + 255)
    net._add(Multiply, ["x", net.add(low=low, high=low + 255)], 2, -128, 127, shift=np.full(2, 8))
    plan = lone_stage(net.network(), SIZE, values=2, multiplier=multiplier)
    assert plan.stages[0].cost.dsp == 2 * (multiplier == "dsp")
    run_layer(plan, net.last, traces_of(net.network(), SIZE, 1))
