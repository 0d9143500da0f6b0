"""What the planner knows of an FPGA and of the board around it."""

from dataclasses import dataclass
from typing import Literal, Self

from amaranth.build import Platform


@dataclass(frozen=True, kw_only=True)
class Resources:
    """`lut` includes LUT RAM and shift registers; `bram18` counts 18 Kb blocks."""

    dsp: int = 0
    lut: int = 0
    ff: int = 0
    bram18: int = 0
    uram: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: n + getattr(other, name) for name, n in vars(self).items()})

    def __mul__(self, factor: float) -> Self:
        return type(self)(**{name: int(n * factor) for name, n in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Family:
    name: Literal["xcup", "xc7", "ecp5"]  # as Yosys calls it
    multiplier_bits: tuple[int, int]  # signed operands of one DSP, the wider first
    lut_inputs: int


ULTRASCALE_PLUS = Family(name="xcup", multiplier_bits=(27, 18), lut_inputs=6)
SERIES_7 = Family(name="xc7", multiplier_bits=(25, 18), lut_inputs=6)
ECP5 = Family(name="ecp5", multiplier_bits=(18, 18), lut_inputs=4)
FAMILIES = {family.name: family for family in (ULTRASCALE_PLUS, SERIES_7, ECP5)}


@dataclass(frozen=True, kw_only=True)
class Board:
    name: str
    part: str
    family: Family
    resources: Resources
    clock_mhz: float
    video_mode: tuple[int, int, float]  # width, height and frames/s built by default
    platform: type[Platform] | None = None  # the pins, which only a bitstream needs
