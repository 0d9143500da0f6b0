"""Carries the video ports to and from a clock of their own."""

from amaranth.hdl import Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.parts.fifo import transfer
from rtl.parts.memory import ram, storage
from rtl.target import Target

ADDRESS_BITS = 4  # deep enough for a beat a cycle, however the clocks compare


def synchronised(
    m: Module, domain: str, value: Value, name: str, stages: int = 2, init: int = 0
) -> Value:
    for stage in range(stages):
        later = Signal(len(value), name=f"{name}_sync{stage}", init=init, reset_less=True)
        later.attrs["ASYNC_REG"] = "TRUE"
        m.d[domain] += later.eq(value)
        value = later
    return value


class Side:
    """A pointer in one clock's domain. It stands still while `held`, and `clear` zeroes it."""

    def __init__(self, domain: str, *, held: Value, clear: Value):
        self.domain, self.held, self.clear = domain, held, clear

    def pointer(self, m: Module, name: str, step: Value) -> tuple[Value, Value]:
        """Its address, and the Gray code that may cross."""
        count, gray = (
            Signal(ADDRESS_BITS + 1, name=f"{name}_{n}", reset_less=True) for n in ("count", "gray")
        )
        after = (count + 1)[: len(count)]
        with m.If(self.clear | step):
            m.d[self.domain] += [
                count.eq(Mux(self.clear, 0, after)),
                gray.eq(Mux(self.clear, 0, after ^ after >> 1)),
            ]
        return count[:-1], gray


class Crossing(wiring.Component):
    """Two queues: `i` in the domain `video` to `to_core` in `sync`, and `from_core` back to `o`.

    A reset of `sync`, however short, empties both. The core's side stands still, asks the video
    side to clear its pointers, clears its own when that has been done, and only then lets go::

        pending ▶ asked ══▶ clearing ══▶ answered        ══▶ crosses the clocks

    The video ports stop within 16 cycles of the slower clock, and lose what they take until then.
    """

    def __init__(self, target: Target, inward: ShapeLike, outward: ShapeLike):
        self._target = target
        inner, outer = stream.Signature(inward), stream.Signature(outward)
        super().__init__(
            {"i": In(inner), "to_core": Out(inner), "from_core": In(outer), "o": Out(outer)}
        )

    @staticmethod
    def cost(target: Target, bits: int) -> Resources:
        return storage(target, bits, 1 << ADDRESS_BITS).cost + target.logic(70, ff=bits + 90)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # At power-up the request has already crossed, so that no beat is taken and then lost.
        pending = Signal(init=1)
        asked = Signal(init=1, reset_less=True)
        # A stage longer than the pointers take, so that they have settled when it falls.
        clearing = synchronised(m, "video", asked, "clearing", stages=3, init=1)
        answered = synchronised(m, "sync", clearing, "answered", stages=3)
        with m.If(asked & answered):
            m.d.sync += [pending.eq(0), asked.eq(pending)]
        with m.Elif(pending & ~answered):
            m.d.sync += asked.eq(1)

        core = Side("sync", held=pending | asked | answered, clear=answered)
        video = Side("video", held=clearing, clear=clearing)
        self._queue(m, "inward", self.i, video, self.to_core, core)
        self._queue(m, "outward", self.from_core, core, self.o, video)
        return m

    def _queue(
        self,
        m: Module,
        name: str,
        i: stream.Interface,
        writer: Side,
        o: stream.Interface,
        reader: Side,
    ) -> None:
        payload = Value.cast(i.payload)
        words = ram(self._target, len(payload), 1 << ADDRESS_BITS, style="distributed")
        m.submodules[f"{name}_words"] = words
        write, read = words.write_port(domain=writer.domain), words.read_port(domain="comb")
        fetch, valid = Signal(name=f"{name}_fetch"), Signal(name=f"{name}_valid", reset_less=True)
        oldest = Signal(len(payload), name=f"{name}_oldest", reset_less=True)

        writing, written = writer.pointer(m, f"{name}_write", transfer(i))
        reading, taken = reader.pointer(m, f"{name}_read", fetch)
        # In Gray code, pointers a whole queue apart differ in just their top two bits.
        apart = written ^ synchronised(m, writer.domain, taken, f"{name}_read")
        is_empty = taken == synchronised(m, reader.domain, written, f"{name}_write")
        m.d.comb += [
            i.ready.eq(~writer.held & (apart != 3 << ADDRESS_BITS - 1)),
            write.addr.eq(writing),
            write.data.eq(payload),
            write.en.eq(transfer(i)),
            read.addr.eq(reading),
            fetch.eq(~reader.held & ~is_empty & (~valid | o.ready)),
            o.valid.eq(valid & ~reader.held),
            o.payload.eq(oldest),
        ]
        m.d[reader.domain] += valid.eq(~reader.held & (fetch | valid & ~o.ready))
        with m.If(fetch):
            m.d[reader.domain] += oldest.eq(read.data)
