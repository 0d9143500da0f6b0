"""Padding a frame to a size that the network's strides divide, and cropping it back."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Module, Mux, Signal, Value

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer, Timeline
from rtl.layers.timeline import Times, served
from rtl.parts.logic import Counter, count, delay_valid, register
from rtl.parts.memory import DelayLine
from weights import network
from weights.geometry import Size


def beyond(
    m: Module, step: Value, *, frame: Size, kept: Size, groups: int = 1
) -> tuple[Value, Value]:
    """Follow a scan of `frame`, in beats: is it now to the right of `kept`, and is it below?"""
    column, row = Counter("column", frame.width * groups), Counter("row", frame.height)
    right, below = Signal(), Signal()
    count(m, step, column, row)
    with m.If(step):
        m.d.sync += right.eq(~column.last & (right | (column.value == kept.width * groups - 1)))
        with m.If(column.last):
            m.d.sync += below.eq(~row.last & (below | (row.value == kept.height - 1)))
    return right, below


def in_beats(size: Size, pixels: int) -> Size:
    return Size(size.width // pixels, size.height)


@dataclass(frozen=True, kw_only=True, eq=False)
class PadStage(Beatwise[network.Pad]):
    def fits_rows(self) -> bool:
        return self.output.groups == 1 and super().fits_rows()

    @property
    def cycles(self) -> int:
        return self.output.beats(self.output_size.pixels)

    @property
    def latency(self) -> int:
        return 2

    @property
    def row_beats(self) -> int:
        """The length of the stored row, or none if no row is repeated."""
        return self.output.beats(self.output_size.width) * (
            self.output_size.height > self.size.height
        )

    def timeline(self, accepted: Times, interval: float) -> Timeline:
        added = [
            (0, 0),
            *(
                (0, new - old)
                for new, old in zip(self.output_size[::-1], self.size[::-1], strict=True)
            ),
        ]
        ready = np.pad(accepted.reshape(-1, self.size.height, self.size.width), added, mode="edge")
        done = served(ready.ravel(), max(interval, self.cycles) / self.output_size.pixels)
        own = done.reshape(ready.shape)[:, : self.size.height, : self.size.width]
        return Timeline(done - 1, done + self.latency, accepted=own.ravel())

    @property
    def inner_cost(self) -> Resources:
        bits = self.output.bits
        return DelayLine.cost(self.target, bits, self.row_beats) + self.target.logic(
            bits + 45, ff=2 * bits + 30
        )

    def layer(self) -> "Pad":
        return Pad(self)


class Pad(Layer[PadStage]):
    """Repeats each row's last pixel, then the frame's last row, taking no input meanwhile.

    It gives a beat a cycle, and stores one row if it adds any.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, beat = self.stage, self.add_outlet(m), self.stage.output
        frame, kept = in_beats(stage.output_size, beat.pixels), in_beats(stage.size, beat.pixels)
        right, below = beyond(m, self.busy, frame=frame, kept=kept)
        m.d.comb += [
            self.i.ready.eq(outlet.room & ~right & ~below),
            self.busy.eq(outlet.room & (self.i.valid | right | below)),
            outlet.reserve.eq(self.busy),
            outlet.i.valid.eq(delay_valid(m, self.busy, 1)),
        ]

        newest = Signal(beat.layout, reset_less=True)
        with m.If(self.busy):
            repeated = Value.cast(newest[-1]).replicate(beat.pixels)
            m.d.sync += newest.eq(Mux(right, repeated, self.i.payload))
        m.d.comb += outlet.i.payload.eq(newest)

        if stage.row_beats:
            m.submodules.last_row = last_row = DelayLine(
                stage.target, width=beat.bits, depth=stage.row_beats
            )
            m.d.comb += [last_row.shift.eq(outlet.i.valid), last_row.i.eq(outlet.i.payload)]
            with m.If(register(m, below, "was_below")):
                m.d.comb += outlet.i.payload.eq(last_row.o)
        return m


@dataclass(frozen=True, kw_only=True, eq=False)
class CropStage(Beatwise[network.Crop]):
    @property
    def latency(self) -> int:
        return 1

    def completing(self, frames: Times) -> Times:
        return frames[:, : self.output_size.height, : self.output_size.width]

    def needed_by(self, due: Times) -> Times:
        (width, height), kept = self.size, self.output_size
        frames = due.reshape(-1, kept.height, kept.width) - self.latency
        # What is dropped must be out of the way when the next pixel that is kept is needed.
        dropped = (0, 0), (0, height - kept.height), (0, width - kept.width)
        return np.pad(frames, dropped, constant_values=due[-1]).ravel()

    @property
    def inner_cost(self) -> Resources:
        return self.target.logic(45, ff=self.output.bits + 30)

    def layer(self) -> "Crop":
        return Crop(self)


class Crop(Layer[CropStage]):
    """Drops the beats to the right of and below the kept size. It takes a beat a cycle."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        frame, kept = (
            in_beats(size, stage.output.pixels) for size in (stage.size, stage.output_size)
        )
        right, below = beyond(m, accepted, frame=frame, kept=kept, groups=stage.output.groups)
        m.d.comb += [
            outlet.reserve.eq(accepted & ~right & ~below),
            outlet.i.valid.eq(delay_valid(m, outlet.reserve, 1)),
            outlet.i.payload.eq(register(m, self.i.payload, "arrived")),
        ]
        return m
