"""Non-maximum suppression over all the scales."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from boards.device import Resources
from rtl.layers.base import Layer, Timeline
from rtl.layers.detection.base import Unfolded, greater, lesser
from rtl.layers.timeline import Times, served
from rtl.parts.beat import Beat
from rtl.parts.logic import Counter, clip, count, delay, delay_valid, register, select, shape_of
from rtl.parts.memory import ram, storage
from weights.detection import nodes
from weights.detection.nodes import HIGHEST, LOWEST

CANDIDATE = data.StructLayout({"x": 16, "y": 16, "score": signed(16)})
BOX = data.StructLayout({"x": 16, "y": 16, "width": 16, "height": 16, "score": signed(16)})
FETCH_LATENCY = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class SuppressStage(Unfolded[nodes.Suppress]):
    @cached_property
    def inputs(self) -> tuple[Beat, ...]:
        return tuple(Beat.of(source, source.channels) for source in self.sources)

    @cached_property
    def output(self) -> Beat:
        return Beat.of(self.node.tensor, self.node.tensor.channels)

    @property
    def entries(self) -> int:
        return len(self.sources) * self.size.pixels

    @property
    def overlap_latency(self) -> int:
        return 6 + self.product_latency

    @property
    def latency(self) -> int:
        """From a candidate's turn to its being compared with the best so far."""
        return FETCH_LATENCY + self.overlap_latency + 1

    @property
    def round_cycles(self) -> int:
        return self.entries + self.latency + 1

    @property
    def cycles(self) -> int:
        return self.round_cycles * self.output_size.pixels

    def timeline(self, accepted: Times, interval: float) -> Timeline:
        begun = (
            served(accepted[self.size.pixels - 1 :: self.size.pixels], self.cycles) - self.cycles
        )
        chosen = np.ravel(begun[:, None] + self.round_cycles * np.arange(1, self.node.capacity + 2))
        loaded = np.repeat(begun + self.entries, self.size.pixels)
        return Timeline(chosen - 1, chosen + 1, accepted=loaded)

    @property
    def inner_cost(self) -> Resources:
        target = self.target
        kept = storage(target, CANDIDATE.size, self.entries).cost
        turns = target.multiplexer(CANDIDATE.size, len(self.sources))
        return kept + turns + target.logic(700, ff=900) + Resources(dsp=1)

    def layer(self) -> "Suppress":
        return Suppress(self)


