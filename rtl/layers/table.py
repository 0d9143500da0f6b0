"""The sigmoid, and any other function of one value."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Module

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.parts.beat import split
from rtl.parts.logic import clip, delay_valid, register
from rtl.parts.memory import Rom
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class TableStage(Beatwise[network.Table]):
    @property
    def latency(self) -> int:
        return 2 + Rom.latency(self.target)

    @property
    def inner_cost(self) -> Resources:
        index_bits = self.inputs[0].value_bits
        table = Rom.cost(self.target, self.output.value_bits, len(self.node.entries))
        return (table + self.target.logic(2 * index_bits, ff=3 * index_bits)) * self.values

    def layer(self) -> "Table":
        return Table(self)


class Table(Layer[TableStage]):
    """Looks every value up in a ROM, whose first and last entries serve all values beyond them.

    It takes a beat a cycle, and stores one copy of the table for each value in a beat.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        entries = stage.node.entries.tolist()

        results = []
        for lane, value in enumerate(split(self.i.payload, stage.inputs[0].shape)):
            m.submodules[f"rom_{lane}"] = rom = Rom(
                stage.target, width=stage.output.value_bits, words=entries
            )
            index = register(m, value - stage.node.first, f"index_{lane}")
            address = clip(index, 0, len(entries) - 1)
            m.d.comb += rom.address.eq(register(m, address, f"address_{lane}", rom.address.shape()))
            results.append(rom.data)

        m.d.comb += [
            outlet.reserve.eq(accepted),
            outlet.i.valid.eq(delay_valid(m, accepted, stage.latency)),
            outlet.i.payload.eq(Cat(results)),
        ]
        return m
