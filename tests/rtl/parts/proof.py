"""Unbounded proofs of the stream rules, by the ABC inside Yosys.

A proof holds for all time, for any data, any stalls and a reset in any cycle.
"""

from typing import NamedTuple

from amaranth.back import rtlil
from amaranth.hdl import Cat, Fragment, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from boards.yosys import run_yosys
from rtl.parts.fifo import transfer

RULES = ("held", "not_invented", "in_order", "not_lost")

YOSYS = """\
read_rtlil harness.il
prep -flatten -top top
memory_map
techmap
dffunmap
setundef -anyseq
aigmap
opt_clean
write_aiger -zinit harness.aig
# The only way into ABC is to have it map some logic, which the script sets aside and puts back.
design -reset
read_rtlil gate.il
techmap
abc -lut 4 -script prove.abc
"""
ABC = """\
write_blif gate.blif
read_aiger harness.aig
strash
{method}
write_status verdict
read_blif gate.blif
"""
SEARCH = "scorr; pdr -T 600"  # finds an inductive invariant by itself, or a counterexample
INDUCTION = "scorr -F 8 -C 100000; dprove"  # over eight cycles, for when lemmas give the invariant


class Ledger(NamedTuple):
    """What the harness knows of the stream at the start of a cycle."""

    waiting: Signal  # a beat has been offered and not yet taken
    data: Signal  # that beat
    inside: Signal  # bits offered that have not come out
    following: Signal
    ahead: Signal  # bits that must come out before the one followed
    bit: Signal


class Harness(wiring.Component):
    """A source that keeps the rules feeds `part`. `broken` rises if an output breaks one::

        held           an offer stays, unchanged, until it is taken
        not_invented   no more bits come out than went in
        in_order       a bit comes out with the value and in the place that it went in with
        not_lost       what went in is offered within `patience` cycles, and then more is taken

    The prover drives every input. With `pick` and `place` it chooses the bit that is followed.
    The part `holds` at most so many beats. `lemmas` gives more to prove, which may make it easier.
    """

    def __init__(self, part, *, holds, patience, rules=RULES, lemmas=None):
        self._part, self._rules, self._patience, self._lemmas = part, rules, patience, lemmas
        self._outputs = part.o if isinstance(part.o, list) else [part.o]
        self._most = (holds + 1) * max(len(port.payload) for port in (part.i, *self._outputs))
        width = len(part.i.payload)
        free = {"offer": 1, "data": width, "take": len(self._outputs), "pick": 1}
        free["place"] = range(width)
        super().__init__({name: In(shape) for name, shape in free.items()} | {"broken": Out(1)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.part = Fragment.get(self._part, platform)  # now, for the lemmas to see inside
        i, waiting, data = self._part.i, Signal(), Signal.like(self.data)
        m.d.comb += [i.valid.eq(waiting | self.offer), i.payload.eq(Mux(waiting, data, self.data))]
        m.d.sync += [waiting.eq(i.valid & ~i.ready), data.eq(i.payload)]
        m.d.comb += Cat(o.ready for o in self._outputs).eq(self.take)

        checks = [check for o in self._outputs for check in self._checks(m, o, waiting, data)]
        if "not_lost" in self._rules:
            checks.append(self._is_brief(m, waiting & ~Cat(o.valid for o in self._outputs).any()))
        m.d.comb += self.broken.eq(~Cat(checks).all())
        return m

    def _checks(self, m, o, waiting, data):
        # A beat counts from its first offer, because a fork passes it on before taking it.
        arrives = self.offer & ~waiting
        wide_in, wide_out = len(self.data), len(o.payload)
        stalled, shown = Signal(), Signal(wide_out)
        m.d.sync += [stalled.eq(o.valid & ~o.ready), shown.eq(o.payload)]

        inside = Signal(range(self._most + 1))
        owed, leaving = inside + Mux(arrives, wide_in, 0), Mux(transfer(o), wide_out, 0)
        m.d.sync += inside.eq(owed - leaving)

        following, ahead, bit = Signal(), Signal.like(inside), Signal()
        picked = arrives & self.pick & ~following & (self.place < wide_in)
        now_ahead = Mux(picked, inside + self.place, ahead)
        now_bit = Mux(picked, self.data.bit_select(self.place, 1), bit)
        is_due = (picked | following) & o.valid & (now_ahead < wide_out)
        m.d.sync += [
            following.eq((picked | following) & ~(is_due & o.ready)),
            ahead.eq(now_ahead - leaving),
            bit.eq(now_bit),
        ]
        rules = {
            "held": ~stalled | o.valid & (o.payload == shown),
            "not_invented": ~o.valid | (owed >= wide_out),
            "in_order": ~is_due | (o.payload.bit_select(now_ahead, 1) == now_bit),
            "not_lost": (owed <= self._most) & self._is_brief(m, ~o.valid & (owed >= wide_out)),
        }
        yield from (rules[name] for name in self._rules)
        if self._lemmas:
            yield from self._lemmas(m, Ledger(waiting, data, inside, following, ahead, bit))

    def _is_brief(self, m, state):
        cycles = Signal(range(self._patience + 2))
        m.d.sync += cycles.eq(Mux(state, cycles + 1, 0))
        return cycles <= self._patience


def is_proved(folder, part, *, method=SEARCH, **options):
    """False if there is a counterexample. To be undecided is an error."""
    gate, a, b = Module(), Signal(2), Signal()
    gate.d.comb += b.eq(a.all())
    (folder / "gate.il").write_text(rtlil.convert(gate, ports=[a, b]))
    (folder / "harness.il").write_text(rtlil.convert(Harness(part, **options)))
    (folder / "prove.abc").write_text(ABC.format(method=method))
    run_yosys(YOSYS, folder, "prove")
    return {"snl_UNSAT": True, "snl_SAT": False}[(folder / "verdict").read_text().split()[0]]
