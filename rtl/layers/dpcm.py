"""The two ends of a compressed skip. The skip's queue lies between them, and holds only codes."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import xor
from typing import TypeVar

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.parts.beat import split
from rtl.parts.logic import Counter, clip, count, delay, delay_valid, register, select, shape_of
from rtl.parts.memory import DelayLine
from weights import dpcm, network


@dataclass(frozen=True, kw_only=True, eq=False)
class CodedStage(Beatwise[network.Coded]):
    MOST_PIXELS = 1  # each depends on the one before

    @property
    def latency(self) -> int:
        return 3

    @property
    def decoded_range(self) -> tuple[int, int]:
        """Before it is clipped."""
        tensor = self.sources[0] if isinstance(self.node, network.Encode) else self.node.tensor
        beyond = dpcm.overshoot(self.node.steps)
        return min(tensor.low, 0) - beyond, max(tensor.high, 0) + beyond

    def cost_with(self, *, luts_a_lane: float, kept: int) -> Resources:
        """For a layer that keeps that many values of each channel of the pixel before."""
        bits = shape_of(*self.decoded_range).width * self.values
        left = DelayLine.cost(self.target, bits, self.output.groups) * kept
        return left + self.target.logic(luts_a_lane * self.values + 3 * bits + 20, ff=3 * bits)


class EncodeStage(CodedStage):
    @property
    def inner_cost(self) -> Resources:
        return self.cost_with(luts_a_lane=6 * len(self.node.steps), kept=2)

    def layer(self) -> "Encode":
        return Encode(self)


class DecodeStage(CodedStage):
    @property
    def inner_cost(self) -> Resources:
        return self.cost_with(luts_a_lane=10, kept=1)

    def layer(self) -> "Decode":
        return Decode(self)


AnyStage = TypeVar("AnyStage", bound=CodedStage, covariant=True)


class AlongRows(Layer[AnyStage]):
    """It takes a beat a cycle, of at most one pixel, and stores the pixel on its left."""

    def start(self, m: Module) -> tuple[Value, Value]:
        """The strobe of each beat that is accepted, and whether that is of a row's first pixel."""
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        column = Counter("column", stage.size.width)
        count(m, accepted, Counter("group", stage.output.groups), column)
        m.d.comb += [
            outlet.reserve.eq(accepted),
            outlet.i.valid.eq(delay_valid(m, accepted, stage.latency)),
        ]
        return accepted, column.value == 0

    def on_the_left(self, m: Module, name: str, values: list[Signal], valid: Value) -> list[Value]:
        """What `values` were for the same channels of the pixel before."""
        bits = Cat(values)
        m.submodules[name] = line = DelayLine(
            self.stage.target, width=len(bits), depth=self.stage.output.groups
        )
        m.d.comb += [line.shift.eq(valid), line.i.eq(bits)]
        return split(line.o, values[0].shape())

    def lanes(self, name: str, shape: Shape) -> list[Signal]:
        return [Signal(shape, name=f"{name}_{lane}") for lane in range(self.stage.values)]


class Encode(AlongRows[EncodeStage]):
    """Codes the gap between each value and what the decoder made of the one on its left::

        gap = x - x on the left + (gap - its step) on the left

    Written so, only the choice of a step and one adder lie in the loop.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, (accepted, is_first) = self.stage, self.start(m)
        steps, limits = stage.node.steps.tolist(), dpcm.thresholds(stage.node.steps).tolist()
        low, high = stage.decoded_range
        shape = shape_of(low - high, high - low)

        values = split(self.i.payload, stage.inputs[0].shape)
        rises = [
            register(m, x - Mux(is_first, 0, left), "rise")
            for x, left in zip(values, self.on_the_left(m, "values", values, accepted), strict=True)
        ]
        gaps, was_first = self.lanes("gap", shape), register(m, is_first, "was_first")
        earlier = self.on_the_left(m, "gaps", gaps, delay_valid(m, accepted, 1))
        codes = []
        for gap, rise, left in zip(gaps, rises, earlier, strict=True):
            taken = _staircase(left, limits, steps, shape)
            m.d.comb += gap.eq(Mux(was_first, rise, rise + left - taken))
            held = register(m, gap, "held")
            code = _staircase(held, limits, list(range(len(steps))), stage.output.shape)
            codes.append(register(m, code, "code"))
        m.d.comb += self._outlet.i.payload.eq(Cat(codes))
        return m


class Decode(AlongRows[DecodeStage]):
    """Adds each code's step to the value on its left, and saturates what it gives out."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, (accepted, is_first) = self.stage, self.start(m)
        shape, was_first = shape_of(*stage.decoded_range), delay(m, is_first, 1, "first")

        sums, results = self.lanes("sum", shape), []
        earlier = self.on_the_left(m, "sums", sums, delay_valid(m, accepted, 1))
        codes = split(self.i.payload, stage.inputs[0].shape)
        for total, left, code in zip(sums, earlier, codes, strict=True):
            step = register(m, select(code, stage.node.steps.tolist()), "step", shape)
            m.d.comb += total.eq(Mux(was_first, 0, left) + step)
            value = clip(register(m, total, "held"), stage.output.low, stage.output.high)
            results.append(register(m, value, "value", stage.output.shape))
        m.d.comb += self._outlet.i.payload.eq(Cat(results))
        return m


def _staircase(value: Value, limits: list[int], levels: list[int], shape: Shape) -> Value:
    """The level that follows the last limit which `value` reaches. Each one flips a few bits."""
    flips = (
        Mux(value >= limit, Const(below ^ above, shape), 0)
        for limit, (below, above) in zip(limits, pairwise(levels), strict=True)
    )
    return split(reduce(xor, flips, Const(levels[0], shape))[: shape.width], shape)[0]
