# amaranth: UnusedElaboratable=no
import struct
import zlib
from collections import deque

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from boards.catalogue import find_board
from rtl.demo.building import build_demo
from rtl.demo.top import Demo
from weights.errors import UserError

WIDTH, HEIGHT = SIZE = (3, 6)
DIVISOR = 8
TIMEOUT_CYCLES = 300
VIDEO = stream.Signature(data.StructLayout({"data": 24, "user": 1, "last": 1}))


class BurstyCore(wiring.Component):
    """Takes `held` pixels before it answers, and no input while it answers.

    It multiplies green by blue, and adds the flags to red so that the host can see them.
    """

    i: In(VIDEO)
    o: Out(VIDEO)

    def __init__(self, held):
        self.held = held
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.fifo = fifo = SyncFIFOBuffered(width=24, depth=self.held)
        pixel, flags = self.i.payload.data, self.i.payload
        green, blue, red = pixel[:8], pixel[8:16], pixel[16:]
        draining = Signal()
        m.d.comb += [
            fifo.w_data[:8].eq(green * blue),
            fifo.w_data[8:16].eq(blue),
            fifo.w_data[16:].eq(red + flags.user + 2 * flags.last),
            fifo.w_en.eq(self.i.valid & ~draining),
            self.i.ready.eq(fifo.w_rdy & ~draining),
            self.o.payload.data.eq(fifo.r_data),
            self.o.valid.eq(fifo.r_rdy & draining),
            fifo.r_en.eq(self.o.ready & draining),
        ]
        with m.If(~fifo.w_rdy):
            m.d.sync += draining.eq(1)
        with m.Elif(fifo.level == 0):
            m.d.sync += draining.eq(0)
        return m


def filtered(frame):
    result = frame.copy()
    result[..., 1] *= frame[..., 2]
    result[0, 0, 0:1] += 1
    result[:, -1, 0] += 2
    return result


def random_frame(seed):
    return np.random.default_rng(seed).integers(0, 256, (HEIGHT, WIDTH, 3), dtype=np.uint8)


class Host:
    """The other end of the wire, written from the protocol in docs/boards.md."""

    def __init__(self, demo, bit_cycles):
        self.demo, self.bit_cycles = demo, bit_cycles
        self.to_send, self.received = deque(), deque()

    async def transmit(self, ctx):
        while True:
            await ctx.tick()
            while self.to_send:
                byte = self.to_send.popleft()
                for bit in [0, *(byte >> n & 1 for n in range(8)), 1]:
                    ctx.set(self.demo.rx, bit)
                    await ctx.delay(self.bit_cycles * 1e-6)

    async def receive(self, ctx):
        while True:
            await ctx.negedge(self.demo.tx)
            await ctx.delay(self.bit_cycles / 2 * 1e-6)
            bits = []
            for _ in range(9):
                await ctx.delay(self.bit_cycles * 1e-6)
                bits.append(ctx.get(self.demo.tx))
            assert bits.pop() == 1
            self.received.append(sum(bit << n for n, bit in enumerate(bits)))

    async def read(self, ctx, count):
        quiet, seen = 0, 0
        while len(self.received) < count:
            await ctx.tick().repeat(DIVISOR)
            quiet += DIVISOR
            if self.to_send or len(self.received) != seen:
                quiet, seen = 0, len(self.received)
            if quiet > 2 * TIMEOUT_CYCLES:
                raise TimeoutError
        return bytes(self.received.popleft() for _ in range(count))

    async def exchange(self, ctx, frame, damage=lambda rows: rows):
        """The frame that comes back, and whether each direction's checksum is right."""
        await ctx.tick().repeat(40)
        rows, result = deque(damage([row.tobytes() for row in frame])), b""
        self.to_send += b"S"
        assert await self.read(ctx, 5) == struct.pack("<cHH", b"H", WIDTH, HEIGHT)
        while (tag := await self.read(ctx, 1)) != b"E":
            if tag == b"R":
                self.to_send += rows.popleft()
            else:
                assert tag == b"D"
                result += await self.read(ctx, 3 * WIDTH)
        there, back = struct.unpack("<II", await self.read(ctx, 8))
        checks = (there == zlib.crc32(frame.tobytes()), back == zlib.crc32(result))
        return np.frombuffer(result, np.uint8).reshape(frame.shape), checks

    async def expect_good_exchange(self, ctx, seed):
        result, checks = await self.exchange(ctx, random_frame(seed))
        np.testing.assert_array_equal(result, filtered(random_frame(seed)))
        assert checks == (True, True)


