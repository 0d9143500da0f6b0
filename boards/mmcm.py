"""A clock of any frequency that an UltraScale+ MMCM can make from the board's oscillator."""

from amaranth import Instance, Module, Signal
from amaranth.build import Platform

from boards.pll import ClockMaker, exact_dividers

# In MHz, and within the limits of every speed grade.
_COMPARISON_RANGE = (10, 450)
_VCO_RANGE = (800, 1600)
_HIGHEST_OUTPUT = 650
_LARGEST_DIVIDER = 128


class MMCM(ClockMaker):
    @staticmethod
    def dividers(input_mhz: float, output_mhz: float) -> tuple[int, ...]:
        """The input, feedback and output dividers."""
        counts = range(1, _LARGEST_DIVIDER + 1)
        reachable = {
            (divider, feedback, output): vco / output
            for divider in counts
            if _COMPARISON_RANGE[0] <= input_mhz / divider <= _COMPARISON_RANGE[1]
            for feedback in counts[1:]
            if _VCO_RANGE[0] <= (vco := input_mhz * feedback / divider) <= _VCO_RANGE[1]
            for output in counts
            if vco / output <= _HIGHEST_OUTPUT
        }
        return exact_dividers(reachable, input_mhz, output_mhz)

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        input_divider, feedback_divider, output_divider = self._dividers
        feedback, unbuffered = Signal(), Signal()
        m.submodules.mmcm = Instance(
            "MMCME4_BASE",
            p_CLKIN1_PERIOD=round(1000 / self._input_mhz, 3),
            p_DIVCLK_DIVIDE=input_divider,
            p_CLKFBOUT_MULT_F=float(feedback_divider),
            p_CLKOUT0_DIVIDE_F=float(output_divider),
            i_CLKIN1=self.i,
            i_CLKFBIN=feedback,
            i_RST=0,
            i_PWRDWN=0,
            o_CLKFBOUT=feedback,
            o_CLKOUT0=unbuffered,
            o_LOCKED=self.locked,
        )
        m.submodules.buffer = Instance("BUFG", i_I=unbuffered, o_O=self.o)
        return m
