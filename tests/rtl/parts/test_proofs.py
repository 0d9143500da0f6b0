"""The queue, the fork and the width converters keep the stream rules for ever, at small sizes."""

import pytest
from amaranth.hdl import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.parts import fifo
from rtl.parts.fifo import Fifo, Outlet
from rtl.parts.fork import Fork
from rtl.parts.repack import Merge, Split
from tests.networks import TARGET
from tests.rtl.parts.fifo_lemmas import BlockFifo
from tests.rtl.parts.proof import INDUCTION, RULES, is_proved


@pytest.mark.parametrize(
    ("width", "depth"),
    [
        (2, 4),
        pytest.param(2, 2, marks=pytest.mark.slow),
        pytest.param(1, 5, marks=pytest.mark.slow),
    ],
)
def test_a_fifo_in_luts_keeps_the_rules_for_ever(tmp_path, width, depth):
    assert is_proved(tmp_path, Fifo(TARGET, width, depth=depth), holds=depth + 1, patience=2)


def is_block_fifo_proved(folder, monkeypatch, *, sharing, depth):
    queue, latency = BlockFifo(monkeypatch, sharing=sharing, depth=depth), Outlet.latency(TARGET)
    return is_proved(
        folder,
        queue.part,
        holds=depth + 7,
        patience=latency + sharing - 1,
        lemmas=queue.lemmas,
        method=INDUCTION,
    )


@pytest.mark.parametrize(
    ("sharing", "depth"),
    [
        (1, 3),
        pytest.param(3, 4, marks=pytest.mark.slow),
        pytest.param(2, 5, marks=pytest.mark.slow),
    ],
)
def test_a_fifo_in_block_ram_keeps_the_rules_for_ever(tmp_path, monkeypatch, sharing, depth):
    assert is_block_fifo_proved(tmp_path, monkeypatch, sharing=sharing, depth=depth)


@pytest.mark.parametrize("ways", [2, 3])
def test_a_fork_keeps_the_rules_for_ever_on_every_branch(tmp_path, ways):
    assert is_proved(tmp_path, Fork(2, ways=ways), holds=0, patience=0)


@pytest.mark.parametrize(("narrow", "wide"), [(2, 4), (2, 6)])
def test_width_converters_keep_the_rules_for_ever(tmp_path, narrow, wide):
    assert is_proved(tmp_path, Merge(narrow, wide), holds=1, patience=1)
    assert is_proved(tmp_path, Split(wide, narrow), holds=1, patience=1)


class Spoilt(wiring.Component):
    """A sound queue, with one of its connections made wrongly."""

    i: In(stream.Signature(2))
    o: Out(stream.Signature(2))

    def __init__(self, mistake):
        self._mistake = mistake
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.queue = queue = Fifo(TARGET, 2, depth=2)
        wiring.connect(m, wiring.flipped(self.i), queue.i)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        m.d.comb += self._mistake(self, queue)
        return m


MISTAKES = {
    "held": lambda part, queue: queue.o.ready.eq(1),
    "not_invented": lambda part, queue: queue.o.ready.eq(part.o.ready & ~part.i.valid),
    "in_order": lambda part, queue: part.o.payload.eq(queue.o.payload[::-1]),
    "not_lost": lambda part, queue: part.i.ready.eq(1),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_part_that_breaks_a_rule_fails_that_rules_proof(tmp_path, rule):
    assert not is_proved(tmp_path, Spoilt(MISTAKES[rule]), holds=3, patience=2, rules=[rule])


@pytest.mark.slow
def test_a_shared_row_with_no_spare_row_fails_its_proof(tmp_path, monkeypatch):
    monkeypatch.setattr(fifo, "rows_for", lambda depth, sharing: depth // sharing)
    assert not is_block_fifo_proved(tmp_path, monkeypatch, sharing=2, depth=4)
