"""How a frame's time is divided: into lines at the input, and among the layers."""

from dataclasses import dataclass
from math import ceil

from weights.framing import steps
from weights.geometry import Size
from weights.names import CROP, PAD
from weights.network import Network, flow
from weights.wrapping import BARE, Wrapping


@dataclass(frozen=True, kw_only=True)
class Shell:
    """What stands around the layers."""

    wrapping: Wrapping = BARE  # which the network already has
    raster_lines: int | None = None  # of a camera that cannot wait, its blanking included
    video_clock_mhz: float | None = None


def padded_rows(network: Network, size: Size) -> int:
    """How many of the frame's rows the network works on, counting those that it adds."""
    if PAD not in network.by_name:
        return size.height
    return ceil(network.sizes(size)[PAD].height * steps(network, "rows")[PAD])


def input_lines(network: Network, size: Size, shell: Shell) -> int:
    """The lines' time that a frame has. Its rows come in the first; the rest are for the padding,
    but a camera allows no more than its blanking."""
    rows = padded_rows(network, size)
    return min(rows, shell.raster_lines or rows)


def time_shares(network: Network, size: Size, shell: Shell) -> dict[str, float]:
    """The share of a frame's time in which each node's rows come: less, outside the padding."""
    outside = size.height / input_lines(network, size, shell)
    padded = flow(
        network.nodes, False, lambda n, fed: n.name == PAD or (n.name != CROP and all(fed))
    )
    return {name: 1 if is_padded else outside for name, is_padded in padded}


def hurried(network: Network, shares: dict[str, float], haste: float) -> dict[str, float]:
    """The shares if no layer takes more than `haste` of the frame's lines over one of its rows.

    A layer that is only just fast enough takes as long over a row as it has. At a coarse scale that
    is many lines, and every skip beside it must store them.
    """
    return {name: min(shares[name], haste / step) for name, step in steps(network, "rows").items()}
