"""The score of each window, from those of its rows."""

from dataclasses import dataclass

from amaranth.hdl import Module, Mux

from boards.device import Resources
from rtl.layers.base import Layer
from rtl.layers.detection.base import Unfolded
from rtl.layers.frame import beyond
from rtl.layers.timeline import Times
from rtl.parts.beat import split
from rtl.parts.logic import Counter, count, delay_valid, register
from rtl.parts.memory import DelayLine
from weights.detection import nodes


@dataclass(frozen=True, kw_only=True, eq=False)
class WindowSumStage(Unfolded[nodes.WindowSum]):
    @property
    def latency(self) -> int:
        return 2

    @property
    def wait(self) -> int:
        """The beats from one term of a window to its next: a row later, and a channel further."""
        return self.node.spacing * self.size.width * self.node.terms + 1

    def completing(self, frames: Times) -> Times:
        return frames[:, self.node.reach :]

    @property
    def inner_cost(self) -> Resources:
        bits = self.output.bits
        sums = DelayLine.cost(self.target, bits, self.wait)
        return sums + self.target.logic(2 * bits + 25, ff=2 * bits + 25)

    def layer(self) -> "WindowSum":
        return WindowSum(self)


class WindowSum(Layer[WindowSumStage]):
    """Adds each value to the sum of its window, which comes round again for the window's next row.

    It takes a value a cycle, and stores a sum for each window that is under way.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        term = Counter("term", stage.node.terms)
        ends = count(m, accepted, term)
        top = stage.size._replace(height=stage.node.reach)
        _, is_whole = beyond(m, ends, frame=stage.size, kept=top)

        (value,) = split(register(m, self.i.payload, "arrived"), stage.inputs[0].shape)
        m.submodules.sums = sums = DelayLine(
            stage.target, width=stage.output.bits, depth=stage.wait
        )
        m.d.comb += [
            sums.shift.eq(delay_valid(m, accepted, 1)),
            sums.i.eq(Mux(register(m, term.value == 0, "starts"), 0, sums.o) + value),
            outlet.reserve.eq(ends & is_whole),
            outlet.i.valid.eq(delay_valid(m, outlet.reserve, stage.latency)),
            outlet.i.payload.eq(register(m, sums.i, "score")),
        ]
        return m
