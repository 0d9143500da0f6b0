"""Concatenation along the channels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from amaranth.hdl import Cat, Module, Value

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.parts.beat import Beat, split
from rtl.parts.logic import Counter, count, delay_valid, register, select
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class ConcatStage(Beatwise[network.Concat]):
    @property
    def in_turn(self) -> bool:
        return self.output.groups > 1

    def fits_rows(self) -> bool:
        shares = not self.in_turn or all(t.channels % self.values == 0 for t in self.sources)
        return shares and super().fits_rows()

    @cached_property
    def inputs(self) -> tuple[Beat, ...]:
        return tuple(
            Beat.of(source, self.values if self.in_turn else self.output.pixels * source.channels)
            for source in self.sources
        )

    @property
    def cycles(self) -> int:
        return self.output.beats(self.size.pixels)

    @property
    def pace(self) -> float:
        return self.output.groups / self.output.pixels

    @property
    def latency(self) -> int:
        return 1

    @property
    def inner_cost(self) -> Resources:
        ways = len(self.sources) if self.in_turn else 1
        control = self.target.logic(10 * ways, ff=self.output.bits + 10)
        return control + self.target.multiplexer(self.output.bits, ways)

    def layer(self) -> "Concat":
        return Concat(self)


class Concat(Layer[ConcatStage]):
    """Gives each pixel the channels of `i0`, then those of `i1`, and so on.

    Beats that are part of a pixel are taken from each input in turn, and whole pixels from all at
    once. It gives a beat a cycle, and stores nothing.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet = self.stage, self.add_outlet(m)
        values = [
            split(port.payload, beat.shape)
            for port, beat in zip(self.inputs, stage.inputs, strict=True)
        ]
        if stage.in_turn:
            turn = self._take_turns(m, outlet.room)
            joined = [select(turn, lane) for lane in zip(*values, strict=True)]
        else:
            self.accept(m)
            joined = [
                value
                for pixel in range(stage.output.pixels)
                for each, beat in zip(values, stage.inputs, strict=True)
                for value in each[pixel * beat.lanes : (pixel + 1) * beat.lanes]
            ]
        widened = [register(m, value, "joined", stage.output.shape) for value in joined]
        m.d.comb += [
            outlet.reserve.eq(self.busy),
            outlet.i.valid.eq(delay_valid(m, self.busy, 1)),
            outlet.i.payload.eq(Cat(widened)),
        ]
        return m

    def _take_turns(self, m: Module, room: Value) -> Value:
        """Accept each input's groups in turn. Returns the number of the input whose turn it is."""
        group, turn = Counter("group", self.stage.output.groups), Counter("turn", len(self.inputs))
        lasts = [end - 1 for end in accumulate(beat.groups for beat in self.stage.inputs)]
        count(m, self.busy, group)
        count(m, self.busy & group.value.matches(*lasts), turn)
        m.d.comb += [port.ready.eq(room & (turn.value == n)) for n, port in enumerate(self.inputs)]
        m.d.comb += self.busy.eq(room & select(turn.value, [port.valid for port in self.inputs]))
        return turn.value
