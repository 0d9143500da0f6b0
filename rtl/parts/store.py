"""Memory that starts with a layer's weights, and can be loaded with others."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.parts.logic import Counter, count, delay, delay_valid, shape_of
from rtl.parts.memory import PRELOADED, Rom, storage
from rtl.target import Target

PIECE_BITS = 32
LOAD = stream.Signature(PIECE_BITS, always_ready=True)


class StoreShape(NamedTuple):
    width: int
    depth: int
    latency: int = 1  # of a read, unless there is only one word
    readers: int = 1

    @property
    def pieces(self) -> int:
        """To a word."""
        return -(-self.width // PIECE_BITS)

    def pieces_of(self, words: Sequence[int]) -> list[int]:
        """What a `Store` takes, in order, to hold `words`."""
        mask = (1 << PIECE_BITS) - 1
        return [word >> n * PIECE_BITS & mask for word in words for n in range(self.pieces)]

    def cost(self, target: Target) -> Resources:
        counters = self.pieces.bit_length() + self.depth.bit_length()
        filling = target.logic(2 * counters + 4, ff=self.pieces * PIECE_BITS + counters)
        if self.depth == 1:
            return filling
        home = storage(target, self.width, self.depth, use="preloaded")
        registers = self.width * (self.latency - (home.style == "block"))
        return filling + (home.cost + Resources(ff=registers)) * self.readers


class Store(wiring.Component):
    """Each `data` is the word at its `address`, as in a `Rom`.

    After a reset, it overwrites its words with the first pieces on `i`, and passes the rest to `o`.
    So stores in a chain need no addresses. A reset leaves the words as they are.
    """

    def __init__(self, target: Target, shape: StoreShape, words: Sequence[int]):
        self._target, self._shape, self._words = target, shape, words
        super().__init__(
            {
                "address": In(shape_of(0, shape.depth - 1)).array(shape.readers),
                "data": Out(shape.width).array(shape.readers),
                "i": In(LOAD),
                "o": Out(LOAD),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        shape, full = self._shape, Signal()
        m.d.comb += [self.o.valid.eq(self.i.valid & full), self.o.payload.eq(self.i.payload)]

        bits = shape.pieces * PIECE_BITS
        word = Signal(bits, init=self._words[0] & (1 << shape.width) - 1, reset_less=True)
        taken = self.i.valid & ~full
        with m.If(taken):
            m.d.sync += word.eq(Cat(word[PIECE_BITS:], self.i.payload))
        completes = count(m, taken, Counter("piece", shape.pieces))
        with m.If(count(m, completes, Counter("word", shape.depth))):
            m.d.sync += full.eq(1)

        read = [word] * shape.readers
        if shape.depth > 1:
            read = self._remembered(m, word, delay_valid(m, completes, 1))
        m.d.comb += [port.eq(value) for port, value in zip(self.data, read, strict=True)]
        return m

    def _remembered(self, m: Module, word: Value, is_whole: Value) -> list[Value]:
        (width, depth, latency, _), writing = self._shape, Counter("writing", self._shape.depth)
        count(m, is_whole, writing)
        style = storage(self._target, width, depth, use="preloaded").style
        slices: list[list[Value]] = [[] for _ in self.address]
        for start in range(0, width, Rom.SLICE_BITS):
            bits = min(Rom.SLICE_BITS, width - start)
            m.submodules[f"bits_{start}"] = memory = Memory(
                shape=bits,
                depth=depth,
                init=[each >> start & (1 << bits) - 1 for each in self._words],
                attrs={"ram_style": style, "no_rw_check": 1, PRELOADED: 1},
            )
            write = memory.write_port()
            m.d.comb += [
                write.addr.eq(writing.value),
                write.data.eq(word[start : start + bits]),
                write.en.eq(is_whole),
            ]
            for own, address in zip(slices, self.address, strict=True):
                port = memory.read_port()
                m.d.comb += port.addr.eq(address)
                own.append(delay(m, port.data, latency - 1, f"data_{start}"))
        return [Cat(own) for own in slices]
