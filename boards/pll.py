"""A clock of any frequency that an ECP5's PLL can make from the board's oscillator."""

from collections.abc import Mapping
from math import isclose
from typing import TypeVar

from amaranth import Instance, Module
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from weights.errors import UserError

# The limits that Project Trellis's ecppll keeps to, in MHz.
_LOWEST_COMPARISON = 3.125
_OUTPUT_RANGE = (10, 400)
_BEST_VCO = 600  # the middle of 400 to 800
_MOST_FEEDBACK = 80

Dividers = TypeVar("Dividers")


def exact_dividers(
    reachable: Mapping[Dividers, float], input_mhz: float, output_mhz: float
) -> Dividers:
    """Of the dividers, each with the frequency that they make, the first to make `output_mhz`."""
    nearest = min(reachable, key=lambda dividers: abs(reachable[dividers] - output_mhz))
    if not isclose(reachable[nearest], output_mhz, rel_tol=1e-5):
        raise UserError(
            f"the PLL cannot make {output_mhz:g} MHz from the board's {input_mhz:g} MHz; "
            f"the nearest is --clock {reachable[nearest]:g}"
        )
    return nearest


class ClockMaker(wiring.Component):
    i: In(1)
    o: Out(1)
    locked: Out(1)

    def __init__(self, *, input_mhz: float, output_mhz: float) -> None:
        self._input_mhz, self._output_mhz = input_mhz, output_mhz
        self._dividers = self.dividers(input_mhz, output_mhz)
        super().__init__()

    @staticmethod
    def dividers(input_mhz: float, output_mhz: float) -> tuple[int, ...]:
        raise NotImplementedError


class PLL(ClockMaker):
    @staticmethod
    def dividers(input_mhz: float, output_mhz: float) -> tuple[int, ...]:
        """The input, feedback and output dividers. The output is `input × feedback ÷ the first`."""
        # Of equals, the first has the smallest input divider, and so the least jitter.
        reachable = {
            (divider, feedback): input_mhz * feedback / divider
            for divider in range(1, int(input_mhz / _LOWEST_COMPARISON) + 1)
            for feedback in range(1, _MOST_FEEDBACK + 1)
            if _OUTPUT_RANGE[0] <= input_mhz * feedback / divider <= _OUTPUT_RANGE[1]
        }
        return *exact_dividers(reachable, input_mhz, output_mhz), round(_BEST_VCO / output_mhz)

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        input_divider, feedback_divider, output_divider = self._dividers
        m.submodules.pll = Instance(
            "EHXPLLL",
            a_FREQUENCY_PIN_CLKI=f"{self._input_mhz:g}",
            a_FREQUENCY_PIN_CLKOP=f"{self._output_mhz:g}",
            # The loop filter, as ecppll sets it.
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=input_divider,
            p_CLKFB_DIV=feedback_divider,
            p_CLKOP_DIV=output_divider,
            p_CLKOP_CPHASE=output_divider // 2,
            p_CLKOP_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            i_CLKI=self.i,
            i_CLKFB=self.o,
            i_RST=0,
            i_STDBY=0,
            o_CLKOP=self.o,
            o_LOCK=self.locked,
        )
        return m
