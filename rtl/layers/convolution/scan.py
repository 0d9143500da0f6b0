"""The counters that walk a convolution's schedule."""

from collections.abc import Callable, Hashable
from itertools import accumulate

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from rtl.layers.convolution.schedule import Schedule, Visit
from rtl.parts.logic import Counter, count, select, shape_of
from rtl.parts.requantiser import sum_tag


def place_layout(schedule: Schedule, frames: int) -> data.StructLayout:
    """A pixel's place in the video, such that later places are greater numbers.

    Rows and columns have spare codes, so a place beyond an edge of the frame still falls between
    the right two pixels. The frame number wraps, but not within `frames`.
    """
    return data.StructLayout(
        {
            name: (
                sweep.length + sweep.axis.span + abs(sweep.axis.before) + abs(sweep.axis.after)
            ).bit_length()
            for name, sweep in (("column", schedule.columns), ("row", schedule.rows))
        }
        | {"frame": frames.bit_length() + 1}
    )


def step_layout(schedule: Schedule, place: data.StructLayout) -> data.StructLayout:
    return data.StructLayout(
        {
            "anchor": place,
            "visit": shape_of(0, len(schedule.visits) - 1),
            "input_group": shape_of(0, schedule.input_groups - 1),
            "weights": shape_of(0, schedule.steps - 1),
            "sum": sum_tag(schedule.output_groups),
            "ends_position": 1,
            "ends_pass": 1,
            "ends_frame": 1,
        }
    )


class Scan(wiring.Component):
    """Shows the schedule's next `step`, and moves past it when `advance` is high."""

    def __init__(self, schedule: Schedule, place: data.StructLayout):
        self._schedule = schedule
        super().__init__({"advance": In(1), "step": Out(step_layout(schedule, place))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        schedule, step = self._schedule, self.step
        visits, passes, across = schedule.visits, schedule.passes, schedule.columns

        input_group = Counter("input_group", schedule.input_groups)
        output_group = Counter("output_group", schedule.output_groups)
        anchors = range(
            schedule.newest_column,
            schedule.newest_column + across.positions * across.stride,
            across.stride,
        )
        column, row = Counter("column", anchors), Counter("row", schedule.rows.positions)
        frame = Counter("frame", 1 << len(step.anchor.frame))
        anchor_row = Signal(len(step.anchor.row), init=passes[0].newest_row)
        visit, weights = (
            Signal.like(step.visit, name="visit"),
            Signal.like(step.weights, name="weights"),
        )

        def run(key: Callable[[Visit], Hashable]) -> tuple[Value, Value]:
            """The first of the visits with this one's key, and whether this is their last."""
            keys = [key(each) for each in visits]
            ends = [int(own not in keys[index + 1 :]) for index, own in enumerate(keys)]
            return select(visit, [keys.index(own) for own in keys]), select(visit, ends)

        def by_pass(values: list[int]) -> Value:
            return select(visit, [values[each.row_phase] for each in visits])

        sum_start, ends_sum_visits = run(lambda each: (each.row_phase, each.column_phase))
        position_start, ends_position_visits = run(lambda each: each.row_phase)
        last_pass = by_pass([int(each is passes[-1]) for each in passes])
        m.d.comb += [
            step.anchor.column.eq(column.value),
            step.anchor.row.eq(anchor_row),
            step.anchor.frame.eq(frame.value),
            step.visit.eq(visit),
            step.input_group.eq(input_group.value),
            step.weights.eq(weights),
            step.sum.group.eq(output_group.value),
            step.sum.first.eq((visit == sum_start) & (input_group.value == 0)),
            step.sum.last.eq(input_group.last & ends_sum_visits),
            step.ends_position.eq(step.sum.last & output_group.last & ends_position_visits),
            step.ends_pass.eq(step.ends_position & column.last),
            step.ends_frame.eq(step.ends_pass & last_pass & row.last),
        ]

        count(m, self.advance, input_group)
        count(m, self.advance & step.sum.last, output_group)
        count(m, self.advance & step.ends_position, column)
        count(m, self.advance & step.ends_pass & last_pass, row, frame)

        descended = anchor_row + by_pass(schedule.descents)
        with m.If(self.advance & step.ends_pass):
            m.d.sync += anchor_row.eq(Mux(last_pass & row.last, anchor_row.init, descended))

        if schedule.steps > 1:
            pass_weights = by_pass([0, *accumulate(each.steps for each in passes)])
            with m.If(self.advance):
                with m.If(step.ends_position & ~column.last):
                    m.d.sync += [visit.eq(position_start), weights.eq(pass_weights)]
                with m.Elif(step.ends_position & last_pass):
                    m.d.sync += [visit.eq(0), weights.eq(0)]
                with m.Else():
                    m.d.sync += weights.eq(weights + 1)
                    if len(visits) > 1:
                        with m.If(input_group.last):
                            m.d.sync += visit.eq(
                                Mux(ends_sum_visits & ~output_group.last, sum_start, visit + 1)
                            )
        return m
