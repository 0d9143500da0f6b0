"""The Keras layers of evolved networks, and the head that ends every candidate."""

import keras
import numpy as np
from keras import KerasTensor, layers

from weights.search.genome import Block, Blueprint, Kind
from weights.search.tasks import Segmentation, Task
from weights.training.architectures import NORM_MOMENTUM, flarenet_simple

HEAD_VARIANCE = 1e-3  # nearly no correction at first, but weights that the planner cannot drop


def outputs_of(task: Task) -> int:
    return len(task.classes) if isinstance(task, Segmentation) else 3


def head(task: Task, name: str) -> keras.Layer:
    """Gives each class's score, or the correction to each colour."""
    small = keras.initializers.VarianceScaling(HEAD_VARIANCE)
    return layers.Conv2D(outputs_of(task), 1, kernel_initializer=small, name=name)


def result(task: Task, picture: KerasTensor, values: KerasTensor) -> KerasTensor:
    """What the loss sees, given the head's values at full size."""
    if isinstance(task, Segmentation):
        return values
    return layers.ReLU(1.0, name="clean")(layers.Add(name="corrected")([picture, values]))


def exported(task: Task, model: keras.Model) -> keras.Model:
    """What the core computes: for segmentation, the class with the highest score."""
    if isinstance(task, Segmentation):
        return keras.Model(model.input, keras.ops.argmax(model.output, axis=-1, keepdims=True))
    return model


def new_picture() -> KerasTensor:
    return keras.Input((None, None, 3), name="picture")


def convolution(channels: int, kernel: int, name: str, strides: int = 1) -> keras.Layer:
    return layers.Conv2D(
        channels, kernel, strides, "same", kernel_initializer="he_normal", name=name
    )


def normalisation(name: str) -> keras.Layer:
    return layers.BatchNormalization(momentum=NORM_MOMENTUM, name=name)


def enlarged(x: KerasTensor, times: int, name: str) -> KerasTensor:
    return layers.UpSampling2D(times, interpolation="bilinear", name=name)(x) if times > 1 else x


def evolved(blueprint: Blueprint, task: Task) -> keras.Model:
    blocks, tensors = blueprint.blocks, [new_picture()]
    for index, block in enumerate(blocks[1:], 1):
        sources = [(tensors[i], blocks[i].scale) for i in block.inputs]
        tensors.append(_block(block, sources, f"{block.kind}{index}"))
    values = enlarged(head(task, "head")(tensors[-1]), blocks[-1].scale, "head_up")
    return keras.Model(tensors[0], result(task, tensors[0], values))


def _block(block: Block, sources: list[tuple[KerasTensor, int]], name: str) -> KerasTensor:
    (x, scale), channels, kernel = sources[0], block.channels, block.kernel

    def normalised(x: KerasTensor, name: str) -> KerasTensor:
        return normalisation(f"{name}_norm")(convolution(channels, kernel, name)(x))

    def relu(x: KerasTensor, name: str) -> KerasTensor:
        return layers.ReLU(name=f"{name}_relu")(x)

    def projected(x: KerasTensor, name: str) -> KerasTensor:
        return x if x.shape[-1] == channels else convolution(channels, 1, f"{name}_project")(x)

    match block.kind:
        case Kind.CONV_BLOCK:
            return relu(normalised(x, name), name)
        case Kind.RES_BLOCK:
            inner = normalised(relu(normalised(x, f"{name}a"), f"{name}a"), f"{name}b")
            return relu(layers.Add(name=name)([projected(x, name), inner]), name)
        case Kind.STRIDED:
            return convolution(channels, kernel, name, block.scale // scale)(x)
        case Kind.SEPARABLE:
            return relu(layers.SeparableConv2D(channels, kernel, 1, "same", name=name)(x), name)
        case Kind.TRANSPOSED:
            up = layers.Conv2DTranspose(channels, kernel, scale // block.scale, "same", name=name)
            return relu(up(x), name)
        case Kind.MAX_POOL:
            return layers.MaxPooling2D(kernel, 2, "same", name=name)(x)
        case Kind.AVERAGE_POOL:
            return layers.AveragePooling2D(kernel, 2, "same", name=name)(x)
        case Kind.RELU:
            return relu(x, name)
    summed, parts = block.kind == Kind.SUM, []
    for side, (x, scale) in zip("ab", sources, strict=True):
        x = projected(x, f"{name}{side}") if summed else x
        parts.append(enlarged(x, scale // block.scale, f"{name}{side}_up"))
    return (layers.Add if summed else layers.Concatenate)(name=name)(parts)


def listing_1(task: Task, *, residual: bool) -> keras.Model:
    """The thesis's network: as it is, or with the head that every candidate has."""
    model = flarenet_simple()
    if not residual:
        return model
    values = head(task, "head")(model.layers[-1].input)
    return keras.Model(model.input, result(task, model.input, values))


def seed_weights(model: keras.Model, seed: int) -> None:
    """Draws the kernels again. Keras's own seed is global, and a Dask worker's threads share it."""
    rng = np.random.default_rng(seed)
    for layer in model.layers:
        for part in "kernel", "depthwise", "pointwise":
            kernel = getattr(layer, part if part == "kernel" else f"{part}_kernel", None)
            if kernel is not None:
                usual = getattr(layer, f"{part}_initializer")
                config = usual.get_config() | {"seed": int(rng.integers(1, 2**31))}
                kernel.assign(usual.from_config(config)(kernel.shape))
