"""Wires layers together as a plan says. Nothing here knows which network it is building."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from amaranth.hdl import Module
from amaranth.lib import stream, wiring

from rtl.layers.base import Layer, Stage
from rtl.link import Link, Route
from rtl.parts.fork import Fork
from rtl.planner.plan import OUTPUT

# Adds a component to a module under a name.
Place = Callable[[str, wiring.Component], None]


def add_pipeline(
    m: Module,
    stages: Sequence[Stage[Any]],
    routes: Mapping[str, Sequence[Route]],
    place: Place,
    *,
    sources: Mapping[str, stream.Interface],
    sink: stream.Interface,
) -> dict[str, Layer[Any]]:
    """Put the layers, and the links and forks between them, from `sources` to `sink`."""
    layers = {stage.name: stage.layer() for stage in stages}
    for name, layer in layers.items():
        place(name, layer)

    takers = defaultdict(list)
    for consumer, into in routes.items():
        ports = [sink] if consumer == OUTPUT else layers[consumer].inputs
        for index, (route, port) in enumerate(zip(into, ports, strict=True)):
            if route.depth or len(route.beats) > 1:
                link = Link(route, stages[0].target)
                place(f"{consumer}__link{index}", link)
                wiring.connect(m, link.o, port)
                port = link.i
            takers[route.source].append(port)

    for name, ports in takers.items():
        output = layers[name].o if name in layers else sources[name]
        if len(ports) == 1:
            wiring.connect(m, output, ports[0])
            continue
        fork = Fork(output.payload.shape(), ways=len(ports))
        place(f"{name}__fork", fork)
        wiring.connect(m, output, fork.i)
        for branch, port in zip(fork.o, ports, strict=True):
            wiring.connect(m, branch, port)
    return layers
