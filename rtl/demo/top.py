"""The demo's top module."""

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from rtl.demo.transfer import Transfer
from rtl.demo.uart import Receiver, Transmitter
from weights.errors import UserError

BAUD = 1_000_000
TIMEOUT_S = 0.5

_RESET_CYCLES = 16  # time for a pipelined reset to reach every layer
_FEWEST_CYCLES_A_BIT = 4
_BAUD_TOLERANCE = 0.02


def cycles_a_bit(clock_hz: float, baud: int = BAUD) -> int:
    divisor = max(round(clock_hz / baud), _FEWEST_CYCLES_A_BIT)
    if abs(clock_hz / divisor / baud - 1) > _BAUD_TOLERANCE:
        raise UserError(
            f"a {clock_hz / 1e6:g} MHz clock cannot make {baud} baud; choose a faster clock"
        )
    return divisor


class Demo(wiring.Component):
    """`core` behind a UART. Every frame starts from a reset, as does a line that falls silent.

    `core` has streams `i` and `o` with the fields `data` (G, B, R from the low byte), `user` and
    `last`, and returns frames of the same `size`, width by height.
    """

    rx: In(1, init=1)
    tx: Out(1, init=1)

    def __init__(
        self,
        core: wiring.Component,
        size: tuple[int, int],
        clock_hz: float,
        *,
        baud: int = BAUD,
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        self._divisor = cycles_a_bit(clock_hz, baud)
        if len(core.i.payload.data) != 24 or len(core.o.payload.data) != 24:
            raise UserError("the demo needs a core with one 8-bit RGB pixel a clock on both ports")
        self._core, self._size = core, size
        self._timeout_cycles = round(timeout_s * clock_hz)
        super().__init__()

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        # A domain rather than a ResetInserter, which a core's own use of its reset would bypass.
        m.domains.frame = frame = ClockDomain(local=True)
        m.d.comb += frame.clk.eq(ClockSignal())
        in_frame = DomainRenamer("frame")

        m.submodules.receiver = receiver = in_frame(Receiver(divisor=self._divisor))
        m.submodules.transfer = transfer = in_frame(Transfer(self._core, self._size))
        m.submodules.transmitter = transmitter = in_frame(Transmitter(divisor=self._divisor))
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx)]
        wiring.connect(m, receiver.o, transfer.i)
        wiring.connect(m, transfer.o, transmitter.i)

        silence = Signal(range(self._timeout_cycles + 1))
        m.d.frame += silence.eq(silence + 1)
        with m.If(~transfer.started | transfer.i.valid | transfer.o.valid):
            m.d.frame += silence.eq(0)

        reset_left = Signal(range(_RESET_CYCLES + 1), init=_RESET_CYCLES)
        m.d.sync += frame.rst.eq(reset_left != 0)
        with m.If(transfer.done | (silence == self._timeout_cycles)):
            m.d.sync += reset_left.eq(_RESET_CYCLES)
        with m.Elif(reset_left != 0):
            m.d.sync += reset_left.eq(reset_left - 1)
        return m
