"""A whole design, as plain data."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from boards.device import Resources
from rtl.layers.base import Stage
from rtl.link import Route
from rtl.parts.beat import Beat
from rtl.target import Target
from weights.geometry import Size
from weights.names import PAD, VIDEO_OUT
from weights.network import Network

OUTPUT = VIDEO_OUT  # the consumer of the network's output, among the routes


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    network: Network  # as built: framed for `size`, and with any skips recomputed
    size: Size
    target: Target
    port: Beat  # of the input
    stages: tuple[Stage[Any], ...]
    routes: Mapping[str, tuple[Route, ...]]  # into each stage, and into OUTPUT
    recomputed: Mapping[str, str] = field(default_factory=dict)  # each copy's original

    @cached_property
    def sizes(self) -> Mapping[str, Size]:
        return self.network.sizes(self.size)

    @cached_property
    def consumers(self) -> Counter[str]:
        return Counter(route.source for routes in self.routes.values() for route in routes)

    @property
    def padded_size(self) -> Size:
        return self.sizes.get(PAD, self.size)

    @property
    def output(self) -> Route:
        return self.routes[OUTPUT][0]

    @property
    def output_size(self) -> Size:
        return self.sizes[self.output.source]

    @cached_property
    def cycles(self) -> int:
        """The interval between frames: the time that the slowest stage or route needs."""
        carried = (
            r.cycles(self.sizes[r.source].pixels) for routes in self.routes.values() for r in routes
        )
        return max([*carried, *(stage.cycles for stage in self.stages)])

    @cached_property
    def by_name(self) -> Mapping[str, Stage[Any]]:
        return {stage.name: stage for stage in self.stages}

    def cost_of(self, stage: Stage[Any]) -> Resources:
        """A stage's resources, with those of the routes into it."""
        return sum((route.cost(self.target) for route in self.routes[stage.name]), stage.cost)

    @cached_property
    def cost(self) -> Resources:
        ports = self.output.cost(self.target) + self.target.logic(
            80 + self.port.bits, ff=60 + self.port.bits
        )
        return sum(map(self.cost_of, self.stages), ports)
