"""Cores with a shrunk frame, the previous frame's estimate, deeper pixels and a camera's pace."""

import numpy as np
import pytest

from rtl.mode import Mode, plan_core
from rtl.planner.pacing import Shell
from sim.check import run_checked
from sim.recording import Traffic
from tests.networks import ZCU, Builder, in_amaranth, in_verilator, planner_for, small_unet
from weights.geometry import Size
from weights.wrapping import Wrapping, wrapped

STALLS = Traffic(input_stall=0.4, output_stall=0.6, seed=1)


def residual():
    net = Builder()
    net.conv(3, low=-128, high=127)
    net.add("x")
    return net.network()


def planned(network, size, cycles, pixels_per_clock=1, lines=None, video_clock_mhz=None, **how):
    wrapping = Wrapping(**how).settled(network, size)
    shell = Shell(wrapping=wrapping, raster_lines=lines, video_clock_mhz=video_clock_mhz)
    whole = wrapped(network, wrapping, size)
    return planner_for(whole, size, pixels_per_clock=pixels_per_clock, shell=shell).smallest(cycles)


def video(plan, count):
    """Noise, with some of it white."""
    shape = count, plan.size.height, plan.size.width, plan.port.channels
    noise = np.random.default_rng(0).integers(0, 1.1 * plan.port.high, shape)
    return list(noise.clip(0, plan.port.high))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 2},
        {"scale": 3, "previous": True},
        {"previous": True, "video_clock_mhz": 100},
        {"bits": 10},
        {"bits": 12, "linear": True, "scale": 2, "pixels_per_clock": 2},
        {"bits": 10, "blend": False, "pixels_per_clock": 4},
    ],
    ids=str,
)
def test_every_wrapping_is_bit_exact_and_keeps_the_planned_rate(options):
    network, size = residual(), Size(8, 5)
    plan = planned(network, size, 160, **options)
    core, engine = in_amaranth(network, plan)
    frames = video(plan, 3 + plan.frames_inside)
    assert run_checked(core, engine, frames).cycles_per_frame == pytest.approx(
        plan.cycles, rel=0.02
    )
    run_checked(core, engine, frames[:3], traffic=STALLS)


@pytest.mark.parametrize(
    ("options", "haste"),
    [
        ({"scale": 4}, 4),
        pytest.param(
            {"scale": 5, "previous": True, "pixels_per_clock": 2}, None, marks=pytest.mark.slow
        ),
    ],
    ids=str,
)
def test_a_tall_frame_from_a_camera_is_never_held_up(options, haste):
    network, size = small_unet(), Size(120, 388)
    pixels = options.get("pixels_per_clock", 1)
    plan = planned(network, size, 130 * 420 // pixels, lines=392, **options)
    if haste:
        whole = wrapped(network, plan.shell.wrapping, size)
        planner = planner_for(whole, size, shell=plan.shell)
        plan = planner._time(planner._haggle(planner._framed, {}, plan.cycles, haste))
    core, engine = in_verilator(network, plan)
    frames = video(plan, 4)
    assert run_checked(core, engine, frames).cycles_per_frame == pytest.approx(
        plan.cycles, rel=0.02
    )

    line = 1.01 * plan.cycles / 392
    camera = Traffic(pace=1, raster=(line, line * 392), start=10)
    assert run_checked(core, engine, frames, traffic=camera).longest_wait == 0
    run_checked(core, engine, frames[:2], traffic=STALLS)


def test_a_skip_that_two_layers_wait_for_is_stored_once():
    network, size = residual(), Size(1920, 64)
    plan = plan_core(network, ZCU, Mode(size=size, fps=60))
    long = [r.source for into in plan.routes.values() for r in into if r.backlog > size.width / 2]
    assert long == ["x"]
