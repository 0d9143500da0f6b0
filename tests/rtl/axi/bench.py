"""cocotbext-axi's models on a core's ports, and a check of all that comes out."""

import logging
import os
import pickle
from dataclasses import dataclass
from math import inf
from pathlib import Path
from random import Random

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, RisingEdge, with_timeout
from cocotbext import axi

from rtl.control.register_map import REGISTERS
from tests.rtl.axi.video import FAULTS, lines_of
from weights import model

OFFSETS = {register.name: register.offset for register in REGISTERS}
PERIOD = 1000  # of aclk, in picoseconds
PATIENCE = 2000  # cycles of the slower clock
FULL = 256


@dataclass
class Setting:
    """A strength, and the times between which it may have been in force."""

    strength: int
    since: float
    until: float = inf


class Bench:
    def __init__(self, dut, video_period=754):
        self.core = pickle.loads(Path(os.environ["CORE"]).read_bytes())
        self.dut, self.format, self.random = dut, self.core.format, Random(video_period)
        self.has_video_clock = hasattr(dut, "video_aclk")
        self._clock = dut.video_aclk if self.has_video_clock else dut.aclk
        self._video_period = video_period if self.has_video_clock else PERIOD
        self._slower = max(PERIOD, self._video_period)
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)

    async def start(self, reset_cycles=16, *, at_power_up=False):
        dut = self.dut
        dut.aresetn.value = 0
        Clock(dut.aclk, PERIOD).start(start_high=False)
        if self.has_video_clock:
            Clock(dut.video_aclk, self._video_period).start(start_high=False)
        await RisingEdge(dut.aclk)
        self.source, self.sink = (
            kind(axi.AxiStreamBus.from_prefix(dut, prefix), self._clock, byte_lanes=1)
            for kind, prefix in (
                (axi.AxiStreamSource, "s_axis_video"),
                (axi.AxiStreamSink, "m_axis_video"),
            )
        )
        self.master = axi.AxiLiteMaster(axi.AxiLiteBus.from_prefix(dut, "s_axi"), dut.aclk)
        write, read = self.master.write_if, self.master.read_if
        self.channels = [write.aw_channel, write.w_channel, write.b_channel]
        self.channels += [read.ar_channel, read.r_channel]
        self._watcher = None
        await self.reset(reset_cycles, settle=not at_power_up)
        return self

    async def reset(self, cycles, *, settle=True, earlier=None):
        """Reset the core and its neighbours, and forget what was on its way.

        With `earlier`, a reset of one cycle comes that many cycles before.
        """
        write, read = self.master.write_if, self.master.read_if
        models = [self.source, self.sink, write, read, *self.channels]
        await RisingEdge(self.dut.aclk)
        if self._watcher:
            self._watcher.cancel()
        for neighbour in models:
            neighbour.assert_reset(True)
        self.source.clear()
        self.sink.clear()
        for level, length in [(0, 1), (1, earlier)] if earlier else []:
            self.dut.aresetn.value = level
            await ClockCycles(self.dut.aclk, length)
        began, self.dut.aresetn.value = get_sim_time(), 0
        await ClockCycles(self.dut.aclk, cycles)
        self.dut.aresetn.value = 1
        # This is the documented time for a reset to reach the video ports.
        while settle and self.has_video_clock and get_sim_time() < began + 16 * self._slower:
            await RisingEdge(self.dut.aclk)
        for neighbour in models:
            neighbour.assert_reset(False)
        self.sent, self.taken_at, self.frames_out = [], [], 0
        self.settings, self._controls = [Setting(FULL, 0)], {"control": 0, "strength": FULL}
        self._watcher = cocotb.start_soon(self._watch())

    async def _watch(self):
        """Note when each beat is taken, and hold the output to the stream rules."""
        dut, edge, waiting = self.dut, RisingEdge(self._clock), None
        fields = dut.m_axis_video_tdata, dut.m_axis_video_tuser, dut.m_axis_video_tlast
        while True:
            await edge
            if dut.s_axis_video_tvalid.value and dut.s_axis_video_tready.value:
                self.taken_at.append(get_sim_time())
            offer = [field.value for field in fields] if dut.m_axis_video_tvalid.value else None
            assert waiting is None or waiting == offer, "an offer was withdrawn or changed"
            waiting = None if dut.m_axis_video_tready.value else offer

    def stall(self, port, share):
        """Mostly in single cycles, but also for long enough to fill or empty every queue."""
        random = Random(self.random.random())

        def pauses():
            while True:
                yield from [random.random() < share] * random.choice([1] * 30 + [40])

        port.set_pause_generator(pauses())

    async def soon(self, awaitable):
        return await with_timeout(awaitable, PATIENCE * self._slower)

    async def read(self, name):
        return await self.soon(self.master.read_dword(OFFSETS[name]))

    async def write(self, name, value):
        await self.soon(self.master.write_dword(OFFSETS[name], value))

    async def adjust(self, name, value):
        """Write `control` or `strength`, and note what frames may then take."""
        self._controls[name] = value
        strength = 0 if self._controls["control"] else min(self._controls["strength"], FULL)
        self.settings.append(Setting(strength, get_sim_time()))
        await self.write(name, value)
        self.settings[-2].until = get_sim_time()

    def send(self, *pieces):
        beats = [beat for piece in pieces for beat in piece]
        self.sent += beats
        for line in lines_of(beats):
            assert line[-1].last, "the source ends every packet with tlast"
            data, users = [beat.data for beat in line], [int(beat.user) for beat in line]
            self.source.send_nowait(axi.AxiStreamFrame(data, tuser=users))

    def good(self):
        return self.format.noise(self.random)

    async def receive(self):
        """A frame's words and the time of its first. Its marks must be in their places."""
        lines = [await self.soon(self.sink.recv(compact=False)) for _ in range(self.format.height)]
        assert [len(line) for line in lines] == [self.format.columns] * self.format.height
        first, *others = (user for line in lines for user in line.tuser)
        assert (first, sum(others)) == (1, 0)
        return [word for line in lines for word in line.tdata], lines[0].sim_time_start

    async def check(self):
        """Every frame sent comes out repaired and filtered. Returns the strengths that they had."""
        frames, strengths = list(self.format.repaired(self.sent)), []
        for n, frame in list(enumerate(frames))[self.frames_out :]:
            words, left_at = await self.receive()
            if self.core.previous and (n == 0 or frames[n - 1].faults):
                allowed = {0}
            else:
                allowed = self._strengths_in_force(frame.start, left_at)
            video = [self.format.frame(f.words) for f in frames[max(n - 1, 0) : n + 1]]
            matches = [s for s in sorted(allowed) if words == self._filtered(video, s)]
            assert matches, f"frame {n} {frame.faults} is wrong at each strength of {allowed}"
            strengths.append(matches[0])
            self.frames_out += 1
        return strengths

    def _strengths_in_force(self, start, left_at):
        """A beat has left the input's queues by the time that they have taken their fill more."""
        pushed_out = self.taken_at[start + self.core.queued :][:1]
        earliest, latest = self.taken_at[start], min([left_at, *pushed_out])
        return {s.strength for s in self.settings if s.since <= latest and s.until >= earliest}

    def _filtered(self, video, strength):
        if not strength:
            return self.format.words(video[-1])
        video = video if self.core.previous else video[-1:]
        *_, result = model.run(self.core.network, video, [strength] * len(video))
        return self.format.words(result)

    async def check_totals(self):
        """Nothing more comes out, and the registers tell of just the frames and faults sent."""
        await ClockCycles(self.dut.aclk, 40)
        assert self.sink.empty()
        assert self.sink.idle()
        faults = [fault for frame in self.format.repaired(self.sent) for fault in frame.faults]
        flags = [*(fault in faults for fault in FAULTS), self.frames_out > 0]
        assert await self.read("frames") == self.frames_out
        assert await self.read("errors") == len(faults)
        assert await self.read("status") == sum(flag << n for n, flag in enumerate(flags))
        return faults
