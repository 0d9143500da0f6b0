"""What these layers share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from amaranth.hdl import Module, Mux, Value, ValueLike

from rtl.layers.base import AnyNode, Beatwise
from rtl.layers.timeline import Times
from rtl.parts.logic import delay, register


@dataclass(frozen=True, kw_only=True, eq=False)
class Unfolded(Beatwise[AnyNode]):
    """A stage that has only one form, whatever the rate."""

    values: int = 1

    @classmethod
    def options(cls, cycles: int, **given: Any) -> Iterator[Self]:
        if (stage := cls(**given)).cycles <= cycles:
            yield stage

    @property
    def product_latency(self) -> int:
        return 2 * (1 + self.target.extra_registers)

    def product(self, m: Module, a: Value, b: Value) -> Value:
        """`a * b`, with registers on both sides of a DSP."""
        wait = self.product_latency // 2
        return delay(m, delay(m, a, wait, "factor") * delay(m, b, wait, "factor"), wait, "product")

    def in_frames(self, times: Times) -> Times:
        return times.reshape(-1, self.size.height, self.size.width)


def held(m: Module, enable: Value, value: ValueLike, name: str) -> Value:
    """`value` as it was when `enable` was last high."""
    with m.If(enable):
        return register(m, value, name)


def lesser(a: Value, b: Value) -> Value:
    return Mux(a < b, a, b)


def greater(a: Value, b: Value) -> Value:
    return Mux(a < b, b, a)
