"""What a simulation needs to know about the core that it runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from rtl.parts.beat import Beat
from rtl.project import damaged_report, read_build
from rtl.report import Report, wrapping_of
from rtl.top import probe_widths
from weights.geometry import Size
from weights.network import Network
from weights.reloadable import fitted, reloadable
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
    loaded: Network | None = None  # in place of the weights that it was built with

    @classmethod
    def from_build(cls, folder: Path) -> Self:
        core = cls(*read_build(folder))
        try:
            _ = (
                core.layers,
                core.ports,
                core.top,
                core.report["clock_mhz"],
                core.report["cycles_per_frame"],
            )
        except (ValueError, LookupError, TypeError):
            raise damaged_report(folder) from None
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
        network = self.network
        if self.report.get("reloadable"):
            network = fitted(self.loaded or network, reloadable(network))
        return wrapped(network, self.wrapping, self.size)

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
