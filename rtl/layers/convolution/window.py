"""The window generator: it keeps the rows that a convolution needs, and reads them in its order."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, ValueLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from boards.device import Resources
from rtl.layers.convolution.guard import Guard
from rtl.layers.convolution.line_buffer import LineBuffer, Ring
from rtl.layers.convolution.scan import place_layout, step_layout
from rtl.layers.convolution.schedule import Schedule, Sweep
from rtl.parts.fifo import transfer
from rtl.parts.logic import delay, delay_valid, register, select, shape_of
from weights.geometry import Edge

ADDRESS_LATENCY = 5  # from a step to the slot where its block starts
REUSE_LATENCY = ADDRESS_LATENCY + 1  # by then, its read is ahead of any write that follows


def window_latency(ring: Ring) -> int:
    return ADDRESS_LATENCY + ring.read_latency + 1


def window_cost(schedule: Schedule, ring: Ring) -> Resources:
    target, rows, columns = ring.target, len(schedule.rows.block), len(schedule.columns.block)
    place = schedule.size.width.bit_length() + schedule.size.height.bit_length() + 3
    slot, block_bits = ring.slots.bit_length(), rows * columns * ring.word_bits
    control = 8 * place + 3 * slot + 4 * schedule.steps.bit_length()
    if schedule.conv.rows.kernel * schedule.conv.columns.kernel > 1:
        control += 3 * rows * slot + 60
    cost = ring.cost + target.logic(control, ff=control + block_bits)
    return cost + target.multiplexer(block_bits, ring.banks)


class Reach(NamedTuple):
    """Where to read one of a block's rows or columns."""

    distance: Value  # before the anchor
    used: Value  # low outside a frame whose edge is zero


