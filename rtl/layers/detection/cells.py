"""Histograms of gradients, a cell at a time."""

from dataclasses import dataclass
from math import ceil

from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value

from boards.device import Resources
from rtl.layers.base import Layer, Timeline
from rtl.layers.detection.base import Unfolded, held
from rtl.layers.detection.votes import PIXEL_BITS, VOTE_BITS, votes, votes_cost, votes_latency
from rtl.layers.frame import beyond
from rtl.layers.timeline import Times
from rtl.parts.beat import split
from rtl.parts.logic import Counter, count, delay, delay_valid, register
from rtl.parts.memory import DelayLine
from weights.detection import nodes
from weights.detection.nodes import CELL, HISTOGRAMS
from weights.geometry import Size

SLOTS = HISTOGRAMS.channels  # the cycles that one row of a cell takes
ROW_SUM_BITS = VOTE_BITS + (CELL - 1).bit_length()
GRADIENT_LATENCY = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class CellsStage(Unfolded[nodes.Cells]):
    @property
    def kept(self) -> Size:
        """The pixels that lie in whole cells."""
        return Size(*(CELL * cells for cells in self.output_size))

    @property
    def pace(self) -> float:
        return SLOTS / CELL

    @property
    def cycles(self) -> int:
        return ceil(self.size.pixels * self.pace)

    @property
    def vote_age(self) -> int:
        return GRADIENT_LATENCY + votes_latency(self.target)

    @property
    def latency(self) -> int:
        return self.vote_age + 2 * SLOTS - CELL + 2

    def timeline(self, accepted: Times, interval: float) -> Timeline:
        width, height = self.kept
        last_rows = self.in_frames(accepted)[:, CELL - 1 : height : CELL, :width]
        first, last = (last_rows[..., start::CELL].ravel() for start in (0, CELL - 1))
        return Timeline(first - 1, last + self.latency)

    @property
    def inner_cost(self) -> Resources:
        target, sums = self.target, SLOTS * ROW_SUM_BITS
        pixels = DelayLine.cost(target, 2 * PIXEL_BITS, self.kept.width)
        cells = DelayLine.cost(target, self.output.bits, SLOTS * self.output_size.width)
        logic = target.logic(2 * sums + 120, ff=2 * sums + 150)
        return pixels + cells + logic + votes_cost(self.node, target)

    def layer(self) -> "Cells":
        return Cells(self)


class Cells(Layer[CellsStage]):
    """Adds up each pixel's votes, first along a cell's row and then down its rows::

        i ─▶ gradient ─▶ votes ─▶ ten sums ─▶ one a cycle ─▶ + ─┬─▶ o
              ▲  ▼                                           ▲  ▼
           [two rows]                                  [a row of cells]

    It takes eight pixels in ten cycles, and gives output only during a cell's last row.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet = self.stage, self.add_outlet(m)
        slot, line = Counter("slot", SLOTS), Counter("line", CELL)
        column, row = (Counter("cell", cells) for cells in stage.output_size)

        resting, accepted = slot.value >= CELL, self.i.valid & self.i.ready
        right, below = beyond(m, accepted, frame=stage.size, kept=stage.kept)
        taken = accepted & ~right & ~below
        step = taken | resting & outlet.room
        count(m, step, slot, column, line, row)
        m.d.comb += [
            self.i.ready.eq(outlet.room & ~resting),
            self.busy.eq(accepted | step),
            outlet.reserve.eq(step & line.last),
        ]

        at_edge = (column.value == 0) & (slot.value < 2) | (row.value == 0) & (line.value < 2)
        votes_now = taken & ~at_edge & (slot.value[0] if stage.node.skips_columns else 1)
        cast = votes(m, stage.node, stage.target, *self._gradient(m, taken))
        age = stage.vote_age
        row_sums, arriving = self._along_row(
            m, cast, delay_valid(m, votes_now, age), ends=delay_valid(m, step & slot.last, age)
        )
        # These change only as a row's sums start on their way, and hold until the next row's do.
        is_top, is_bottom = (
            held(m, delay_valid(m, step & slot.last, age), delay(m, flag, age, "line"), "line")
            for flag in (line.value == 0, line.last)
        )

        m.submodules.so_far = so_far = DelayLine(
            stage.target, width=stage.output.bits, depth=SLOTS * stage.output_size.width
        )
        m.d.comb += [
            so_far.shift.eq(arriving),
            so_far.i.eq(Mux(is_top, 0, so_far.o) + row_sums),
            outlet.i.valid.eq(delay_valid(m, arriving & is_bottom, 1)),
            outlet.i.payload.eq(register(m, so_far.i, "histogram")),
        ]
        return m

    def _gradient(self, m: Module, taken: Value) -> tuple[Value, Value]:
        """Of the pixel above and to the left, `GRADIENT_LATENCY` cycles after this one."""
        pixel, shift = register(m, self.i.payload, "pixel"), delay_valid(m, taken, 1)
        m.submodules.rows = rows = DelayLine(
            self.stage.target, width=2 * PIXEL_BITS, depth=self.stage.kept.width
        )
        middle, top = split(rows.o, Shape(PIXEL_BITS))
        m.d.comb += [rows.shift.eq(shift), rows.i.eq(Cat(pixel, middle))]
        left = held(m, shift, held(m, shift, middle, "centre"), "left")
        down = held(m, shift, pixel - top, "down")
        return register(m, middle - left, "gx"), register(m, down, "gy")

    def _along_row(
        self, m: Module, cast: list[Value], valid: Value, *, ends: Value
    ) -> tuple[Value, Value]:
        """Sums the votes until a cell's row `ends`. Returns the sums, one a cycle, and a strobe."""
        sums = [Signal(ROW_SUM_BITS, name=f"sum_{n}") for n in range(SLOTS)]
        leaving, left = Signal(SLOTS * ROW_SUM_BITS, reset_less=True), Signal(SLOTS)
        with m.If(ends):
            m.d.sync += [Cat(sums).eq(0), leaving.eq(Cat(sums)), left.eq(-1)]
        with m.Else():
            m.d.sync += [leaving.eq(leaving[ROW_SUM_BITS:]), left.eq(left[1:])]
            with m.If(valid):
                m.d.sync += [each.eq(each + vote) for each, vote in zip(sums, cast, strict=True)]
        return leaving[:ROW_SUM_BITS], left[0]
