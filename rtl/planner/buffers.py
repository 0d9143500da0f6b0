"""Buffer depths, from the layers' schedules.

Give the design endless buffers and video at its planned rate, work out when every pixel passes
every point, and make each buffer as deep as it ever gets. The real design can then follow that
timetable, so it holds the rate. And as every part does what it can as soon as it can, no other
timing can lead it into a deadlock: stalls only ever delay it.
"""

from dataclasses import replace
from functools import reduce
from math import ceil

import numpy as np

from rtl.layers.base import Depths
from rtl.layers.convolution.stage import ConvolutionStage
from rtl.layers.timeline import Times, latest_start, most_waiting
from rtl.parts.fifo import Outlet
from rtl.planner.plan import OUTPUT, Plan
from rtl.planner.timetable import Timetable, pace, route_latency, timetable
from weights.framing import period, steps
from weights.geometry import Size
from weights.network import Crop, Pad, Previous

# The cycles that a freed place in a queue takes to be offered again.
TURNAROUND = 3
UNEVEN_ROWS = 16  # of a shortened frame, for each that a layer gains or loses


def shortened(plan: Plan) -> Plan:
    """The same design for a frame with fewer rows. Rows repeat, so its buffers fill as far."""
    height, stride = plan.padded_rows, period(plan.network).height
    step = steps(plan.network, "rows")
    windows = [
        (stage.node.rows, step[stage.node.inputs[0]])
        for stage in plan.stages
        if isinstance(stage, ConvolutionStage)
    ]
    # Some rows must be far enough from the bottom edge for every window to look ahead in full.
    look_ahead = sum(max(rows.offsets[-1], 0) * scale for rows, scale in windows)
    tallest = max((rows.span * scale for rows, scale in windows), default=0)
    # Layers that gain or lose rows keep their shares of the time only if those rows stay few.
    heights = {name: size.height * step[name] for name, size in plan.sizes.items()}
    uneven = UNEVEN_ROWS * max(
        min(abs(n - height), abs(n - plan.size.height)) for n in heights.values()
    )
    spare = min(
        height - max(look_ahead + stride, tallest, uneven) - stride, min(heights.values()) - stride
    )
    cut = max(0, int(spare) // stride) * stride

    sizes = {plan.network.inputs[0]: Size(plan.size.width, plan.size.height - cut)}
    stages = []
    for stage in plan.stages:
        node, size = stage.node, sizes[stage.node.inputs[0]]
        if isinstance(node, Pad | Crop):
            lost = stage.size.height - size.height
            node = replace(node, size=Size(node.size.width, node.size.height - lost))
        stages.append(replace(stage, node=node, size=size))
        sizes[node.name] = node.output_size(size)
    resized = {stage.name: stage.node for stage in stages}
    nodes = tuple(resized.get(node.name, node) for node in plan.network.nodes)
    network = replace(plan.network, nodes=nodes)
    raster = plan.shell.raster_lines
    return replace(
        plan,
        network=network,
        size=sizes[network.inputs[0]],
        stages=tuple(stages),
        shell=replace(plan.shell, raster_lines=raster and raster - cut),
    )


def steady_timetable(plan: Plan) -> Timetable:
    """A timetable with enough frames to fill the design, and its late nodes as late as can be."""
    frames = 3
    table = timetable(plan, frames=frames, interval=plan.cycles, held={})
    in_flight = ceil(table.accepted[OUTPUT][0] / plan.cycles)
    if in_flight > 1:
        frames += in_flight
        table = timetable(plan, frames=frames, interval=plan.cycles, held={})

    if not (held := deadlines(plan, table)):
        return table
    del table  # hundreds of megabytes at 4K
    return timetable(plan, frames=frames, interval=plan.cycles, held=held)


def deadlines(plan: Plan, table: Timetable) -> dict[str, Times]:
    """When each late node must accept its pixels, not to hold up the join that it leads to."""
    early, latest = 2 * Outlet.latency(plan.target), dict[str, Times]()
    for stage in reversed([stage for stage in plan.stages if stage.name in plan.late]):
        due = reduce(
            np.minimum,
            (
                latest.get(reader, table.accepted[reader]) - route_latency(route)
                for reader, into in plan.routes.items()
                for route in into
                if route.source == stage.name
            ),
        )
        wanted = stage.needed_by(due - early)
        latest[stage.name] = latest_start(wanted, pace(plan.routes[stage.name]))
        latest[stage.name] -= route_latency(plan.routes[stage.name][0])
    return latest


def with_buffers(plan: Plan, *, roughly: bool = False) -> Plan:
    # Padding that outlasts a camera's blanking leaves the network behind, and it catches up over
    # the whole of the next frame. Only a delay of a frame can simply allow for that.
    behind = plan.padded_rows - plan.lines
    is_exact = not behind or plan.shell.wrapping.previous
    table = steady_timetable(short := shortened(plan) if is_exact or roughly else plan)
    routes, drained = {}, dict(table.offered)
    for consumer, into in plan.routes.items():
        sized = []
        for route in into:
            if plan.consumers[route.source] > 1:
                entered = table.offered[route.source] - route.beats[0].groups
                backlog = most_waiting(entered, table.accepted[consumer] + TURNAROUND)
                route = replace(route, backlog=backlog)
            else:
                drained[route.source] = table.accepted[consumer]
            sized.append(route)
        routes[consumer] = tuple(sized)

    stages = []
    delayed = [stage.node.inputs[0] for stage in plan.stages if isinstance(stage.node, Previous)]
    for stage in plan.stages:
        started, _, stored, _ = table.timelines[stage.name]
        outlet = most_waiting(started, drained[stage.name] + TURNAROUND)
        if stage.name in delayed:  # it holds a frame, and so also the rows that were left out
            own = plan.sizes[stage.name]
            outlet += own.pixels - short.sizes[stage.name].pixels
            outlet += own.pixels * behind // plan.size.height
        stages.append(replace(stage, depths=Depths(stored, outlet, exact=True)))
    first_frame = table.accepted[OUTPUT][short.output_size.pixels - 1]
    inside = ceil(first_frame / short.cycles)
    return replace(plan, stages=tuple(stages), routes=routes, frames_inside=inside)


def first_pixel_latency(plan: Plan) -> int:
    """Cycles from the first pixel in to the first out, when the input never keeps it waiting."""
    return int(timetable(shortened(plan), frames=1, interval=0, held={}).accepted[OUTPUT][0])
