"""From a gradient to its votes in a histogram, with no root and no arctangent."""

from itertools import pairwise

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Value

from boards.device import Resources
from rtl.layers.detection.base import greater, lesser
from rtl.parts.beat import split
from rtl.parts.logic import delay, register
from rtl.parts.memory import Rom
from rtl.target import Target
from weights.detection.nodes import BINS, Cells

PIXEL_BITS, VOTE_BITS = 8, 9
MAGNITUDE_LATENCY = 3


def votes_latency(target: Target) -> int:
    return 4 + Rom.latency(target)


def votes_cost(node: Cells, target: Target) -> Resources:
    entries, borders = node.rises.shape
    logic = target.logic(110 + 8 * borders + 12 * BINS * node.interpolates, ff=200)
    return logic + Rom.cost(target, PIXEL_BITS * borders, entries)


def votes(m: Module, node: Cells, target: Target, gx: Value, gy: Value) -> list[Value]:
    """The magnitude, and then each bin's share of it, `votes_latency` cycles later.

    A ROM gives `|gx| * tan(border)` for each border between sectors, to compare with `|gy|`.
    """
    across, down = (register(m, abs(g), "length", PIXEL_BITS) for g in (gx, gy))
    words = [int.from_bytes(bytes(limits), "little") for limits in node.rises.tolist()]
    m.submodules.limits = limits = Rom(target, width=PIXEL_BITS * node.rises.shape[1], words=words)
    m.d.comb += limits.address.eq(across)

    wait = Rom.latency(target)
    rise = delay(m, down, wait, "rise")
    past = [register(m, rise > limit, "past") for limit in split(limits.data, Shape(PIXEL_BITS))]
    sectors = [start & ~end for start, end in pairwise([Const(1), *past, Const(0)])]
    leans = delay(m, gx[-1] ^ gy[-1], wait + 2, "leans")
    directions = [side & sector for side in (~leans, leans) for sector in sectors]

    def takes(halves: int, bin_: int) -> Value:
        table = node.halves[..., bin_].ravel()
        chosen = Cat(each for each, n in zip(directions, table, strict=True) if n == halves)
        return register(m, chosen.any(), f"takes_{halves}") if len(chosen) else chosen.any()

    magnitude = _magnitude(m, node, gx, gy, across, down)
    magnitude = delay(m, magnitude, wait + 2 - MAGNITUDE_LATENCY, "magnitude")
    shares = [Mux(takes(2, n), magnitude, Mux(takes(1, n), magnitude[1:], 0)) for n in range(BINS)]
    return [register(m, vote, "vote") for vote in (magnitude, *shares)]


def _magnitude(m: Module, node: Cells, gx: Value, gy: Value, across: Value, down: Value) -> Value:
    """`MAGNITUDE_LATENCY` cycles after `across` and `down`, which are a cycle after the rest."""
    if node.magnitude == "euclidean":
        long, short = (register(m, pick(across, down), "side") for pick in (greater, lesser))
        slanted = register(m, long - long[3:] + short[1:], "slanted", VOTE_BITS)
        return register(m, greater(register(m, long, "long"), slanted), "magnitude")
    rough = across + down if node.magnitude == "sum" else abs(register(m, gx - gy, "difference"))
    return delay(m, rough[:VOTE_BITS], MAGNITUDE_LATENCY, "magnitude")
