"""The input's framing repair, behind a camera that loses what it cannot send at once."""

import pytest
from amaranth.sim import Simulator

from rtl.parts.beat import Beat
from rtl.video.framing import SHORT_FRAMES_BEFORE_SKIP, VideoIn
from tests.networks import TARGET
from weights.geometry import Size

SIZE, LINE, FRAME = Size(4, 16), 8, 8 * 17  # in cycles, with blanking
FRAMES = SHORT_FRAMES_BEFORE_SKIP + 5


@pytest.mark.parametrize("gives_up_the_frame", [False, True])
def test_a_camera_is_back_in_step_soon_after_a_short_frame(gives_up_the_frame):
    pixel = Beat(low=0, high=255, channels=1, lanes=1)
    video = VideoIn(pixel, SIZE, depth=4, channel_order="rgb", target=TARGET)
    received = []

    async def bench(ctx):
        await ctx.tick()
        has_overflowed = False
        for cycle in range(FRAMES * FRAME):
            frame, row, column = cycle // FRAME, *divmod(cycle % FRAME, LINE)
            has_overflowed &= bool(row or column)
            is_active = column < SIZE.width and row < (SIZE.height if frame else 1)
            ctx.set(video.i.valid, is_active and not (has_overflowed and gives_up_the_frame))
            marks = {"user": row == column == 0, "last": column == SIZE.width - 1}
            ctx.set(video.i.payload, {"data": frame + 1} | marks)
            ctx.set(video.o.ready, cycle % 2)  # just the camera's rate
            has_overflowed |= is_active and not ctx.get(video.i.ready)
            if ctx.get(video.o.valid & video.o.ready):
                received.append(ctx.get(video.o.payload[0][0]))
            await ctx.tick()

    simulator = Simulator(video)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()

    frames = [set(received[n : n + SIZE.pixels]) for n in range(0, len(received), SIZE.pixels)]
    assert frames[1] == {0, 2}  # the frame after the short one is spoilt too
    assert frames[-4:] == [{frame + 1} for frame in range(FRAMES - 4, FRAMES)]
