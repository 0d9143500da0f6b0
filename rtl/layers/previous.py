"""A delay of one frame."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Module, Mux, Signal

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer, Timeline
from rtl.layers.timeline import Times
from rtl.parts.logic import Counter, count, delay_valid, register
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class PreviousStage(Beatwise[network.Previous]):
    @property
    def latency(self) -> int:
        return 1

    @property
    def inner_cost(self) -> Resources:
        return self.target.logic(self.output.bits + 25, ff=self.output.bits + 20)

    def timeline(self, accepted: Times, interval: float) -> Timeline:
        frames = accepted.reshape(-1, self.size.pixels)
        zeros = frames[0] - (frames[1, 0] - frames[0, 0] if len(frames) > 1 else frames[0, -1])
        return super().timeline(np.append(zeros, frames[:-1]), interval)

    def needed_by(self, due: Times) -> Times:
        frames = due.reshape(-1, self.size.pixels)
        return super().needed_by(np.append(frames[1:], frames[-1] + frames[-1, 0] - frames[-2, 0]))

    def layer(self) -> "Previous":
        return Previous(self)


class Previous(Layer[PreviousStage]):
    """Gives a frame of zeros after a reset, and from then on its input, a beat a cycle.

    That puts its output a frame behind. It stores nothing: the frame waits in its source's outlet.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        outlet, primed = self.add_outlet(m), Signal()
        with m.If(count(m, self.busy & ~primed, Counter("zeros", self.stage.cycles))):
            m.d.sync += primed.eq(1)
        m.d.comb += [
            self.i.ready.eq(outlet.room & primed),
            self.busy.eq(outlet.room & (self.i.valid | ~primed)),
            outlet.reserve.eq(self.busy),
            outlet.i.valid.eq(delay_valid(m, self.busy, 1)),
            outlet.i.payload.eq(register(m, Mux(primed, self.i.payload, 0), "arrived")),
        ]
        return m
