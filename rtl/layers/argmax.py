"""The class of each pixel, at the end of a segmentation network."""

from dataclasses import dataclass
from functools import cached_property
from operator import gt

from amaranth.hdl import Cat, Module

from boards.device import Resources
from rtl.layers.base import Beatwise, Layer
from rtl.parts.beat import Beat, split
from rtl.parts.knockout import knockout
from rtl.parts.logic import delay_valid, register
from weights import network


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
    """Finds each pixel's greatest channel by a knockout, a round a cycle. The earlier wins a tie.

    It takes whole pixels, a beat a cycle, and stores nothing.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        beat = stage.inputs[0]
        scores = split(register(m, self.i.payload, "arrived"), beat.shape)

        for pixel, result in enumerate(outlet.i.payload):
            own = scores[pixel * beat.channels : (pixel + 1) * beat.channels]
            m.d.comb += Cat(result).eq(knockout(m, own, gt)[0])

        m.d.comb += [
            outlet.reserve.eq(accepted),
            outlet.i.valid.eq(delay_valid(m, accepted, stage.latency)),
        ]
        return m
