"""The product of two pictures, as in a gate or a mask."""

from dataclasses import dataclass
from functools import cached_property

from amaranth.hdl import Module, Value

from boards.device import Resources
from rtl.layers.elementwise import Elementwise, ElementwiseStage, Totals
from rtl.parts.adders import Term
from rtl.parts.beat import Beat
from rtl.parts.logic import delay, delay_valid
from rtl.parts.requantiser import Requantiser
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class MultiplyStage(ElementwiseStage[network.Multiply]):
    @cached_property
    def inputs(self) -> tuple[Beat, ...]:
        picture, factor = self.sources
        factors = self.values if factor.channels > 1 else self.output.pixels
        return Beat.of(picture, self.values), Beat.of(factor, factors)

    @property
    def total_range(self) -> tuple[int, int]:
        a, b = self.sources
        ends = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
        return min(ends), max(ends)

    @property
    def registers(self) -> int:
        """On each side of a multiplier."""
        return 1 + self.target.extra_registers

    @property
    def latency(self) -> int:
        return 2 * self.registers + 1 + Requantiser.LATENCY

    @property
    def inner_cost(self) -> Resources:
        registers = 2 * self.registers * self.total.width * self.values
        return self.requantiser_cost + Resources(dsp=self.values, ff=registers)

    def layer(self) -> "Multiply":
        return Multiply(self)


class Multiply(Elementwise[MultiplyStage]):
    """Multiplies its inputs value by value, in a DSP each, then rescales and saturates.

    A second input of one channel multiplies every channel of its pixel. It takes a beat a cycle
    and stores nothing.
    """

    def totals(
        self, m: Module, operands: list[list[Term]], accepted: Value, group: Value
    ) -> Totals:
        wait = self.stage.registers
        values, factors = ([delay(m, x.value, wait, "operand") for x in each] for each in operands)
        products = [
            delay(m, value * factors[lane * len(factors) // len(values)], wait, "product")
            for lane, value in enumerate(values)
        ]
        return Totals(
            products, delay_valid(m, accepted, 2 * wait), delay(m, group, 2 * wait, "group")
        )
