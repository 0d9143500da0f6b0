"""The whole path on random models: Keras, the float graph, the integer model, plan and hardware."""

import numpy as np
import pytest

from rtl.mode import Mode, plan_core
from rtl.planner.pacing import Shell
from sim.check import run_checked
from sim.recording import Traffic
from tests.networks import ZCU, in_amaranth, planner_for
from tests.random_models import random_model
from weights import model
from weights.accuracy import float_picture, psnr
from weights.importers import import_model
from weights.planes import to_frame
from weights.quantiser import quantise
from weights.reloadable import fitted, reloadable
from weights.training.qat import TrainableNetwork
from weights.wrapping import Wrapping, wrapped

QUICK, ALL = 10, 500


def imported(seed, folder):
    keras_model, size = random_model(seed)
    keras_model.save(folder / "model.keras")
    shape = (4, size.height, size.width, keras_model.input_shape[3])
    frames = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    return keras_model, import_model(folder / "model.keras"), size, frames


def check_float_graph(keras_model, graph, frame):
    *_, (_, result) = graph.evaluate(frame)
    expected = np.asarray(keras_model(frame[None] / np.float32(255)))[0]
    np.testing.assert_allclose(to_frame(result), expected, atol=2e-5, rtol=1e-4, strict=False)
    assert to_frame(result).shape == expected.shape


@pytest.mark.parametrize("seed", range(ALL, ALL + 40))
def test_the_float_graph_and_the_integer_model_follow_keras(seed, tmp_path):
    keras_model, graph, _, frames = imported(seed, tmp_path)
    check_float_graph(keras_model, graph, frames[0])
    results = list(model.run(quantise(graph, "w12a12", [*frames] * 4), frames))
    assert psnr(results, [float_picture(graph, frame) for frame in frames]) > 45

    # Quantisation-aware training sees the very same integers.
    network = quantise(graph, "w8a8", list(frames))
    trained_on = 255 * TrainableNetwork(network)(frames / np.float32(255))
    np.testing.assert_array_equal(np.rint(trained_on), list(model.run(network, frames)))


@pytest.mark.parametrize(
    "seed", [*range(QUICK), *(pytest.param(n, marks=pytest.mark.slow) for n in range(QUICK, ALL))]
)
def test_the_hardware_is_bit_exact_and_keeps_the_planned_rate(seed, tmp_path):
    keras_model, graph, size, frames = imported(seed, tmp_path)
    check_float_graph(keras_model, graph, frames[0])

    random = np.random.default_rng(seed)
    network = quantise(graph, random.choice(["w8a8", "w8a8", "w5a6", "w10a11"]), list(frames))
    wrapping = Wrapping(blend=bool(seed % 2)).settled(network, size)
    planner = planner_for(wrapped(network, wrapping, size), size, shell=Shell(wrapping=wrapping))
    # From a pixel a cycle to a product a cycle, but never too slow or too large to simulate.
    least = max(planner.port_cycles, planner.network.macs(size) // 60)
    cycles = int(least * (max(min(planner.slowest_cycles, 400), least) / least) ** random.random())
    while not (plan := planner.smallest(cycles)):
        cycles += cycles // 2 + 1
    core, engine = in_amaranth(network, plan)

    # The design is full, and the interval steady, once the first frame has come out.
    count = 3 + -(-core.report["latency_cycles"] // plan.cycles)
    result = run_checked(core, engine, np.resize(frames, (count, *frames.shape[1:])))
    assert result.cycles_per_frame == pytest.approx(plan.cycles, rel=0.02, abs=1)

    stalls = random.choice([0.1, 0.4, 0.8], 2).tolist()
    traffic = Traffic(input_stall=stalls[0], output_stall=stalls[1], seed=seed)
    run_checked(core, engine, frames[:2], traffic=traffic)


@pytest.mark.parametrize(
    "seed", [6, 17, 95, *(pytest.param(n, marks=pytest.mark.slow) for n in range(100, 160))]
)
def test_a_reloadable_core_takes_another_training_of_its_model(seed, tmp_path):
    keras_model, graph, size, frames = imported(seed, tmp_path)
    random = np.random.default_rng(seed)
    retrained = [w * random.uniform(0.3, 2, w.shape) for w in keras_model.get_weights()]
    keras_model.set_weights(retrained)
    keras_model.save(tmp_path / "other.keras")
    built = quantise(graph, "w8a8", list(frames))
    other = quantise(import_model(tmp_path / "other.keras"), "w8a8", list(frames // 2))
    loaded = fitted(other, reloadable(built))
    np.testing.assert_array_equal(*(list(model.run(each, frames)) for each in (loaded, other)))

    plan = plan_core(built, ZCU, Mode(size=size, fps=300e6 / 2000, reloadable=True))
    run_checked(*in_amaranth(built, plan), frames[:1])
