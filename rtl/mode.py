"""From what a user asks for, a board, a size and a rate, to a plan."""

from dataclasses import dataclass, field, replace

from boards.device import Board
from rtl.planner.pacing import Shell, padded_rows
from rtl.planner.plan import Plan
from rtl.planner.search import Planner
from weights.detection.nodes import gives_pictures
from weights.errors import UserError
from weights.geometry import Size
from weights.network import Network
from weights.reloadable import reloadable
from weights.wrapping import Wrapping, wrapped

LONGEST_SIDE = 8192
# The share of each resource that a design may take when no limit is given.
SHARE_AT_A_RATE, SHARE_FOR_FASTEST = 0.9, 0.7
# Memory is estimated closely and takes little routing, and the planner keeps its own LUT margin.
FULLER_AT_A_RATE = 0.95
HEADROOM = 0.99  # real clocks are not exact, and a camera does not wait
# Lines in a frame of the standard rasters (CTA-861), blanking included.
TOTAL_LINES = {
    Size(640, 480): 525,
    Size(720, 480): 525,
    Size(720, 576): 625,
    Size(1280, 720): 750,
    Size(1920, 1080): 1125,
    Size(3840, 2160): 2250,
    Size(4096, 2160): 2250,
}
STANDARD_RATES = (24, 25, 30, 48, 50, 60, 100, 120)
RESOURCE_NAMES = {
    "dsp": "DSPs",
    "lut": "LUTs",
    "ff": "flip-flops",
    "bram18": "18 Kb block RAMs",
    "uram": "UltraRAMs",
}


@dataclass(frozen=True, kw_only=True)
class Mode:
    """With no `size` or `fps`, the board's video mode; with `size` alone, the fastest design."""

    size: Size | None = None
    fps: float | None = None
    pixels_per_clock: int = 1
    clock_mhz: float | None = None
    limits: dict[str, int] = field(default_factory=dict)  # by the fields of `Resources`
    extra_registers: int = 0
    wrapping: Wrapping = field(default_factory=Wrapping)
    video_clock_mhz: float | None = None
    reloadable: bool = False

    def size_on(self, board: Board) -> Size:
        return self.size or Size(*board.video_mode[:2])


def plan_core(network: Network, board: Board, mode: Mode) -> Plan:
    """The design that `mode` asks for, or a `UserError` that says what is possible instead."""
    size, fps = mode.size_on(board), mode.fps or (None if mode.size else board.video_mode[2])
    if max(size) > LONGEST_SIDE:
        raise UserError(f"{size} is too large for a core; neither side may pass {LONGEST_SIDE}")
    if not gives_pictures(network) and (mode.pixels_per_clock > 1 or mode.reloadable):
        raise UserError(
            "a detector or matcher takes one pixel a clock, and its weights are fixed; "
            "drop --pixels-per-clock and --reloadable"
        )
    if size.width % mode.pixels_per_clock:
        raise UserError(
            f"a line of {size.width} pixels cannot be cut into beats of {mode.pixels_per_clock}; "
            "change --pixels-per-clock or the width"
        )

    share = SHARE_AT_A_RATE if fps else SHARE_FOR_FASTEST
    limits = {kind: min(n, getattr(board.resources, kind)) for kind, n in mode.limits.items()}
    if fps:
        fuller = board.resources * FULLER_AT_A_RATE
        limits = {"lut": fuller.lut, "bram18": fuller.bram18, "uram": fuller.uram} | limits
    wrapping = mode.wrapping.settled(network, size)
    planner = Planner(
        network=wrapped(reloadable(network) if mode.reloadable else network, wrapping, size),
        size=size,
        family=board.family,
        device=board.resources,
        budget=replace(board.resources * share, **limits),
        pixels_per_clock=mode.pixels_per_clock,
        extra_registers=mode.extra_registers,
        shell=Shell(
            wrapping=wrapping,
            raster_lines=TOTAL_LINES[size] if fps and is_standard(size, fps) else None,
            video_clock_mhz=mode.video_clock_mhz,
        ),
    )
    if fps is None:
        return _fastest(planner, board)
    return _smallest(planner, board, fps, 1e6 * (mode.clock_mhz or board.clock_mhz))


def _fastest(planner: Planner, board: Board) -> Plan:
    if plan := planner.fastest():
        return plan
    cause = "its lines cannot be cut into beats of that many pixels"
    if slowest := planner.smallest(planner.slowest_cycles):
        cause = f"even the slowest design needs {_excess(planner, slowest)}"
    raise UserError(
        f"{planner.size} does not fit {board.name} at any rate: {cause}. "
        f"Use {_less_delay(planner)}a narrower frame, a smaller model, higher --max-* limits or a "
        "larger board"
    )


def _smallest(planner: Planner, board: Board, fps: float, clock_hz: float) -> Plan:
    def cycles_at(rate: float) -> int:
        return int(usable_share(planner.network, planner.size, rate) * clock_hz / rate)

    plan = planner.smallest(min(cycles_at(fps), planner.slowest_cycles))
    if plan and not planner.shortfall(plan):
        return plan
    best = _fastest(planner, board)
    if best.cycles <= cycles_at(fps):  # neither search is exhaustive
        return best

    if plan:
        cause = f"it needs {_excess(planner, plan)}"
    elif cycles_at(fps) < planner.port_cycles and planner.pixels_per_clock < 4:
        cause = "the ports cannot carry it without a larger --pixels-per-clock"
    else:
        cause = "no design is that fast at this clock"
    tenths = int(10 * clock_hz / best.cycles)
    while tenths > 1 and best.cycles > cycles_at(tenths / 10):
        tenths -= 1
    raise UserError(
        f"{planner.size} at {fps:g} frames/s does not fit {board.name}: {cause}. "
        f"The best rate that fits is --fps {tenths / 10}"
    )


def is_standard(size: Size, fps: float) -> bool:
    return size in TOTAL_LINES and any(abs(fps - rate) <= rate / 1000 for rate in STANDARD_RATES)


def usable_share(network: Network, size: Size, fps: float) -> float:
    """How much of a frame's time a core may take. A standard raster sets the time for each line."""
    if is_standard(size, fps):
        return HEADROOM * min(1, padded_rows(network, size) / TOTAL_LINES[size])
    return HEADROOM


def _less_delay(planner: Planner) -> str:
    wrapping = planner.shell.wrapping
    stores_rows = wrapping.scale != 1 and not wrapping.previous
    return "--estimate previous, which stores no rows of the frame, or " * stores_rows


def _excess(planner: Planner, plan: Plan) -> str:
    return " and ".join(
        f"about {n:,} {RESOURCE_NAMES[kind]} where {getattr(planner.budget, kind):,} may be used"
        for kind, n in planner.shortfall(plan).items()
    )
