"""Between video as AMD's UG934 frames it and the layers' plain streams."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.control.register_map import FAULTS
from rtl.parts.beat import Beat, split
from rtl.parts.fifo import Fifo, transfer
from rtl.parts.logic import Counter, count
from rtl.target import Target
from weights.geometry import Size

# Filling a frame keeps the next one waiting. A source that cannot wait then loses part of that one
# too, and so on for ever. This many short frames in a row are taken as the sign of it.
SHORT_FRAMES_BEFORE_SKIP = 8


def video_signature(beat: Beat) -> stream.Signature:
    """`user` marks a frame's first beat and `last` a line's last; `data` is whole bytes."""
    return stream.Signature(
        data.StructLayout({"data": -(-beat.bits // 8) * 8, "user": 1, "last": 1})
    )


def wire_order(channels: int, channel_order: str) -> list[int]:
    """Which of the model's channels each field of a pixel carries, the low bits first."""
    return (
        [channel_order.index(colour) for colour in "gbr"]
        if channels == 3
        else list(range(channels))
    )


def _position(beat: Beat, size: Size) -> tuple[Counter, Counter]:
    return Counter("column", size.width // beat.pixels), Counter("row", size.height)


class VideoIn(wiring.Component):
    """Queues `depth` beats, and gives only whole frames, however they arrive::

        a line or a frame that ends early     is filled up with black
        a line or a frame that runs on        is cut off
        pixels before any start of frame      are dropped
        a frame after many that end early     is dropped, to catch up

    Each bit of `faults` is a pulse, as is `started`. A frame starts only while `may_start`.
    """

    def __init__(self, beat: Beat, size: Size, *, depth: int, channel_order: str, target: Target):
        self._beat, self._size, self._depth, self._target = beat, size, depth, target
        self._order = wire_order(beat.channels, channel_order)
        super().__init__(
            {
                "i": In(video_signature(beat)),
                "o": Out(beat.signature),
                "may_start": In(1, init=1),
                "started": Out(1),
                "faults": Out(data.StructLayout({fault.name: 1 for fault in FAULTS})),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layout = data.StructLayout({"pixels": self._beat.layout, "user": 1, "last": 1})
        m.submodules.arrivals = arrivals = Fifo(self._target, layout, depth=self._depth)
        m.submodules.repaired = repaired = Fifo(self._target, self._beat.layout, depth=4)
        wiring.connect(m, repaired.o, wiring.flipped(self.o))

        awake, fields = Signal(), iter(split(self.i.p.data, self._beat.shape))
        m.d.sync += awake.eq(1)  # so that `ready` is low throughout a reset
        m.d.comb += [
            pixel[channel].eq(next(fields))
            for pixel in arrivals.i.p.pixels
            for channel in self._order
        ]
        m.d.comb += [
            arrivals.i.p.user.eq(self.i.p.user),
            arrivals.i.p.last.eq(self.i.p.last),
            arrivals.i.valid.eq(awake & self.i.valid),
            self.i.ready.eq(awake & arrivals.i.ready),
        ]
        self._repair(m, arrivals.o, repaired.i)
        return m

    def _repair(self, m: Module, i: stream.Interface, o: stream.Interface) -> None:
        in_frame, expects_start = Signal(), Signal()
        filling_line, filling_frame, cutting_line = Signal(), Signal(), Signal()
        column, row = _position(self._beat, self._size)
        frame_ends = count(m, transfer(o), column, row)

        filling, skipping = filling_line | filling_frame, Signal()
        starts = i.p.user & ~skipping
        passes = Mux(in_frame, ~i.p.user & ~cutting_line, starts & self.may_start) & ~filling
        drops = ~starts & (cutting_line | ~in_frame) & ~filling
        passed, dropped = i.valid & passes & o.ready, i.valid & drops
        m.d.comb += [
            o.valid.eq(filling | i.valid & passes),
            o.payload.eq(Mux(filling, 0, i.p.pixels)),
            i.ready.eq(passes & o.ready | drops),
            self.started.eq(passed & ~in_frame),
            self.faults.short_line.eq(passed & i.p.last & ~column.last),
            self.faults.long_line.eq(passed & ~i.p.last & column.last),
            self.faults.early_start.eq(i.valid & i.p.user & in_frame & ~filling),
            self.faults.late_start.eq(dropped & expects_start & ~cutting_line),
        ]

        def flag(signal: Signal, *, rises: Value, falls: Value) -> None:
            m.d.sync += signal.eq(rises | signal & ~falls)

        flag(in_frame, rises=self.started & ~frame_ends, falls=frame_ends)
        flag(expects_start, rises=frame_ends, falls=self.started | self.faults.late_start)
        flag(filling_line, rises=self.faults.short_line, falls=o.ready & column.last)
        flag(filling_frame, rises=self.faults.early_start, falls=frame_ends)
        flag(skipping, rises=self._is_behind(m, frame_ends & ~filling_frame), falls=dropped)
        flag(cutting_line, rises=self.faults.long_line, falls=dropped & i.p.last | self.started)

    def _is_behind(self, m: Module, ends_whole: Value) -> Value:
        short_frames = Signal(range(SHORT_FRAMES_BEFORE_SKIP))
        is_behind = self.faults.early_start & (short_frames == SHORT_FRAMES_BEFORE_SKIP - 1)
        with m.If(self.faults.early_start):
            m.d.sync += short_frames.eq(Mux(is_behind, 0, short_frames + 1))
        with m.Elif(ends_whole):
            m.d.sync += short_frames.eq(0)
        return is_behind


class VideoOut(wiring.Component):
    """Marks each frame's start and each line's end, and drives the port from registers."""

    def __init__(self, beat: Beat, size: Size, *, channel_order: str, target: Target):
        self._beat, self._size, self._target = beat, size, target
        self._order = wire_order(beat.channels, channel_order)
        super().__init__(
            {"i": In(beat.signature), "o": Out(video_signature(beat)), "frame_done": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fifo = fifo = Fifo(self._target, self.o.payload.shape(), depth=4)
        wiring.connect(m, fifo.o, wiring.flipped(self.o))

        column, row = _position(self._beat, self._size)
        frame_ends, starts_frame = count(m, transfer(self.i), column, row), Signal(init=1)
        with m.If(transfer(self.i)):
            m.d.sync += starts_frame.eq(frame_ends)
        m.d.comb += [
            fifo.i.valid.eq(self.i.valid),
            self.i.ready.eq(fifo.i.ready),
            fifo.i.p.data.eq(
                Cat(pixel[channel] for pixel in self.i.payload for channel in self._order)
            ),
            fifo.i.p.user.eq(starts_frame),
            fifo.i.p.last.eq(column.last),
        ]
        lines_out = Counter("lines_out", self._size.height)
        m.d.comb += self.frame_done.eq(count(m, transfer(self.o) & self.o.p.last, lines_out))
        return m
