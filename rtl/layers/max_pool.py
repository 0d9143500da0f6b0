"""Max-pooling over tiles that do not overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from amaranth.hdl import Cat, Module, Mux, Value

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.layers.timeline import Times
from rtl.parts.beat import Beat, split
from rtl.parts.logic import Counter, count, delay, delay_valid, register
from rtl.parts.memory import DelayLine
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class MaxPoolStage(Beatwise[network.MaxPool]):
    def fits_rows(self) -> bool:
        pixels = self.inputs[0].pixels
        return (pixels == 1 or pixels % self.node.tile.width == 0) and super().fits_rows()

    @cached_property
    def output(self) -> Beat:
        whole_tiles = self.inputs[0].pixels > 1
        return Beat.of(
            self.node.tensor, self.values // (self.node.tile.width if whole_tiles else 1)
        )

    @property
    def row_beats(self) -> int:
        return self.output.beats(self.output_size.width)

    @property
    def latency(self) -> int:
        return 2 + self.node.tile.width

    def completing(self, frames: Times) -> Times:
        across, down = self.node.tile
        return frames[:, down - 1 :: down, across - 1 :: across]

    @property
    def inner_cost(self) -> Resources:
        target, bits = self.target, self.output.bits
        lines = DelayLine.cost(target, bits, self.output.groups) + DelayLine.cost(
            target, bits, self.row_beats
        )
        return lines + target.logic(3.6 * bits + 30, ff=self.inputs[0].bits + 2 * bits + 30)

    def layer(self) -> "MaxPool":
        return MaxPool(self)


class MaxPool(Layer[MaxPoolStage]):
    """The greatest value of each channel in each tile: first along the row, then down the column::

        i ─▶ max ─┬──────▶ max ─┬──────▶ o
              ▲   ▼         ▲   ▼
            [one pixel]   [one pooled row]

    It takes a beat a cycle, and gives output only during the last row of each tile.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        beat, tile = stage.output, stage.node.tile
        values = split(register(m, self.i.payload, "arrived"), beat.shape)

        # Position is counted as beats are accepted, so the outlet knows which will complete a tile.
        column, row = Counter("column", tile.width), Counter("row", tile.height)
        if stage.inputs[0].pixels == 1:
            count(m, accepted, Counter("group", beat.groups), column)
            pooled_across, across_latency = accepted & column.last, 1
            values = self._running_max(
                m, "across", values, accepted, column, age=1, period=beat.groups
            )
        else:
            pooled_across, across_latency = accepted, tile.width - 1
            values = self._max_within_beat(m, values)
        count(m, pooled_across, Counter("beat", stage.row_beats), row)
        age = 1 + across_latency
        values = self._running_max(
            m, "down", values, pooled_across, row, age=age, period=stage.row_beats
        )

        m.d.comb += [
            outlet.reserve.eq(pooled_across & row.last),
            outlet.i.valid.eq(delay_valid(m, outlet.reserve, age + 1)),
            outlet.i.payload.eq(Cat(values)),
        ]
        return m

    def _running_max(
        self,
        m: Module,
        name: str,
        values: Sequence[Value],
        accepted: Value,
        run: Counter,
        *,
        age: int,
        period: int,
    ) -> list[Value]:
        """The greatest so far in a `run` of beats `period` apart. `values` are `age` cycles old."""
        m.submodules[name] = earlier = DelayLine(
            self.stage.target, width=len(Cat(values)), depth=period
        )
        first = delay(m, run.value == 0, age, f"{name}_first")
        greatest = [
            Mux(first | (new > old), new, old)
            for new, old in zip(values, split(earlier.o, values[0].shape()), strict=True)
        ]
        m.d.comb += [earlier.shift.eq(delay_valid(m, accepted, age)), earlier.i.eq(Cat(greatest))]
        return [register(m, value, f"{name}_greatest") for value in greatest]

    def _max_within_beat(self, m: Module, values: Sequence[Value]) -> list[Value]:
        beat, across = self.stage.output, self.stage.node.tile.width
        pooled = []
        for tile_start in range(0, len(values), across * beat.channels):
            for first in range(tile_start, tile_start + beat.channels):
                greatest = values[first]
                for pixel in range(1, across):
                    rival = delay(m, values[first + pixel * beat.channels], pixel - 1, "rival")
                    greatest = register(
                        m, Mux(rival > greatest, rival, greatest), "across_greatest"
                    )
                pooled.append(greatest)
        return pooled
