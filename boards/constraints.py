"""A core's timing constraints: its clocks, and the paths between them."""

from collections.abc import Mapping

from boards.templating import template

_POINTERS = ("inward_write", "inward_read", "outward_write", "outward_read")


def clocks_xdc(clocks: Mapping[str, float]) -> str:
    """`clocks` gives each clock port's frequency in MHz."""
    lines = (
        f"create_clock -name {port} -period {1000 / mhz:.3f} [get_ports {port}]"
        for port, mhz in clocks.items()
    )
    return template("vivado.xdc", clocks="\n".join(lines))


def clocks_lpf(clocks: Mapping[str, float]) -> str:
    return "".join(f'FREQUENCY NET "{port}" {mhz:g} MHZ;\n' for port, mhz in clocks.items())


def crossing_xdc(top: str) -> str:
    pointers = "\n".join(template("pointer.xdc", pointer=name) for name in _POINTERS)
    return template("crossing.xdc", top=top, pointers=pointers)
