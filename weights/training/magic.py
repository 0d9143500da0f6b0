"""MagIC-style networks (after Asama et al. 2020), which need few line buffers.

The paper gives no channel counts, so these are ours. A layer's number is its stride.
"""

from collections.abc import Callable
from math import gcd

import keras
from keras import KerasTensor, layers

from weights.training.blocks import OUTER, TONES, conv, flare_head, join, residual, upward
from weights.training.layers import compressed_skip, fir_iir

Block = Callable[[KerasTensor, int, str], KerasTensor]  # of its input, channels out and name

BOTTLENECK_BLOCKS = 5  # with which a pixel sees 196 columns; the paper's sees 184
GROUPS = 3
LITE_LOOK_AHEAD = 21  # rows


def magic(inputs: int = 3, outputs: int = 3) -> keras.Model:
    """With FIR-IIR blocks in the bottleneck. The hardware takes and gives up to six channels."""
    return _u_net(fir_iir, inputs, outputs, "magic")


def magic_separable(inputs: int = 3, outputs: int = 3) -> keras.Model:
    """The paper's baseline: each 3×3 block in the bottleneck delays both skips by 16 more rows."""
    return _u_net(_separable, inputs, outputs, "magic_separable")


def _u_net(bottleneck: Block, inputs: int, outputs: int, name: str) -> keras.Model:
    picture = keras.Input((None, None, inputs), name="picture")
    x = conv(conv(picture, 18, 3, "stem1", groups=gcd(inputs, GROUPS)), 6, 1, "narrow1", None)
    x = residual(x, conv(x, 18, 3, "encode1", groups=GROUPS), "encode1")
    skip1 = compressed_skip(x, 5, "skip1", bits=4)

    x = conv(layers.MaxPooling2D(4, name="pool4")(x), 12, 1, "widen4")
    x = residual(x, _separable(x, 32, "encode4"), "encode4")
    skip4 = compressed_skip(x, 8, "skip4")

    x = conv(layers.MaxPooling2D(4, name="pool16")(x), 24, 1, "widen16")
    for number in range(1, BOTTLENECK_BLOCKS + 1):
        x = join(x, bottleneck(x, 24, f"context{number}"), f"context{number}_sum")

    # The encoder has looked down already, and to do so again would delay the long skip by 4 rows.
    x = layers.ZeroPadding2D(((2, 0), (1, 1)), name="decode4_pad")(_merged(skip4, x, 8, 12, 4))
    x = _separable(x, 32, "decode4", "valid")
    x = _merged(skip1, x, 5, 16, 1)
    return keras.Model(picture, conv(x, outputs, 1, "colour", None), name=name)


def _separable(x: KerasTensor, channels: int, name: str, padding: str = "same") -> KerasTensor:
    x = layers.DepthwiseConv2D(3, padding=padding, use_bias=False, name=f"{name}_depthwise")(x)
    return conv(x, channels, 1, name)


def _merged(
    skip: KerasTensor, coarse: KerasTensor, carried: int, channels: int, stride: int
) -> KerasTensor:
    """`carried` channels of `coarse` are enlarged, and mixed with `skip` into `channels`."""
    x = conv(coarse, carried, 1, f"narrow{4 * stride}", None)
    x = layers.UpSampling2D(4, name=f"up{stride}")(x)
    return conv(layers.Concatenate(name=f"join{stride}")([skip, x]), channels, 1, f"merge{stride}")


def flarenet_lite() -> keras.Model:
    """A flare filter that looks at most `LITE_LOOK_AHEAD` rows down, and sees every row above."""
    picture = keras.Input((None, None, 3), name="picture")
    # Pooled along the rows first, the rows that wait for the rest of their tile are short.
    x = layers.AveragePooling2D((1, 4), name=f"{OUTER}across")(picture)
    x = layers.AveragePooling2D((4, 1), name=f"{OUTER}pool")(x)
    x = upward(x, 16, (4, 5), "stem4", below=1)
    x = residual(x, upward(x, 32, (2, 3), "encode4", groups=2), "encode4")
    skip = compressed_skip(x, 4, "skip4", bits=5)

    x = upward(conv(x, 32, 2, "down8", strides=2), 32, (2, 3), "encode8", below=1)
    for name in ("context1", "context2", "context3"):
        x = residual(x, fir_iir(x, 64, name, taps=11), name)

    x = layers.Conv2DTranspose(12, 2, 2, name="up4")(x)
    x = upward(layers.Concatenate(name="join4")([x, skip]), 16, (2, 3), "decode4")
    clean = flare_head(picture, x, 4, TONES[:, [0, 1, 2, -1]])
    return keras.Model(picture, clean, name="flarenet_lite")
