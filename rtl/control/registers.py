"""The control registers' hardware."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from rtl.control.loader import LOADING
from rtl.control.register_map import (
    ADDRESS_BITS,
    EVENTS,
    FAULTS,
    LOAD_REGISTERS,
    REGISTERS,
    Access,
    Register,
)
from rtl.layers.blend import STRENGTH
from weights.network import FULL_STRENGTH

# As the manager drives it.
AXI_LITE = wiring.Signature(
    {
        "awaddr": Out(ADDRESS_BITS),
        "awvalid": Out(1),
        "awready": In(1),
        "wdata": Out(32),
        "wstrb": Out(4),
        "wvalid": Out(1),
        "wready": In(1),
        "bresp": In(2),
        "bvalid": In(1),
        "bready": Out(1),
        "araddr": Out(ADDRESS_BITS),
        "arvalid": Out(1),
        "arready": In(1),
        "rdata": In(32),
        "rresp": In(2),
        "rvalid": In(1),
        "rready": Out(1),
    }
)
EVENT_FLAGS = data.StructLayout({event.name: 1 for event in EVENTS})


class Registers(wiring.Component):
    """`REGISTERS` on an AXI4-Lite bus. Each bit of `events` is a pulse of one cycle.

    Every response is OKAY: an address with no register reads as zero and ignores writes.
    `constants` gives the fields that describe the build. With a `key` among them, it also has
    `LOAD_REGISTERS` and the port `loading`.
    """

    def __init__(self, constants: Mapping[str, int]):
        self._constants, self._loads = constants, "key" in constants
        self._registers = REGISTERS + LOAD_REGISTERS * self._loads
        ports = {
            "bus": In(AXI_LITE),
            "events": In(EVENT_FLAGS),
            "strength": Out(STRENGTH, init=FULL_STRENGTH),  # zero in bypass
            "irq": Out(1),
        }
        super().__init__(ports | ({"loading": Out(LOADING)} if self._loads else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        held = {register.name: self._storage(register) for register in self._registers}
        events = Signal(EVENT_FLAGS)
        m.d.sync += events.eq(self.events)
        self._serve_writes(m, held, events)
        self._serve_reads(m, held)
        if self._loads:
            m.d.comb += [
                self.loading.word.eq(self.bus.wdata),
                held["load_state"].eq(self.loading.state),
            ]

        # No two faults come in the same cycle.
        with m.If(Cat(events[fault.name] for fault in FAULTS).any()):
            m.d.sync += held["errors"].errors.eq(held["errors"].errors + 1)
        with m.If(events.frame_done):
            m.d.sync += held["frames"].frames.eq(held["frames"].frames + 1)
        wanted = held["strength"].strength
        m.d.sync += [
            self.strength.eq(
                Mux(held["control"].bypass, 0, Mux(wanted >= FULL_STRENGTH, FULL_STRENGTH, wanted))
            ),
            self.irq.eq((held["status"].as_value() & held["irq_enable"].as_value()).any()),
        ]
        return m

    def _storage(self, register: Register) -> data.View:
        layout = data.StructLayout({field.name: field.bits for field in register.fields})
        fixed = self._constants if register.access == Access.READ else {}
        init = {field.name: fixed.get(field.name, field.reset) for field in register.fields}
        return Signal(layout, name=register.name, init=init)

    def _serve_writes(self, m: Module, held: Mapping[str, data.View], events: data.View) -> None:
        bus, taking = self.bus, Signal()
        m.d.comb += [bus.awready.eq(taking), bus.wready.eq(taking)]
        m.d.sync += [
            taking.eq(bus.awvalid & bus.wvalid & ~taking & ~bus.bvalid),
            bus.bvalid.eq(taking | bus.bvalid & ~bus.bready),
        ]
        lanes = Cat(strobe.replicate(8) for strobe in bus.wstrb)
        for register in self._registers:
            value = held[register.name].as_value()
            is_written = taking & (bus.awaddr[2:] == register.offset // 4)
            touched = Mux(is_written, lanes, 0)
            if register.access == Access.WRITE:
                m.d.sync += value.eq(value & ~touched | bus.wdata & touched)
            elif register.access == Access.STICKY:
                m.d.sync += value.eq(value & ~(bus.wdata & touched) | events.as_value())
            elif register.access == Access.COMMAND:
                strobe = self.loading.begin if register.name == "load_begin" else self.loading.write
                m.d.comb += strobe.eq(is_written)

    def _serve_reads(self, m: Module, held: Mapping[str, data.View]) -> None:
        bus = self.bus
        m.d.sync += [
            bus.arready.eq(bus.arvalid & ~bus.arready & ~bus.rvalid),
            bus.rvalid.eq(bus.arready | bus.rvalid & ~bus.rready),
        ]
        with m.If(bus.arready), m.Switch(bus.araddr[2:]):
            for register in self._registers:
                with m.Case(register.offset // 4):
                    m.d.sync += bus.rdata.eq(held[register.name])
            with m.Default():
                m.d.sync += bus.rdata.eq(0)
