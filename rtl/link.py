"""What lies between one layer's output and another's input."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from math import gcd, lcm

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.parts.beat import Beat
from rtl.parts.fifo import Fifo, Outlet
from rtl.parts.repack import repack, repack_cost
from rtl.target import Target


@dataclass(frozen=True, kw_only=True)
class Route:
    """The beats that `source`'s output takes on its way, from the producer's to the consumer's.

    A source with several consumers gives each a FIFO for `backlog` pixels: a skip connection is
    a deep one. A sole consumer needs none, as its source's outlet holds the backlog.
    """

    source: str
    beats: tuple[Beat, ...]
    backlog: int = 0
    bursts: bool = False  # the consumer takes each pixel's beats together, and then waits

    @property
    def burst_depth(self) -> int:
        """A queue for one pixel, if narrower beats on the way could not keep up with a burst."""
        sink = self.beats[-1]
        is_narrowed = any(beat.values < sink.values for beat in self.beats)
        return sink.queue_depth(1) if self.bursts and is_narrowed else 0

    @property
    def depth(self) -> int:
        return self.backlog and self.beats[0].queue_depth(self.backlog)

    def cycles(self, pixels: int) -> int:
        return max(beat.beats(pixels) for beat in self.beats)

    def cost(self, target: Target) -> Resources:
        queues = (self.beats[0].bits, self.depth), (self.beats[-1].bits, self.burst_depth)
        fifos = sum((Outlet.cost(target, *queue) for queue in queues if queue[1]), Resources())
        return sum((repack_cost(target, *hop) for hop in pairwise(self.beats)), fifos)


@lru_cache(maxsize=65536)
def hops(source: Beat, sink: Beat, *, pixels: int, cycles: int) -> tuple[Beat, ...]:
    """Beats from `source` to `sink`, each a part or a multiple of the one before, that can carry
    `pixels` pixels in `cycles`."""
    if sink.channels % sink.lanes:
        between = source.carrying(source.channels)
    else:
        between = source.carrying(gcd(source.values, sink.values))
        if between.beats(pixels) > cycles:
            between = source.carrying(lcm(source.values, sink.values))
    return tuple(beat for beat, _ in groupby([source, between, sink]))


class Link(wiring.Component):
    """A route's FIFO and width converters, in a row."""

    def __init__(self, route: Route, target: Target):
        self._route, self._target = route, target
        super().__init__({"i": In(route.beats[0].signature), "o": Out(route.beats[-1].signature)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        route = self._route
        parts: dict[str, wiring.Component] = {}
        if route.depth:
            parts["fifo"] = Fifo(self._target, route.beats[0].layout, depth=route.depth)
        parts |= {f"to_{sink}": repack(source, sink) for source, sink in pairwise(route.beats)}
        if route.burst_depth:
            parts["burst"] = Fifo(self._target, route.beats[-1].layout, depth=route.burst_depth)

        stream = wiring.flipped(self.i)
        for name, part in parts.items():
            m.submodules[name] = part
            wiring.connect(m, stream, part.i)
            stream = part.o
        wiring.connect(m, stream, wiring.flipped(self.o))
        return m
