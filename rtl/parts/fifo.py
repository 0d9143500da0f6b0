"""Queues. Every `valid`, `ready` and payload that they drive comes from a register."""

from typing import NamedTuple

from amaranth.hdl import Cat, Module, Shape, ShapeLike, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import ReadPort, WritePort
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.parts.beat import split
from rtl.parts.logic import Counter, Level, count, delay, delay_valid, register, select
from rtl.parts.memory import LUT_RAM_SHAPES, Storage, ram, rows_for, storage
from rtl.target import Target


def transfer(port: stream.Interface) -> Value:
    return port.valid & port.ready


class Strobes(NamedTuple):
    fetch: Value
    row_written: Value
    row_read: Value


class Outlet(wiring.Component):
    """The queue at the end of a pipeline that never stalls.

    Work starts only while there is `room`, and pulses `reserve` as it starts. Its result arrives
    on `i` any time later and is sure of a place, so no stall signal enters the pipeline::

        reserve ──────────────────┐
        ──▶ [reg]─▶[reg]─▶[reg]─▶ [ depth words ] ──▶ o
        room ◀────────────────────┘

    It passes a word a cycle, at most `latency(target)` cycles after its arrival. Words that share
    a row of a large RAM may also wait for that row to fill.
    """

    def __init__(self, target: Target, shape: ShapeLike, *, depth: int, in_luts: bool = False):
        if depth < 2:
            raise ValueError(f"a queue needs a depth of at least 2, not {depth}")
        self._target, self._shape, self._depth = target, shape, depth
        self._width = Shape.cast(shape).width
        self._home = (
            Storage("distributed", Resources())
            if in_luts
            else storage(target, self._width, depth, use="queue")
        )
        super().__init__(
            {
                "room": Out(1),
                "reserve": In(1),
                "i": In(stream.Signature(shape, always_ready=True)),
                "o": Out(stream.Signature(shape)),
            }
        )

    @staticmethod
    def latency(target: Target) -> int:
        return 6 + target.extra_registers

    @staticmethod
    def cost(target: Target, width: int, depth: int) -> Resources:
        home, pointer = storage(target, width, depth, use="queue"), depth.bit_length()
        cost = home.cost + target.logic(6 * pointer + 6, ff=width + 5 * pointer)
        if home.style != "distributed":
            bits, _, luts = LUT_RAM_SHAPES[target.family.name][0]
            cost += Resources(lut=-(-width // bits) * luts) + target.logic(20, ff=2 * width + 16)
        return cost

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sharing, rows = self._home.sharing, rows_for(self._depth, self._home.sharing)
        m.submodules.words = words = ram(
            self._target, self._width * sharing, rows, style=self._home.style
        )
        write = words.write_port()
        read = words.read_port(domain="comb" if self._home.style == "distributed" else "sync")

        free, stored = (
            Level("free", self._depth, init=self._depth),
            Level("stored", self._depth, init=0),
        )
        connect = self._from_luts if self._home.style == "distributed" else self._from_blocks
        fetch, row_written, row_read = connect(m, write, read, stored.any)

        writing, reading = Counter("writing", rows), Counter("reading", rows)
        count(m, row_written, writing)
        count(m, row_read, reading)
        stored.follow(m, up=write.en, down=fetch)
        free.follow(m, up=fetch, down=self.reserve)
        m.d.comb += [
            write.addr.eq(writing.value),
            read.addr.eq(reading.value),
            self.room.eq(free.any),
        ]
        return m

    def _from_luts(self, m: Module, write: WritePort, read: ReadPort, stored: Value) -> Strobes:
        fetch = stored & (~self.o.valid | self.o.ready)
        m.d.comb += [write.en.eq(self.i.valid), write.data.eq(self.i.payload)]
        m.d.sync += self.o.valid.eq(stored | self.o.valid & ~self.o.ready)
        with m.If(fetch):
            oldest = register(m, read.data, "oldest")
        m.d.comb += self.o.payload.eq(oldest)
        return Strobes(fetch, row_written=write.en, row_read=fetch)

    def _from_blocks(self, m: Module, write: WritePort, read: ReadPort, stored: Value) -> Strobes:
        """A block RAM is itself a pipeline that never stalls, so a small outlet ends it."""
        sharing, registers = self._home.sharing, 1 + self._target.extra_registers
        m.submodules.tail = tail = Outlet(
            self._target, self._shape, depth=registers + 5, in_luts=True
        )
        wiring.connect(m, tail.o, wiring.flipped(self.o))

        arriving, leaving = Counter("arriving", sharing), Counter("leaving", sharing)
        newest = []
        for place in range(sharing):
            with m.If(arriving.value == place):
                newest.append(register(m, self.i.payload, f"newest_{place}"))
        m.d.comb += [write.en.eq(delay_valid(m, self.i.valid, 1)), write.data.eq(Cat(newest))]

        fetch = stored & tail.room
        if sharing > 1:
            # A row that is still filling is written again and again, and never read meanwhile.
            whole_rows = Level("whole_rows", read.memory.depth, init=0)
            fetch &= whole_rows.any | ~write.en
        row = split(delay(m, read.data, registers, "row"), Shape(self._width))
        oldest = select(delay(m, leaving.value, 1 + registers, "place"), row)
        m.d.comb += [
            read.en.eq(fetch),
            tail.reserve.eq(fetch),
            tail.i.valid.eq(delay_valid(m, fetch, 1 + registers)),
            tail.i.payload.eq(oldest),
        ]
        row_written = delay_valid(m, count(m, self.i.valid, arriving), 1)
        row_read = count(m, fetch, leaving)
        if sharing > 1:
            whole_rows.follow(m, up=row_written, down=row_read)
        return Strobes(fetch, row_written, row_read)


class Fifo(wiring.Component):
    """Holds at least `depth` words, and passes one a cycle if `depth` is 4 or more."""

    def __init__(self, target: Target, shape: ShapeLike, *, depth: int):
        self._outlet = Outlet(target, shape, depth=depth)
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.outlet = outlet = self._outlet
        m.d.comb += [
            self.i.ready.eq(outlet.room),
            outlet.reserve.eq(transfer(self.i)),
            outlet.i.valid.eq(transfer(self.i)),
            outlet.i.payload.eq(self.i.payload),
        ]
        wiring.connect(m, outlet.o, wiring.flipped(self.o))
        return m