class Suppress(Layer[SuppressStage]):
    """Passes over all the candidates once for each record that it gives::

        i0, i1 … ─▶ overlaps the winner? ─┬─▶ best so far ─▶ winner ─▶ o
              ▲                           ▼
              └────── [every candidate] ◀─┘

    The first round reads the inputs. A round removes what the last one's winner covers, and finds
    the next winner. It takes a candidate a cycle, and the same time whatever the picture.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet = self.stage, self.add_outlet(m)
        source, place = Counter("source", len(self.inputs)), Counter("place", stage.size.pixels)
        rounds = Counter("round", stage.output_size.pixels)
        loading, scanning, choosing, draining = Signal(init=1), Signal(), Signal(), Signal()

        loaded = loading & select(source.value, [port.valid for port in self.inputs])
        step, chosen = loaded | scanning, choosing & outlet.room
        ends = count(m, step, source, place)
        count(m, chosen, rounds)
        with m.If(ends):
            m.d.sync += [loading.eq(0), scanning.eq(0), draining.eq(1)]
        with m.If(delay_valid(m, ends, stage.latency)):
            m.d.sync += [draining.eq(0), choosing.eq(1)]
        with m.If(chosen):
            m.d.sync += [choosing.eq(0), loading.eq(rounds.last), scanning.eq(~rounds.last)]
        m.d.comb += [i.ready.eq(loading & (source.value == n)) for n, i in enumerate(self.inputs)]
        m.d.comb += [self.busy.eq(step | draining | chosen), outlet.reserve.eq(chosen)]

        winner, valid = Signal(BOX), delay_valid(m, step, stage.latency)
        survivor = Signal(BOX, reset_less=True)
        candidate = self._fetch(m, source.value, loading, scanning, valid, survivor)
        m.d.sync += survivor.eq(self._unless_covered(m, candidate, winner))

        nothing = BOX.const({"score": LOWEST})
        best, winners = Signal(BOX, init=nothing), Signal(range(stage.node.capacity + 1))
        wins = (best.score != LOWEST) & ~rounds.last
        with m.If(valid & (survivor.score > best.score)):
            m.d.sync += best.eq(survivor)
        with m.If(chosen):
            m.d.sync += [
                best.eq(nothing),
                winner.eq(Mux(wins, best, 0)),
                winners.eq(Mux(rounds.last, 0, winners + wins)),
            ]

        # What the lists had no room for, and what is still standing in the last round.
        unlisted = Mux(delay_valid(m, loaded & place.last, FETCH_LATENCY), candidate.x, 0)
        standing = valid & rounds.last & (survivor.score != LOWEST)
        left_over = Signal(range(len(self.inputs) * HIGHEST + stage.entries + 1))
        closes = chosen & rounds.last
        m.d.sync += left_over.eq(Mux(closes, 0, left_over + (unlisted | standing)))
        last = Signal(BOX, reset_less=True)
        m.d.sync += [
            last.x.eq(winners),
            last.y.eq(clip(left_over, 0, HIGHEST)),
            last.width.eq(left_over.any()),
            Cat(last.height, last.score).eq(0),
        ]
        m.d.comb += [
            outlet.i.valid.eq(delay_valid(m, chosen, 1)),
            outlet.i.payload.eq(Mux(delay_valid(m, closes, 1), last, winner)),
        ]
        return m

    def _fetch(
        self,
        m: Module,
        source: Value,
        loading: Value,
        scanning: Value,
        survives: Value,
        survivor: data.View,
    ) -> data.View:
        """The candidate whose turn it is, `FETCH_LATENCY` cycles later. Survivors go back."""
        stage = self.stage
        m.submodules.kept = kept = ram(stage.target, CANDIDATE.size, stage.entries)
        write, read = kept.write_port(), kept.read_port()
        writing, reading = Counter("writing", stage.entries), Counter("reading", stage.entries)
        count(m, survives, writing)
        count(m, scanning, reading)
        m.d.comb += [
            write.en.eq(survives),
            write.addr.eq(writing.value),
            write.data.eq(Cat(survivor.x, survivor.y, survivor.score)),
            read.en.eq(scanning),
            read.addr.eq(reading.value),
        ]

        offered = select(source, [Value.cast(port.payload) for port in self.inputs])
        is_new = register(m, loading, "is_new")
        entry = CANDIDATE(Mux(is_new, register(m, offered, "arrived"), read.data))
        scale, candidate = register(m, source, "scale"), Signal(BOX, reset_less=True)
        widths, heights = zip(*stage.node.boxes, strict=True)
        m.d.sync += [candidate[name].eq(entry[name]) for name in CANDIDATE.members]
        m.d.sync += [
            candidate.width.eq(select(scale, widths)),
            candidate.height.eq(select(scale, heights)),
        ]
        return candidate

    def _unless_covered(self, m: Module, box: data.View, winner: data.View) -> Value:
        """`box`, `overlap_latency` cycles later, with no score if `winner` covers it."""
        stage = self.stage
        longest = shape_of(0, max(max(size) for size in stage.node.boxes))

        def shared(start: str, side: str) -> Value:
            ends = [register(m, each[start] + each[side], "end") for each in (box, winner)]
            first = greater(register(m, box[start], "start"), winner[start])
            length = register(m, lesser(*ends), "end") - register(m, first, "start")
            length = register(m, length, "length")
            return register(m, Mux(length < 0, 0, length), "shared", longest)

        # Boxes grow with the scale, so the shorter of two is the smaller.
        height = delay(m, lesser(box.height, winner.height)[: longest.width], 2, "shorter")
        halves = {size.height: size.pixels // 2 for size in stage.node.boxes}
        limit = Signal(range(max(halves.values()) + 1), reset_less=True)
        with m.Switch(height):
            for each, half in halves.items():
                with m.Case(each):
                    m.d.sync += limit.eq(half)

        area = register(m, stage.product(m, shared("x", "width"), shared("y", "height")), "area")
        covered = register(m, area > delay(m, limit, stage.overlap_latency - 4, "limit"), "covered")
        late = BOX(delay(m, box, stage.overlap_latency, "box"))
        return Cat(late.x, late.y, late.width, late.height, Mux(covered, LOWEST, late.score))
