"""Keras layers and blocks that save line memory, after MagIC (Asama et al. 2020).

Any model may use them. Import this module before Keras loads such a model.
"""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers, ops

SLOWEST_RATE = 2.0**-8
FIRST_MEMORIES = 1.1, 12  # rows; a new layer's channels are spread between these
DPCM_BITS = range(3, 7)


class _Elementwise(keras.Layer):
    """Keeps its input's shape, and computes in float32 whatever the policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.input_spec = layers.InputSpec(ndim=4)

    def compute_output_spec(self, inputs: KerasTensor, training: bool = False) -> KerasTensor:
        return KerasTensor(inputs.shape, self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


@keras.saving.register_keras_serializable(package="FlareNet")
class ColumnRecurrence(_Elementwise):
    """A first-order filter down each column of each channel: it sees every row above, and waits
    for none below.

        m[0] = 0
        m[t] = m[t-1] + rate * (x[t-1] - m[t-1])
        h[t] = direct * x[t] + gain * m[t]

    This is the paper's equation 1 with w1 = 1 - rate, w2 = gain * rate - direct * w1 and
    w3 = direct. The rate lies between `SLOWEST_RATE` and 1, so `m` is an average of the rows above,
    and stays within their range for any weights.
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        logits = -np.log(np.geomspace(*FIRST_MEMORIES, channels) - 1)
        self.rate_logit, self.direct, self.gain = (
            self.add_weight((channels,), keras.initializers.Constant(v), name=name, autocast=False)
            for name, v in (("rate_logit", logits.tolist()), ("direct", 0.5), ("gain", 0.7))
        )

    def call(self, inputs: KerasTensor) -> KerasTensor:
        # 1 - rate, as a logarithm that stays finite however large the logit is.
        log_kept = np.log1p(-SLOWEST_RATE).item() + ops.log_sigmoid(-self.rate_logit)
        h = down_columns(ops.cast(inputs, "float32"), log_kept, self.direct, self.gain)
        return ops.cast(h, self.compute_dtype)


def down_columns(x: KerasTensor, *parameters: KerasTensor) -> KerasTensor:
    """`ColumnRecurrence`, given each channel's log(1 - rate), direct and gain."""
    log_kept, direct, gain = (ops.reshape(each, (-1, 1, 1)) for each in parameters)
    rows = ops.cast(ops.arange(ops.shape(x)[1]), "float32")
    between = rows[:, None] - rows - 1
    above = gain * -ops.expm1(log_kept) * ops.exp(ops.relu(between) * log_kept)
    response = ops.where(between < 0, 0.0, above) + ops.where(between == -1, direct, 0.0)
    # One matrix a channel. A CPU does this product far faster than the equivalent einsum.
    columns = ops.transpose(x, (3, 1, 0, 2))
    shape = ops.shape(columns)
    h = ops.matmul(response, ops.reshape(columns, (*shape[:2], -1)))
    return ops.transpose(ops.reshape(h, shape), (2, 1, 3, 0))


@keras.saving.register_keras_serializable(package="FlareNet")
class Dpcm(_Elementwise):
    """Marks a skip that the hardware stores as `bits`-bit differences from the pixel on its left.

    It changes nothing at inference. In training it adds noise like the coder's, whose error grows
    with the difference: up to a quarter of it at 4 bits, and half as much for each further bit.
    """

    def __init__(self, bits: int = 4, **kwargs: Any) -> None:
        if bits not in DPCM_BITS:
            raise ValueError(f"Dpcm stores {DPCM_BITS[0]} to {DPCM_BITS[-1]} bits, not {bits!r}")
        super().__init__(**kwargs)
        self.bits = int(bits)
        self.seeds = keras.random.SeedGenerator()

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "bits": self.bits}

    def call(self, inputs: KerasTensor, training: bool = False) -> KerasTensor:
        x = ops.cast(inputs, "float32")
        if training:
            left = ops.concatenate([x[:, :, :1], x[:, :, :-1]], axis=2)
            worst = 2.0 ** (2 - self.bits)
            share = keras.random.uniform(ops.shape(x), -worst, worst, "float32", self.seeds)
            x += ops.stop_gradient((x - left) * share)
        return ops.cast(x, self.compute_dtype)


def fir_iir(
    x: KerasTensor, channels: int, name: str, taps: int = 3, activation: str | None = "relu"
) -> KerasTensor:
    """A convolution separated three ways: along rows, down columns, and across channels."""
    x = layers.DepthwiseConv2D((1, taps), padding="same", use_bias=False, name=f"{name}_fir")(x)
    x = ColumnRecurrence(name=f"{name}_iir")(x)
    return layers.Conv2D(
        channels, 1, activation=activation, kernel_initializer="he_normal", name=name
    )(x)


def compressed_skip(
    x: KerasTensor, channels: int, name: str, bits: int | None = None
) -> KerasTensor:
    """A trained projection to fewer channels, stored as differences if `bits` is given."""
    x = layers.Conv2D(channels, 1, name=name)(x)
    return x if bits is None else Dpcm(bits, name=f"{name}_dpcm")(x)
