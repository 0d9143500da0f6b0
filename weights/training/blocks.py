"""The parts that the architectures share."""

import keras
import numpy as np
from keras import KerasTensor, layers
from numpy.typing import NDArray

# `twin.without_outer_scale` finds the layers that cross from and to full size by this prefix.
OUTER = "outer_"
# The head starts with a knee in the shadows and one in the highlights, of each colour and of grey.
TONES = np.array(
    [
        [-1, 0, 0, 1, 0, 0, -0.3, 0.3],
        [0, -1, 0, 0, 1, 0, -0.4, 0.4],
        [0, 0, -1, 0, 0, 1, -0.3, 0.3],
    ]
)
BRANCH_VARIANCE = 0.2


def conv(
    x: KerasTensor,
    channels: int,
    kernel: int | tuple[int, int],
    name: str,
    activation: str | None = "relu",
    strides: int = 1,
    padding: str = "same",
    groups: int = 1,
) -> KerasTensor:
    return layers.Conv2D(
        channels,
        kernel,
        strides,
        padding,
        groups=groups,
        activation=activation,
        kernel_initializer="he_normal" if activation else "lecun_normal",
        name=name,
    )(x)


def upward(
    x: KerasTensor,
    channels: int,
    kernel: tuple[int, int],
    name: str,
    activation: str | None = "relu",
    *,
    below: int = 0,
    groups: int = 1,
) -> KerasTensor:
    """A convolution whose lowest row of taps is on the output's own row, or so many `below`."""
    rows, columns = kernel
    margins = (rows - 1 - below, below), (columns // 2,) * 2
    x = layers.ZeroPadding2D(margins, name=f"{name}_pad")(x)
    return conv(x, channels, kernel, name, activation, padding="valid", groups=groups)


def correction(x: KerasTensor, name: str) -> KerasTensor:
    """Starts at zero, so that the untrained network leaves pictures alone."""
    return layers.Conv2D(3, 1, kernel_initializer="zeros", name=name)(x)


def transposed(
    x: KerasTensor, channels: int, name: str, activation: str | None = None
) -> KerasTensor:
    return layers.Conv2DTranspose(
        channels, 3, 2, "same", activation=activation, kernel_initializer="he_normal", name=name
    )(x)


def enlarged(x: KerasTensor, name: str, times: int = 2) -> KerasTensor:
    return layers.UpSampling2D(times, interpolation="bilinear", name=name)(x)


def join(a: KerasTensor, b: KerasTensor, name: str, ceiling: float | None = None) -> KerasTensor:
    return layers.ReLU(ceiling, name=f"{name}_relu")(layers.Add(name=name)([a, b]))


def residual(x: KerasTensor, branch: KerasTensor, name: str) -> KerasTensor:
    """`x` plus a pointwise mix of `branch`, which starts weak so that a deep stack trains."""
    weak = keras.initializers.VarianceScaling(BRANCH_VARIANCE)
    mix = layers.Conv2D(x.shape[-1], 1, kernel_initializer=weak, name=f"{name}_mix")
    return join(x, mix(branch), f"{name}_sum")


def flare_head(
    picture: KerasTensor, features: KerasTensor, stride: int, tones: NDArray[np.float64]
) -> KerasTensor:
    """Takes out of each pixel the flare that `features`, at `stride`, describe.

    Flare adds in linear light, so it lifts a dark pixel more than its bright neighbour. The offset
    takes out what they share, and ReLUs that bend where the flare says take the rest.
    """
    count, first = tones.shape[1], keras.initializers.Constant(tones.tolist())
    offset = enlarged(correction(features, f"offset{stride}"), f"{OUTER}offset", stride)
    knees = enlarged(conv(features, count, 1, f"knees{stride}", None), f"{OUTER}knees", stride)
    rough = join(picture, offset, "rough", ceiling=1.0)
    toned = layers.Conv2D(count, 1, kernel_initializer=first, name="tones")(rough)
    return join(rough, correction(join(toned, knees, "curve"), "contrast"), "clean", ceiling=1.0)
