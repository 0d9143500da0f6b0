"""The cocotb tests. They run inside the simulator, in this order, on a core of `test_client`."""

import json
import os
from collections import Counter
from pathlib import Path

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiResp

from tests.rtl.axi.bench import FULL, OFFSETS, Bench
from tests.rtl.axi.video import FAULTS

VIDEO_PERIODS = [146, 974, 1618, 7310]  # picoseconds; aclk's is 1000


@cocotb.test
async def video_is_filtered_straight_out_of_reset(dut):
    bench = await Bench(dut, max(VIDEO_PERIODS)).start(1, at_power_up=True)
    bench.send(bench.good(), bench.good(), bench.good())
    assert await bench.check() == [0 if bench.core.previous else FULL, FULL, FULL]
    assert await bench.check_totals() == []


def faulty_frames(bench):
    """Each kind of fault, in the middle of a frame and at its corners."""
    line, rows = bench.format.columns, bench.format.height

    def frame(lengths, **marks):
        return bench.format.noise(bench.random, lengths, **marks)

    for row in 0, 1, rows - 1:
        for length, fault in (1, "short_line"), (line - 1, "short_line"), (line + 1, "long_line"):
            yield frame([length if n == row else line for n in range(rows)]), [fault]
    yield frame([line] * rows, ends=False), ["long_line"]
    yield frame([1], ends=False), ["early_start"]
    yield frame([line]), ["early_start"]
    yield frame([line] * (rows - 1) + [line - 1], ends=False), ["early_start"]
    yield frame([line + 2], ends=False), ["long_line", "early_start"]
    yield frame([line] * (rows + 2)), ["late_start"]
    yield frame([line] * rows + [1], ends=False), ["late_start"]


@cocotb.test
async def each_fault_is_repaired_and_reported_and_the_next_frame_is_exact(dut):
    bench, counted = await Bench(dut).start(), 0
    for beats, faults in faulty_frames(bench):
        await bench.write("status", 0x1F)
        bench.send(beats, bench.good(), *[bench.good()] * bench.core.previous)
        _, *after = await bench.check()
        assert after == [0] * bench.core.previous + [FULL]
        counted += len(faults)
        assert await bench.read("errors") == counted
        assert await bench.read("status") == sum(1 << FAULTS.index(f) for f in faults) | 0x10


@cocotb.test
async def video_joined_mid_frame_is_dropped_without_a_fault(dut):
    bench = await Bench(dut).start()
    bench.send(bench.good()[2:], bench.good(), bench.good())
    assert len(await bench.check()) == 2
    assert await bench.check_totals() == []


async def reset_at_random(bench, times):
    random = bench.random
    bench.stall(bench.source, 0.1)
    bench.stall(bench.sink, 0.4)
    for _ in range(times):
        await bench.adjust("strength", 77)
        bench.send(bench.format.damaged(random), bench.good(), bench.good(), bench.good())
        await ClockCycles(bench.dut.aclk, random.randrange(150))
        # Half come while an earlier one may still be crossing the clocks.
        earlier = random.choice([None, random.randrange(1, 50)])
        await bench.reset(random.choice([1, 1, 2, 40]), earlier=earlier)
        bench.send(bench.good()[random.choice([0, 3]) :], bench.good(), bench.good())
        assert (await bench.check())[-1] == FULL
        await bench.check_totals()


@cocotb.test
async def a_reset_of_any_length_at_any_moment_leaves_nothing_behind(dut):
    await reset_at_random(await Bench(dut).start(), 6)


@cocotb.test
@cocotb.parametrize(period=VIDEO_PERIODS)
async def any_video_clock_carries_frames_across_resets(dut, period):
    await reset_at_random(await Bench(dut, period).start(), int(os.environ["RESETS"]))


@cocotb.test
async def registers_describe_the_build(dut):
    bench = await Bench(dut).start()
    core, shape = bench.core, bench.format
    build = 1 | core.scale << 8 | shape.bits << 16 | shape.pixels << 20 | 1 << 24
    assert await bench.read("identity") == 0x464C4152
    assert await bench.read("build") == build | core.previous << 25
    assert await bench.read("size") == shape.width | shape.height << 16


