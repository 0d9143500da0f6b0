import keras
import numpy as np
import pytest
import tensorflow as tf

from weights.training.layers import ColumnRecurrence, Dpcm, compressed_skip, fir_iir
from weights.training.start import rebuilt

PICTURES = np.random.default_rng(0).random((2, 12, 6, 3), np.float32)
LOGITS, DIRECT, GAIN = np.array([[-200, 0.3, 200], [0.5, -1, 2], [1.5, 0.7, -3]], np.float32)


def recurrence(**options):
    layer = ColumnRecurrence(**options)
    layer.build(PICTURES.shape)
    layer.set_weights([LOGITS, DIRECT, GAIN])
    return layer


def test_the_recurrence_is_the_papers_first_equation():
    rate = 2**-8 + (1 - 2**-8) / (1 + np.exp(-LOGITS.astype(float)))
    w1, w2, w3 = 1 - rate, GAIN * rate - DIRECT * (1 - rate), DIRECT
    h, above, rows = 0, 0, []
    for x in PICTURES.swapaxes(0, 1):
        h, above = h * w1 + above * w2 + x * w3, x
        rows.append(h)
    np.testing.assert_allclose(recurrence()(PICTURES), np.stack(rows, 1), atol=1e-5)


def test_the_recurrence_has_finite_gradients_at_the_ends_of_its_rates():
    layer = recurrence()
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(layer(PICTURES))
    gradients = np.array(tape.gradient(total, layer.trainable_variables))
    assert np.isfinite(gradients).all()
    assert gradients[:, 1].all()


def test_bfloat16_training_rounds_only_the_recurrences_result():
    rounded = tf.cast(recurrence()(PICTURES), tf.bfloat16)
    np.testing.assert_array_equal(recurrence(dtype="mixed_bfloat16")(PICTURES), rounded)


def test_dpcm_disturbs_only_steps_and_only_in_training():
    step = np.zeros((1, 64, 4, 3), np.float32)
    step[:, :, 2:] = 4
    np.testing.assert_array_equal(Dpcm()(step), step)
    error = np.abs(Dpcm()(step, training=True) - step).max(axis=(0, 1, 3))
    np.testing.assert_allclose(error, [0, 0, 1, 0], atol=0.1)


@pytest.mark.parametrize("bits", [2, 7, 4.5, "4"])
def test_dpcm_refuses_bits_that_the_hardware_lacks(bits):
    with pytest.raises(ValueError, match="3 to 6 bits"):
        Dpcm(bits)


@pytest.mark.parametrize("load", [keras.saving.load_model, rebuilt])
def test_a_model_of_these_blocks_loads_again(load, tmp_path):
    picture = keras.Input((None, None, 3))
    model = keras.Model(picture, compressed_skip(fir_iir(picture, 4, "block"), 2, "skip", bits=5))
    model.get_layer("block_iir").set_weights([LOGITS, DIRECT, GAIN])
    model.save(tmp_path / "model.keras")
    loaded = load(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(PICTURES), model(PICTURES))
    assert loaded.get_layer("skip_dpcm").bits == 5
