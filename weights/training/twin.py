"""Copies of a model that compute the same thing and train faster on a CPU."""

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, layers

from weights.training.blocks import OUTER

PICTURE_CHANNELS = 3
DENSE_CHANNELS = 64


class _Bilinear(layers.UpSampling2D):
    """Keras's own layer ends in a clip, whose gradient costs more than the resizing."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.image.resize(inputs, tf.shape(inputs)[1:3] * self.size), inputs.dtype)


class _CappedReLU(layers.ReLU):
    """TensorFlow has a fast kernel for a cap of 6 alone."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu6(inputs * (6 / self.max_value)) * (self.max_value / 6)


class _Grouped(layers.Conv2D):
    """Keras hands groups to XLA, which is tens of times slower than a dense kernel with zeros."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _convolved(self, inputs, ungrouped(self.kernel, self.groups))


class _Depthwise(layers.DepthwiseConv2D):
    """The same holds for TensorFlow's depthwise gradients, up to some tens of channels."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        rows, columns, channels, _ = self.kernel.shape
        kernel = ungrouped(tf.reshape(self.kernel, (rows, columns, 1, -1)), channels)
        return _convolved(self, inputs, kernel)


def ungrouped(kernel: tf.Tensor, groups: int) -> tf.Tensor:
    """The dense kernel that computes what a grouped one does."""
    _, _, inputs, outputs = kernel.shape
    own = np.kron(np.eye(groups), np.ones((inputs, outputs // groups)))
    dense = tf.tile(kernel, (1, 1, groups, 1))
    return dense * tf.cast(own, dense.dtype)


def _convolved(layer: keras.Layer, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    x = tf.nn.conv2d(x, kernel, layer.strides, layer.padding.upper())
    return layer.activation(tf.nn.bias_add(x, layer.bias) if layer.use_bias else x)


def training_twin(model: keras.Model, *, bfloat16: bool) -> keras.Model:
    """A copy of `model` with its own weights. Pictures stay float32: bfloat16 would band them."""

    def clone(layer: keras.Layer) -> keras.Layer:
        config, kind = layer.get_config(), type(layer)
        if kind is layers.UpSampling2D and layer.interpolation == "bilinear":
            kind = _Bilinear
        if kind is layers.ReLU and layer.max_value and not layer.negative_slope + layer.threshold:
            kind = _CappedReLU
        if kind is layers.Conv2D and layer.groups > 1 and layer.dilation_rate == (1, 1):
            kind = _Grouped
        if kind is layers.DepthwiseConv2D and layer.dilation_rate == (1, 1):
            kind = _Depthwise if layer.kernel.shape[2] <= DENSE_CHANNELS else kind
        if bfloat16 and layer.output.shape[-1] > PICTURE_CHANNELS:
            config["dtype"] = "mixed_bfloat16"
        return kind.from_config(config)

    picture = keras.Input((None, None, model.input.shape[-1]))
    twin = keras.models.clone_model(model, picture, clone_function=clone)
    twin.set_weights(model.get_weights())
    return twin


def outer_scale(model: keras.Model) -> int:
    """How many times the model shrinks a picture before it starts work."""
    outer = [layer for layer in model.layers if layer.name.startswith(OUTER)]
    return max(
        (layer.size[0] for layer in outer if isinstance(layer, layers.UpSampling2D)), default=1
    )


def without_outer_scale(model: keras.Model) -> keras.Model:
    """`model` for pictures shrunk by its `outer_scale`, on the same weights: much cheaper."""

    def call(layer: keras.Layer, *inputs: KerasTensor) -> KerasTensor:
        return inputs[0] if layer.name.startswith(OUTER) else layer(*inputs)

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)
