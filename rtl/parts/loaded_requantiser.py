"""A requantiser whose biases, shifts and limits are loaded at run time."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Mux, Shape, Value
from amaranth.lib import data

from boards.device import Resources
from rtl.parts.logic import register, shape_of
from rtl.parts.requantiser import Requantiser
from rtl.parts.store import Store, StoreShape
from rtl.target import Target
from weights.network import Integers, Room, Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """What a `LoadedRequantiser` reads. `bias` and `shift` are `[group, lane]`."""

    bias: Integers
    shift: Integers
    total: Shape
    tensor: Tensor
    room: Room

    @property
    def scales(self) -> data.ArrayLayout:
        lane = data.StructLayout({"start": self.total, "shift": range(self.room.shift + 1)})
        return data.ArrayLayout(lane, self.shift.shape[1])

    @property
    def limits(self) -> data.ArrayLayout:
        return data.ArrayLayout(shape_of(self.tensor.low, self.tensor.high), 2)

    @property
    def stores(self) -> dict[str, StoreShape]:
        return {
            "scales": StoreShape(self.scales.size, len(self.shift)),
            "limits": StoreShape(self.limits.size, 1),
        }

    def contents(self) -> dict[str, list[int]]:
        starts = self.bias + (1 << self.shift >> 1)
        groups = (
            [{"start": start, "shift": shift} for start, shift in zip(*group, strict=True)]
            for group in zip(starts.tolist(), self.shift.tolist(), strict=True)
        )
        return {
            "scales": [self.scales.const(lanes).as_bits() for lanes in groups],
            "limits": [self.limits.const(self.room.limits).as_bits()],
        }

    def cost(self, target: Target) -> Resources:
        """Without the stores."""
        bits, value_bits = self.total.width, self.limits.size // 2
        shifter = bits * self.room.shift.bit_length() / 2
        lane = target.logic(2.3 * bits + shifter + value_bits, ff=3 * bits + value_bits + 5)
        return lane * self.shift.shape[1]


class LoadedRequantiser(Requantiser):
    """Each lane has a barrel shifter, and two comparators that saturate it."""

    def __init__(self, settings: Settings, *, scales: Store, limits: Store):
        self._address = scales.address[0]
        self._scales: Any = settings.scales(scales.data[0])
        self._limits: Any = settings.limits(limits.data[0])
        super().__init__(
            bias=settings.bias, shift=settings.shift, total=settings.total, tensor=settings.tensor
        )

    def start(self, m: Module, lane: int) -> Value:
        if lane == 0:
            m.d.comb += self._address.eq(self.i.p.tag.group)
        return self._scales[lane].start

    def shifted(self, m: Module, lane: int, total: Value, group: Value) -> Value:
        return total >> register(m, self._scales[lane].shift, f"shift_{lane}")

    def saturated(self, scaled: Value) -> Value:
        low, high = self._limits
        return Mux(scaled < low, low, Mux(scaled > high, high, scaled))
