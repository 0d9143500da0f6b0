"""A whole design, as plain data."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil, inf
from typing import Any

from boards.device import Resources
from rtl.control.loader import LOADER_LUTS
from rtl.layers.base import Stage
from rtl.link import Route
from rtl.parts.beat import Beat
from rtl.parts.fifo import Outlet
from rtl.planner.later import late_nodes
from rtl.planner.pacing import Shell, input_lines, padded_rows, time_shares
from rtl.target import Target
from rtl.video.crossing import Crossing
from weights.geometry import Size
from weights.names import CROP, PAD, VIDEO_OUT
from weights.network import Network

OUTPUT = VIDEO_OUT  # the consumer of the network's output, among the routes
CAMERA_SLACK = 64  # beats, for the pipelines' own latencies
CONTROL_LUTS = 300  # the registers, and the counters that check and make the framing


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    network: Network  # as built: framed for `size`, and with any skips recomputed
    size: Size
    target: Target
    port: Beat  # of the input
    stages: tuple[Stage[Any], ...]
    routes: Mapping[str, tuple[Route, ...]]  # into each stage, and into OUTPUT
    recomputed: Mapping[str, str] = field(default_factory=dict)  # each copy's original
    shell: Shell = field(default_factory=Shell)
    haste: float = inf  # see `pacing.hurried`
    frames_inside: int = 1  # at once, when it runs at its rate

    @cached_property
    def late(self) -> set[str]:
        return late_nodes(self.network, self.recomputed)

    @property
    def is_reloadable(self) -> bool:
        return any(stage.node.room for stage in self.stages)

    @cached_property
    def padded_rows(self) -> int:
        return padded_rows(self.network, self.size)

    @cached_property
    def lines(self) -> int:
        return input_lines(self.network, self.size, self.shell)

    @cached_property
    def shares(self) -> dict[str, float]:
        return time_shares(self.network, self.size, self.shell)

    @property
    def input_depth(self) -> int:
        """The beats that can wait at the input: all that a camera's line leaves there, even if it
        comes in one burst, and all that come while the frame before is still being padded."""
        if not self.shell.raster_lines:
            return 4
        beats, line = self.port.beats(self.size.width), self.cycles / self.lines
        depth = ceil(beats * (1 - beats / line)) + CAMERA_SLACK
        if PAD in self.by_name and self.by_name[PAD].node.inputs == self.network.inputs:
            depth += self.port.beats(self.sizes[PAD].width - self.size.width)
            depth += beats * (self.padded_rows - self.lines)
        return depth

    @cached_property
    def sizes(self) -> Mapping[str, Size]:
        return self.network.sizes(self.size)

    @cached_property
    def consumers(self) -> Counter[str]:
        return Counter(route.source for routes in self.routes.values() for route in routes)

    @property
    def output(self) -> Route:
        return self.routes[OUTPUT][0]

    @property
    def output_size(self) -> Size:
        return self.sizes[self.output.source]

    @cached_property
    def cycles(self) -> int:
        """The interval between frames: the time that the slowest stage or route needs."""
        routes = (route for into in self.routes.values() for route in into)
        carried = ((r.source, r.cycles(self.sizes[r.source].pixels)) for r in routes)
        # A crop reads padded rows, although it gives only the others.
        worked = (("" if s.name == CROP else s.name, s.cycles) for s in self.stages)
        return max(round(n / self.shares.get(name, 1)) for name, n in (*carried, *worked))

    @cached_property
    def by_name(self) -> Mapping[str, Stage[Any]]:
        return {stage.name: stage for stage in self.stages}

    def cost_of(self, stage: Stage[Any]) -> Resources:
        """A stage's resources, with those of the routes into it."""
        return sum((route.cost(self.target) for route in self.routes[stage.name]), stage.cost)

    @cached_property
    def cost(self) -> Resources:
        target, bits = self.target, (self.port.bits + 2, self.output.beats[-1].bits + 2)
        queues = (bits[0], self.input_depth), (bits[0], 4), (bits[1], 4)
        ends = sum((Outlet.cost(target, *queue) for queue in queues), self.output.cost(target))
        ends += target.logic(CONTROL_LUTS + bits[0], ff=CONTROL_LUTS)
        if self.is_reloadable:
            ends += target.logic(LOADER_LUTS, ff=LOADER_LUTS / 2)
        if self.shell.video_clock_mhz:
            ends += Crossing.cost(target, sum(bits))
        return sum(map(self.cost_of, self.stages), ends)
