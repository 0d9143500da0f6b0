"""What every kind of layer has: a `Stage` that plans it, and a `Layer` that is its hardware."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from amaranth.hdl import Cat, Module, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.layers.timeline import Times
from rtl.parts.beat import Beat, divisors
from rtl.parts.fifo import Outlet
from rtl.parts.logic import delay_valid, register
from rtl.parts.store import LOAD, PIECE_BITS, Store, StoreShape
from rtl.target import Target
from weights.geometry import Size
from weights.network import Node, Tensor

AnyNode = TypeVar("AnyNode", bound=Node, covariant=True)


class Timeline(NamedTuple):
    """When work on each output pixel starts, and when the pixel reaches the outlet."""

    started: Times
    finished: Times
    stored: int = 0  # the most input pixels that must be kept meanwhile
    accepted: Times | None = None  # of each input pixel, if the layer keeps some waiting


@dataclass(frozen=True)
class Depths:
    """A stage's buffers, in pixels."""

    stored: int = 0
    outlet: int = 4
    exact: bool = False  # worked out for this very stage, rather than for one like it


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage(ABC, Generic[AnyNode]):
    """One way to build a node, as plain data that the planner and the hardware both read."""

    node: AnyNode
    sources: tuple[Tensor, ...]
    size: Size  # of the input
    target: Target
    depths: Depths = field(default_factory=Depths)

    @classmethod
    @abstractmethod
    def options(cls, cycles: int, **given: Any) -> Iterator[Self]:
        """The ways worth considering to take no more than `cycles` a frame."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[Beat, ...]: ...

    @property
    @abstractmethod
    def output(self) -> Beat: ...

    @property
    @abstractmethod
    def cycles(self) -> int:
        """The cycles that a frame keeps it busy."""

    @property
    @abstractmethod
    def inner_cost(self) -> Resources: ...

    @abstractmethod
    def timeline(self, accepted: Times, interval: float) -> Timeline:
        """Its output's times from its input's. It may take all of `interval` over a frame."""

    def needed_by(self, due: Times) -> Times:
        """When each input pixel must have arrived, for each output pixel to be out when `due`."""
        raise NotImplementedError(f"a {type(self).__name__} is never run late")

    @abstractmethod
    def layer(self) -> "Layer[Any]": ...

    def variants(self) -> list[Self]:
        """This stage, and any that differ only in what they are built from."""
        return [self]

    @property
    def choices(self) -> dict[str, Any]:
        """What sets it apart from the other ways to build its node."""
        return {own.name: getattr(self, own.name) for own in fields(self)[len(fields(Stage)) :]}

    @property
    def stores(self) -> dict[str, StoreShape]:
        """What can be loaded at run time, in the order in which it is."""
        return {}

    def contents(self) -> dict[str, list[int]]:
        """The words in each of `stores`."""
        return {}

    @property
    def pace(self) -> float:
        """The fewest cycles a pixel, if it is slower to accept them than its inputs' beats are."""
        return 0

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def output_size(self) -> Size:
        return self.node.output_size(self.size)

    @property
    def outlet_depth(self) -> int:
        return self.output.queue_depth(self.depths.outlet)

    @cached_property
    def cost(self) -> Resources:
        cost = self.inner_cost + Outlet.cost(self.target, self.output.bits, self.outlet_depth)
        if self.node.room:
            stores = (shape.cost(self.target) for shape in self.stores.values())
            cost += sum(stores, Resources(ff=PIECE_BITS))
        return cost


