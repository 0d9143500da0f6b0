"""Platforms that `amaranth-boards` lacks. The pins come from public board files."""

from amaranth.build import Attrs, Clock, DiffPairs, Pins, Resource
from amaranth.vendor import XilinxPlatform
from amaranth_boards.resources import LEDResources, UARTResource


def _zcu_resources(
    *, clock: str, reset: str, leds: str, tx: str, rx: str, uart_standard: str
) -> tuple[Resource, ...]:
    lvcmos33 = Attrs(IOSTANDARD="LVCMOS33")
    pair = DiffPairs(*clock.split(), dir="i")
    return (
        Resource("clk300", 0, pair, Clock(300e6), Attrs(IOSTANDARD="DIFF_SSTL12")),
        Resource("rst", 0, Pins(reset, dir="i"), lvcmos33),
        *LEDResources(pins=leds, attrs=lvcmos33),
        UARTResource(0, tx=tx, rx=rx, attrs=Attrs(IOSTANDARD=uart_standard)),
    )


class _ZCUPlatform(XilinxPlatform):
    speed = "2-e"
    default_clk = "clk300"
    default_rst = "rst"
    connectors = ()


class ZCU104Platform(_ZCUPlatform):
    device = "xczu7ev"
    package = "ffvc1156"
    resources = _zcu_resources(
        clock="AH18 AH17",
        reset="M11",
        leds="D5 D6 A5 B5",
        tx="C19",
        rx="A20",
        uart_standard="LVCMOS18",
    )


class ZCU102Platform(_ZCUPlatform):
    device = "xczu9eg"
    package = "ffvb1156"
    resources = _zcu_resources(
        clock="AL8 AL7",
        reset="AM13",
        leds="AG14 AF13 AE13 AJ14",
        tx="F13",
        rx="E13",
        uart_standard="LVCMOS33",
    )


class KV260Platform(XilinxPlatform):
    """No pins: the fabric's clock and the UART belong to the processing system."""

    device = "xck26"
    package = "sfvc784"
    speed = "2LV-c"
    resources = ()
    connectors = ()


class ZeusPlatform(XilinxPlatform):
    """No pins: only the part of the thesis's module is known."""

    device = "xqzu11eg"
    package = "ffrc1760"
    speed = "2-i"
    resources = ()
    connectors = ()


class ZedBoardPlatform(XilinxPlatform):
    """The UART belongs to the processing system."""

    device = "xc7z020"
    package = "clg484"
    speed = "1"
    default_clk = "clk100"
    resources = (
        Resource("clk100", 0, Pins("Y9", dir="i"), Clock(100e6), Attrs(IOSTANDARD="LVCMOS33")),
        *LEDResources(pins="T22 T21 U22 U21 V22 W22 U19 U14", attrs=Attrs(IOSTANDARD="LVCMOS33")),
    )
    connectors = ()
