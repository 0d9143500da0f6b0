"""The AXI4-Lite registers. The hardware, the C header and the register page all come from here."""

from dataclasses import dataclass
from enum import Enum

from weights.network import FULL_STRENGTH

ADDRESS_BITS = 8
IDENTITY = int.from_bytes(b"FLAR", "big")
VERSION = 1


class Access(Enum):
    READ = "read"
    WRITE = "read, write"
    COMMAND = "write"
    STICKY = "read; write 1 to clear"


@dataclass(frozen=True)
class Field:
    name: str
    bits: int
    meaning: str
    reset: int = 0


@dataclass(frozen=True)
class Register:
    """Its fields lie side by side from bit 0."""

    name: str
    offset: int
    access: Access
    fields: tuple[Field, ...]

    @property
    def shifts(self) -> list[int]:
        return [sum(field.bits for field in self.fields[:n]) for n in range(len(self.fields))]

    @property
    def reset(self) -> int:
        return sum(f.reset << shift for f, shift in zip(self.fields, self.shifts, strict=True))


FAULTS = (
    Field("short_line", 1, "A line ended early"),
    Field("long_line", 1, "A line had no `tlast` on its last pixel"),
    Field("early_start", 1, "A frame started before the one before was whole"),
    Field("late_start", 1, "A whole frame was followed by a pixel with no `tuser`"),
)
EVENTS = (*FAULTS, Field("frame_done", 1, "A frame has left the core"))


LOAD_FLAGS = (
    Field("busy", 1, "A load has begun and not ended; no frame starts"),
    Field("ready", 1, "The core is empty, and `LOAD_DATA` takes words"),
    Field("refused", 1, "The last key was another core's, and changed nothing"),
    Field("broken", 1, "The last load was cut off or corrupt; no frame starts until one succeeds"),
)


def _number(
    name: str, offset: int, access: Access, bits: int, meaning: str, reset: int = 0
) -> Register:
    return Register(name, offset, access, (Field(name, bits, meaning, reset),))


REGISTERS = (
    _number("identity", 0x00, Access.READ, 32, "`FLAR` in ASCII", IDENTITY),
    Register(
        "build",
        0x04,
        Access.READ,
        (
            Field("version", 8, "Of this register map", VERSION),
            Field("scale", 8, "The frame is this many times as wide as what the network sees"),
            Field("bits", 4, "Of each colour at the ports"),
            Field("pixels_per_clock", 4, "At the ports"),
            Field("has_blend", 1, "Bypass and strength work"),
            Field("previous", 1, "A frame is corrected by the estimate from the one before"),
            Field("linear", 1, "The ports carry linear light"),
        ),
    ),
    Register(
        "size",
        0x08,
        Access.READ,
        (Field("width", 16, "Of the input frame"), Field("height", 16, "Of the input frame")),
    ),
    Register("control", 0x10, Access.WRITE, (Field("bypass", 1, "Pass frames through unchanged"),)),
    _number(
        "strength",
        0x14,
        Access.WRITE,
        16,
        f"How much flare to remove: 0 is none, and {FULL_STRENGTH} or more is all",
        FULL_STRENGTH,
    ),
    Register("status", 0x18, Access.STICKY, EVENTS),
    Register(
        "irq_enable",
        0x1C,
        Access.WRITE,
        tuple(
            Field(event.name, 1, "`irq` is high while this bit of `STATUS` is") for event in EVENTS
        ),
    ),
    _number("frames", 0x20, Access.READ, 32, "Frames that have left the core; it wraps"),
    _number("errors", 0x24, Access.READ, 32, "Framing faults at the input; it wraps"),
)
# Only a core built with --reloadable has these.
LOAD_REGISTERS = (
    _number("key", 0x30, Access.READ, 32, "The first word of this core's images; 0 if it is fixed"),
    _number("load_begin", 0x34, Access.COMMAND, 32, "An image's first word"),
    _number("load_data", 0x38, Access.COMMAND, 32, "Each of its other words, in turn"),
    Register("load_state", 0x3C, Access.READ, LOAD_FLAGS),
)
