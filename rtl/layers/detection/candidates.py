"""From a scale's scores to a list of the windows that may hold a person."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal

from boards.device import Resources
from rtl.layers.base import Layer, Timeline
from rtl.layers.detection.base import Unfolded
from rtl.layers.timeline import Times
from rtl.parts.beat import Beat
from rtl.parts.logic import Counter, count, delay_valid, register
from weights.detection import nodes
from weights.detection.nodes import HIGHEST, LOWEST, STEP_BITS


@dataclass(frozen=True, kw_only=True, eq=False)
class CandidatesStage(Unfolded[nodes.Candidates]):
    @cached_property
    def output(self) -> Beat:
        return Beat.of(self.node.tensor, self.node.tensor.channels)

    @property
    def cycles(self) -> int:
        return self.size.pixels + self.output_size.pixels

    @property
    def pace(self) -> float:
        return self.cycles / self.size.pixels

    @property
    def latency(self) -> int:
        return 1

    def timeline(self, accepted: Times, interval: float) -> Timeline:
        """The pictures decide, so each record may start with the frame, or finish after it."""
        frames, records = accepted.reshape(-1, self.size.pixels), self.output_size.pixels
        finished = frames[:, -1:] + np.arange(1, records + 1) + self.latency
        return Timeline(np.repeat(frames[:, 0] - 1, records), finished.ravel())

    @property
    def inner_cost(self) -> Resources:
        return self.target.logic(130, ff=120)

    def layer(self) -> "Candidates":
        return Candidates(self)


class Candidates(Layer[CandidatesStage]):
    """Gives a record for each window that reaches the threshold, and counts those with no room.

    It takes a score a cycle. After the frame it fills up the list, which waits in its outlet.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, node, outlet = self.stage, self.stage.node, self.add_outlet(m)
        x, y = (Counter("corner", range(0, n * node.step, node.step)) for n in stage.size)
        place, closing = Counter("place", node.capacity + 1), Signal()
        left_over = Signal(range(min(stage.size.pixels, HIGHEST) + 1))

        score, accepted = self.i.payload[0][0], self.i.valid & self.i.ready
        hit, filled = accepted & (score >= node.threshold), closing & outlet.room
        m.d.comb += [
            self.i.ready.eq(outlet.room & ~closing),
            self.busy.eq(accepted | filled),
            outlet.reserve.eq(hit & ~place.last | filled),
        ]
        count(m, outlet.reserve, place)
        with m.If(count(m, accepted, x, y)):
            m.d.sync += closing.eq(1)
        with m.If(filled & place.last):
            m.d.sync += [closing.eq(0), left_over.eq(0)]
        with m.Elif(hit & place.last & ~left_over.all()):
            m.d.sync += left_over.eq(left_over + 1)

        fields = (
            Mux(closing, Mux(place.last, left_over, 0), x.value >> STEP_BITS),
            Mux(closing, 0, y.value >> STEP_BITS),
            Mux(closing, LOWEST, score),
        )
        m.d.comb += [
            outlet.i.valid.eq(delay_valid(m, outlet.reserve, stage.latency)),
            outlet.i.payload.eq(Cat(register(m, f, "field", stage.output.shape) for f in fields)),
        ]
        return m
