from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.weights.training.pictures import photographs
from weights import model as integer_model
from weights.geometry import Size
from weights.importers import import_model
from weights.load import SHIPPED, load_network
from weights.network import Conv
from weights.quantiser import quantise
from weights.training import losses, schedules
from weights.training.architectures import LOOK_AHEAD, flarenet, flarenet_simple
from weights.training.dataset import Dataset
from weights.training.layers import compressed_skip, fir_iir
from weights.training.magic import LITE_LOOK_AHEAD, flarenet_lite
from weights.training.metrics import score
from weights.training.qat import TrainableNetwork
from weights.training.soap import Soap
from weights.training.start import rebuilt
from weights.training.twin import outer_scale, training_twin, without_outer_scale

FRAMES = np.stack(photographs(2))[:, :, :64]
PICTURES = FRAMES / np.float32(255)


@pytest.fixture(scope="module")
def shipped():
    return rebuilt(SHIPPED / "flarenet.keras")


def test_flarenet_simple_is_listing_1():
    assert flarenet_simple().count_params() == 89_731
    assert load_network("flarenet-simple").macs(Size(256, 256)) == 3404.75 * 256 * 256


def test_the_default_takes_no_more_macs_than_listing_1():
    assert load_network("flarenet").macs(Size(256, 256)) <= 3404.75 * 256 * 256


def test_a_new_flarenet_changes_nothing_and_has_the_shipped_shape(shipped):
    new = flarenet()
    assert np.array_equal(new(PICTURES), PICTURES)
    assert {w.path: w.shape for w in new.weights} == {w.path: w.shape for w in shipped.weights}


@pytest.mark.parametrize(
    ("build", "look_ahead"), [(flarenet, LOOK_AHEAD), (flarenet_lite, LITE_LOOK_AHEAD)]
)
def test_a_row_sees_the_whole_frame_above_it_and_little_below(build, look_ahead):
    # With positive weights no ReLU closes, so the gradient reaches all that a row can depend on.
    model, rows = training_twin(build(), bfloat16=False), np.arange(192, 224)
    model.set_weights([np.full_like(w, 0.1 / np.prod(w.shape[:-1])) for w in model.get_weights()])
    frames = tf.fill((len(rows), 288, 32, 3), 0.1)
    with tf.GradientTape() as tape:
        tape.watch(frames)
        chosen = tf.gather(model(frames), rows, batch_dims=1)
    seen = [np.flatnonzero(each) for each in np.any(tape.gradient(chosen, frames), axis=(2, 3))]
    assert max(each[-1] - row for each, row in zip(seen, rows, strict=True)) == look_ahead
    assert all(each[0] == 0 for each in seen)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.01)])
def test_the_training_twin_computes_what_the_model_does(shipped, bfloat16, tolerance):
    hazy = 0.7 * PICTURES + 0.3
    twin = training_twin(shipped, bfloat16=bfloat16)
    assert np.abs(twin(hazy) - shipped(hazy)).mean() < tolerance


def test_a_draft_is_the_model_at_half_size(shipped):
    rows = np.linspace(1, 0.3, 64, dtype=np.float32)[None, :, None, None] ** 2
    glow = rows * np.ones((1, 1, 64, 3), np.float32)
    halve = layers.AveragePooling2D(2)
    assert np.abs(without_outer_scale(shipped)(halve(glow)) - halve(shipped(glow))).mean() < 0.003


def test_the_shipped_lite_is_its_architecture_and_drafts_at_a_quarter_size():
    new, lite = flarenet_lite(), rebuilt(SHIPPED / "flarenet-lite.keras")
    assert {w.path: w.shape for w in new.weights} == {w.path: w.shape for w in lite.weights}
    shrink = layers.AveragePooling2D(outer_scale(lite))
    small = without_outer_scale(lite)(shrink(PICTURES))
    assert small.shape[2] == PICTURES.shape[2] // 4
    assert np.abs(small - shrink(lite(PICTURES))).mean() < 0.003


def test_the_thesiss_keras_2_model_can_be_fine_tuned(outside_data):
    import tf_keras

    path = outside_data / "thesis/FlareNet_simple_v2.h5"
    picture = np.tile(PICTURES[:1], (1, 4, 4, 1))
    original = tf_keras.models.load_model(path, compile=False)
    assert np.allclose(rebuilt(path)(picture), original(picture), atol=1e-4)


def unusual_network(folder):
    """The layers that the shipped models lack: dilation, an even transposed kernel, nearest.

    It also has those whose gradients are approximate: a recurrence and DPCM.
    """
    keras.utils.set_random_seed(0)
    picture = keras.Input((None, None, 3))
    x = layers.Conv2D(4, 3, strides=2, padding="same", activation="relu")(picture)
    x = layers.SeparableConv2D(4, 3, dilation_rate=2, padding="same", activation="relu")(x)
    x = compressed_skip(fir_iir(x, 4, "block"), 4, "skip", bits=4)
    x = layers.UpSampling2D(2)(layers.MaxPooling2D(2)(x))
    x = layers.Conv2DTranspose(3, 4, strides=2, padding="same", activation="sigmoid")(x)
    keras.Model(picture, x).save(folder / "unusual.keras")
    return quantise(import_model(folder / "unusual.keras"), "w8a8", list(FRAMES))


