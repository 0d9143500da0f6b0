"""The vertical half of a FIR-IIR block: a recurrence down each column."""

from dataclasses import dataclass
from typing import Self

from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value

from boards.device import Resources
from rtl.layers.base import in_dsps_and_luts
from rtl.layers.by_channel import ByChannel, ByChannelStage
from rtl.layers.elementwise import Totals
from rtl.parts.adders import Term
from rtl.parts.beat import split
from rtl.parts.logic import Counter, count, delay, delay_valid, register, shape_of
from rtl.parts.memory import ram, storage
from rtl.parts.requantiser import Requantiser
from weights import network
from weights.network import MEAN_FRACTION_BITS, RATE_BITS


@dataclass(frozen=True, kw_only=True, eq=False)
class RecurrenceStage(ByChannelStage[network.Recurrence]):
    def variants(self) -> list[Self]:
        return in_dsps_and_luts(self)

    @property
    def matrix(self) -> list[list[network.Integers]]:
        """From a value and its mean, to the total and the next row's mean."""
        node = self.node
        return [[node.direct, node.rate], [node.gain, (1 << RATE_BITS) - node.rate]]

    @property
    def operand_range(self) -> tuple[int, int]:
        low, high = min(self.sources[0].low, 0), max(self.sources[0].high, 0)
        return low << MEAN_FRACTION_BITS, high << MEAN_FRACTION_BITS

    @property
    def mean(self) -> Shape:
        return shape_of(*self.operand_range)

    @property
    def total_range(self) -> tuple[int, int]:
        bound = max(map(abs, self.operand_range)) << RATE_BITS + 1
        return -bound, bound

    @property
    def row_beats(self) -> int:
        return self.output.beats(self.size.width)

    @property
    def loop_latency(self) -> int:
        """The most cycles from reading a mean to being able to read the one below it."""
        return 11 + 2 * self.target.extra_registers

    @property
    def interval(self) -> int:
        """Between beats: more than a cycle only if a row is shorter than the loop."""
        return -(-self.loop_latency // self.row_beats)

    @property
    def cycles(self) -> int:
        return super().cycles * self.interval

    @property
    def pace(self) -> float:
        return self.cycles / self.size.pixels

    @property
    def latency(self) -> int:
        return self.loop_latency + Requantiser.LATENCY

    @property
    def inner_cost(self) -> Resources:
        bits = self.mean.width * self.values
        row = storage(self.target, bits, self.row_beats).cost
        return self.array_cost + row + self.target.logic(2 * bits + 50, ff=3 * bits + 40)

    def layer(self) -> "Recurrence":
        return Recurrence(self)


class Recurrence(ByChannel[RecurrenceStage]):
    """Adds to each value a share of the running mean of those above it::

        i ──────▶ MAC array ──▶ requantiser ──▶ o
                   ▲     │
                [a row of means]

    A pixel leaves as soon as it has come, yet depends on the whole column above it. The top row
    reads zeros, so no frame depends on another. It takes a beat a cycle.
    """

    def may_accept(self, m: Module) -> Value | None:
        if self.stage.interval == 1:
            return None
        recent = Signal(self.stage.interval - 1)
        m.d.sync += recent.eq(recent << 1 | self.busy)
        return ~recent.any()

    def totals(
        self, m: Module, operands: list[list[Term]], accepted: Value, group: Value
    ) -> Totals:
        stage = self.stage
        m.submodules.means = means = ram(
            stage.target, stage.mean.width * stage.values, stage.row_beats
        )
        read, write = means.read_port(), means.write_port()
        reading, row = Counter("reading", stage.row_beats), Counter("row", stage.size.height)
        count(m, accepted, reading, row)
        m.d.comb += [read.addr.eq(reading.value), read.en.eq(accepted)]

        is_top = register(m, row.value == 0, "is_top")
        above = split(register(m, Mux(is_top, 0, read.data), "above"), stage.mean)
        values = [delay(m, x.value, 2, "value").shift_left(MEAN_FRACTION_BITS) for x in operands[0]]
        array = self.add_array(
            m,
            (operand for pair in zip(values, above, strict=True) for operand in pair),
            delay_valid(m, accepted, 1),
            register(m, group, "group"),
            stage.total,
        )

        sums, writing = list(array.o.p.sums), Counter("writing", stage.row_beats)
        below = [
            register(m, (mean + (1 << RATE_BITS - 1)).shift_right(RATE_BITS), "below", stage.mean)
            for mean in sums[1::2]
        ]
        m.d.comb += [
            write.en.eq(delay_valid(m, array.o.valid, 1)),
            write.addr.eq(writing.value),
            write.data.eq(Cat(below)),
        ]
        count(m, write.en, writing)
        return Totals(sums[::2], array.o.valid, array.o.p.tag)
