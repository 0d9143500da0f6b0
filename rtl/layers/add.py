"""Addition of skip connections, subtraction, and the ReLU."""

from dataclasses import dataclass

from amaranth.hdl import Module, Value

from boards.device import Resources
from rtl.layers.elementwise import Elementwise, ElementwiseStage, Totals
from rtl.parts.adders import Adders, Term
from rtl.parts.logic import delay, delay_valid
from rtl.parts.requantiser import Requantiser
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class AddStage(ElementwiseStage[network.Add]):
    @property
    def total_range(self) -> tuple[int, int]:
        signed = zip(self.sources, self.node.signs, strict=True)
        ends = [(source.low * sign, source.high * sign) for source, sign in signed]
        return sum(map(min, ends)), sum(map(max, ends))

    @property
    def latency(self) -> int:
        return len(self.sources) + Requantiser.LATENCY

    @property
    def inner_cost(self) -> Resources:
        bits, inputs = self.total.width * self.values, len(self.sources)
        return self.requantiser_cost + self.target.logic(bits * (inputs - 1), ff=bits * inputs)

    def layer(self) -> "Add":
        return Add(self)


class Add(Elementwise[AddStage]):
    """Adds its inputs value by value, rescales the sum and saturates it.

    With one input and an output that starts at zero it is a ReLU on its own; a ReLU that follows
    an addition or a convolution is part of that layer. It takes a beat a cycle and stores nothing.
    """

    def totals(
        self, m: Module, operands: list[list[Term]], accepted: Value, group: Value
    ) -> Totals:
        adders, signs = Adders(m), self.stage.node.signs
        sums = [
            adders.sum(term.scaled(0, sign) for term, sign in zip(lane, signs, strict=True))
            for lane in zip(*operands, strict=True)
        ]
        age = sums[0].age
        values = [total.value for total in sums]
        return Totals(values, delay_valid(m, accepted, age), delay(m, group, age, "group"))
