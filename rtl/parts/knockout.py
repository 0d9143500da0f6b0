"""Finds the best of several values, a round a cycle."""

from collections.abc import Callable, Sequence

from amaranth.hdl import Const, Module, Mux, Value

from rtl.parts.logic import register


def knockout(
    m: Module, values: Sequence[Value], beats: Callable[[Value, Value], Value]
) -> tuple[Value, int]:
    """The index of the first value that no other `beats`, and the cycles that it takes."""
    rivals, rounds = [(value, Const(index)) for index, value in enumerate(values)], 0
    while len(rivals) > 1:
        pairs = zip(rivals[::2], [*rivals[1::2], rivals[-1]], strict=False)
        rivals, rounds = [], rounds + 1
        for (a, a_index), (b, b_index) in pairs:
            wins = beats(b, a)
            index = register(m, Mux(wins, b_index, a_index), "index")
            rivals.append((register(m, Mux(wins, b, a), "best"), index))
    return rivals[0][1], rounds
