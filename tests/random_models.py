"""Small Keras models whose layers, settings, wiring and frame size are all drawn from a seed."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops
from tensorflow.errors import OpError

from weights.geometry import Size

ACTIVATIONS = "linear", "relu", "relu", "relu6", "leaky_relu", "sigmoid", "tanh", "elu", "gelu"
MOST_PIXELS, MOST_CHANNELS = 150, 12


class Tensor(NamedTuple):
    symbol: Any
    example: Any  # its value on one frame, which gives a shape even where the model's is free

    @property
    def size(self):
        return Size(*self.example.shape[2:0:-1])

    @property
    def channels(self):
        return self.example.shape[3]


def random_model(seed):
    """A model, and a frame size that it takes."""
    return Draw(seed).model()


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def pair(self, *choices):
        first = self.pick(*choices)
        return first, self.pick(first, self.pick(*choices))

    def model(self):
        height, width = (self.pick(1, 2, 3, 4, 5, 6, 7, 8, 9, 11) for _ in range(2))
        channels = self.pick(1, 2, 3, 3, 3, 4, 5, 6)
        source = keras.Input((*self.pick((height, width), (None, None)), channels))
        example = self.random.random((1, height, width, channels), np.float32)
        tensors = [Tensor(source, example)]
        for _ in range(self.pick(1, 2, 2, 3, 3, 4)):
            tensors.append(self.step(tensors))
        last = tensors[-1]
        if last.channels > 6 or self.pick(True, False, False):
            activation = self.pick("sigmoid", "linear")
            last = self.apply(layers.Conv2D(self.pick(1, 2, 3, 6), 1, activation=activation), last)
        return keras.Model(source, last.symbol), Size(width, height)

    def step(self, tensors):
        """Something on the last tensor. What the frame is too small or large for is drawn again."""
        x = tensors[-1]
        while True:
            make = self.pick(
                *(self.convolution, self.depthwise, self.transposed, self.pool, self.resample),
                *(self.pad_or_crop, self.pointwise, self.shuffle, self.branch, self.branch),
                lambda x: self.join(x, *(t for t in tensors[:-1] if t.size == x.size)),
            )
            try:
                y = make(x)
            except (NoRoomError, OpError):  # TensorFlow lacks a few alignments
                continue
            if y and 0 < y.size.pixels <= MOST_PIXELS and y.channels <= MOST_CHANNELS:
                return y

    def apply(self, layer, *inputs):
        symbols, examples = (
            each[0] if len(inputs) == 1 else list(each) for each in zip(*inputs, strict=True)
        )
        symbol = layer(symbols)
        for variable in getattr(layer, "weights", []):
            shape = tuple(variable.shape)
            if "variance" in variable.name:
                variable.assign(self.random.uniform(0.5, 2, shape))
            elif len(shape) < 4:
                variable.assign(self.random.uniform(-0.5, 1, shape))
            else:
                variable.assign(self.random.normal(0.05, np.prod(shape[:3]) ** -0.5, shape))
        return Tensor(symbol, np.asarray(layer(examples)))

    def window(self, x, *, square_stride=False):
        kernel, padding = self.pair(1, 2, 3, 3, 4, 5), self.pick("same", "same", "valid")
        strides, dilation = self.pair(1, 1, 2, 3), (1, 1)
        if self.pick(True, False, False, False):
            strides, dilation = (1, 1), self.pair(1, 2, 3)
        spans = (np.array(kernel) - 1) * dilation + 1
        need(padding == "same" or (spans <= x.size[::-1]).all())
        return {
            "kernel_size": kernel,
            "strides": strides[0] if square_stride else strides,
            "dilation_rate": dilation,
            "padding": padding,
            "use_bias": self.pick(True, True, False),
            "activation": self.pick(*ACTIVATIONS),
        }

    def convolution(self, x):
        groups = self.pick(1, *(n for n in (1, 2, 3) if x.channels % n == 0))
        filters = groups * self.pick(1, 2, 3)
        return self.apply(layers.Conv2D(filters, groups=groups, **self.window(x)), x)

    def depthwise(self, x):
        settings = self.window(x, square_stride=True) | {"depth_multiplier": self.pick(1, 1, 2)}
        if self.pick(True, False):
            return self.apply(layers.DepthwiseConv2D(**settings), x)
        return self.apply(layers.SeparableConv2D(self.pick(1, 2, 4), **settings), x)

    def transposed(self, x):
        strides = self.pair(1, 2, 2, 3, 4)
        layer = layers.Conv2DTranspose(
            self.pick(1, 2, 3),
            self.pair(1, 2, 3, 3, 4, 5),
            strides,
            self.pick("same", "valid"),
            output_padding=self.pick(None, None, [self.pick(*range(n)) for n in strides]),
            activation=self.pick(*ACTIVATIONS),
        )
        need(min(layer.compute_output_shape(x.example.shape)) > 0)
        return self.apply(layer, x)

    def pool(self, x):
        size, padding = self.pair(1, 2, 2, 3, 4), self.pick("same", "valid")
        need(padding == "same" or np.less_equal(size, x.size[::-1]).all())
        kind = self.pick(layers.MaxPooling2D, layers.AveragePooling2D)
        return self.apply(kind(size, self.pick(None, self.pair(1, 2, 3)), padding), x)

    def resample(self, x):
        interpolation = self.pick("nearest", "bilinear")
        return self.apply(
            layers.UpSampling2D(self.pair(1, 2, 2, 3, 4), interpolation=interpolation), x
        )

    def pad_or_crop(self, x):
        margins = self.pair(0, 1, 2), self.pair(0, 1, 3)
        if self.pick(True, False):
            need((np.sum(margins, axis=1) < x.size[::-1]).all())
            return self.apply(layers.Cropping2D(margins), x)
        if self.pick(True, False):
            x = self.apply(layers.ZeroPadding2D(margins), x)
            return self.convolution(x) if self.pick(True, False) else x
        margin = self.pick(1, 1, 2)
        need(margin < min(x.size))
        x = self.apply(
            lambda x: ops.pad(x, [(0, 0), *[(margin, margin)] * 2, (0, 0)], "reflect"), x
        )
        return self.apply(layers.Conv2D(self.pick(1, 2), 2 * margin + 1, self.pick(1, 2)), x)

    def pointwise(self, x):
        layer = self.pick(
            layers.BatchNormalization(),
            layers.PReLU(shared_axes=(1, 2)),
            layers.LeakyReLU(0.1),
            layers.ReLU(self.pick(None, 0.5)),
            layers.Rescaling(self.pick(0.5, -2), self.pick(0, 0.25)),
            layers.Activation(self.pick("silu", "hard_sigmoid", "softplus", "mish")),
            layers.Dropout(0.5),
            lambda x: ops.clip(x, -0.25, 0.75),
            lambda x: x * ops.sigmoid(x),
            lambda x: 1 - x[..., ::-1],
        )
        return self.apply(layer, x)

    def shuffle(self, x):
        block = self.pick(2, 2, 3)
        if self.pick(True, False):
            x = self.apply(layers.Conv2D(block**2 * self.pick(1, 2), 1), x)
            return self.apply(lambda x: ops.depth_to_space(x, block), x)
        need(not np.mod(x.size, block).any())
        return self.apply(lambda x: ops.space_to_depth(x, block), x)

    def branch(self, x):
        """A skip around a convolution, or around a coarser level."""
        channels, y = self.pick(x.channels, x.channels, 1), x
        coarse = not np.mod(x.size, 2).any() and self.pick(True, True, False)
        if coarse:
            y = self.apply(self.pick(layers.MaxPooling2D, layers.AveragePooling2D)(2), y)
        activation = self.pick(*ACTIVATIONS)
        y = self.apply(
            layers.Conv2D(channels, self.pair(1, 2, 3), 1, "same", activation=activation), y
        )
        if coarse:
            up = self.pick(layers.UpSampling2D(), layers.Conv2DTranspose(channels, 3, 2, "same"))
            y = self.apply(up, y)
        return self.join(y, x)

    def join(self, x, *others):
        others = others[-2:] or (x,)
        widths = {t.channels for t in (x, *others)} - {1}
        if len(widths) > 1 or self.pick(True, False, False):
            return self.apply(layers.Concatenate(), x, *others)
        kind = self.pick(layers.Add, layers.Add, layers.Multiply, layers.Subtract, layers.Maximum)
        return self.apply(kind(), x, *others[: 1 if kind is layers.Subtract else None])


class NoRoomError(Exception):
    pass


def need(condition):
    if not condition:
        raise NoRoomError
