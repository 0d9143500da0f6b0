"""The networks that can be trained anew. All take RGB in 0..1, at any size."""

from collections.abc import Callable

import keras
from keras import KerasTensor, layers

from weights.training.blocks import (
    OUTER,
    TONES,
    conv,
    enlarged,
    flare_head,
    join,
    transposed,
    upward,
)
from weights.training.magic import flarenet_lite, magic, magic_separable

LOOK_AHEAD = 56  # rows
NORM_MOMENTUM = 0.9  # with MobileNetV2's own 0.999, the statistics would lag a whole short run


def flarenet_simple() -> keras.Model:
    """Listing 1 of the thesis."""

    def down(x: KerasTensor, channels: int, name: str) -> KerasTensor:
        x = layers.MaxPooling2D(2, name=f"{name}_pool")(x)
        return layers.SeparableConv2D(
            channels,
            3,
            padding="same",
            activation="relu",
            depthwise_initializer="he_normal",
            pointwise_initializer="he_normal",
            name=name,
        )(x)

    def up(x: KerasTensor, channels: int, name: str) -> KerasTensor:
        return transposed(x, channels, name, activation="relu")

    picture = keras.Input((None, None, 3), name="picture")
    long_skip = conv(picture, 16, 3, "conv1")
    short_skip = down(down(long_skip, 32, "down2"), 48, "down4")
    x = layers.MaxPooling2D(2, name="bottom_pool")(down(short_skip, 64, "down8"))
    x = join(short_skip, up(up(x, 64, "up8"), 48, "up4"), "skip4")
    x = join(long_skip, up(up(x, 32, "up2"), 16, "up1"), "skip1")
    return keras.Model(picture, conv(x, 3, 1, "colour", "sigmoid"), name="flarenet_simple")


def flarenet_tl(encoder: keras.Model) -> keras.Model:
    """The thesis's FlareNet-TL, on an encoder that gives features at strides 2, 4, 8 and 16."""

    def separable(x: KerasTensor, channels: int, name: str) -> KerasTensor:
        return layers.SeparableConv2D(channels, 3, padding="same", name=name)(x)

    skips = [encoder.input, *encoder.outputs]
    x = skips.pop()
    for stride, channels in ((8, 64), (4, 48), (2, 32), (1, 16)):
        x = layers.UpSampling2D(2, name=f"up{stride}")(x)
        x = layers.Concatenate(name=f"skip{stride}")([x, skips.pop()])
        for name in (f"first{stride}", f"second{stride}"):
            x = layers.BatchNormalization(name=f"{name}_norm")(separable(x, channels, name))
            x = layers.ReLU(name=f"{name}_relu")(x)
    clean = layers.Activation("sigmoid", name="clean")(separable(x, 3, "colour"))
    model = keras.Model(encoder.input, clean, name="flarenet_tl")
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = NORM_MOMENTUM
    return model


def flarenet() -> keras.Model:
    """A U-Net estimates the flare at half size; a small head takes it out of each pixel.

    A layer's number is its stride. Every row that a kernel reaches down is a row of video to hold
    until its result is ready, while rows above and columns are nearly free. So most coarse kernels
    look only upwards, and no output depends on input more than `LOOK_AHEAD` rows below it.
    """
    picture = keras.Input((None, None, 3), name="picture")
    half = layers.AveragePooling2D(2, name=f"{OUTER}pool")(picture)
    skip2 = conv(half, 16, 3, "encode2")
    skip4 = conv(conv(skip2, 32, 2, "down4", strides=2), 32, 3, "encode4")
    skip8 = conv(conv(skip4, 48, 2, "down8", strides=2), 48, 3, "encode8")
    x = conv(skip8, 64, 2, "down16", strides=2)

    # A stride-32 tile reaches as far down as `first16` does, so the two run side by side.
    context = upward(conv(x, 48, 2, "down32", strides=2), 48, (2, 5), "context32")
    # Only a source elsewhere in the frame tells a veil of flare from mist.
    far = upward(upward(context, 24, (8, 1), "tall32"), 48, (1, 13), "wide32", None)
    context = conv(join(context, far, "far32"), 48, (1, 7), "across32")
    deep = upward(conv(x, 64, 3, "first16"), 64, (2, 3), "second16", None)
    x = upward(join(x, deep, "inner16"), 64, (3, 3), "third16", None)
    x = conv(join(x, transposed(context, 64, "up16"), "skip16"), 64, (1, 3), "decode16")

    x = upward(join(skip8, transposed(x, 48, "up8"), "skip8"), 48, (3, 3), "decode8")
    x = enlarged(conv(x, 32, 1, "narrow8", None), "up4")
    x = conv(join(skip4, x, "skip4"), 32, 3, "decode4")
    x = enlarged(conv(x, 16, 1, "narrow4", None), "up2")
    x = join(skip2, x, "skip2")
    return keras.Model(picture, flare_head(picture, x, 2, TONES), name="flarenet")


ARCHITECTURES: dict[str, Callable[..., keras.Model]] = {
    "flarenet": flarenet,
    "flarenet-lite": flarenet_lite,
    "flarenet-simple": flarenet_simple,
    "flarenet-tl": flarenet_tl,
    "magic": magic,
    "magic-separable": magic_separable,
}
