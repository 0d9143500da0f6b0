"""The last step of a video filter: take as much of the flare from each pixel as is wanted."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Value
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.parts.adders import Adders, Term
from rtl.parts.beat import split
from rtl.parts.logic import Counter, clip, count, delay_valid, register, shape_of
from rtl.parts.multipliers import LutMultipliers
from weights import network
from weights.network import FULL_STRENGTH, LIGHT_SHIFT, STRENGTH_BITS

STRENGTH = shape_of(0, FULL_STRENGTH)


@dataclass(frozen=True, kw_only=True, eq=False)
class BlendStage(Beatwise[network.Blend]):
    @property
    def latency(self) -> int:
        return 11 + self.target.extra_registers

    @property
    def inner_cost(self) -> Resources:
        bits = self.output.bits
        luts = (14 if self.target.family.lut_inputs == 6 else 12) * bits + 25
        return self.target.logic(luts, ff=18 * bits + 50)

    def layer(self) -> "Blend":
        return Blend(self)


class Blend(Layer[BlendStage]):
    """Takes `strength / 256` of the flare from each pixel of `i0`.

    `i1` is the flare, or else the picture without it. `strength` may change only after
    `frame_ends`, so that no frame mixes two. It takes a beat a cycle and uses no DSP.
    """

    def __init__(self, stage: BlendStage):
        super().__init__(stage, strength=In(STRENGTH, init=FULL_STRENGTH), frame_ends=Out(1))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, adders = self.stage, self.add_outlet(m), Adders(m)
        accepted = self.accept(m)
        m.d.comb += self.frame_ends.eq(count(m, accepted, Counter("beat", stage.cycles)))

        pixels, others = (
            [Term(value, beat.low, beat.high) for value in split(port.payload, beat.shape)]
            for port, beat in zip(self.inputs, stage.inputs, strict=True)
        )
        multipliers = LutMultipliers(adders, stage.target.extra_registers)
        strength = Term(Cat(self.strength, Const(0, 1)).as_signed(), 0, FULL_STRENGTH)
        results: list[Value] = []
        for pixel, other in zip(pixels, others, strict=True):
            flare = self._flare(adders, pixel, other)
            weight = adders.aged(strength, flare.age + 1)
            taken = multipliers.partials(flare, weight)
            # Taking away a product whose halves round up is rounding halves down.
            nearly_half = Const(FULL_STRENGTH // 2 - 1, STRENGTH_BITS)
            level = adders.aged(pixel, weight.age).value
            start = Term(
                Cat(nearly_half, level), 0, (pixel.high + 1) * FULL_STRENGTH - 1, weight.age
            )
            total = adders.sum([start, *(term.scaled(0, -1) for term in taken)])
            level = clip(total.value.shift_right(STRENGTH_BITS), 0, pixel.high)
            results.append(register(m, level, "level", stage.output.shape))

        m.d.comb += [
            outlet.reserve.eq(accepted),
            outlet.i.valid.eq(delay_valid(m, accepted, total.age + 1)),
            outlet.i.payload.eq(Cat(results)),
        ]
        return m

    def _flare(self, adders: Adders, pixel: Term, other: Term) -> Term:
        node = self.stage.node
        flare = other if node.takes_estimate else adders.add(pixel, other.scaled(0, -1))
        if not node.keeps_lights:
            return flare
        headroom = (~adders.aged(pixel, flare.age).value).shift_left(LIGHT_SHIFT)
        least = Mux(flare.value > headroom, headroom, flare.value)
        return adders.term(least, flare.low, flare.high, after=flare.age, name="flare")
