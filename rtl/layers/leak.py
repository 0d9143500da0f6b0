"""The leaky ReLU and the PReLU."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Module, Mux, Value

from boards.device import Resources
from rtl.layers.elementwise import Elementwise, ElementwiseStage, Totals
from rtl.parts.adders import Term
from rtl.parts.logic import delay_valid, register, select
from rtl.parts.mac import MacArray
from rtl.parts.mac_plan import Arithmetic, MacPlan, Matrix, Use
from rtl.parts.memory import Rom
from rtl.parts.requantiser import Requantiser
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class LeakStage(ElementwiseStage[network.Leak]):
    @cached_property
    def array(self) -> MacPlan:
        """Each lane sums a value's positive part times one, and its negative part times a slope."""
        node, (source,) = self.node, self.sources
        weights = np.stack([self.by_lane(1 << node.shift), self.by_lane(node.slopes)], axis=1)
        changing = weights[:, np.ptp(weights, axis=0) > 0]
        return MacPlan(
            tuple(
                Matrix(weights[:, :, lane, None], (Use([2 * lane, 2 * lane + 1], [lane]),))
                for lane in range(self.values)
            ),
            Arithmetic(
                low=min(source.low, 0),
                high=max(source.high, 0),
                largest_weight=int(np.abs(changing).max(initial=1)),
                multiplier="lut",
                family=self.target.family,
            ),
        )

    @property
    def total_range(self) -> tuple[int, int]:
        (source,) = self.sources
        ends = [
            0,
            source.high << int(self.node.shift.max()),
            *(min(source.low, 0) * self.node.slopes),
        ]
        return int(min(ends)), int(max(ends))

    @property
    def latency(self) -> int:
        return 8 + self.target.extra_registers + Requantiser.LATENCY

    @property
    def inner_cost(self) -> Resources:
        bits = 2 * self.inputs[0].bits
        slopes = Rom.cost(self.target, self.array.word_bits, self.output.groups)
        array = self.array.size.cost(self.array.arithmetic)
        return self.requantiser_cost + array + slopes + self.target.logic(bits, ff=bits)

    def layer(self) -> "Leak":
        return Leak(self)


class Leak(Elementwise[LeakStage]):
    """Multiplies each negative value by its channel's slope, with no DSP.

    A lane that only ever meets one slope is a few adders. It takes a beat a cycle.
    """

    def totals(
        self, m: Module, operands: list[list[Term]], accepted: Value, group: Value
    ) -> Totals:
        stage, plan = self.stage, self.stage.array
        m.submodules.array = array = MacArray(
            plan,
            sum_shape=stage.total,
            tag=group.shape(),
            extra_registers=stage.target.extra_registers,
        )
        parts = (Mux((x.value < 0) == sign, x.value, 0) for x in operands[0] for sign in (0, 1))
        m.d.comb += [
            port.eq(register(m, part, "part"))
            for port, part in zip(array.i.p.operands, parts, strict=True)
        ]
        m.d.comb += [
            array.i.valid.eq(delay_valid(m, accepted, 1)),
            array.i.p.tag.eq(register(m, group, "group")),
        ]
        if plan.word_bits:
            m.d.comb += array.weights.eq(register(m, select(group, plan.words()), "slopes"))
        return Totals(list(array.o.p.sums), array.o.valid, array.o.p.tag)
