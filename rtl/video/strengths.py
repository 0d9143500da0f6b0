"""Carries each frame's strength from the core's input to the layer that applies it."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.layers.blend import STRENGTH
from rtl.parts.fifo import Fifo
from rtl.target import Target


class Strengths(wiring.Component):
    """Queues `wanted` as each frame is `started`, which it may be only while there is `room`.

    With `previous`, a frame relies on the one before. If there was none, or there has been a
    `fault` since that one started, its strength is zero.
    """

    wanted: In(STRENGTH)
    started: In(1)
    fault: In(1)
    room: Out(1)
    o: Out(stream.Signature(STRENGTH))

    def __init__(self, target: Target, *, frames: int, previous: bool):
        self._target, self._frames, self._previous = target, frames, previous
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fifo = fifo = Fifo(self._target, STRENGTH, depth=self._frames + 3)
        wiring.connect(m, fifo.o, wiring.flipped(self.o))
        trusted = Signal(init=not self._previous)
        if self._previous:
            m.d.sync += trusted.eq((trusted | self.started) & ~self.fault)
        m.d.comb += [
            fifo.i.valid.eq(self.started),
            fifo.i.payload.eq(Mux(trusted, self.wanted, 0)),
            self.room.eq(fifo.i.ready),
        ]
        return m
