"""Small Keras models with random weights, saved once for all the tests that read them."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest


def unet(keras):
    """The thesis's layers, with a skip and a sigmoid."""
    layers = keras.layers
    picture = keras.Input((32, 32, 3), name="picture")
    skip = layers.Conv2D(6, 3, padding="same", activation="relu", name="first")(picture)
    x = layers.MaxPooling2D(name="pool")(skip)
    x = layers.SeparableConv2D(8, 3, padding="same", activation="relu", name="separable")(x)
    x = layers.Conv2DTranspose(6, 3, 2, padding="same", activation="relu", name="up")(x)
    x = layers.Activation("relu")(layers.Add(name="add")([skip, x]))
    return keras.Model(picture, layers.Conv2D(3, 1, activation="sigmoid", name="last")(x))


def residual(keras):
    """Resamplers, batch normalisation, ceilings, and a residual on the picture itself."""
    layers = keras.layers
    picture = keras.Input((None, None, 3), name="picture")
    x = layers.AveragePooling2D(2, name="average")(picture)
    x = layers.Conv2D(5, (3, 2), 2, padding="same", use_bias=False, name="strided")(x)
    x = layers.ReLU(max_value=0.5)(layers.Dropout(0.5)(layers.BatchNormalization()(x)))
    both = layers.DepthwiseConv2D(3, dilation_rate=2, padding="same", name="dilated")(x)
    x = layers.Add(name="inner")([both, layers.ReLU(name="apart")(both)])
    x = layers.UpSampling2D(name="nearest")(x)
    x = layers.Conv2D(3, 3, padding="same", name="correction")(x)
    x = layers.UpSampling2D(interpolation="bilinear", name="bilinear")(x)
    return keras.Model(picture, layers.ReLU(max_value=1)(layers.Add(name="sum")([picture, x])))


def sequential(keras):
    """Thirds, uneven axes and valid padding, on one channel."""
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((None, None, 1)),
            layers.AveragePooling2D((3, 2), name="thirds"),
            layers.Conv2DTranspose(4, (4, 5), (2, 3), padding="same", activation="relu"),
            layers.BatchNormalization(scale=False),
            layers.SeparableConv2D(4, (2, 3), activation="sigmoid"),
            layers.UpSampling2D((3, 4), interpolation="bilinear", name="tent"),
            layers.Conv2DTranspose(1, 2, padding="same"),
            layers.MaxPooling2D((3, 2)),
        ]
    )


def _randomise(model):
    random = np.random.default_rng(1)
    for variable in model.weights:
        shape = tuple(variable.shape)
        if "variance" in variable.name:
            variable.assign(random.uniform(0.5, 2, shape))
        elif "gamma" in variable.name:
            variable.assign(np.resize([1.5, -0.8], shape))
        elif len(shape) == 1:
            variable.assign(random.uniform(0, 0.2, shape))
        else:
            terms = np.prod(shape[:2] if shape[-1] == 1 else shape[:-1])
            variable.assign(random.normal(0, terms**-0.5, shape))


@pytest.fixture(scope="session")
def keras_file(tmp_path_factory):
    """`keras_file(build)` saves `build(keras)`; `build` may also name a function above."""
    saved = {}

    def save(build, package="keras", suffix=".keras") -> Path:
        key = build, package, suffix
        if key not in saved:
            model = (globals()[build] if isinstance(build, str) else build)(import_module(package))
            _randomise(model)
            saved[key] = tmp_path_factory.mktemp("model") / f"model{suffix}"
            model.save(saved[key])
            save.models[saved[key]] = model
        return saved[key]

    save.models = {}  # by file
    return save
