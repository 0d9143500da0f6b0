"""RAMs and ROMs, each in the kind of memory that is cheapest for its shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import Literal

from amaranth.hdl import Cat, Const, Module, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.parts.logic import Counter, count, delay, register, shape_of
from rtl.target import Target

BRAM18_BITS, URAM_BITS = 18 * 1024, 288 * 1024
BRAM18_SHAPES = ((36, 512), (18, 1024), (9, 2048), (4, 4096), (2, 8192), (1, 16384))
URAM_SHAPE = (72, 4096)
# Bits, words and LUTs of each family's simple dual-port LUT RAMs.
LUT_RAM_SHAPES = {
    "xcup": ((14, 32, 8), (7, 64, 8)),
    "xc7": ((6, 32, 4), (3, 64, 4)),
    "ecp5": ((4, 16, 6),),
}
# Deeper LUT memories put too many multiplexers between registers.
DEEPEST_IN_LUTS = 512


Style = Literal["distributed", "block", "ultra"]
Use = Literal["ram", "rom", "queue", "preloaded"]
PRELOADED = "preloaded"  # the attribute of a RAM whose first contents matter


def rows_for(depth: int, sharing: int) -> int:
    """A shared row is written whole, so one is spare lest unread words be overwritten."""
    return ceil(depth / sharing) + (sharing > 1)


@dataclass(frozen=True)
class Storage:
    style: Style
    cost: Resources
    sharing: int = 1  # words to each of the RAM's own


@lru_cache(maxsize=65536)
def storage(target: Target, width: int, depth: int, *, use: Use = "ram") -> Storage:
    """The cheapest home for `depth` words of `width` bits, with one port each way."""

    def tiled(bits: int, words: int, each: Resources, sharing: int = 1) -> Resources:
        tiers, wide = ceil(rows_for(depth, sharing) / words), width * sharing
        return each * (ceil(wide / bits) * tiers) + target.multiplexer(width, tiers * sharing)

    # A long queue can fill a memory's width by putting several words side by side.
    sharings = range(1, 10 if use == "queue" and depth > URAM_SHAPE[1] else 2)
    options = []
    for sharing in sharings[:3]:
        # Tools choose a block RAM's shape for the fewest blocks, whatever the multiplexers cost.
        shapes = (tiled(*shape, Resources(bram18=1), sharing) for shape in BRAM18_SHAPES)
        options.append(Storage("block", min(shapes, key=lambda cost: cost.bram18), sharing))
    if depth <= DEEPEST_IN_LUTS and use == "rom":
        distinct_bits = min(width, 1 << min(depth, 16))
        luts = distinct_bits * ceil(depth / 2**target.family.lut_inputs)
        options.append(Storage("distributed", Resources(lut=luts, ff=distinct_bits)))
    elif depth <= DEEPEST_IN_LUTS:
        for bits, words, luts in LUT_RAM_SHAPES[target.family.name]:
            options.append(Storage("distributed", tiled(bits, words, Resources(lut=luts))))
    if use in ("ram", "queue"):  # UltraRAM cannot be initialised
        for sharing in sharings:
            options.append(
                Storage("ultra", tiled(*URAM_SHAPE, Resources(uram=1), sharing), sharing)
            )
    return min(options, key=lambda option: target.price(option.cost))


def ram(target: Target, width: int, depth: int, *, style: Style | None = None) -> Memory:
    """A RAM whose contents start undefined, as is a word read in the cycle that writes it."""
    style = style or storage(target, width, depth).style
    return Memory(shape=width, depth=depth, init=[], attrs={"ram_style": style, "no_rw_check": 1})


class Rom(wiring.Component):
    """`data` is `words[address]`, `latency(target)` cycles later."""

    # A whole number of block RAMs, and narrow enough for Amaranth's simulator.
    SLICE_BITS = 72 * 16

    def __init__(self, target: Target, *, width: int, words: Sequence[int]):
        self._target, self._words = target, words
        super().__init__({"address": In(shape_of(0, len(words) - 1)), "data": Out(width)})

    @staticmethod
    def latency(target: Target) -> int:
        return 2 + target.extra_registers

    @staticmethod
    def cost(target: Target, width: int, depth: int) -> Resources:
        if depth == 1 or width == 0:
            return Resources()
        home = storage(target, width, depth, use="rom")
        return home.cost + Resources(ff=width if home.style == "block" else 0)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width, depth = len(self.data), len(self._words)
        in_blocks = storage(self._target, width, depth, use="rom").style == "block"
        # Yosys reads the first attribute and Vivado the second.
        attrs = {
            "ram_style": "block" if in_blocks else "registers",
            "rom_style": "block" if in_blocks else "distributed",
        }
        # The spare registers go after a block RAM, which is slow, but before the much wider LUTs.
        spare = self.latency(self._target) - 1
        address = delay(m, self.address, 0 if in_blocks else spare, "address")

        slices = []
        for start in range(0, width, self.SLICE_BITS):
            bits = min(self.SLICE_BITS, width - start)
            init = [word >> start & (1 << bits) - 1 for word in self._words]
            if len(set(init)) == 1:
                slices.append(Const(init[0], bits))
                continue
            memory = Memory(shape=bits, depth=depth, init=init, attrs=attrs)
            m.submodules[f"bits_{start}"] = memory
            port = memory.read_port()
            m.d.comb += port.addr.eq(address)
            slices.append(delay(m, port.data, spare if in_blocks else 0, f"data_{start}"))
        m.d.comb += self.data.eq(Cat(slices))
        return m


class DelayLine(wiring.Component):
    """A shift register of `depth` words that moves when `shift` is high; long ones live in RAM."""

    # In RAM, a register on each side holds one of the words.
    LONGEST_IN_REGISTERS = 4

    def __init__(self, target: Target, *, width: int, depth: int):
        self._target, self._depth = target, depth
        super().__init__({"shift": In(1), "i": In(width), "o": Out(width)})

    @classmethod
    def cost(cls, target: Target, width: int, depth: int) -> Resources:
        if depth <= cls.LONGEST_IN_REGISTERS:
            return Resources(ff=width * depth)
        pointer = depth.bit_length()
        return storage(target, width, depth - 2).cost + target.logic(
            pointer, ff=2 * (width + pointer)
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()

        def shifted(word: Value, name: str) -> Value:
            with m.If(self.shift):
                return register(m, word, name)

        word = shifted(self.i, "newest")
        if self._depth <= self.LONGEST_IN_REGISTERS:
            for index in range(1, self._depth):
                word = shifted(word, f"word_{index}")
        else:
            m.submodules.line = line = ram(self._target, len(word), self._depth - 2)
            write, read = line.write_port(), line.read_port()
            writing, reading = (
                Counter("writing", line.depth),
                Counter("reading", line.depth, index=1),
            )
            count(m, self.shift, writing)
            count(m, self.shift, reading)
            m.d.comb += [write.addr.eq(writing.value), write.data.eq(word), write.en.eq(self.shift)]
            m.d.comb += [read.addr.eq(reading.value), read.en.eq(self.shift)]
            word = shifted(read.data, "oldest")
        m.d.comb += self.o.eq(word)
        return m