@dataclass(frozen=True, kw_only=True, eq=False)
class Beatwise(Stage[AnyNode]):
    """A stage that takes a beat of `values` values every cycle, and has nothing else to fold."""

    MOST_PIXELS: ClassVar = 16

    values: int

    @classmethod
    def options(cls, cycles: int, **given: Any) -> Iterator[Self]:
        channels = cls.folded_channels(given["node"], given["sources"])
        for values in divisors(channels) + [n * channels for n in range(2, cls.MOST_PIXELS + 1)]:
            stage = cls(values=values, **given)
            if stage.fits_rows() and stage.cycles <= cycles:
                yield from stage.variants()
                if 8 * stage.cycles <= cycles and values >= channels:
                    return  # wider still would serve no neighbour

    @staticmethod
    def folded_channels(node: Node, sources: tuple[Tensor, ...]) -> int:
        """The channels of the pixels that `values` counts in."""
        return node.tensor.channels

    def fits_rows(self) -> bool:
        pixels = self.inputs[0].pixels
        return self.size.width % pixels == 0 and self.output_size.width % self.output.pixels == 0

    @property
    @abstractmethod
    def latency(self) -> int: ...

    @cached_property
    def inputs(self) -> tuple[Beat, ...]:
        return tuple(Beat.of(source, self.values) for source in self.sources)

    @cached_property
    def output(self) -> Beat:
        return Beat.of(self.node.tensor, self.values)

    @property
    def cycles(self) -> int:
        return self.inputs[0].beats(self.size.pixels)

    def completing(self, frames: Times) -> Times:
        """Of `[frame, row, column]` input pixels, the one that completes each output pixel."""
        return frames

    def timeline(self, accepted: Times, interval: float) -> Timeline:
        last = np.ravel(self.completing(accepted.reshape(-1, self.size.height, self.size.width)))
        return Timeline(last - self.output.groups, last + self.latency)

    def needed_by(self, due: Times) -> Times:
        return due - self.latency


AnyStage = TypeVar("AnyStage", bound=Stage[Any], covariant=True)


def in_dsps_and_luts(stage: Any) -> list[Any]:
    """The `variants` of a stage that has a `multiplier`: itself, and with the other kind."""
    return [stage, replace(stage, multiplier="lut" if stage.multiplier == "dsp" else "dsp")]


class Layer(wiring.Component, Generic[AnyStage]):
    """A pipeline that never stalls, between input streams and an `Outlet` that drives `o`.

    A layer with one input calls it `i`; with more they are `i0`, `i1` and so on. For profiling,
    `busy` is high while it works, and `stalled` while it waits for its consumer.
    A reloadable layer takes its weights from `load`, and passes the later layers' to `load_rest`.
    """

    def __init__(self, stage: AnyStage, **more_ports: wiring.Member):
        self.stage = stage
        self._outlet = Outlet(stage.target, stage.output.layout, depth=stage.outlet_depth)
        names = ["i"] if len(stage.inputs) == 1 else [f"i{n}" for n in range(len(stage.inputs))]
        members = {name: In(beat.signature) for name, beat in zip(names, stage.inputs, strict=True)}
        if stage.node.room:
            members |= {"load": In(LOAD), "load_rest": Out(LOAD)}
        super().__init__(
            members
            | more_ports
            | {"o": Out(stage.output.signature), "busy": Out(1), "stalled": Out(1)}
        )
        self.inputs: list[stream.Interface] = [getattr(self, name) for name in names]

    def add_outlet(self, m: Module) -> Outlet:
        m.submodules.outlet = self._outlet
        wiring.connect(m, self._outlet.o, wiring.flipped(self.o))
        m.d.comb += self.stalled.eq(~self._outlet.room)
        return self._outlet

    def add_stores(self, m: Module) -> dict[str, Store]:
        """None, unless the layer is reloadable."""
        stage, stores = self.stage, {}
        if stage.node.room:
            valid, piece = delay_valid(m, self.load.valid, 1), register(m, self.load.p, "piece")
            for name, words in stage.contents().items():
                m.submodules[name] = stores[name] = Store(stage.target, stage.stores[name], words)
            for store in (stores[name] for name in stage.stores):
                m.d.comb += [store.i.valid.eq(valid), store.i.payload.eq(piece)]
                valid, piece = store.o.valid, store.o.payload
            m.d.comb += [self.load_rest.valid.eq(valid), self.load_rest.payload.eq(piece)]
        return stores

    def may_accept(self, m: Module) -> Value | None:
        """A condition of the layer's own, if it has one."""
        return None

    def accept(self, m: Module, last_is_taken: Value | None = None) -> Value:
        """Take a beat from all inputs together whenever there is room. Returns the strobe.

        Without `last_is_taken`, the last input's beat is read but left for another time.
        """
        allowed = self.may_accept(m)
        for port in self.inputs:
            others = Cat(other.valid for other in self.inputs if other is not port)
            ready = self._outlet.room & others.all()
            if allowed is not None:
                ready &= allowed
            if last_is_taken is not None and port is self.inputs[-1]:
                ready &= last_is_taken
            m.d.comb += port.ready.eq(ready)
        m.d.comb += self.busy.eq(self.inputs[0].valid & self.inputs[0].ready)
        return self.busy
