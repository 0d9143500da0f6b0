"""A convolution's hardware."""

from typing import TYPE_CHECKING

import numpy as np
from amaranth.hdl import Cat, Module, Value
from amaranth.lib import stream, wiring

from rtl.layers.base import Layer
from rtl.layers.convolution.scan import Scan
from rtl.layers.convolution.window import Window, window_latency
from rtl.parts.beat import split
from rtl.parts.logic import delay, delay_valid
from rtl.parts.mac import MacArray
from rtl.parts.memory import Rom
from rtl.parts.repack import Merge

if TYPE_CHECKING:
    from rtl.layers.convolution.stage import ConvolutionStage  # noqa: F401


class Convolution(Layer["ConvolutionStage"]):
    """An ordinary, depthwise or transposed convolution, with its bias and ReLU::

                 scan ───────▶ weights
                   │              │
        i ──▶ line buffer ──▶ MAC array ──▶ requantiser ──▶ outlet ──▶ o

    The scan takes a step of the schedule on every cycle for which the pixels have arrived and the
    outlet has room, so a frame takes `stage.cycles`. Nothing after the scan ever stalls.
    It stores the kernel's height in rows, less one, and what the planner adds for bursts.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stage, schedule, target = self.stage, self.stage.schedule, self.stage.target
        outlet, stores = self.add_outlet(m), self.add_stores(m)
        m.submodules.window = window = Window(schedule, stage.ring)
        m.submodules.scan = scan = Scan(schedule, window.place)
        m.submodules.array = array = MacArray(
            stage.array,
            sum_shape=stage.total,
            tag=scan.step.sum.shape(),
            extra_registers=target.extra_registers,
        )
        m.submodules.requantiser = requantiser = stage.requantiser(stores)

        latency = window_latency(stage.ring)
        wiring.connect(m, wiring.flipped(self.i), window.i)
        m.d.comb += [
            self.busy.eq(window.available & outlet.room),
            scan.advance.eq(self.busy),
            window.advance.eq(self.busy),
            window.step.eq(scan.step),
            array.i.valid.eq(delay_valid(m, self.busy, latency)),
            array.i.p.operands.eq(window.block),
            array.i.p.tag.eq(delay(m, scan.step.sum, latency, "sum")),
        ]
        wiring.connect(m, array.o, requantiser.i)

        if stage.array.word_bits:
            if stores:
                (port,), (word,) = stores["weights"].address, stores["weights"].data
            else:
                m.submodules.weights = rom = Rom(
                    target, width=stage.array.word_bits, words=stage.array.words()
                )
                port, word = rom.address, rom.data
            address = delay(m, scan.step.weights, latency - Rom.latency(target), "weights")
            m.d.comb += [port.eq(address), array.weights.eq(word)]

        if schedule.pixels_at_once == 1:
            completes, valid, payload = (
                scan.step.sum.last,
                requantiser.o.valid,
                requantiser.o.payload,
            )
        else:
            completes, (valid, payload) = (
                scan.step.ends_position,
                self._whole_pixels(m, requantiser.o),
            )
        m.d.comb += [
            outlet.reserve.eq(self.busy & completes),
            outlet.i.valid.eq(valid),
            outlet.i.payload.eq(payload),
        ]
        return m

    def _whole_pixels(self, m: Module, sums: stream.Interface) -> tuple[Value, Value]:
        """Sums for several pixels at once come out of order: gather a position's, and sort them."""
        schedule, beat = self.stage.schedule, self.stage.output
        m.submodules.gather = gather = Merge(sums.payload.shape(), beat.bits)
        m.d.comb += [
            gather.i.valid.eq(sums.valid),
            gather.i.payload.eq(sums.payload),
            gather.o.ready.eq(1),
        ]

        folding, values = schedule.folding, split(gather.o.payload, beat.shape)
        # [phase in turn, channel group, copy, phase at once, lane] into [copy, phases, channels]
        order = np.arange(beat.values).reshape(
            -1, schedule.output_groups, folding.copies, len(schedule.columns.wires), folding.pe
        )
        return gather.o.valid, Cat(
            values[index] for index in order.transpose(2, 0, 3, 1, 4).ravel().tolist()
        )
