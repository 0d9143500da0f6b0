"""The sigmoid, and any other function of one value."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Module

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.parts.beat import split
from rtl.parts.logic import clip, delay_valid, register
from rtl.parts.memory import Rom
from rtl.parts.store import StoreShape
from weights import network


@dataclass(frozen=True, kw_only=True, eq=False)
class TableStage(Beatwise[network.Table]):
    @property
    def latency(self) -> int:
        return 2 + Rom.latency(self.target)

    @property
    def stores(self) -> dict[str, StoreShape]:
        bits, entries, latency = self.output.value_bits, self.node.entries, Rom.latency(self.target)
        shape = StoreShape(bits, len(entries), latency, readers=self.values)
        return {"entries": shape} if self.node.room else {}

    def contents(self) -> dict[str, list[int]]:
        mask = (1 << self.output.value_bits) - 1
        return {"entries": (self.node.entries & mask).tolist()} if self.node.room else {}

    @property
    def inner_cost(self) -> Resources:
        index_bits = self.inputs[0].value_bits
        table = Rom.cost(self.target, self.output.value_bits, len(self.node.entries))
        table *= not self.node.room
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
        entries, store = stage.node.entries.tolist(), self.add_stores(m).get("entries")

        results = []
        for lane, value in enumerate(split(self.i.payload, stage.inputs[0].shape)):
            if store:
                port, result = store.address[lane], store.data[lane]
            else:
                m.submodules[f"rom_{lane}"] = rom = Rom(
                    stage.target, width=stage.output.value_bits, words=entries
                )
                port, result = rom.address, rom.data
            index = register(m, value - stage.node.first, f"index_{lane}")
            address = clip(index, 0, len(entries) - 1)
            m.d.comb += port.eq(register(m, address, f"address_{lane}", port.shape()))
            results.append(result)

        m.d.comb += [
            outlet.reserve.eq(accepted),
            outlet.i.valid.eq(delay_valid(m, accepted, stage.latency)),
            outlet.i.payload.eq(Cat(results)),
        ]
        return m
