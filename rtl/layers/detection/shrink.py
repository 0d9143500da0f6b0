"""One scale of the pyramid."""

from dataclasses import dataclass

from amaranth.hdl import Module, Mux, Signal, Value

from boards.device import Resources
from rtl.layers.base import Layer
from rtl.layers.detection.base import Unfolded, held
from rtl.layers.timeline import Times
from rtl.parts.logic import Counter, count, delay, delay_valid, register
from rtl.parts.memory import DelayLine
from weights.detection import nodes
from weights.detection.nodes import BLEND_BITS, STEP_BITS


@dataclass(frozen=True, kw_only=True, eq=False)
class ShrinkStage(Unfolded[nodes.Shrink]):
    @property
    def blend_latency(self) -> int:
        return self.product_latency + 2

    @property
    def latency(self) -> int:
        return 1 + 2 * self.blend_latency

    def completing(self, frames: Times) -> Times:
        columns, rows = ((self.node.places(length) >> STEP_BITS) + 1 for length in self.size)
        return frames[:, rows[:, None], columns]

    @property
    def inner_cost(self) -> Resources:
        row = DelayLine.cost(self.target, self.output.bits, self.output_size.width)
        return row + self.target.logic(170, ff=200) + Resources(dsp=2)

    def layer(self) -> "Shrink":
        return Shrink(self)


class Shrink(Layer[ShrinkStage]):
    """Samples the frame bilinearly, at any step of more than a pixel::

        i ─┬─▶ blend ─┬──────▶ blend ─▶ o
           ▼     ▲    ▼          ▲
          [one pixel] [one shrunk row]

    It takes a pixel a cycle, and gives a sample as the last of its four pixels arrives.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, outlet, accepted = self.stage, self.add_outlet(m), self.accept(m)
        column, row = Counter("column", stage.size.width), Counter("row", stage.size.height)
        count(m, accepted, column, row)
        column_due, across = self._next_sample(m, accepted, column.last)
        row_due, down = self._next_sample(m, accepted & column.last, row.last)

        pixel = register(m, self.i.payload, "pixel")
        left = held(m, delay_valid(m, accepted, 1), pixel, "left")
        lower = self._blend(m, left, pixel, register(m, across, "across"))

        age = 1 + stage.blend_latency
        m.submodules.above = above = DelayLine(
            stage.target, width=len(lower), depth=stage.output_size.width
        )
        m.d.comb += [
            above.shift.eq(delay_valid(m, accepted & column_due, age)),
            above.i.eq(lower),
            outlet.reserve.eq(accepted & column_due & row_due),
            outlet.i.valid.eq(delay_valid(m, outlet.reserve, stage.latency)),
            outlet.i.payload.eq(self._blend(m, above.o, lower, delay(m, down, age, "down"))),
        ]
        return m

    def _next_sample(self, m: Module, step: Value, last: Value) -> tuple[Value, Value]:
        """Along one axis: whether a sample lies just before this pixel, and this pixel's weight."""
        node, one = self.stage.node, 1 << STEP_BITS
        ahead = Signal(range(node.step + one), init=node.first + one)  # of the pixel before
        due = ahead[STEP_BITS:] == 0
        with m.If(step):
            m.d.sync += ahead.eq(Mux(last, ahead.init, ahead + Mux(due, node.step - one, -one)))
        return due, ahead[STEP_BITS - BLEND_BITS : STEP_BITS]

    def _blend(self, m: Module, near: Value, far: Value, weight: Value) -> Value:
        stage = self.stage
        rise = stage.product(m, register(m, far - near, "rise"), register(m, weight, "weight"))
        start = delay(m, near, stage.blend_latency - 1, "near") << BLEND_BITS | 1 << BLEND_BITS - 1
        return register(m, start + rise >> BLEND_BITS, "blended", stage.output.shape)
