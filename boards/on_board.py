"""A design on a board: its clock, its reset and its UART."""

from amaranth import C, ClockDomain, Elaboratable, Module
from amaranth.build import Platform
from amaranth.lib import io, wiring
from amaranth.lib.cdc import ResetSynchronizer

from boards.catalogue import BOARDS
from boards.device import ECP5, ULTRASCALE_PLUS, Board, Family
from boards.mmcm import MMCM
from boards.pll import PLL, ClockMaker
from weights.errors import UserError

_CLOCK_MAKERS: dict[Family, type[ClockMaker]] = {ECP5: PLL, ULTRASCALE_PLUS: MMCM}


def open_platform(board: Board, clock_mhz: float) -> Platform:
    """The platform of `board`. Cheap, so that a mistake can be refused before any long work."""
    if not (board.platform and _has_uart(board)):
        names = ", ".join(known.name for known in BOARDS if _has_uart(known))
        raise UserError(
            f"the demo needs a UART on the FPGA's own pins, and none is known for {board.name}; "
            f"choose one of {names}, or drop --bitstream and run the script written beside the core"
        )
    platform = board.platform()
    _CLOCK_MAKERS[board.family].dividers(platform.default_clk_frequency / 1e6, clock_mhz)
    return platform


def _has_uart(board: Board) -> bool:
    platform = board.platform if board.family in _CLOCK_MAKERS else None
    return platform is not None and ("uart", 0) in platform().resources


class OnBoard(Elaboratable):
    """Clocks `design` at `clock_mhz`, with its `rx` and `tx` on the board's UART."""

    def __init__(self, design: wiring.Component, board: Board, clock_mhz: float) -> None:
        self._design, self._family, self._clock_mhz = design, board.family, clock_mhz

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        m.submodules.design = self._design

        uart = platform.request("uart", dir="-")
        m.submodules.rx = rx = io.Buffer("i", uart.rx)
        m.submodules.tx = tx = io.Buffer("o", uart.tx)
        m.d.comb += [self._design.rx.eq(rx.i), tx.o.eq(self._design.tx)]

        oscillator_mhz = platform.default_clk_frequency / 1e6
        m.submodules.oscillator = oscillator = io.Buffer(
            "i", platform.request(platform.default_clk, dir="-")
        )
        clock, stable = oscillator.i, C(1)
        # An AMD part starts its registers with no regard to the clock, so it needs `locked` anyway.
        if self._clock_mhz != oscillator_mhz or self._family != ECP5:
            maker = _CLOCK_MAKERS[self._family]
            m.submodules.pll = pll = maker(input_mhz=oscillator_mhz, output_mhz=self._clock_mhz)
            m.d.comb += pll.i.eq(oscillator.i)
            clock, stable = pll.o, pll.locked
        m.domains.sync = sync = ClockDomain()
        m.d.comb += sync.clk.eq(clock)
        m.submodules.reset = ResetSynchronizer(~stable)
        return m
