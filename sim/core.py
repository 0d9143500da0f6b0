"""What a simulation needs to know about the core that it runs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from rtl.parts.beat import Beat
from rtl.project import NETWORK_FILE, REPORT_FILE
from rtl.report import Report, wrapping_of
from rtl.top import probe_widths
from weights import netfile
from weights.errors import UserError
from weights.geometry import Size
from weights.network import Network
from weights.wrapping import Wrapping, wrapped


class Watched(NamedTuple):
    """A layer of the core."""

    computes: str  # the node, which differs from the layer's name for a recomputed skip
    inputs: tuple[str, ...]
    output: Beat

    @property
    def probes(self) -> dict[str, int]:
        return probe_widths(len(self.inputs), self.output.bits)


@dataclass(frozen=True)
class Core:
    """A core as its build's report describes it, so that a saved build serves as well as a plan."""

    network: Network
    report: Report

    @classmethod
    def from_build(cls, folder: Path) -> Self:
        if not (folder / REPORT_FILE).is_file():
            raise UserError(f"{folder} holds no {REPORT_FILE}; give a folder that rtl.build wrote")
        network = netfile.load(folder / NETWORK_FILE)
        try:
            core = cls(network, json.loads((folder / REPORT_FILE).read_bytes()))
            _ = (
                core.layers,
                core.ports,
                core.top,
                core.report["clock_mhz"],
                core.report["cycles_per_frame"],
            )
        except (ValueError, LookupError, TypeError):
            raise UserError(
                f"{folder / REPORT_FILE} is damaged or from another build; run rtl.build again"
            ) from None
        return core

    @property
    def top(self) -> str:
        return self.report["top"]

    @property
    def size(self) -> Size:
        return Size(self.report["width"], self.report["height"])

    @property
    def wrapping(self) -> Wrapping:
        return wrapping_of(self.report)

    @cached_property
    def framed(self) -> Network:
        """All that the core computes."""
        return wrapped(self.network, self.wrapping, self.size)

    @cached_property
    def sizes(self) -> Mapping[str, Size]:
        return self.framed.sizes(self.size)

    @property
    def ports(self) -> tuple[Beat, Beat]:
        i, o = (
            self.framed.by_name[name].tensor for name in self.framed.inputs + self.framed.outputs
        )
        pixels = self.report["pixels_per_clock"]
        return Beat.of(i, pixels * i.channels), Beat.of(o, pixels * o.channels)

    @cached_property
    def layers(self) -> Mapping[str, Watched]:
        return {
            layer["name"]: Watched(
                layer["computes"],
                tuple(layer["inputs"]),
                Beat.of(
                    self.framed.by_name[layer["computes"]].tensor,
                    layer["output_beat"]["pixels"] * layer["output_beat"]["lanes"],
                ),
            )
            for layer in self.report["layers"]
        }
