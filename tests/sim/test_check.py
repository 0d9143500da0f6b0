"""Faults injected into the hardware are found and named."""

import re
from dataclasses import replace

import numpy as np
import pytest

from rtl.top import AxiFlareNet
from rtl.verilog import to_verilog
from sim.check import HardwareError, run_checked
from sim.verilator import VerilatorEngine
from tests.networks import (
    core_of,
    in_amaranth,
    in_verilator,
    planner_for,
    random_frames,
    small_unet,
    with_stage,
)
from weights import model
from weights.geometry import Size

NETWORK, SIZE = small_unet(), Size(8, 16)
FRAMES = random_frames(NETWORK, SIZE, 2)
ENGINES = pytest.mark.parametrize("simulated", [in_amaranth, in_verilator])


def plan():
    return planner_for(NETWORK, SIZE).smallest(400)


@ENGINES
def test_a_wrong_weight_is_traced_to_its_layer_and_pixel(simulated, tmp_path):
    sound = NETWORK.by_name["conv6"]
    weights = sound.weights.copy()
    weights[0, 0, 1, 2] //= -2
    faulty = replace(sound, weights=weights)
    broken = replace(
        NETWORK, nodes=tuple(faulty if node is sound else node for node in NETWORK.nodes)
    )
    right, wrong = (model.trace(network, FRAMES[0])["conv6"] for network in (NETWORK, broken))
    place = row, column, channel = tuple(np.argwhere(right != wrong)[0])

    with pytest.raises(HardwareError) as raised:
        run_checked(
            *simulated(NETWORK, with_stage(plan(), "conv6", node=faulty)),
            FRAMES,
            fault_vcd=tmp_path / "fault.vcd",
        )
    assert (
        f"layer conv6 at frame 0, row {row}, column {column}, channel {channel}: "
        f"the hardware gave {wrong[place]} and the integer model {right[place]}."
    ) in str(raised.value)

    save = (tmp_path / "fault.gtkw").read_text()
    assert "-conv6\n" in save
    assert "core.conv6.o_payload" in save
    marker = re.search(r"^\*\S+ (\d+)", save, re.M)[1]
    assert f"\n#{marker}\n" in (tmp_path / "fault.vcd").read_text()


@pytest.mark.parametrize(
    "simulated", [in_amaranth, pytest.param(in_verilator, marks=pytest.mark.slow)]
)
def test_a_skip_that_is_too_shallow_is_named_as_the_blocked_stream(simulated):
    sound = plan()
    decoder, skip = sound.routes["add9"]
    shallow = replace(sound, routes={**sound.routes, "add9": (decoder, replace(skip, backlog=2))})
    with pytest.raises(HardwareError, match="conv1 -> add9 is blocked, while add9 waits for conv8"):
        run_checked(*simulated(NETWORK, shallow), FRAMES)


def test_a_wrong_line_end_at_the_port_is_found():
    core = core_of(NETWORK, plan())
    verilog = to_verilog(AxiFlareNet(plan()), core.top)
    stuck, edits = re.subn(
        r"assign m_axis_video_tlast = .*;", "assign m_axis_video_tlast = 1'h0;", verilog
    )
    assert edits == 1
    with pytest.raises(HardwareError, match="tlast from video_out at frame 0, row 0, column 7"):
        run_checked(core, VerilatorEngine(core, stuck), FRAMES)