class Window(wiring.Component):
    """Stores the pixels of `i`, and gives the block of them that each step of a schedule reads.

    `available` says that the pixels for `step` have arrived. `window_latency` cycles after
    `advance`, `block` holds them as `[row][column][lane]`, with the frame's edge applied::

        cycle  1      2       3        4         5       6         7     8      9
               step ▶ edges ▶ reach ▶  row's  ▶  first ▶ address ▶ RAM ▶ word ▶ block
                      anchor's slot ▶  slot      slot
    """

    def __init__(self, schedule: Schedule, ring: Ring):
        self._schedule, self._ring = schedule, ring
        self.place = place_layout(schedule, frames=2 + ring.slots // schedule.size.pixels)
        words = len(schedule.rows.block) * len(schedule.columns.block)
        super().__init__(
            {
                "i": In(ring.beat.signature),
                "step": In(step_layout(schedule, self.place)),
                "available": Out(1),
                "advance": In(1),
                "block": Out(words * ring.word_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        schedule, ring = self._schedule, self._ring
        m.submodules.line_buffer = buffer = LineBuffer(ring)
        m.submodules.guard = guard = Guard(schedule, ring, self.place, reuse_latency=REUSE_LATENCY)
        step = data.View(self.step.shape(), register(m, self.step, "step"))
        m.d.comb += [
            guard.step.eq(self.step),
            guard.written.eq(transfer(self.i)),
            self.available.eq(guard.available),
            self.i.ready.eq(guard.room),
            buffer.i.valid.eq(transfer(self.i)),
            buffer.i.payload.eq(self.i.payload),
            buffer.group.eq(delay(m, self._group(step), ADDRESS_LATENCY - 1, "group")),
            self.block.eq(Cat(self._read(m, step, buffer))),
        ]
        return m

    def _group(self, step: data.View) -> Value:
        """Which of the line buffer's groups of channels the step reads."""
        schedule, stored = self._schedule, self._ring.beat.groups
        if schedule.conv.groups == 1:
            return step.input_group
        if stored == schedule.output_groups and schedule.input_groups == 1:
            return step.sum.group
        sharing = schedule.output_groups * schedule.input_groups // stored
        firsts = [n // sharing * schedule.input_groups for n in range(schedule.output_groups)]
        return select(step.sum.group, firsts) + step.input_group

    def _read(self, m: Module, step: data.View, buffer: LineBuffer) -> list[Value]:
        schedule, ring = self._schedule, self._ring
        visit = register(m, step.visit, "visit")
        ups = [schedule.passes[v.row_phase].newest_row - v.row_turn for v in schedule.visits]
        lefts = [schedule.newest_column - v.column_turn for v in schedule.visits]
        edge, across = schedule.conv.edge, (m, schedule.columns, step.anchor.column, visit, lefts)
        rows = self._reach(m, schedule.rows, step.anchor.row, visit, ups, edge)
        columns = self._reach(*across, edge)
        left = [register(m, column.distance, "left") for column in columns]
        leftmost = left[0]
        if edge == "reflect" and len(columns) > 1:
            leftmost = register(m, self._reach(*across, "replicate")[0].distance, "leftmost")
        anchor = self._anchor_slot(m, step)

        words = []
        for row, start, banks in zip(rows, buffer.start, buffer.words, strict=True):
            above = [n * schedule.size.width % ring.slots for n in range(1 << len(row.distance))]
            row_slot = register(m, self._before(anchor, select(row.distance, above)), "row_slot")
            m.d.comb += start.eq(register(m, self._before(row_slot, leftmost), "first_slot"))
            for column, distance in zip(columns, left, strict=True):
                bank = delay(
                    m, (row_slot - distance)[: ring.bank_bits], 1 + ring.read_latency, "bank"
                )
                used = delay(m, row.used & column.used, 2 + ring.read_latency, "used")
                words.append(register(m, Mux(used, select(bank, banks), 0), "word"))
        return words

    def _reach(
        self, m: Module, sweep: Sweep, anchor: Value, visit: Value, turns: Sequence[int], edge: Edge
    ) -> list[Reach]:
        """The block along one axis, two cycles on. Each visit is `turns` before the anchor."""
        newest = [last for _, last in sweep.extents]
        least, most = min(newest), max(newest) + (sweep.positions - 1) * sweep.stride
        wanted = sorted({turn - offset for turn in turns for offset in sweep.block})
        shape = shape_of(0, max(wanted[-1], most - sweep.length + 1))

        distances: dict[int, ValueLike] = {distance: distance for distance in wanted}
        used: dict[int, ValueLike] = dict.fromkeys(wanted, 1)
        for distance in wanted:
            if least >= distance and most < sweep.length + distance:
                continue  # it never leaves the frame
            before = anchor < distance if least < distance else Const(0)
            after = (
                anchor >= sweep.length + distance if most >= sweep.length + distance else Const(0)
            )
            if edge == "zero":
                used[distance] = register(m, ~(before | after), "inside")
            else:
                nearest = Mux(before, anchor, Mux(after, anchor - (sweep.length - 1), distance))
                if edge == "reflect":
                    nearest = nearest.shift_left(1) - distance
                distances[distance] = register(m, nearest, "nearest", shape)

        def of_visit(by_distance: dict[int, ValueLike], offset: int) -> Value:
            return register(
                m, select(visit, [by_distance[turn - offset] for turn in turns]), "reach"
            )

        return [
            Reach(of_visit(distances, offset), of_visit(used, offset)) for offset in sweep.block
        ]

    def _anchor_slot(self, m: Module, step: data.View) -> Value:
        """The slot of the step's anchor, two cycles on. Following the scan saves multiplying."""
        schedule, slots = self._schedule, self._ring.slots
        (width, height), across, down = schedule.size, schedule.columns, schedule.rows
        row_length = (across.positions - 1) * across.stride
        to_pass = [schedule.descents[v.row_phase] * width - row_length for v in schedule.visits]
        to_frame = to_pass[-1] + (height - down.positions * down.stride) * width

        # Around a ring, a move forward is its complement backward.
        at_row_end = Mux(
            step.ends_frame, -to_frame % slots, select(step.visit, [-n % slots for n in to_pass])
        )
        move = register(m, Mux(step.ends_pass, at_row_end, -across.stride % slots), "move")
        first = schedule.passes[0].newest_row * width + schedule.newest_column
        slot = Signal(shape_of(0, slots - 1), init=first % slots)
        with m.If(delay_valid(m, self.advance & self.step.ends_position, 2)):
            m.d.sync += slot.eq(self._before(slot, move))
        return register(m, slot, "anchor_slot")

    def _before(self, slot: Value, distance: Value) -> Value:
        """The slot `distance` before `slot`, around the ring."""
        difference = slot - distance
        return Mux(difference[-1], difference + self._ring.slots, difference)[: len(slot)]
