from dataclasses import replace

import numpy as np
import pytest

from boards.catalogue import find_board
from rtl.layers.timeline import latest_start, most_waiting, served
from rtl.mode import Mode, plan_core
from rtl.planner import buffers
from rtl.report import report_of
from tests.networks import ZCU, planner_for, small_unet
from weights.errors import UserError
from weights.geometry import Size
from weights.load import load_network
from weights.wrapping import Wrapping

SIMPLE = load_network("flarenet-simple")
FULL_HD, THESIS = Size(1920, 1080), Size(256, 256)


def test_schedules_queue_up_as_worked_by_hand():
    assert served(np.array([0.0, 0, 10, 10]), 2).tolist() == [2, 4, 12, 14]
    assert latest_start(np.array([5.0, 6, 20]), np.array([1.0, 4, 2])).tolist() == [1, 2, 18]
    assert most_waiting(np.array([0.0, 1, 2, 9]), np.array([5.0, 6, 7, 10])) == 3


def test_the_default_mode_keeps_up_with_a_1080p60_raster_line_by_line():
    plan = plan_core(SIMPLE, ZCU, Mode(wrapping=Wrapping(scale=1)))
    report = report_of(plan, ZCU, top="flarenet", clock_mhz=300)
    assert plan.size == FULL_HD
    assert plan.cycles / 1088 <= 300e6 / (60 * 1125)
    assert report["macs_per_frame"] == 3404.75 * 1920 * 1088
    assert plan.cost.dsp <= 800
    assert report["multipliers_busy"] >= 0.9


@pytest.mark.parametrize("fps", [150, 190, 380, 700, 1700, 4200])
def test_multipliers_are_kept_busy_at_any_rate(fps):
    report = report_of(
        plan_core(SIMPLE, ZCU, Mode(size=THESIS, fps=fps)), ZCU, top="x", clock_mhz=300
    )
    assert report["fps"] >= fps
    assert report["multipliers_busy"] >= 0.8


def test_a_size_alone_gives_the_fastest_design_within_70_percent():
    plan = plan_core(SIMPLE, ZCU, Mode(size=THESIS))
    assert plan.cycles <= 140_000
    assert all(n <= 0.7 * getattr(ZCU.resources, kind) for kind, n in vars(plan.cost).items())


@pytest.mark.parametrize(
    "limits", [{"dsp": 55, "lut": 29_972}, {"dsp": 0}, {"uram": 0}, {"bram18": 20}], ids=str
)
def test_limits_are_kept(limits):
    plan = plan_core(SIMPLE, ZCU, Mode(size=THESIS, fps=176, limits=limits))
    assert all(getattr(plan.cost, kind) <= limit for kind, limit in limits.items())


def test_scarce_memory_makes_it_recompute_the_long_skip():
    roomy = plan_core(SIMPLE, find_board("zcu102"), Mode(size=THESIS, fps=2000))
    tight = plan_core(SIMPLE, find_board("zcu102"), Mode(limits={"bram18": 600}))
    assert not roomy.recomputed
    assert "conv1" in tight.recomputed.values()


def test_a_rate_that_cannot_fit_names_what_ran_out_and_a_rate_that_does():
    mode = Mode(size=THESIS, fps=3000)
    with pytest.raises(UserError, match=r"LUTs where .* --fps [\d.]+$") as raised:
        plan_core(SIMPLE, find_board("zedboard"), replace(mode, fps=1500))
    advised = float(str(raised.value).split()[-1])
    assert advised > 200
    assert (
        plan_core(SIMPLE, find_board("zedboard"), replace(mode, fps=advised)).cycles
        <= 150e6 / advised
    )


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        (Mode(size=Size(64, 64), fps=100_000), "--pixels-per-clock"),
        (Mode(size=Size(63, 64), pixels_per_clock=2), "cannot be cut into beats of 2"),
        (Mode(size=Size(9000, 64)), "too large"),
        (Mode(size=Size(64, 64), limits={"lut": 100}), "at any rate.*LUTs"),
    ],
)
def test_what_cannot_be_built_is_refused_with_the_cause(mode, message):
    with pytest.raises(UserError, match=message):
        plan_core(small_unet(), ZCU, mode)


@pytest.mark.parametrize("model", ["flarenet-simple", "flarenet"])
def test_buffers_worked_out_on_fewer_rows_are_those_of_the_whole_frame(model, monkeypatch):
    size = Size(128, 500)
    plan = planner_for(load_network(model), size).smallest(5 * size.pixels)
    assert buffers.shortened(plan).size.height < size.height
    monkeypatch.setattr(buffers, "shortened", lambda plan: plan)
    whole = buffers.with_buffers(plan)
    for short, full in zip(plan.stages, whole.stages, strict=True):
        assert vars(short.depths) == pytest.approx(vars(full.depths), abs=1), short.name
        for a, b in zip(plan.routes[short.name], whole.routes[short.name], strict=True):
            assert a.backlog == pytest.approx(b.backlog, abs=1)
