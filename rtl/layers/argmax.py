"""The class of each pixel, at the end of a segmentation network."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Value

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.parts.beat import Beat, split
from rtl.parts.logic import delay_valid, register
from weights import network


class Candidate(NamedTuple):
    score: Value
    channel: Value


@dataclass(frozen=True, kw_only=True, eq=False)
class ArgMaxStage(Beatwise[network.ArgMax]):
    @staticmethod
    def folded_channels(node: network.Node, sources: tuple[network.Tensor, ...]) -> int:
        return sources[0].channels

    def fits_rows(self) -> bool:
        return self.inputs[0].groups == 1 and super().fits_rows()

    @cached_property
    def output(self) -> Beat:
        return Beat.of(self.node.tensor, self.inputs[0].pixels)

    @property
    def latency(self) -> int:
        return 1 + (self.sources[0].channels - 1).bit_length()

    @property
    def inner_cost(self) -> Resources:
        bits = self.inputs[0].bits
        return self.target.logic(1.5 * bits + 2 * self.values, ff=2 * bits + 2 * self.values)

    def layer(self) -> "ArgMax":
        return ArgMax(self)


class ArgMax(Layer[ArgMaxStage]):
    """Finds each pixel's greatest channel by a knock-out, a round a cycle. The earlier wins a tie.

    It takes whole pixels, a beat a cycle, and stores nothing.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        beat = stage.inputs[0]
        scores = split(register(m, self.i.payload, "arrived"), beat.shape)

        for pixel, result in enumerate(outlet.i.payload):
            own = scores[pixel * beat.channels : (pixel + 1) * beat.channels]
            left = [Candidate(score, Const(channel)) for channel, score in enumerate(own)]
            while len(left) > 1:
                left = [_winner(m, *left[first : first + 2]) for first in range(0, len(left), 2)]
            m.d.comb += Cat(result).eq(left[0].channel)

        m.d.comb += [
            outlet.reserve.eq(accepted),
            outlet.i.valid.eq(delay_valid(m, accepted, stage.latency)),
        ]
        return m


def _winner(m: Module, first: Candidate, second: Candidate | None = None) -> Candidate:
    if second is not None:
        beaten = second.score > first.score
        first = Candidate(*(Mux(beaten, b, a) for a, b in zip(first, second, strict=True)))
    return Candidate(register(m, first.score, "score"), register(m, first.channel, "channel"))
