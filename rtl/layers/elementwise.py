"""What the layers that make a total from each value, and then requantise it, have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from amaranth.hdl import Module, Shape, Value

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.layers.requantising import AnyNode, RequantisingStage
from rtl.parts.adders import Term
from rtl.parts.beat import split
from rtl.parts.logic import Counter, count
from rtl.parts.requantiser import Requantiser, rounded_shape
from weights.network import Integers


class Totals(NamedTuple):
    values: Sequence[Value]
    valid: Value
    group: Value


@dataclass(frozen=True, kw_only=True, eq=False)
class ElementwiseStage(Beatwise[AnyNode], RequantisingStage[AnyNode]):
    @property
    @abstractmethod
    def total_range(self) -> tuple[int, int]: ...

    @property
    def total(self) -> Shape:
        return rounded_shape(*self.total_range, self.node.greatest_shift)

    def by_lane(self, by_channel: Integers) -> Integers:
        return np.tile(by_channel.reshape(self.output.groups, -1), self.output.pixels)

    @property
    def requantiser_cost(self) -> Resources:
        if self.settings:
            return self.settings.cost(self.target)
        bits = self.total.width * self.values
        luts = bits * self.node.shift.any() + self.output.bits + 10
        return self.target.logic(luts, ff=bits * Requantiser.LATENCY)


AnyStage = TypeVar("AnyStage", bound=ElementwiseStage[Any], covariant=True)


class Elementwise(Layer[AnyStage]):
    """It takes a beat a cycle from all its inputs together, and stores nothing."""

    @abstractmethod
    def totals(
        self, m: Module, operands: list[list[Term]], accepted: Value, group: Value
    ) -> Totals:
        """The pipeline from each input's values to the totals."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet = self.stage, self.add_outlet(m)
        self.stores = self.add_stores(m)
        group = Counter("group", stage.output.groups)
        # An input of one channel serves all of a pixel's groups.
        is_shared = stage.inputs[-1].groups < stage.output.groups
        accepted = self.accept(m, group.last if is_shared else None)
        count(m, accepted, group)

        operands = [
            [Term(value, beat.low, beat.high) for value in split(port.payload, beat.shape)]
            for port, beat in zip(self.inputs, stage.inputs, strict=True)
        ]
        totals = self.totals(m, operands, accepted, group.value)

        m.submodules.requantiser = requantiser = stage.requantiser(self.stores)
        m.d.comb += [
            port.eq(total) for port, total in zip(requantiser.i.p.sums, totals.values, strict=True)
        ]
        m.d.comb += [
            requantiser.i.valid.eq(totals.valid),
            requantiser.i.p.tag.group.eq(totals.group),
            requantiser.i.p.tag.first.eq(1),
            requantiser.i.p.tag.last.eq(1),
            outlet.reserve.eq(accepted),
            outlet.i.valid.eq(requantiser.o.valid),
            outlet.i.payload.eq(requantiser.o.payload),
        ]
        return m
