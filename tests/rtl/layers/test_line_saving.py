"""The recurrence and DPCM, which stand in for line memory, and the argmax."""

from dataclasses import replace

import numpy as np
import pytest

from rtl.layers.recurrence import RecurrenceStage
from rtl.mode import Mode, plan_core
from rtl.top import AxiFlareNet
from rtl.verilog import to_verilog
from sim.check import run_checked
from sim.layer import run_layer
from sim.recording import Traffic
from tests.networks import (
    POINT,
    TARGET,
    ZCU,
    Builder,
    in_amaranth,
    lone_stage,
    planner_for,
    random_frames,
    traces_of,
)
from weights import model
from weights.framing import framed
from weights.geometry import Axis, Size
from weights.network import ArgMax, Input, Multiply

STALLS = Traffic(input_stall=0.3, output_stall=0.7, seed=2)


def check(network, size, frames=(), **choices):
    """Its last node alone, under stalls and then at full speed."""
    network = framed(network, size)
    last = network.nodes[-1]
    traces = traces_of(network, size) + [model.trace(network, frame) for frame in frames]
    source = Input(name=last.inputs[0], tensor=network.by_name[last.inputs[0]].tensor)
    plan = lone_stage(replace(network, nodes=(source, last)), size, **choices)
    assert len(np.unique([trace[last.name] for trace in traces])) > 2

    run_layer(plan, last.name, traces, traffic=STALLS)
    ends = run_layer(plan, last.name, traces).output.cycles.reshape(len(traces), -1)[:, -1]
    assert ends[2] - ends[1] == plan.cycles


def extremes(size, channels, low, high):
    zigzag = np.indices((size.height, size.width, channels)).sum(axis=0) % 2
    return [np.where(each, high, low) for each in (zigzag, 0 * zigzag, 1 + 0 * zigzag)]


@pytest.mark.parametrize(
    ("size", "values", "multiplier", "low", "extra"),
    [
        (Size(6, 4), 1, "dsp", 0, 0),
        (Size(11, 3), 4, "lut", -128, 0),
        (Size(15, 3), 4, "lut", 0, 2),
        (Size(4, 3), 8, "dsp", -128, 1),
        (Size(1, 5), 2, "lut", 0, 0),
        (Size(1, 3), 4, "dsp", 0, 0),
    ],
)
def test_the_recurrence_equals_the_integer_model(size, values, multiplier, low, extra):
    net = Builder(4, low=low, high=low + 255)
    net.recurrence()
    frames, target = extremes(size, 4, low, low + 255), replace(TARGET, extra_registers=extra)
    check(net.network(), size, frames, values=values, multiplier=multiplier, target=target)


def test_a_recurrence_stays_within_its_inputs_range_down_a_tall_frame():
    net = Builder(4)
    node = net.nodes[net.recurrence(low=-1000, high=1000)]
    rate, ones = np.array([1, 32, 4096, 8191]), np.ones(4, np.int64)
    net.nodes[node.name] = replace(node, rate=rate, direct=0 * ones, gain=ones, shift=9 * ones)
    (mean,) = model.run(net.network(), [np.full((8192, 1, 4), 255)])
    assert (np.diff(mean[:, 0].astype(int), axis=0) >= 0).all()
    assert mean[0, 0].tolist() == [0] * 4
    assert mean[-1, 0].tolist() == [161, 255, 255, 255]  # 255 (1 - 1/e) at the slowest rate


def test_a_recurrence_stores_one_row_and_waits_for_none():
    net = Builder(8)
    net.recurrence()
    plan = planner_for(net.network(), Size(1024, 64)).smallest(8 * 1024 * 64)
    assert isinstance(plan.stages[0], RecurrenceStage)
    assert plan.cost.bram18 * 1024 + plan.cost.uram * 4096 == 8 * 1024
    assert plan.stages[0].latency < 20


@pytest.mark.parametrize(
    ("bits", "values", "low", "width"), [(4, 6, 0, 9), (3, 1, -128, 5), (6, 2, 0, 7), (4, 3, 0, 1)]
)
def test_both_ends_of_dpcm_equal_the_integer_model(bits, values, low, width):
    net, size = Builder(6, low=low, high=low + 255), Size(width, 3)
    net.dpcm(bits)
    frames, both = extremes(size, 6, low, low + 255), framed(net.network(), size)
    coder = replace(both, nodes=both.nodes[:2], outputs=(both.nodes[1].name,))
    check(coder, size, frames, values=values)
    check(both, size, frames, values=values)


def test_dpcm_errors_do_not_add_up_along_a_row():
    net = Builder(1)
    net.dpcm(4)
    ramp = np.rint(120 + 100 * np.sin(np.arange(2000) / 30)).astype(np.uint8)[None, :, None]
    (decoded,) = model.run(net.network(), [ramp])
    assert np.abs(decoded[:, 3:] - ramp[:, 3:].astype(int)).max() <= 2


def skipping(bits):
    net = Builder(4)
    net.conv(4, POINT)
    skip = net.dpcm(bits) if bits else net.last
    net.conv(None, Axis(kernel=9, before=4, after=4), POINT, source="x")
    net.add(skip)
    return net.network()


def test_a_compressed_skip_queues_codes_and_not_values():
    def queued_bits(bits):
        plan = planner_for(skipping(bits), Size(512, 64)).smallest(512 * 64 * 9)
        return sum(stage.output.bits * stage.outlet_depth for stage in plan.stages)

    assert queued_bits(4) == pytest.approx(queued_bits(0) / 2, rel=0.05)


def test_a_core_with_a_compressed_skip_keeps_its_rate_and_survives_stalls():
    network, size = skipping(4), Size(3, 10)
    plan = planner_for(network, size).smallest(9 * size.pixels)
    core, engine = in_amaranth(network, plan)
    frames = random_frames(network, size, 3)
    assert run_checked(core, engine, frames).cycles_per_frame == plan.cycles
    run_checked(core, engine, frames[:2], traffic=STALLS)


@pytest.mark.parametrize(("classes", "pixels"), [(3, 1), (5, 2), (8, 1)])
def test_the_argmax_gives_the_first_of_the_greatest(classes, pixels):
    net = Builder(classes, low=-2, high=2)
    net._add(ArgMax, ["x"], 1, 0, 255)
    check(net.network(), Size(4, 3), values=classes * pixels)


@pytest.mark.parametrize("limits", [{}, {"dsp": 0}], ids=["default", "shift-sum"])
def test_a_shift_sum_core_has_no_multiplication_for_a_tool_to_put_in_a_dsp(limits):
    net = Builder()
    net.conv(3, POINT)
    net._add(Multiply, [net.recurrence(), "x"], 3, 0, 255, shift=np.full(3, 7))
    plan = plan_core(net.network(), ZCU, Mode(size=Size(16, 4), fps=1e5, limits=limits))
    assert (" * " in to_verilog(AxiFlareNet(plan), "flarenet")) == (not limits)