@pytest.mark.parametrize("name", ["flarenet", "flarenet-simple", "unusual"])
def test_quantisation_aware_training_is_the_exported_integer_model_bit_for_bit(name, tmp_path):
    network = unusual_network(tmp_path) if name == "unusual" else load_network(name)
    trainable, rng = TrainableNetwork(network), np.random.default_rng(0)
    for variable in trainable.variables:
        variable.assign_add(rng.uniform(-0.7, 0.7, variable.shape))
    exported = trainable.export()
    exported.validate()

    result = np.rint(trainable(tf.constant(PICTURES)) * 255)
    assert np.array_equal(result, list(integer_model.run(exported, FRAMES)))
    assert not np.array_equal(result, list(integer_model.run(network, FRAMES)))


def test_gradients_reach_every_weight_and_bias_through_the_rounding(tmp_path):
    network = unusual_network(tmp_path)
    trainable = TrainableNetwork(network)
    with tf.GradientTape() as tape:
        loss = losses.mse(PICTURES, trainable(tf.constant(PICTURES)))
    gradients = tape.gradient(loss, trainable.variables)
    assert len(gradients) == 2 * sum(isinstance(node, Conv) for node in network.nodes)
    assert all(np.any(gradient) for gradient in gradients)


def test_soap_beats_adam_where_inputs_are_correlated():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(256, 1)) + 0.2 * rng.normal(size=(256, 12))).astype(np.float32)
    wanted = x @ rng.normal(size=(12, 4)).astype(np.float32)

    def final_loss(optimiser):
        weights = keras.Variable(np.zeros((12, 4), np.float32))
        optimiser.build([weights])

        @tf.function(autograph=False)
        def step(rate):
            optimiser.learning_rate = rate
            error = tf.matmul(x, weights) - wanted
            optimiser.apply([tf.matmul(x, error, transpose_a=True)], [weights])
            return tf.reduce_mean(error**2)

        return [
            float(step(tf.constant(rate))) for rate in np.linspace(0.2, 0, 200, dtype=np.float32)
        ][-1]

    assert final_loss(Soap(0.2)) < final_loss(keras.optimizers.Adam(0.2)) / 10


def test_the_losses_agree_with_the_scores():
    found = score(FRAMES[0], FRAMES[1])
    wanted = {"mae": found.mae, "mse": found.mse, "rmse": found.mse**0.5, "ssim": 1 - found.ssim}
    for name, value in wanted.items():
        loss = losses.weighted({name: 2.0})(PICTURES[:1], PICTURES[:1], PICTURES[1:])
        assert float(loss) == pytest.approx(2 * value, rel=1e-3)


def test_ssim_is_tensorflows_and_the_sparse_one_is_near_it():
    hazy = 0.6 * PICTURES + 0.3
    wanted = 1 - np.asarray(tf.image.ssim(PICTURES, hazy, max_val=1.0))
    assert np.allclose(losses.ssim(PICTURES, hazy), wanted, atol=1e-3)
    assert np.allclose(losses.sparse_ssim(PICTURES, hazy), wanted, rtol=0.1)


def test_dark_ignores_what_is_too_bright_and_edges_ignores_an_even_haze():
    assert losses.dark(PICTURES, PICTURES + 0.1)[0] < 0.002
    assert float(losses.dark(PICTURES, PICTURES - 0.1)[0]) == pytest.approx(0.1, rel=0.01)
    assert losses.edges(PICTURES, PICTURES + 0.1)[0] < 0.002
    assert losses.edges(PICTURES, PICTURES[::-1])[0] > 0.02


def test_harm_is_nothing_for_a_better_picture_and_weighs_one_bad_above_two_slight():
    def harm(before, after):
        return float(losses.harm(PICTURES + before, PICTURES, PICTURES + after)[0])

    assert harm(0.1, -0.09) == pytest.approx(0, abs=1e-7)
    assert harm(0, 0.01) > 3 * harm(0, 0.005) > 0
    assert harm(0, 0.2) == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize(("stale", "share"), [(9, 1), (10, 0.1), (14, 0.1), (15, None)])
def test_the_thesiss_schedule_slows_then_stops_on_a_plateau(stale, share):
    assert schedules.plateau(0, 1, [0.3, 0.2] + [0.25] * stale, wait=10) == share


def test_annealing_warms_up_holds_and_ends_near_zero():
    first, held, last = (schedules.anneal(step, 2000, []) for step in (0, 300, 1999))
    assert 0 < last < first < 0.02 < held == 1


def test_validation_pictures_never_train():
    whole = Dataset(range(50), (), ())
    training, validation = whole.split()
    assert sorted([*training.scenes, *validation.scenes]) == list(range(50))
    assert len(validation.scenes) == 3
    assert [part.scenes for part in replace(whole, scenes=[7]).split()] == [[7], [7]]
