"""Node names, which reach Verilog, Tcl and waveforms unquoted."""

import re
from collections.abc import Collection

# A double underscore separates hierarchy in those places.
NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
LONGEST = 64

# The parts that a core adds to a network.
PAD, CROP, VIDEO_IN, VIDEO_OUT = RESERVED = ("frame_pad", "frame_crop", "video_in", "video_out")


def plain_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted` as a node name that is safe in Verilog and Tcl, and is not yet `taken`."""
    # Exporters write paths, of which the end says most.
    stem = "_".join(re.findall("[a-z0-9]+", wanted.lower()[-LONGEST:]))
    name = stem = stem if stem[:1].isalpha() else f"layer_{stem}".rstrip("_")
    copies = 1
    while name in taken or name in RESERVED:
        copies += 1
        name = f"{stem}_{copies}"
    return name
