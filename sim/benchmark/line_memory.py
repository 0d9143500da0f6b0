"""What `flarenet-lite` is set against, and one core that does two tasks."""

from pathlib import Path

import numpy as np

from boards.catalogue import find_board
from rtl.mode import Mode, usable_share
from rtl.planner.search import Planner
from rtl.project import build
from sim.benchmark.points import Measured
from sim.check import run_checked
from sim.core import Core
from sim.loading import Reload
from sim.verilator import VerilatorEngine
from weights.accuracy import psnr
from weights.geometry import Size
from weights.images import read_image, resize
from weights.load import SAMPLE, load_network
from weights.network import Network
from weights.training.rcc import degraded
from weights.wrapping import Wrapping

RCC_MODEL = "lite-rcc.flarenet"


def stored_skip(network: Network) -> Measured:
    """The plan for 1080p30, with no skip computed again, no blend and no UltraRAM."""
    board, size, fps = find_board("zcu102"), Size(1920, 1080), 30
    planner = Planner(
        network=network,
        size=size,
        family=board.family,
        device=board.resources,
        budget=board.resources,
        recomputes=False,
    )
    plan = planner.smallest(int(usable_share(network, size, fps) * board.clock_mhz * 1e6 / fps))
    assert plan
    return {"bram18": plan.cost.bram18}


def two_tasks(restorer: Path, folder: Path) -> Measured:
    """`flarenet-lite` filters the sample, is reloaded, and restores that result from RCC."""
    size, other = Size(256, 256), load_network(restorer)
    mode = Mode(size=size, fps=500, wrapping=Wrapping(scale=1), reloadable=True)
    report = build(load_network("flarenet-lite"), find_board("zcu"), mode, folder)
    core = Core.from_build(folder)
    engine = VerilatorEngine(core, (folder / f"{core.top}.v").read_text())

    flared = resize(read_image(SAMPLE), size)
    (clean,) = run_checked(core, engine, [flared]).frames
    rcc = degraded(np.random.default_rng(0), clean)
    result = run_checked(core, engine, [flared, flared, rcc, rcc], reload=Reload(other, after=2))
    cycles = result.recording.output.cycles.reshape(4, -1)
    return {
        "words": report["reloadable"]["words"],
        "pause_cycles": int(cycles[2, 0] - cycles[1, -1]),
        "rcc_psnr": psnr(rcc, clean),
        "restored_psnr": psnr(result.frames[2], clean),
    }
