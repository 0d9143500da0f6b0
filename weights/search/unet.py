"""The simplified U-Net of Dolata and Reiner (2019), any of whose scales can be switched off.

::

    picture ─▶ stem ─┬─────────────────────────────────────── head ──────▶ + ─▶ result
                     └▶ down2 ─┬─────────────────────▶ + ─▶ up2 ─▶ head ─▶─┘
                               └▶ down4 ─▶ ... ─▶ up4 ─┘

Every block has the same width and every skip is added, so a block can be left out without
changing a shape. A scale that is off only shrinks, enlarges and adds.
"""

from collections.abc import Callable, Collection, Iterable

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, layers

from weights.graph import WHITE
from weights.images import Frame
from weights.search.designs import SCALES
from weights.search.layers import convolution, enlarged, head, new_picture, normalisation, result
from weights.search.tasks import Task

DROP_SHARE = 0.25  # the paper's

Path = Callable[[], KerasTensor]
Switch = Callable[[int, Path, Path], KerasTensor]  # of a scale, and its paths when on and off


class UNet:
    """Owns the weights, which every pruned model shares."""

    def __init__(self, task: Task, width: int) -> None:
        def block(name: str, depth: int = 2) -> list[keras.Layer]:
            return [
                layer
                for each in (f"{name}{letter}" for letter in "ab"[:depth])
                for layer in (
                    convolution(width, 3, each),
                    normalisation(f"{each}_norm"),
                    layers.ReLU(name=f"{each}_relu"),
                )
            ]

        self.task, self.stem = task, block("stem", depth=1)
        self.down = {
            scale: [layers.MaxPooling2D(2, name=f"pool{scale}"), *block(f"down{scale}")]
            for scale in SCALES
        }
        self.up = {scale: block(f"up{scale}") for scale in SCALES}
        self.heads = head(task, "head1"), head(task, "head2")
        self.whole = self.pruned(SCALES)

    def pruned(self, scales: Collection[int]) -> keras.Model:
        """The model in which only `scales` are on."""
        picture = new_picture()

        def switch(scale: int, on: Path, off: Path) -> KerasTensor:
            return on() if scale in scales else off()

        def doubled(x: KerasTensor, scale: int) -> KerasTensor:
            return enlarged(x, 2, f"enlarge{scale}")

        return keras.Model(picture, self._run(picture, switch, doubled, training=None))

    def with_drop_path(self, pictures: tf.Tensor, training: bool, seed: tf.Tensor) -> tf.Tensor:
        """In training, the two integers of `seed` decide which scales are off for this batch."""
        chances = tf.random.stateless_uniform([len(SCALES)], seed)

        def switch(scale: int, on: Path, off: Path) -> tf.Tensor:
            return tf.cond(chances[SCALES.index(scale)] >= DROP_SHARE, on, off)

        def doubled(x: tf.Tensor, scale: int) -> tf.Tensor:
            return tf.image.resize(x, (2 * x.shape[1], 2 * x.shape[2]))  # faster than Keras's

        return self._run(pictures, switch, doubled, True) if training else self.whole(pictures)

    def _run(
        self,
        picture: KerasTensor,
        switch: Switch,
        doubled: Callable[[KerasTensor, int], KerasTensor],
        training: bool | None,
    ) -> KerasTensor:
        def through(block: list[keras.Layer], x: KerasTensor) -> KerasTensor:
            for layer in block:
                x = layer(x) if training is None else layer(x, training=training)
            return x

        def level(finer: KerasTensor, scale: int) -> KerasTensor:
            shrink = layers.AveragePooling2D(2, name=f"shrink{scale}")
            x = switch(scale, lambda: through(self.down[scale], finer), lambda: shrink(finer))
            if 2 * scale in SCALES:
                x = layers.Add(name=f"skip{scale}")([x, doubled(level(x, 2 * scale), 2 * scale)])
            return switch(scale, lambda: through(self.up[scale], x), lambda: x)

        # The heads come before the last sum, so that the longest skip stores few channels.
        fine, first = through(self.stem, picture), SCALES[0]
        parts = [self.heads[0](fine), doubled(self.heads[1](level(fine, first)), first)]
        return result(self.task, picture, layers.Add(name="skip1")(parts))


def renormalise(model: keras.Model, batches: Iterable[Frame]) -> None:
    """Measures the normalisations' statistics afresh: drop-path leaves a blend of every path's."""
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    usual = norms[0].momentum
    for count, pictures in enumerate(batches):
        for norm in norms:
            norm.momentum = count / (count + 1)  # a plain mean
        model(pictures / np.float32(WHITE), training=True)
    for norm in norms:
        norm.momentum = usual
