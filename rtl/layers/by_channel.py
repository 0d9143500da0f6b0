"""What the layers that weigh each channel's values on their own have in common."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from amaranth.hdl import Module, Shape, Value

from boards.device import Resources
from rtl.layers.elementwise import Elementwise, ElementwiseStage
from rtl.layers.requantising import AnyNode
from rtl.parts.logic import delay_valid, register, select
from rtl.parts.mac import MacArray
from rtl.parts.mac_plan import Arithmetic, MacPlan, Matrix, Multiplier, Use
from rtl.parts.memory import Rom
from rtl.parts.store import StoreShape
from weights.network import Integers


@dataclass(frozen=True, kw_only=True, eq=False)
class ByChannelStage(ElementwiseStage[AnyNode]):
    multiplier: Multiplier = "lut"

    @property
    @abstractmethod
    def matrix(self) -> list[list[Integers]]:
        """`[operand][sum]`: a weight for each channel."""

    @property
    @abstractmethod
    def operand_range(self) -> tuple[int, int]: ...

    @cached_property
    def array(self) -> MacPlan:
        weights = np.array([[self.by_lane(each) for each in row] for row in self.matrix])
        weights = weights.transpose(3, 2, 0, 1)  # [lane, step, operand, sum]
        operands, sums = (np.arange(self.values * n).reshape(-1, n) for n in weights.shape[2:])
        changing = weights * (np.ptp(weights, axis=1, keepdims=True) > 0)
        room = self.node.room
        return MacPlan(
            tuple(
                Matrix(own, (Use(read.tolist(), fed.tolist()),))
                for own, read, fed in zip(weights, operands, sums, strict=True)
            ),
            Arithmetic(
                low=self.operand_range[0],
                high=self.operand_range[1],
                largest_weight=room.weight if room else int(np.abs(changing).max(initial=1)),
                multiplier=self.multiplier,
                family=self.target.family,
                any_weights=bool(room),
            ),
        )

    @property
    def stores(self) -> dict[str, StoreShape]:
        weights = StoreShape(self.array.word_bits, self.output.groups)
        return super().stores | {"weights": weights} if self.node.room else {}

    def contents(self) -> dict[str, list[int]]:
        return super().contents() | {"weights": self.array.words()} if self.node.room else {}

    @property
    def array_cost(self) -> Resources:
        cost = self.requantiser_cost + self.array.size.cost(self.array.arithmetic)
        if self.node.room:
            return cost
        return cost + Rom.cost(self.target, self.array.word_bits, self.output.groups)


AnyStage = TypeVar("AnyStage", bound=ByChannelStage[Any], covariant=True)


class ByChannel(Elementwise[AnyStage]):
    def add_array(
        self, m: Module, operands: Iterable[Value], accepted: Value, group: Value, sums: Shape
    ) -> MacArray:
        """A small matrix for each lane. `operands` are a cycle older than the others."""
        plan, extra = self.stage.array, self.stage.target.extra_registers
        m.submodules.array = array = MacArray(
            plan, sum_shape=sums, tag=group.shape(), extra_registers=extra
        )
        m.d.comb += [port.eq(x) for port, x in zip(array.i.p.operands, operands, strict=True)]
        m.d.comb += [
            array.i.valid.eq(delay_valid(m, accepted, 1)),
            array.i.p.tag.eq(register(m, group, "group")),
        ]
        if store := self.stores.get("weights"):
            m.d.comb += [store.address[0].eq(group), array.weights.eq(store.data[0])]
        elif plan.word_bits:
            m.d.comb += array.weights.eq(register(m, select(group, plan.words()), "weights"))
        return array
