"""The emitted Verilog in Icarus, driven by a client that we did not write: see `scenarios`."""

import pickle
from types import SimpleNamespace

import pytest
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from rtl.planner.pacing import Shell
from rtl.top import AxiFlareNet
from rtl.verilog import to_verilog
from sim.toolchain import icarus
from tests.networks import POINT, SAME, Builder, planner_for
from tests.rtl.axi.video import Format
from weights.geometry import Size
from weights.wrapping import Wrapping, wrapped

SIZE = Size(6, 4)
CORES = {
    "native": {},
    "scaled": {"scale": 2},
    "previous": {"previous": True, "video_clock_mhz": 100},
    "wide": {"bits": 10, "pixels": 2},
}
SOAK = "random_faults"


def build(folder, *, pixels=1, video_clock_mhz=None, **how):
    """Writes the core's Verilog, and what the bench must know of it."""
    net = Builder()
    net.conv(None, SAME, POINT, low=-128, high=127)
    net.add("x")
    wrapping = Wrapping(**how).settled(net.network(), SIZE)
    network = wrapped(net.network(), wrapping, SIZE)
    shell = Shell(wrapping=wrapping, video_clock_mhz=video_clock_mhz)
    planner = planner_for(network, SIZE, pixels_per_clock=pixels, shell=shell)
    plan = planner.smallest(SIZE.pixels * 3 // 2)
    (folder / "flarenet.v").write_text(to_verilog(AxiFlareNet(plan), "flarenet"))
    core = SimpleNamespace(
        network=network,
        format=Format(*SIZE, wrapping.bits, pixels),
        scale=wrapping.scale,
        previous=wrapping.previous,
        queued=plan.input_depth + 1 + (17 if video_clock_mhz else 0),  # beats, before the framer
    )
    (folder / "core.pickle").write_bytes(pickle.dumps(core))


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    def run(core, scenarios, *, frames=40, resets=2):
        """Run the scenarios that the regular expression finds."""
        build(tmp_path, **CORES[core])
        monkeypatch.setenv("PATH", icarus().search_path)
        monkeypatch.setenv("PYTHONWARNINGS", "ignore::DeprecationWarning")  # cocotbext-axi's
        runner = get_runner("icarus")
        runner.build(
            sources=[tmp_path / "flarenet.v"],
            hdl_toplevel="flarenet",
            build_dir=tmp_path,
            timescale=("1ps", "1ps"),
        )
        settings = {"CORE": tmp_path / "core.pickle", "FRAMES": frames, "RESETS": resets}
        results = runner.test(
            "tests.rtl.axi.scenarios",
            "flarenet",
            test_filter=scenarios,
            seed=0,
            extra_env={name: str(value) for name, value in settings.items()}
            # Or else every library that the bench imports is compiled again, for its assertions.
            | {"COCOTB_REWRITE_ASSERTION_FILES": "bench.py scenarios.py"},
        )
        ran, failed = get_results(results)
        assert ran
        assert not failed

    return run


def test_a_core_on_one_clock_behaves_in_every_scenario(simulate):
    simulate("native", r"\.(?!any_video_clock)\w+$")


def test_a_previous_frame_core_survives_faults_and_resets_on_any_video_clock(simulate):
    simulate("previous", f"straight_out|each_fault|any_video_clock|describe|mid_frame|{SOAK}")


def test_two_pixels_of_ten_bits_are_packed_as_ug934_says(simulate):
    simulate("wide", "straight_out|each_fault|describe")


def test_a_scaled_core_survives_faults_and_resets(simulate):
    simulate("scaled", f"straight_out|a_reset|describe|{SOAK}")


@pytest.mark.slow
def test_many_resets_never_upset_the_crossing(simulate):
    simulate("previous", "any_video_clock", resets=25)


@pytest.mark.slow
@pytest.mark.parametrize("core", ["scaled", "previous"])
def test_a_thousand_frames_with_random_faults_bring_no_hang_and_no_wrong_frame(
    simulate, tmp_path, core
):
    simulate(core, SOAK, frames=1000)
    print((tmp_path / "soak.json").read_text())
