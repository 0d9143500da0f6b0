"""Cores to simulate: planned to suit a picture, and kept so that the next run starts at once."""

import hashlib
import pickle
import shutil
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

import rtl
import weights
from boards.device import Board
from rtl.mode import Mode
from rtl.project import REPORT_FILE, build
from sim.toolchain import cache_folder
from weights.detection.nodes import Suppress
from weights.geometry import Size
from weights.network import Network
from weights.wrapping import wrapped

CACHED_BUILDS = 64
MOST_MULTIPLIERS = 1500  # a faster design would only take longer to compile


def suited(network: Network, board: Board, mode: Mode, size: Size) -> tuple[Board, Mode]:
    """`mode` for pictures of `size`. Given no size or rate, it keeps the board's pixel rate."""
    if mode.size or mode.fps:
        return board, replace(mode, size=size)
    width, height, fps = board.video_mode
    sized = wrapped(network, mode.wrapping.settled(network, size), size)
    pixels = max(each.pixels for each in sized.sizes(size).values())
    # A picture should not be refused for being wider than the board's buffers could be.
    roomy = replace(board, resources=board.resources * 16)
    clock_hz = 1e6 * (mode.clock_mhz or board.clock_mhz)
    affordable = MOST_MULTIPLIERS * clock_hz / max(sized.macs(size), 1)
    if isinstance(last := sized.nodes[-1], Suppress):  # its time does not shrink with the frame
        affordable = min(affordable, clock_hz / 2 / last.macs(sized.sizes(size)[last.inputs[0]]))
    return roomy, replace(mode, size=size, fps=min(fps * width * height / pixels, affordable))


def cached_build(
    network: Network, board: Board, mode: Mode, announce: Callable[[str], None]
) -> Path:
    """The folder that `rtl.build` would write."""
    key = hashlib.sha256(
        repr((board, mode, version("amaranth"))).encode() + pickle.dumps(replace(network))
    )
    for package in (rtl, weights):
        for source in sorted(Path(*package.__path__).rglob("*.py")):
            key.update(source.read_bytes())

    cache = cache_folder() / "builds"
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / key.hexdigest()[:32]
    with FileLock(f"{folder}.lock"):
        if not (folder / REPORT_FILE).exists():
            build(network, board, mode, folder, announce=announce)
    folder.touch()
    for stale in sorted(cache.glob("*/"), key=lambda path: path.stat().st_mtime)[:-CACHED_BUILDS]:
        shutil.rmtree(stale, ignore_errors=True)
    return folder
