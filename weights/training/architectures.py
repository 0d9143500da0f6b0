"""The networks that can be trained anew. All take RGB in 0..1, at any size."""

from collections.abc import Callable

import keras
from keras import KerasTensor, layers

# `twin.without_outer_scale` finds the layers that cross between full and half size by this prefix.
OUTER = "outer_"
LOOK_AHEAD = 56  # rows
NORM_MOMENTUM = 0.9  # with MobileNetV2's own 0.999, the statistics would lag a whole short run
# The head starts with a knee in the shadows and one in the highlights, of each colour and of grey.
TONES = [
    [-1, 0, 0, 1, 0, 0, -0.3, 0.3],
    [0, -1, 0, 0, 1, 0, -0.4, 0.4],
    [0, 0, -1, 0, 0, 1, -0.3, 0.3],
]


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
        return _transposed(x, channels, name, activation="relu")

    picture = keras.Input((None, None, 3), name="picture")
    long_skip = _conv(picture, 16, 3, "conv1")
    short_skip = down(down(long_skip, 32, "down2"), 48, "down4")
    x = layers.MaxPooling2D(2, name="bottom_pool")(down(short_skip, 64, "down8"))
    x = _join(short_skip, up(up(x, 64, "up8"), 48, "up4"), "skip4")
    x = _join(long_skip, up(up(x, 32, "up2"), 16, "up1"), "skip1")
    return keras.Model(picture, _conv(x, 3, 1, "colour", "sigmoid"), name="flarenet_simple")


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
    skip2 = _conv(half, 16, 3, "encode2")
    skip4 = _conv(_conv(skip2, 32, 2, "down4", strides=2), 32, 3, "encode4")
    skip8 = _conv(_conv(skip4, 48, 2, "down8", strides=2), 48, 3, "encode8")
    x = _conv(skip8, 64, 2, "down16", strides=2)

    # A stride-32 tile reaches as far down as `first16` does, so the two run side by side.
    context = _upward(_conv(x, 48, 2, "down32", strides=2), 48, (2, 5), "context32")
    # Only a source elsewhere in the frame tells a veil of flare from mist.
    far = _upward(_upward(context, 24, (8, 1), "tall32"), 48, (1, 13), "wide32", None)
    context = _conv(_join(context, far, "far32"), 48, (1, 7), "across32")
    deep = _upward(_conv(x, 64, 3, "first16"), 64, (2, 3), "second16", None)
    x = _upward(_join(x, deep, "inner16"), 64, (3, 3), "third16", None)
    x = _conv(_join(x, _transposed(context, 64, "up16"), "skip16"), 64, (1, 3), "decode16")

    x = _upward(_join(skip8, _transposed(x, 48, "up8"), "skip8"), 48, (3, 3), "decode8")
    x = _enlarged(_conv(x, 32, 1, "narrow8", None), "up4")
    x = _conv(_join(skip4, x, "skip4"), 32, 3, "decode4")
    x = _enlarged(_conv(x, 16, 1, "narrow4", None), "up2")
    x = _join(skip2, x, "skip2")

    # Flare adds in linear light, so it lifts a dark pixel more than its bright neighbour. The
    # offset takes out what they share, and ReLUs that bend where the flare says take the rest.
    offset = _enlarged(_correction(x, "offset2"), f"{OUTER}offset")
    knees = _enlarged(_conv(x, 8, 1, "knees2", None), f"{OUTER}knees")
    rough = _join(picture, offset, "rough", ceiling=1.0)
    tones = layers.Conv2D(8, 1, kernel_initializer=keras.initializers.Constant(TONES), name="tones")
    curve = _join(tones(rough), knees, "curve")
    clean = _join(rough, _correction(curve, "contrast"), "clean", ceiling=1.0)
    return keras.Model(picture, clean, name="flarenet")


ARCHITECTURES: dict[str, Callable[..., keras.Model]] = {
    "flarenet": flarenet,
    "flarenet-simple": flarenet_simple,
    "flarenet-tl": flarenet_tl,
}


def _conv(
    x: KerasTensor,
    channels: int,
    kernel: int | tuple[int, int],
    name: str,
    activation: str | None = "relu",
    strides: int = 1,
    padding: str = "same",
) -> KerasTensor:
    return layers.Conv2D(
        channels,
        kernel,
        strides,
        padding,
        activation=activation,
        kernel_initializer="he_normal" if activation else "lecun_normal",
        name=name,
    )(x)


def _upward(
    x: KerasTensor,
    channels: int,
    kernel: tuple[int, int],
    name: str,
    activation: str | None = "relu",
) -> KerasTensor:
    """A convolution whose lowest row of taps is on the output's own row."""
    rows, columns = kernel
    x = layers.ZeroPadding2D(((rows - 1, 0), (columns // 2,) * 2), name=f"{name}_pad")(x)
    return _conv(x, channels, kernel, name, activation, padding="valid")


def _correction(x: KerasTensor, name: str) -> KerasTensor:
    """Starts at zero, so that the untrained network leaves pictures alone."""
    return layers.Conv2D(3, 1, kernel_initializer="zeros", name=name)(x)


def _transposed(
    x: KerasTensor, channels: int, name: str, activation: str | None = None
) -> KerasTensor:
    return layers.Conv2DTranspose(
        channels, 3, 2, "same", activation=activation, kernel_initializer="he_normal", name=name
    )(x)


def _enlarged(x: KerasTensor, name: str) -> KerasTensor:
    return layers.UpSampling2D(2, interpolation="bilinear", name=name)(x)


def _join(a: KerasTensor, b: KerasTensor, name: str, ceiling: float | None = None) -> KerasTensor:
    return layers.ReLU(ceiling, name=f"{name}_relu")(layers.Add(name=name)([a, b]))
