"""The host command, through a pseudo-terminal, against the demo in Amaranth's simulator."""

import os
import select
import threading
from collections import deque
from contextlib import contextmanager

import numpy as np
import pytest
from amaranth.sim import Simulator

from rtl.demo import host
from rtl.demo.__main__ import main
from rtl.demo.top import Demo
from rtl.mode import plan_core
from rtl.top import FlareNet
from tests.builds import SIZE, tiny_mode, tiny_network
from tests.networks import ZCU, random_frames
from weights import model
from weights.errors import UserError
from weights.geometry import Size
from weights.images import read_image, resize, write_image

DIVISOR, TIMEOUT_CYCLES = 4, 300
NETWORK = tiny_network()
(PICTURE,) = random_frames(NETWORK, SIZE, 1)


def filtered(frame):
    return next(model.run(NETWORK, [frame]))


@pytest.fixture
def terminal():
    """The board's end as a descriptor, and the host's as a name."""
    board, port = os.openpty()
    yield board, os.ttyname(port)
    os.close(board)
    os.close(port)


@pytest.fixture
def photo(tmp_path):
    write_image(tmp_path / "photo.png", PICTURE)
    return tmp_path / "photo.png"


class Cable:
    """Joins the demo's pins to a terminal. `to_board` and `to_host` spoil bytes by their index."""

    def __init__(self, demo, descriptor, to_board=None, to_host=None):
        self.demo, self.descriptor = demo, descriptor
        self.faults = {"in": to_board or {}, "out": to_host or {}}
        self.counts = {"in": 0, "out": 0}
        self.idle, self.stop = 0, threading.Event()

    def carry(self, way, byte):
        fault = self.faults[way].get(self.counts[way], lambda byte: [byte])
        self.counts[way] += 1
        return fault(byte)

    async def drive(self, ctx):
        waiting = deque()
        await ctx.tick().repeat(40)
        while not self.stop.is_set():
            # Simulated time stands still while the host may be thinking, and once it has run out.
            is_over = self.idle > TIMEOUT_CYCLES + 100
            patience = 0.05 if is_over else 0.2 if self.idle == 100 else 0
            if not waiting and select.select([self.descriptor], [], [], patience)[0]:
                waiting += self.carry("in", os.read(self.descriptor, 1)[0])
            elif waiting:
                byte, self.idle = waiting.popleft(), 0
                for bit in [0, *(byte >> n & 1 for n in range(8)), 1]:
                    ctx.set(self.demo.rx, bit)
                    await ctx.tick().repeat(DIVISOR)
            elif not is_over:
                await ctx.tick().repeat(20)
                self.idle += 20

    async def listen(self, ctx):
        while True:
            await ctx.negedge(self.demo.tx)
            await ctx.tick().repeat(DIVISOR // 2)
            byte = 0
            for n in range(8):
                await ctx.tick().repeat(DIVISOR)
                byte |= ctx.get(self.demo.tx) << n
            await ctx.tick().repeat(DIVISOR)
            os.write(self.descriptor, bytes(self.carry("out", byte)))
            self.idle = 0


@contextmanager
def running(target, stop):
    thread = threading.Thread(target=target)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def simulated_board(descriptor, **faults):
    core = FlareNet(plan_core(NETWORK, ZCU, tiny_mode()))
    demo = Demo(core, SIZE, 1e6, baud=10**6 // DIVISOR, timeout_s=TIMEOUT_CYCLES / 1e6)
    cable, simulator = Cable(demo, descriptor, **faults), Simulator(demo)
    simulator.add_clock(1e-6)
    simulator.add_testbench(cable.drive)
    simulator.add_testbench(cable.listen, background=True)
    return running(simulator.run, cable.stop)


def flip(byte):
    return [byte ^ 0x10]


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as raised:
        main([str(argument) for argument in arguments])
    assert raised.value.code == 2
    (message,) = capsys.readouterr().err.splitlines()
    return message


def test_the_command_stretches_a_photograph_and_saves_the_models_result(terminal, tmp_path, capsys):
    (large,) = random_frames(NETWORK, Size(9, 7), 1)
    write_image(photo := tmp_path / "photo.png", large)
    with simulated_board(terminal[0]):
        main([str(photo), "--port", terminal[1], "--out", str(tmp_path / "result.png")])
    assert np.array_equal(read_image(tmp_path / "result.png"), filtered(resize(large, SIZE)))
    assert "4x3; both checksums match" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"to_board": {5: flip}}, "checksum of the rows to the board"),
        ({"to_board": {5: lambda byte: []}}, "sent nothing for 1 s"),
        ({"to_host": {5: flip}}, "unexpected byte"),
    ],
    ids=["corrupted pixel", "lost byte", "corrupted tag"],
)
def test_a_broken_transfer_is_started_again(faults, cause, terminal):
    warnings, rows = [], []
    with simulated_board(terminal[0], **faults):
        result = host.filter_picture(
            PICTURE, terminal[1], warn=warnings.append, progress=lambda *step: rows.append(step)
        )
    assert np.array_equal(result, filtered(PICTURE))
    assert cause in warnings[0]
    assert rows[-4:] == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_a_corrupted_result_is_never_saved(terminal, photo, capsys):
    last_pixel = 5 + SIZE.height * (2 + 3 * SIZE.width) - 1
    out = photo.with_name("result.png")
    with simulated_board(terminal[0], to_host={last_pixel: flip}):
        message = refusal(capsys, photo, "--port", terminal[1], "--out", out, "--attempts", 1)
    assert "checksum of the rows from the board" in message
    assert not out.exists()


def test_a_silent_board_gets_one_message(terminal, photo, capsys):
    out = photo.with_name("result.png")
    message = refusal(capsys, photo, "--port", terminal[1], "--out", out, "--attempts", 2)
    assert "sent nothing for 1 s (attempt 2 of 2); check that the demo is loaded" in message
    assert os.read(terminal[0], 100) == b"SS"
    assert not out.exists()


def test_a_port_that_chatters_is_given_up(terminal, monkeypatch):
    monkeypatch.setattr(host, "_LONGEST_DRAIN", 0.2)
    stop = threading.Event()

    def chatter():
        while not stop.wait(0.02):
            os.write(terminal[0], b"login: ")

    with running(chatter, stop), pytest.raises(UserError, match="never falls silent"):
        host.filter_picture(PICTURE, terminal[1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (["--out", "link.png"], "would overwrite the input"),
        (["--out", "result.gif"], "such as result.png"),
        (["--port", "absent"], "cannot use the port absent"),
        (["--port", "photo.png"], "cannot use the port photo.png"),
        (["--timeout", "nan"], "--timeout from 1 s"),
        (["--attempts", "0"], "--attempts 1 or more"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_sent(
    mistake, message, terminal, photo, capsys, monkeypatch
):
    monkeypatch.chdir(photo.parent)
    photo.with_name("link.png").symlink_to(photo)
    assert message in refusal(capsys, photo, "--port", terminal[1], "--out", "r.png", *mistake)
    assert not select.select([terminal[0]], [], [], 0)[0]
    assert np.array_equal(read_image(photo), PICTURE)
