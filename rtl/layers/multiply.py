"""The product of two pictures, as in a gate or a mask."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from amaranth.hdl import Cat, Const, Module, Value

from boards.device import Resources
from rtl.layers.base import in_dsps_and_luts
from rtl.layers.elementwise import Elementwise, ElementwiseStage, Totals
from rtl.parts.adders import Adders, Term
from rtl.parts.beat import Beat
from rtl.parts.logic import delay, delay_valid
from rtl.parts.mac_plan import Multiplier
from rtl.parts.multipliers import LutMultipliers
from rtl.parts.requantiser import Requantiser
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class MultiplyStage(ElementwiseStage[network.Multiply]):
    multiplier: Multiplier = "dsp"

    def variants(self) -> list[Self]:
        return in_dsps_and_luts(self)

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
        tree = self.inputs[1].value_bits.bit_length() * (self.multiplier == "lut")
        return 2 * self.registers + 1 + tree + Requantiser.LATENCY

    @property
    def inner_cost(self) -> Resources:
        if self.multiplier == "lut":
            bits = self.inputs[0].bits * (self.inputs[1].value_bits + 1)
            return self.requantiser_cost + self.target.logic(1.3 * bits, ff=bits)
        registers = 2 * self.registers * self.total.width * self.values
        return self.requantiser_cost + Resources(dsp=self.values, ff=registers)

    def layer(self) -> "Multiply":
        return Multiply(self)


class Multiply(Elementwise[MultiplyStage]):
    """Multiplies its inputs value by value, in a DSP each or in LUTs, then rescales and saturates.

    A second input of one channel multiplies every channel of its pixel. It takes a beat a cycle
    and stores nothing.
    """

    def totals(
        self, m: Module, operands: list[list[Term]], accepted: Value, group: Value
    ) -> Totals:
        values, factors = operands
        pairs = [(x, factors[lane * len(factors) // len(values)]) for lane, x in enumerate(values)]
        multiply = self._in_dsps if self.stage.multiplier == "dsp" else self._in_luts
        products, age = multiply(m, pairs)
        return Totals(products, delay_valid(m, accepted, age), delay(m, group, age, "group"))

    def _in_dsps(self, m: Module, pairs: list[tuple[Term, Term]]) -> tuple[list[Value], int]:
        wait, adders = self.stage.registers, Adders(m)
        products = (adders.aged(x, wait).value * adders.aged(y, wait).value for x, y in pairs)
        return [delay(m, product, wait, "product") for product in products], 2 * wait

    def _in_luts(self, m: Module, pairs: list[tuple[Term, Term]]) -> tuple[list[Value], int]:
        adders, sums = Adders(m), []
        multipliers = LutMultipliers(adders, self.stage.target.extra_registers)
        for x, factor in pairs:
            signed = factor.value if factor.low < 0 else Cat(factor.value, Const(0, 1)).as_signed()
            weight = adders.aged(replace(factor, value=signed), 1)
            sums.append(adders.sum(multipliers.partials(x, weight)))
        return [total.value for total in sums], sums[0].age
