"""Where a queue in block RAM keeps each word. The prover cannot find this out in time by itself.

Nothing here is assumed: the lemmas are proved together with the rules.
"""

from collections import defaultdict

from amaranth.hdl import Array, Cat

from boards.device import Resources
from rtl.parts import fifo
from rtl.parts.memory import Storage
from tests.networks import TARGET


class BlockFifo:
    """A queue of one-bit words, `sharing` to a row, whose insides are noted as they are made."""

    def __init__(self, monkeypatch, *, sharing, depth):
        self._sharing, self._depth = sharing, depth
        self._made, self._rows = defaultdict(list), []
        for maker in "Counter", "Level", "delay_valid", "register", "ram":
            monkeypatch.setattr(fifo, maker, self._noting(maker, getattr(fifo, maker)))
        # So small a queue would otherwise be put in LUTs.
        monkeypatch.setattr(
            fifo, "storage", lambda *_, **__: Storage("block", Resources(), sharing)
        )
        self.part = fifo.Fifo(TARGET, 1, depth=depth)

    def _noting(self, name, maker):
        def make(*arguments, **options):
            self._made[name].append(made := maker(*arguments, **options))
            if name == "ram":
                self._rows.append([made.read_port(domain="comb") for _ in range(made.depth)])
            return made

        return make

    def lemmas(self, m, ledger):
        made, sharing = self._made, self._sharing
        m.d.comb += [port.addr.eq(n) for ports in self._rows for n, port in enumerate(ports)]
        words, tail_words = (Cat(port.data for port in ports) for ports in self._rows)
        levels = [level._less_one + 1 for level in made["Level"]]
        free, stored, *whole_rows, tail_free, tail_stored = levels
        arriving, leaving, writing, reading, tail_writing, tail_reading = (
            counter.value for counter in made["Counter"]
        )
        being_written, fetches, row_written = made["delay_valid"]
        being_read, newest = sum(fetches.value), Cat(made["register"][:sharing])

        def wrapped(index, ring):
            return Array(n % len(ring) for n in range(32))[index[:5]]

        for counter in made["Counter"]:
            yield counter.value <= counter.values[-1]
            yield counter.last == (counter.value == counter.values[-1])
        yield from (level >= 0 for level in levels)
        yield free + stored + being_written == self._depth
        for rows in whole_rows:
            yield (stored + leaving >= rows * sharing) & (stored + leaving < (rows + 1) * sharing)
        # No row is read in the cycle that writes it.
        (write,), read = made["ram"][0].write_ports, made["ram"][0].read_ports[-1]
        yield ~(write.en & read.en & (write.addr == read.addr))
        yield tail_free + tail_stored + being_read == len(tail_words)
        yield tail_writing == wrapped(tail_reading + tail_stored, tail_words)
        oldest, next_place = (
            reading * sharing + leaving,
            (writing + row_written) * sharing + arriving,
        )
        yield wrapped(next_place, words) == wrapped(oldest + stored + being_written, words)

        shown = self.part.o.valid
        fetched = shown + tail_stored + being_read
        yield ledger.inside == fetched + stored + being_written + ledger.waiting
        yield ~ledger.following | (ledger.ahead < ledger.inside)

        def holds(first, number, value):
            """If the followed bit is among `number` from the `first`, it is `value`."""
            is_there = ledger.following & (ledger.ahead >= first) & (ledger.ahead < first + number)
            return ~is_there | (value == ledger.bit)

        in_tail = wrapped(tail_reading + ledger.ahead - shown, tail_words)
        in_block = wrapped(oldest + ledger.ahead - fetched, words)
        yield holds(shown, tail_stored, tail_words.bit_select(in_tail, 1))
        yield holds(fetched, stored, words.bit_select(in_block, 1))
        yield holds(ledger.inside - 1, ledger.waiting, ledger.data)
        # A row that is still being filled is written again from these registers.
        for place, word in enumerate(newest):
            yield (
                holds(fetched, stored, word)
                | (in_block != writing * sharing + place)
                | (sharing == 1)
            )
