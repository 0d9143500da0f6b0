"""The leaky ReLU and the PReLU."""

from dataclasses import dataclass

from amaranth.hdl import Module, Mux, Value

from boards.device import Resources
from rtl.layers.by_channel import ByChannel, ByChannelStage
from rtl.layers.elementwise import Totals
from rtl.parts.adders import Term
from rtl.parts.logic import register
from rtl.parts.requantiser import Requantiser
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class LeakStage(ByChannelStage[network.Leak]):
    @property
    def matrix(self) -> list[list[network.Integers]]:
        """A value's positive part times one, and its negative part times a slope."""
        return [[1 << self.node.shift], [self.node.slopes]]

    @property
    def operand_range(self) -> tuple[int, int]:
        return min(self.sources[0].low, 0), max(self.sources[0].high, 0)

    @property
    def total_range(self) -> tuple[int, int]:
        low, high = self.operand_range
        if room := self.node.room:
            bound = max(-low, high) * room.weight
            return -bound, bound
        ends = [0, high << int(self.node.shift.max()), *(low * self.node.slopes)]
        return int(min(ends)), int(max(ends))

    @property
    def latency(self) -> int:
        return 8 + bool(self.node.room) + self.target.extra_registers + Requantiser.LATENCY

    @property
    def inner_cost(self) -> Resources:
        bits = 2 * self.inputs[0].bits
        return self.array_cost + self.target.logic(bits, ff=bits)

    def layer(self) -> "Leak":
        return Leak(self)


class Leak(ByChannel[LeakStage]):
    """Multiplies each negative value by its channel's slope, with no DSP.

    A lane that only ever meets one slope is a few adders. It takes a beat a cycle.
    """

    def totals(
        self, m: Module, operands: list[list[Term]], accepted: Value, group: Value
    ) -> Totals:
        parts = [
            register(m, Mux((x.value < 0) == sign, x.value, 0), "part")
            for x in operands[0]
            for sign in (0, 1)
        ]
        array = self.add_array(m, parts, accepted, group, self.stage.total)
        return Totals(list(array.o.p.sums), array.o.valid, array.o.p.tag)
