"""Stereo block matching by the zero-mean sum of absolute differences."""

from dataclasses import dataclass
from functools import cached_property
from operator import lt

from amaranth.hdl import Cat, Const, Module, Mux, Signal

from boards.device import Resources
from rtl.layers.base import Layer
from rtl.layers.detection.base import Unfolded, held
from rtl.parts.adders import Adders, Term
from rtl.parts.beat import Beat, split
from rtl.parts.knockout import knockout
from rtl.parts.logic import Counter, count, delay, delay_valid, register
from weights.detection import nodes
from weights.graph import WHITE


@dataclass(frozen=True, kw_only=True, eq=False)
class ZsadStage(Unfolded[nodes.Zsad]):
    @property
    def taps(self) -> int:
        return self.sources[0].channels // 2

    @cached_property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat.of(self.sources[0], 2 * self.taps),)

    @property
    def latency(self) -> int:
        """A bound: three sums of a window, a mean, and the choice among the disparities."""
        return 3 * self.taps.bit_length() + self.node.disparities.bit_length() + 10

    @property
    def inner_cost(self) -> Resources:
        terms = self.taps * (self.node.disparities + 3)
        return self.target.logic(22 * terms + 30 * self.node.disparities, ff=30 * terms)

    def layer(self) -> "Zsad":
        return Zsad(self)


class Zsad(Layer[ZsadStage]):
    """Compares the left window with the right one at every disparity at once::

        left  ─▶ less its mean ────────────────┬───────┬─── … ──┐
        right ─▶ less its mean ─▶ [window 0] ─▶│[1] ──▶│ … [63] │
                                      └─▶ cost ┘ └─▶ cost … cost ─▶ least ─▶ o

    `sum(|l - r|)` is `2 * sum(max(l - r, 0)) + sum(r) - sum(l)`. The last term is the same at all
    disparities, and a `max` with zero is only a register's reset, so no absolute value is built.
    It takes a pixel a cycle, and stores a right window for each disparity.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        adders, column = Adders(m), Counter("column", stage.size.width)
        count(m, accepted, column)

        pixels = [Term(p, 0, WHITE) for p in split(self.i.payload, stage.inputs[0].shape)]
        left, right = (self._centred(adders, pixels[n:][: stage.taps]) for n in (0, stage.taps))
        right.append(remainder := adders.sum(right))
        age = remainder.age + 1

        def shifted(terms: list[Term]) -> list[Term]:
            values = (adders.aged(term, age - 1).value for term in terms)
            return [
                Term(held(m, shift, value, "window"), term.low, term.high, age - 1)
                for value, term in zip(values, terms, strict=True)
            ]

        shift = delay_valid(m, accepted, age - 1)
        in_row = Signal(stage.node.disparities, reset_less=True)
        starts_row = delay(m, column.value == 0, age - 1, "starts_row")
        with m.If(shift):
            m.d.sync += in_row.eq(Cat(Const(1), Mux(starts_row, 0, in_row)))

        left, costs = shifted(left), []
        for is_in_row in in_row:
            right = shifted(right)
            cost = self._cost(adders, left, right)
            usable = delay(m, is_in_row, cost.age - remainder.age, "usable")
            costs.append(
                register(m, Mux(usable, cost.value, cost.high), "cost", cost.value.shape())
            )

        disparity, rounds = knockout(m, costs, lt)
        m.d.comb += [
            outlet.reserve.eq(accepted),
            outlet.i.valid.eq(delay_valid(m, accepted, cost.age + 2 + rounds)),
            outlet.i.payload.eq(disparity),
        ]
        return m

    def _centred(self, adders: Adders, window: list[Term]) -> list[Term]:
        node, total = self.stage.node, adders.sum(window)
        reciprocal, half = node.reciprocal(len(window)), 1 << node.MEAN_BITS - 1
        parts = [total.scaled(bit) for bit in range(node.MEAN_BITS + 1) if reciprocal >> bit & 1]
        scaled = adders.sum([Term(Const(half), half, half), *parts])
        mean = Term(scaled.value[node.MEAN_BITS :], 0, scaled.high >> node.MEAN_BITS, scaled.age)
        return [adders.add(pixel, mean.scaled(0, -1)) for pixel in window]

    def _cost(self, adders: Adders, left: list[Term], right: list[Term]) -> Term:
        """`right` ends with its own sum."""
        excesses = []
        for a, b in zip(left, right, strict=False):
            excess = a.value - b.value
            clipped = Mux(excess[-1], 0, excess)
            excesses.append(adders.term(clipped, 0, a.high - b.low, after=a.age, name="excess"))
        return adders.sum([*(excess.scaled(1) for excess in excesses), right[-1]])
