"""Block normalisation."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value

from boards.device import Resources
from rtl.layers.base import Layer, Timeline
from rtl.layers.detection.base import Unfolded
from rtl.layers.timeline import Times, served
from rtl.parts.beat import split
from rtl.parts.logic import Counter, count, delay_valid, register, select, shape_of
from rtl.parts.memory import DelayLine
from weights.detection import nodes
from weights.detection.nodes import BLOCK_CELLS, HISTOGRAMS, SHARE_BITS


@dataclass(frozen=True, kw_only=True, eq=False)
class BlocksStage(Unfolded[nodes.Blocks]):
    @property
    def pace(self) -> int:
        return BLOCK_CELLS * HISTOGRAMS.channels

    @property
    def cycles(self) -> int:
        return self.size.pixels * self.pace

    @property
    def latency(self) -> int:
        return 1 + SHARE_BITS

    @property
    def total(self) -> Shape:
        return shape_of(0, BLOCK_CELLS * HISTOGRAMS.high + self.node.floor)

    def timeline(self, accepted: Times, interval: float) -> Timeline:
        # A row of cells comes in one burst. It waits as cells, which are smaller than blocks.
        each = max(self.pace, interval / self.size.pixels)
        done = served(accepted - self.pace, each)
        whole = np.ravel(self.in_frames(done)[:, 1:, 1:])
        return Timeline(whole - each, whole + self.latency, accepted=done)

    @property
    def inner_cost(self) -> Resources:
        target, bits, channels = self.target, self.inputs[0].bits, HISTOGRAMS.channels
        above = DelayLine.cost(target, bits, channels * self.size.width)
        divider = SHARE_BITS * (self.total.width + 1)
        logic = target.logic(divider + 3 * bits + 50, ff=2 * divider + 100)
        return above + DelayLine.cost(target, 2 * bits, channels) + logic

    def layer(self) -> "Blocks":
        return Blocks(self)


class Blocks(Layer[BlocksStage]):
    """Divides the bins of each 2×2 cells by the sum of their totals, which come first.

    Each value is held for four cycles, as the divider takes it and its three neighbours in turn.
    It stores a row of cells and two more.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, channels = self.stage, self.add_outlet(m), HISTOGRAMS.channels
        corner, channel = Counter("corner", BLOCK_CELLS), Counter("channel", channels)
        column, row = Counter("column", stage.size.width), Counter("row", stage.size.height)
        step, is_total = self.i.valid & outlet.room, channel.value == 0
        count(m, step, corner, channel, column, row)
        m.d.comb += [
            self.busy.eq(step),
            self.i.ready.eq(outlet.room & corner.last),
            outlet.reserve.eq(step & ~is_total & column.value.any() & row.value.any()),
        ]

        value = register(m, select(corner.value, self._corners(m, step & corner.last)), "value")
        total = Signal(stage.total, reset_less=True)
        starts = register(m, corner.value == 0, "starts")
        with m.If(delay_valid(m, step & is_total, 1)):
            m.d.sync += total.eq(Mux(starts, stage.node.floor, total) + value)
        m.d.comb += [
            outlet.i.valid.eq(delay_valid(m, outlet.reserve, stage.latency)),
            outlet.i.payload.eq(fraction(m, value, total, SHARE_BITS)),
        ]
        return m

    def _corners(self, m: Module, shift: Value) -> list[Value]:
        """The same channel of the block's four cells, of which the input's is the last."""
        stage, newest, channels = self.stage, Value.cast(self.i.payload), HISTOGRAMS.channels
        m.submodules.above = above = DelayLine(
            stage.target, width=len(newest), depth=channels * stage.size.width
        )
        m.submodules.left = left = DelayLine(stage.target, width=2 * len(newest), depth=channels)
        m.d.comb += [above.shift.eq(shift), above.i.eq(newest)]
        m.d.comb += [left.shift.eq(shift), left.i.eq(Cat(above.o, newest))]
        upper_left, lower_left = split(left.o, newest.shape())
        return [upper_left, above.o, lower_left, newest]


def fraction(m: Module, part: Value, whole: Value, bits: int) -> Value:
    """`(part << bits) // whole` for `part < whole`, a bit a cycle, by non-restoring division."""
    remainder, fits, quotient = part, Const(1), Cat()
    for _ in range(bits):
        # Doubling frees the low bit, which takes the carry of a subtraction.
        change = Cat(whole, Const(0)) ^ fits.replicate(len(whole) + 1)
        remainder = register(m, Cat(fits, remainder) + change, "remainder", len(change))
        whole, fits = register(m, whole, "whole"), ~remainder[-1]
        quotient = Cat(fits, register(m, quotient, "quotient"))
    return quotient