@cocotb.test
async def registers_take_only_strobed_bytes_of_writable_bits_however_the_bus_stalls(dut):
    bench = await Bench(dut).start()
    master, random = bench.master, bench.random
    writable = {0x10: 0x01, 0x14: 0xFF, 0x15: 0xFF, 0x1C: 0x1F}  # the bits of each byte
    expected = bytearray((await bench.soon(master.read(0, 256))).data)
    assert expected[0x0C:] == bytes(9) + b"\x01" + bytes(234)
    for channel in bench.channels:
        bench.stall(channel, 0.4)

    # The master overlaps the words of a long access, and both directions run together.
    spans = [(0, 256), *((random.randrange(0x0E, 0x20), random.randint(1, 6)) for _ in range(25))]
    for address, length in [*spans, (0x50, 16), (0x90, 16)]:
        data = random.randbytes(length)
        meanwhile = cocotb.start_soon(master.read(0, 12))
        assert (await bench.soon(master.write(address, data))).resp == AxiResp.OKAY
        assert (await bench.soon(meanwhile)).data == expected[:12]
        for at, byte in enumerate(data, address):
            expected[at] = byte & writable[at] if at in writable else expected[at]
        start, end = (0, 256) if length == 256 else (0x10, 0x20)
        result = await bench.soon(master.read(start, end - start))
        assert (result.resp, result.data) == (AxiResp.OKAY, expected[start:end])


@cocotb.test
async def the_interrupt_follows_each_enabled_status_bit_until_a_one_clears_it(dut):
    bench = await Bench(dut).start()
    alone = {faults[0]: beats for beats, faults in faulty_frames(bench) if len(faults) == 1}
    bench.send(*alone.values(), bench.good())
    await bench.check()
    await bench.check_totals()

    async def irq_with(enabled):
        await bench.write("irq_enable", enabled)
        await RisingEdge(dut.aclk)
        return bool(dut.irq.value)

    await bench.write("status", 0)
    await bench.soon(bench.master.write(OFFSETS["status"] + 1, b"\xff"))
    for bit in 1, 2, 4, 8, 16:
        assert await bench.read("status") == 32 - bit
        assert not await irq_with(bit - 1)
        assert await irq_with(bit)
        await bench.write("status", bit)
        assert not await irq_with(bit)
    bench.send(bench.good())
    await bench.soon(RisingEdge(dut.irq))
    await bench.reset(1)
    await ClockCycles(dut.aclk, 2)
    assert not dut.irq.value


@cocotb.test
async def bypass_and_strength_written_mid_frame_wait_for_the_next_frame(dut):
    bench, before = await Bench(dut).start(), FULL
    bench.send(bench.good())
    await bench.check()
    for name, value, after in [
        ("control", 1, 0),
        ("strength", 100, 0),
        ("control", 0, 100),
        ("strength", 257, FULL),
        ("strength", 0, 0),
        ("strength", 0x8001, FULL),
        ("strength", 200, 200),
    ]:
        frame = bench.good()
        bench.send(frame[: bench.format.columns])
        await bench.soon(bench.source.wait())
        await ClockCycles(dut.aclk, 10)
        await bench.adjust(name, value)
        bench.send(frame[bench.format.columns :], bench.good())
        old, new = await bench.check()
        assert (old, new) == (before, after)
        before = after


@cocotb.test
async def random_faults_stalls_and_writes_never_hang_it_or_spoil_a_frame(dut):
    bench = await Bench(dut, 1618).start()
    random, frames = bench.random, int(os.environ["FRAMES"])
    bench.stall(bench.source, 0.2)
    bench.stall(bench.sink, 0.3)

    async def meddle():
        while bench.frames_out < frames:
            await ClockCycles(dut.aclk, random.randrange(1, 120))
            if random.random() < 0.3:
                await bench.adjust("control", int(random.random() < 0.25))
            else:
                await bench.adjust("strength", random.randrange(random.choice([256, 320, 65536])))

    pieces = []
    while sum(piece[0].user for piece in pieces) < frames - 1:
        pieces.append(bench.format.damaged(random) if random.random() < 0.4 else bench.good())
    bench.send(*pieces, bench.good())
    meddler = cocotb.start_soon(meddle())
    strengths = await bench.check()
    await meddler
    faults = Counter(await bench.check_totals())
    assert set(faults) == set(FAULTS)
    assert len(set(strengths)) > 3
    counts = {
        "frames": len(strengths),
        "faultless": sum(not frame.faults for frame in bench.format.repaired(bench.sent)),
        "unchanged": strengths.count(0),
        "writes": len(bench.settings) - 1,
    }
    Path("soak.json").write_text(json.dumps(counts | faults))
