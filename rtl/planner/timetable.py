"""When every pixel passes every point of a design whose buffers are endless."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from rtl.layers.base import Timeline
from rtl.layers.timeline import Times, served
from rtl.link import Route
from rtl.parts.fifo import Outlet
from rtl.planner.pacing import hurried
from rtl.planner.plan import OUTPUT, Plan

BURST_LATENCY = 2


@dataclass
class Timetable:
    timelines: dict[str, Timeline] = field(default_factory=dict)
    offered: dict[str, Times] = field(default_factory=dict)  # by each node's outlet
    accepted: dict[str, Times] = field(default_factory=dict)  # by each consumer


def timetable(plan: Plan, *, frames: int, interval: float, held: Mapping[str, Times]) -> Timetable:
    """When pixels move, if a frame comes every `interval` and `held` stages accept none early."""
    table, queueing = Timetable(), Outlet.latency(plan.target)
    shares = hurried(plan.network, plan.shares, plan.haste)
    (source,) = plan.network.inputs
    cycles_a_pixel = max(interval / plan.lines / plan.size.width, 1 / plan.port.pixels)
    in_frame = np.arange(plan.size.pixels, dtype=np.float64) * cycles_a_pixel
    table.offered[source] = np.ravel(np.arange(frames)[:, None] * interval + in_frame)

    def accept(consumer: str, own_pace: float = 0) -> Times:
        routes = plan.routes[consumer]
        arrivals = [
            whole_beats(table.offered[route.source], max(beat.pixels for beat in route.beats))
            + queueing * (plan.consumers[route.source] > 1)
            for route in routes
        ]
        ready = reduce(np.maximum, [*arrivals, *([held[consumer]] if consumer in held else [])])
        done = served(ready, max(pace(routes), own_pace)) + max(map(route_latency, routes))
        table.accepted[consumer] = whole_beats(done, routes[0].beats[-1].pixels)
        return table.accepted[consumer]

    for stage in plan.stages:
        allowed = 0 if stage.name in plan.late else interval * shares[stage.name]
        timeline = stage.timeline(accept(stage.name, stage.pace), allowed)
        table.timelines[stage.name] = timeline
        if timeline.accepted is not None:
            table.accepted[stage.name] = timeline.accepted
        table.offered[stage.name] = timeline.finished + queueing
    accept(OUTPUT)
    return table


def whole_beats(times: Times, pixels: int) -> Times:
    """Pixels that share a beat wait for the last of them."""
    return np.repeat(times[pixels - 1 :: pixels], pixels) if pixels > 1 else times


def pace(routes: tuple[Route, ...]) -> float:
    """Cycles a pixel."""
    return max(beat.groups / beat.pixels for route in routes for beat in route.beats)


def route_latency(route: Route) -> int:
    together = max(beat.pixels for beat in route.beats)
    queueing = BURST_LATENCY if route.burst_depth else 0
    return queueing + sum(1 + beat.beats(together) for beat in route.beats[1:])
