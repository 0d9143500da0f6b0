"""From sums of products to a layer's output values."""

from amaranth.hdl import Module, Mux, Shape, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.parts.logic import clip, delay_valid, register, select, shape_of
from rtl.target import Target
from weights.network import Integers, Tensor


def sum_tag(groups: int) -> data.StructLayout:
    """Which group of channels some partial sums belong to, and whether they open or close it."""
    return data.StructLayout({"group": shape_of(0, groups - 1), "first": 1, "last": 1})


def rounded_shape(low: int, high: int, shift: int) -> Shape:
    """An accumulator for totals in `low..high`, with room for the half that rounds them."""
    return shape_of(low, high + (1 << shift >> 1))


class Requantiser(wiring.Component):
    """Accumulates partial sums onto a bias, then rounds, shifts and saturates the totals.

    `bias` and `shift` are `[group, lane]`. Saturating to a tensor that starts at zero is the ReLU.
    It takes a step every cycle, never stalls, and gives a beat `LATENCY` cycles after each `last`.
    """

    LATENCY = 4

    def __init__(self, *, bias: Integers, shift: Integers, total: Shape, tensor: Tensor):
        self._start = (bias + (1 << shift >> 1)).T.tolist()
        self._shift, self._total, self._tensor = shift.T.tolist(), total, tensor
        groups, lanes = bias.shape
        sums = data.StructLayout({"sums": data.ArrayLayout(total, lanes), "tag": sum_tag(groups)})
        values = data.ArrayLayout(shape_of(tensor.low, tensor.high), lanes)
        super().__init__(
            {
                "i": In(stream.Signature(sums, always_ready=True)),
                "o": Out(stream.Signature(values, always_ready=True)),
            }
        )

    @staticmethod
    def cost(target: Target, *, shift: Integers, total_bits: int, value_bits: int) -> Resources:
        groups, lanes = shift.shape
        shifts = sum(len(set(lane)) for lane in shift.T.tolist()) / lanes
        kept = max(value_bits, total_bits - int(shift.min()))
        biases = min(total_bits, 2 ** min(groups, 8) - 2) * -(
            -groups // 2**target.family.lut_inputs
        )
        lane = target.logic(
            biases + 1.3 * total_bits + value_bits + 4,
            ff=2 * total_bits + biases + kept + value_bits,
        )
        return (lane + target.multiplexer(kept, round(shifts))) * lanes

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tag = self.i.p.tag
        adding = delay_valid(m, self.i.valid, 1)
        # Held inverted: where every sum is a first, it is always zero and the accumulators vanish.
        continuing = register(m, ~tag.first, "continuing")
        group_totalled = register(m, tag.group, "group")

        for lane in range(len(self._shift)):
            start = self.start(m, lane)
            partial = register(m, self.i.p.sums[lane], f"partial_{lane}")
            total = Signal(self._total, name=f"total_{lane}", reset_less=True)
            with m.If(adding):
                m.d.sync += total.eq(Mux(continuing, total, start) + partial)

            scaled = register(m, self.shifted(m, lane, total, group_totalled), f"scaled_{lane}")
            value = self.saturated(scaled)
            m.d.comb += self.o.p[lane].eq(
                register(m, value, f"value_{lane}", self.o.p[lane].shape())
            )

        m.d.comb += self.o.valid.eq(delay_valid(m, self.i.valid & tag.last, self.LATENCY))
        return m

    def start(self, m: Module, lane: int) -> Value:
        """The bias and the half that rounds, a cycle after the sums that they belong to."""
        start = select(self.i.p.tag.group, self._start[lane])
        return register(m, start, f"start_{lane}", self._total)

    def shifted(self, m: Module, lane: int, total: Value, group: Value) -> Value:
        """A lane has only a few different shifts, so it needs no barrel shifter.

        `total` is a cycle older than `group`.
        """
        distinct = sorted(set(self._shift[lane]))
        choice = select(group, [distinct.index(shift) for shift in self._shift[lane]])
        shifted = [total.shift_right(shift) for shift in distinct]
        return select(register(m, choice, f"choice_{lane}"), shifted)

    def saturated(self, scaled: Value) -> Value:
        return clip(scaled, self._tensor.low, self._tensor.high)