def simulate(scenario, *, held=2 * WIDTH, bit_cycles=DIVISOR):
    demo = Demo(BurstyCore(held), SIZE, 1e6, baud=10**6 // DIVISOR, timeout_s=TIMEOUT_CYCLES / 1e6)
    host = Host(demo, bit_cycles)

    async def testbench(ctx):
        await scenario(ctx, host)

    sim = Simulator(demo)
    sim.add_clock(1e-6)
    sim.add_testbench(host.transmit, background=True)
    sim.add_testbench(host.receive, background=True)
    sim.add_testbench(testbench)
    sim.run()


@pytest.mark.parametrize("held", [2, WIDTH * HEIGHT // 2, WIDTH * HEIGHT])
def test_frames_come_back_filtered_however_long_the_core_holds_them(held):
    async def scenario(ctx, host):
        await host.expect_good_exchange(ctx, seed=1)
        await host.expect_good_exchange(ctx, seed=2)

    simulate(scenario, held=held)


@pytest.mark.parametrize("error", [-0.02, 0.02])
def test_the_hosts_baud_rate_may_be_two_percent_out(error):
    simulate(lambda ctx, host: host.expect_good_exchange(ctx, 3), bit_cycles=DIVISOR * (1 + error))


def test_a_lost_byte_times_out_and_the_next_frame_is_whole():
    async def scenario(ctx, host):
        with pytest.raises(TimeoutError):
            await host.exchange(ctx, random_frame(4), lambda rows: [rows[0][1:], *rows[1:]])
        await host.expect_good_exchange(ctx, seed=5)

    simulate(scenario)


def test_an_extra_byte_fails_the_checksum_and_the_next_frame_is_whole():
    async def scenario(ctx, host):
        _, checks = await host.exchange(
            ctx, random_frame(6), lambda rows: [rows[0] + b"\0", *rows[1:]]
        )
        assert checks == (False, True)
        await host.expect_good_exchange(ctx, seed=7)

    simulate(scenario)


def test_noise_before_the_start_byte_is_ignored():
    async def scenario(ctx, host):
        host.to_send += b"\x00\xffAT\r\n"
        await host.expect_good_exchange(ctx, seed=8)

    simulate(scenario)


def test_a_clock_too_slow_for_the_baud_rate_is_refused():
    with pytest.raises(UserError, match="cannot make 1000000 baud"):
        Demo(BurstyCore(2), SIZE, 2e6)


@pytest.mark.parametrize(
    ("board", "clock_mhz"),
    [
        ("ecpix5", 110),
        pytest.param("ecpix5", 100, marks=pytest.mark.slow),
        pytest.param("ulx3s", 100, marks=pytest.mark.slow),
    ],
)
def test_the_bitstream_keeps_the_core_and_meets_timing(board, clock_mhz, tmp_path):
    routed = build_demo(
        BurstyCore(256), (256, 256), board=find_board(board), clock_mhz=clock_mhz, folder=tmp_path
    )
    assert routed.fmax_mhz >= clock_mhz
    assert (routed.resources.dsp, routed.resources.bram18) == (1, 3)
    assert b"\xff\xff\xbd\xb3" in routed.bitstream.read_bytes()  # the ECP5's preamble
    assert f"(PASS at {clock_mhz}.0" in (tmp_path / "flarenet_demo.nextpnr.log").read_text()


@pytest.mark.slow
def test_a_design_that_misses_timing_gives_its_fmax_and_no_bitstream(tmp_path):
    with pytest.raises(UserError, match=r"reaches \d+\.\d MHz, not 400.*demo\.nextpnr\.log"):
        build_demo(BurstyCore(2), SIZE, board=find_board("ulx3s"), clock_mhz=400, folder=tmp_path)
    assert not list(tmp_path.glob("*.bit"))
