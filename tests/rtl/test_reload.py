"""One core, and several sets of weights."""

import json
import zlib
from dataclasses import replace

import keras
import numpy as np
import pytest
from amaranth.hdl import ResetInserter, Signal
from amaranth.sim import Simulator
from keras import layers

from rtl import reload
from rtl.build import main as build
from rtl.control.image import image_of
from rtl.control.loader import Loader
from rtl.mode import Mode, plan_core
from sim.__main__ import main as simulate
from sim.beats import pack_video
from sim.check import run_checked
from sim.core import Core
from sim.loading import FLAG, OFFSET, Reload, load_steps
from sim.recording import BusStep, Host, Job, Traffic
from sim.verilator import VerilatorEngine
from tests.networks import ZCU, Builder, in_verilator, random_frames, small_unet
from weights import calibration, model, netfile
from weights.errors import UserError
from weights.geometry import Size
from weights.images import read_image, write_image
from weights.importers import import_model
from weights.network import Conv
from weights.quantiser import quantise
from weights.reloadable import fitted, reloadable
from weights.training.layers import ColumnRecurrence, Dpcm
from weights.wrapping import Wrapping

SIZE = Size(16, 12)


def every_kind_of_layer(seed, width=4):
    keras.utils.set_random_seed(seed)
    picture = keras.Input((None, None, 3))
    skip = layers.Conv2D(width, 3, padding="same", activation="relu")(picture)
    x = layers.LeakyReLU(0.1 * seed)(ColumnRecurrence()(layers.AveragePooling2D(2)(skip)))
    gate = layers.Conv2D(1, 1, activation="sigmoid")(x)
    x = layers.Conv2DTranspose(width, 2, 2)(layers.Multiply()([x, gate]))
    x = layers.Rescaling(seed**3 + 1)(x)  # the skip needs a shift for some seeds only
    x = Dpcm(5)(layers.ReLU()(layers.Add()([x, skip])))
    return keras.Model(picture, layers.Add()([layers.Conv2D(3, 1)(x), picture]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three trainings of one architecture, one of another, and a core built for the first."""
    folder = tmp_path_factory.mktemp("reload")
    for name, arguments in {"1": (1,), "2": (2,), "3": (3,), "wider": (1, 6)}.items():
        every_kind_of_layer(*arguments).save(folder / f"{name}.keras")
        graph = import_model(folder / f"{name}.keras")
        frames = [frame[:16, :16] for frame in calibration.pictures(graph)[:8]]
        netfile.save(quantise(graph, "w8a8", frames), folder / f"{name}.flarenet")
    options = f"--size {SIZE} --fps 150000 --reloadable --out {folder / 'core'}"
    build(["--model", str(folder / "1.flarenet"), *options.split()])
    return folder


@pytest.fixture(scope="module")
def hardware(folder):
    core = Core.from_build(folder / "core")
    return core, VerilatorEngine(core, (folder / "core" / "flarenet.v").read_text())


def network(folder, name):
    return netfile.load(folder / f"{name}.flarenet")


def test_making_room_changes_no_result(folder):
    networks = [network(folder, name) for name in "123"]
    assert len({len(each.nodes) for each in networks}) > 1
    frames = random_frames(networks[0], SIZE, 2)
    for built in networks:
        for other in networks:
            roomy = fitted(other, reloadable(built))
            np.testing.assert_array_equal(*(list(model.run(n, frames)) for n in (roomy, other)))


def test_it_filters_out_of_reset_at_the_planned_rate(hardware):
    result = run_checked(*hardware, random_frames(hardware[0].network, SIZE, 4))
    assert result.cycles_per_frame == hardware[0].report["cycles_per_frame"]


@pytest.mark.parametrize(("name", "after", "stall"), [("2", 2, 0), ("3", 1, 0.6), ("3", 0, 0.3)])
def test_a_load_that_begins_mid_frame_acts_between_frames(folder, hardware, name, after, stall):
    other, frames = network(folder, name), random_frames(hardware[0].network, SIZE, after + 2)
    traffic = Traffic(input_stall=stall, output_stall=stall)
    result = run_checked(*hardware, frames, reload=Reload(other, after), traffic=traffic)
    before, later = (list(model.run(n, frames)) for n in (hardware[0].network, other))
    np.testing.assert_array_equal(result.frames, before[:after] + later[after:])
    assert (before[-1] != later[-1]).mean() > 0.3


@pytest.mark.parametrize("signs", [(1, 1), (-1, -1), (1, -1)])
def test_the_most_extreme_weights_do_not_overflow(folder, hardware, signs):
    core, roomy = hardware[0], reloadable(hardware[0].network)

    def extreme(node):
        room = isinstance(node, Conv) and roomy.by_name[node.name].room
        if not room:
            return node
        sign = np.resize(signs, node.tensor.channels)
        weights = np.broadcast_to(sign * room.weight, node.weights.shape)
        # The first layer is fed the brightest pixels, and its shift keeps its sums in view.
        shift = np.full_like(node.shift, (weights[..., 0].size * room.weight).bit_length() + 1)
        return replace(node, weights=weights, bias=(sign < 0) * 255 << shift, shift=shift)

    other = replace(core.network, nodes=tuple(map(extreme, core.network.nodes)))
    frames = [np.full((SIZE.height, SIZE.width, 3), 255, np.uint8), *random_frames(other, SIZE, 1)]
    result = run_checked(*hardware, frames, reload=Reload(other), capture=True)
    first = core.framed.nodes[1].name
    assert 100 < result.recording.captured[first].beats.max() < 255


def played(hardware, steps):
    """The beats that leave, when a frame follows these steps."""
    core, engine = hardware
    (frame,) = random_frames(core.network, SIZE, 1)
    beats = pack_video([frame], core.ports[0])
    job = Job(inputs=[beats], expected_beats=len(beats), host=Host(steps))
    return frame, engine(job).output.beats


def awaited(flag):
    return BusStep(OFFSET["load_state"], FLAG[flag], mask=FLAG[flag])


def test_the_hardware_refuses_another_cores_image_and_keeps_its_weights(folder, hardware):
    core = hardware[0]
    begin, _, *words = load_steps(reload.image_for(network(folder, "2"), core.network, core.report))
    frame, beats = played(hardware, [begin._replace(value=begin.value ^ 4), *words[:20]])
    expected = pack_video(list(model.run(core.network, [frame])), core.ports[1])
    np.testing.assert_array_equal(beats, expected)


@pytest.mark.parametrize("fault", ["corrupt", "cut off"])
def test_a_bad_load_stops_the_core_until_a_good_one(folder, hardware, fault):
    core, other = hardware[0], network(folder, "2")
    good = load_steps(reload.image_for(other, core.network, core.report))
    bad = good[:-9]
    if fault == "corrupt":
        bad = [*good[:9], good[9]._replace(value=good[9].value ^ 1), *good[10:], awaited("broken")]
    assert not len(played(hardware, bad)[1])

    frame, beats = played(hardware, bad + good)
    np.testing.assert_array_equal(beats, pack_video(list(model.run(other, [frame])), core.ports[1]))


def test_a_reset_keeps_loaded_weights_but_not_half_of_them():
    loader = Loader(key=7, pieces=2, layers=1, beats=1)
    host, reset = loader.host, Signal()
    image = np.array([11, 12, zlib.crc32(np.array([11, 12], "<u4").tobytes())]).tolist()

    async def pulse(ctx, strobe, word=0, wait=20):
        ctx.set(host.word, word)
        ctx.set(strobe, 1)
        await ctx.tick()
        ctx.set(strobe, 0)
        await ctx.tick().repeat(wait)

    async def bench(ctx):
        await pulse(ctx, host.begin, 6)
        assert (ctx.get(host.state.refused), ctx.get(loader.may_start)) == (1, 1)
        for words, runs in (image[:1], 0), (image, 1):
            await pulse(ctx, host.begin, 7)
            assert ctx.get(host.state.ready)
            for word in words:
                await pulse(ctx, host.write, word)
            await pulse(ctx, reset)
            assert (ctx.get(host.state.broken), ctx.get(loader.may_start)) == (1 - runs, runs)

    simulator = Simulator(ResetInserter(reset)(loader))
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.slow
def test_the_previous_frames_estimate_is_forgotten():
    built, other, wrapping = small_unet(0), small_unet(1), Wrapping(scale=2, previous=True)
    plan = plan_core(built, ZCU, Mode(size=SIZE, fps=50000, wrapping=wrapping, reloadable=True))
    frames = random_frames(built, SIZE, 4)
    result = run_checked(*in_verilator(built, plan), frames, reload=Reload(other, after=2))
    unchanged = [np.array_equal(*pair) for pair in zip(frames, result.frames, strict=True)]
    assert unchanged == [True, False, True, False]


def test_the_commands_load_a_float_model(folder, tmp_path):
    core, picture = str(folder / "core"), tmp_path / "in" / "picture.png"
    reload.main([str(folder / "1.flarenet"), "--build", core, "--out", str(tmp_path / "1.bin")])
    assert (tmp_path / "1.bin").read_bytes() == (folder / "core/flarenet_weights.bin").read_bytes()

    write_image(picture, random_frames(network(folder, "1"), SIZE, 1)[0])
    results = []
    for engine in "verilator", "model":
        options = f"--build {core} --reload {folder / '3.keras'} --calibrate {picture.parent}"
        simulate(
            [str(picture), "--engine", engine, "--out", str(tmp_path / engine), *options.split()]
        )
        results.append(read_image(tmp_path / engine / "picture.png"))
    np.testing.assert_array_equal(*results)
    (fixed,) = model.run(network(folder, "1"), [read_image(picture)])
    assert not np.array_equal(results[0], fixed)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("{0}/wider.flarenet", "is not like the core's"),
        ("flarenet-simple", "does not fit this core"),
        ("{0}/2.keras --precision w10a8", "has a weight of"),
        ("{0}/2.keras --precision w8a10", "does not fit this core"),
        ("{0}/2.keras --bgr", "another order"),
    ],
)
def test_weights_for_another_topology_are_refused(folder, tmp_path, capsys, arguments, cause):
    np.save(tmp_path / "calibration.npy", random_frames(network(folder, "1"), SIZE, 1)[0])
    calibrate = f"--calibrate {tmp_path}" * (".keras" in arguments)
    options = f"--build {folder / 'core'} --out {tmp_path / 'weights.bin'} {calibrate}"
    with pytest.raises(SystemExit, match="2"):
        reload.main([*arguments.format(folder).split(), *options.split()])
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "weights.bin").exists()


def test_a_fixed_core_or_a_changed_report_is_refused(folder):
    built, report = network(folder, "1"), json.loads((folder / "core/report.json").read_text())
    with pytest.raises(UserError, match="--reloadable"):
        reload.image_for(built, built, report | {"reloadable": None})
    with pytest.raises(UserError, match="damaged"):
        reload.image_for(built, built, report | {"layers": report["layers"][1:]})


def test_the_layout_does_not_depend_on_the_weights():
    def layout(limit):
        net = Builder(seed=limit)
        net.conv(3, weight_limit=limit)
        plan = plan_core(net.network(), ZCU, Mode(size=SIZE, fps=1e6, reloadable=True))
        return plan.cost, len(image_of(plan.stages, 1))

    assert layout(1) == layout(127)
