from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator

from rtl.planner.later import recomputable
from rtl.top import FlareNet
from sim.check import run_checked
from sim.recording import Job, Traffic
from tests.networks import (
    BILINEAR,
    DOUBLING,
    HALVING,
    POINT,
    SAME,
    Builder,
    in_amaranth,
    in_verilator,
    planner_for,
    random_frames,
    small_unet,
)
from weights.geometry import Axis, Size
from weights.network import Metadata

TRAFFIC = [
    Traffic(input_stall=0.5, output_stall=0.5, seed=1),
    Traffic(output_stall=0.95, seed=2),
    Traffic(input_stall=0.97, seed=3),
]


@pytest.mark.parametrize(
    ("size", "cycles_a_pixel", "pixels_per_clock"),
    [
        (Size(37, 22), 12, 1),
        pytest.param(Size(64, 48), 1, 1, marks=pytest.mark.slow),
        (Size(62, 30), 0.6, 2),
    ],
    ids=str,
)
def test_the_verilog_is_bit_exact_under_stalls_and_keeps_the_planned_rate(
    size, cycles_a_pixel, pixels_per_clock
):
    network = small_unet()
    plan = planner_for(network, size, pixels_per_clock=pixels_per_clock).smallest(
        int(cycles_a_pixel * size.pixels)
    )
    core, engine = in_verilator(network, plan)
    frames = random_frames(network, size, 4)

    result = run_checked(core, engine, frames)
    assert result.cycles_per_frame == pytest.approx(plan.cycles, rel=0.02)
    assert result.latency == pytest.approx(core.report["latency_cycles"], rel=0.3)
    for traffic in TRAFFIC:
        run_checked(core, engine, frames, traffic=traffic)


@pytest.mark.parametrize("size", [Size(1, 1), Size(5, 3)], ids=str)
def test_tiny_frames_are_bit_exact(size):
    network = small_unet()
    plan = planner_for(network, size).smallest(200)
    run_checked(*in_amaranth(network, plan), random_frames(network, size, 3), traffic=TRAFFIC[0])


def test_a_tall_frame_through_unpadded_convolutions_is_bit_exact():
    net, size = Builder(), Size(6, 40)
    net.conv(2, Axis(kernel=3))
    net.conv(3, Axis(kernel=3))
    network = net.network()
    plan = planner_for(network, size).smallest(2 * size.pixels)
    result = run_checked(*in_amaranth(network, plan), random_frames(network, size, 3))
    assert result.frames[0].shape == (36, 2, 3)
    assert result.cycles_per_frame == pytest.approx(plan.cycles, rel=0.02)


def test_a_recomputed_skip_is_bit_exact_and_keeps_the_rate():
    network, size = small_unet(), Size(512, 32)
    planner = planner_for(network, size)
    scarce = replace(planner.budget, bram18=10, uram=0, dsp=10**6, lut=10**6)
    plan = replace(
        planner, device=replace(scarce, uram=1), budget=replace(scarce, bram18=1000)
    ).smallest(6 * size.pixels)
    assert set(plan.recomputed.values()) & {skip for skip, _ in recomputable(network)}

    core, engine = in_verilator(network, plan)
    frames = random_frames(network, size, 3)
    assert run_checked(core, engine, frames).cycles_per_frame == pytest.approx(
        plan.cycles, rel=0.02
    )
    run_checked(core, engine, frames, traffic=TRAFFIC[0])


def random_network(seed):
    """A U-Net whose depth, widths, kernels and ways down and up are all drawn at random."""
    net = Builder(seed=seed)

    def pick(*choices):
        return choices[net.random.integers(len(choices))]

    def level(depth):
        kernel = pick(
            POINT, SAME, Axis(kernel=2, after=1), Axis(kernel=3, dilation=2, before=2, after=2)
        )
        channels = pick(2, 3, 4, 6)
        skip = net.conv(channels, kernel, pick(kernel, SAME))
        if depth:
            pick(net.pool, lambda: net.conv(None, HALVING), lambda: net.conv(4, HALVING))()
            level(depth - 1)
            if pick(True, False):
                net.conv(channels, pick(DOUBLING, BILINEAR), low=-128, high=127)
            else:
                net.conv(channels, POINT)
                net.conv(None, BILINEAR, edge="replicate")
            net.add(skip)

    level(pick(0, 1, 2))
    net.conv(3, POINT, low=-256, high=255)
    pick(net.sigmoid, lambda: net.add("x"))()
    return net.network()


@pytest.mark.parametrize(
    "seed", [2, 3, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 1, *range(4, 60)))]
)
def test_random_networks_are_bit_exact_and_keep_the_planned_rate(seed):
    random, network = np.random.default_rng(seed), random_network(seed)
    pixels = int(random.choice([1, 1, 2]))
    size = Size(pixels * int(random.integers(1, 16 // pixels)), int(random.integers(1, 10)))
    cycles = int((size.width + 3) * (size.height + 3) * random.choice([1, 2.5, 7]) / pixels)
    plan = planner_for(network, size, pixels_per_clock=pixels).smallest(cycles)
    core, engine = in_amaranth(network, plan)

    frames = random_frames(network, size, 4)
    assert run_checked(core, engine, frames).cycles_per_frame <= 1.02 * plan.cycles
    run_checked(core, engine, frames[:2], traffic=replace(TRAFFIC[0], seed=seed))


def swap_red_and_blue(channel_order):
    """A network that moves its first channel to its last, and clears the others."""
    net = Builder()
    net.conv(3, POINT)
    weights = np.zeros((1, 1, 3, 3), int)
    weights[0, 0, 0, 2] = 1
    net.nodes["conv1"] = replace(
        net.nodes["conv1"], weights=weights, bias=np.zeros(3, int), shift=np.zeros(3, int)
    )
    return replace(net.network(), metadata=Metadata(channel_order=channel_order))


@pytest.mark.parametrize(
    ("channel_order", "expected"), [("rgb", [0x00, 0x33, 0x00]), ("bgr", [0x00, 0x00, 0x22])]
)
def test_ports_pack_green_blue_red_whatever_order_the_model_has(channel_order, expected):
    network = swap_red_and_blue(channel_order)
    _, engine = in_amaranth(network, planner_for(network, Size(1, 1)).smallest(10))
    green, blue, red, user_and_last = 0x11, 0x22, 0x33, 3
    job = Job(inputs=[np.array([[green, blue, red, user_and_last]], np.uint8)], expected_beats=1)
    assert engine(job).output.beats.tolist() == [[*expected, user_and_last]]


def test_the_core_is_a_component_for_other_amaranth_designs():
    network = swap_red_and_blue("rgb")
    core = FlareNet(planner_for(network, Size(1, 1)).smallest(10))

    async def bench(ctx):
        ctx.set(core.i.payload, {"data": 0x332211, "user": 1, "last": 1})
        ctx.set(core.i.valid, 1)
        await ctx.tick().repeat(60)
        assert (ctx.get(core.o.valid), ctx.get(core.o.payload.data)) == (1, 0x003300)

    simulator = Simulator(core)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
