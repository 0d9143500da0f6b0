"""Stops a reloadable core between two frames, feeds its stores, and starts it again."""

from amaranth.hdl import Module, ResetInserter, Signal
from amaranth.lib import data, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from rtl.control.register_map import LOAD_FLAGS
from rtl.parts.logic import Counter, count, delay_valid, register
from rtl.parts.store import LOAD, PIECE_BITS

LOAD_STATE = data.StructLayout({flag.name: 1 for flag in LOAD_FLAGS})
# As the host drives it. `begin` and `write` are strobes for `word`.
LOADING = wiring.Signature(
    {"word": Out(PIECE_BITS), "begin": Out(1), "write": Out(1), "state": In(LOAD_STATE)}
)
LOADER_LUTS = 500
FRAME_COUNT_BITS = 16
QUIET_CYCLES = 8  # more than it takes `may_start` to act and a frame to be counted


class Loader(wiring.Component):
    """No frame is ever inside the layers while their weights change::

        running ──key──▶ draining ──empty──▶ flushing ──▶ loading ──last word──▶ checking
           ▲                                                                        │
           └────────────────────────────────────────────────────────────────────────┘

    The right key starts again from any state. `flush` must reset the layers, which rewinds their
    stores and forgets the frame before. From then until an image has arrived whole and intact, no
    frame may start, not even after a reset.
    """

    host: In(LOADING)
    started: In(1)  # a pulse as a frame starts,
    beat: In(1)  # as a beat enters the layers,
    left: In(1)  # and as a frame has left the core
    may_start: Out(1)
    flush: Out(1)
    o: Out(LOAD)

    def __init__(self, *, key: int, pieces: int, layers: int, beats: int):
        self._key, self._pieces, self._layers, self._beats = key, pieces, layers, beats
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        host, state = self.host, self.host.state
        word = register(m, host.word, "word")
        begins = delay_valid(m, host.begin & (host.word == self._key), 1)
        written = delay_valid(m, host.write, 1) & state.ready
        with m.If(host.begin):
            m.d.sync += state.refused.eq(host.word != self._key)

        # The checksum follows the pieces down the chain, where every store is already full.
        m.d.sync += [self.o.valid.eq(written), self.o.payload.eq(word)]
        m.submodules.crc = crc = CRC32_ISO_HDLC(PIECE_BITS).create()
        m.d.comb += [crc.start.eq(self.flush), crc.valid.eq(written), crc.data.eq(word)]
        m.submodules.words = words = _Timer(self._pieces + 1)
        m.submodules.quiet = quiet = _Timer(QUIET_CYCLES)
        m.submodules.settled = settled = _Timer(self._layers + QUIET_CYCLES)

        intact = Signal(init=1, reset_less=True)  # the stores outlast a reset, so this must too
        is_empty = self._is_empty(m)
        with m.FSM() as fsm:
            for name, done, following in (
                ("running", 0, "running"),
                ("draining", quiet.done, "flushing"),
                ("flushing", 1, "loading"),
                ("loading", words.done, "checking"),
                ("checking", settled.done, "running"),
            ):
                with m.State(name):
                    with m.If(begins):
                        m.next = "draining"
                    with m.Elif(done):
                        m.next = following

        running, draining, checking = map(fsm.ongoing, ("running", "draining", "checking"))
        with m.If(self.flush):
            m.d.sync += intact.eq(0)
        with m.Elif(settled.done):
            m.d.sync += intact.eq(crc.match_detected)
        m.d.sync += self.may_start.eq(running & intact)
        m.d.comb += [
            self.flush.eq(fsm.ongoing("flushing")),
            state.busy.eq(~running | begins),
            state.ready.eq(fsm.ongoing("loading") & ~begins),
            state.broken.eq(running & ~intact),
            words.active.eq(fsm.ongoing("loading")),
            words.step.eq(written),
            quiet.active.eq(draining & is_empty),
            settled.active.eq(checking),
        ]
        return m

    def _is_empty(self, m: Module) -> Signal:
        """A network that crops can finish a frame before all of it has entered."""
        counts = []
        entered = count(m, delay_valid(m, self.beat, 1), Counter("beats", self._beats))
        for name, pulse in ("started", self.started), ("entered", entered), ("left", self.left):
            counts.append(frames := Signal(FRAME_COUNT_BITS, name=f"frames_{name}"))
            m.d.sync += frames.eq(frames + delay_valid(m, pulse, 1))
        return register(m, (counts[0] == counts[1]) & (counts[0] == counts[2]), "is_empty")


class _Timer(wiring.Component):
    """`done` on the last of `steps`, if it has been `active` for all of them."""

    active: In(1)
    step: In(1, init=1)
    done: Out(1)

    def __init__(self, steps: int):
        self._steps = steps
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.done.eq(count(m, self.active & self.step, Counter("steps", self._steps)))
        return ResetInserter(~self.active)(m)
