"""Builds, trains, quantises and prices candidates. Importing this loads TensorFlow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from rich.progress import Progress

from weights import netfile
from weights.errors import UserError
from weights.graph import WHITE
from weights.images import Frame
from weights.importers import import_model
from weights.network import Metadata, Network
from weights.quantiser import quantise
from weights.search.designs import Design, Listing1, Pruned
from weights.search.hardware import macs_a_pixel
from weights.search.layers import evolved, exported, listing_1, seed_weights
from weights.search.settings import COARSEST, Settings
from weights.search.tasks import IGNORED, Segmentation, Task
from weights.search.trial import Outcome, Trial
from weights.search.unet import UNet, renormalise
from weights.training import losses, schedules
from weights.training.batches import Batches
from weights.training.console import CONSOLE
from weights.training.loop import Stage, fit
from weights.training.soap import Soap
from weights.training.twin import training_twin

CALIBRATION_PICTURES, NORMALISATION_BATCHES = 16, 12
CHECKPOINT_STEPS = 200
PROXY, DROP_PATH, FULL, CALIBRATION = range(4)  # keep the seeds of these apart


@dataclass(frozen=True)
class Trainer:
    settings: Settings
    task: Task

    def screen(self, design: Design) -> Trial:
        """Prices a design before training: quantised roughly, planned, and not elaborated."""
        glimpse = [frame[: 2 * COARSEST, : 2 * COARSEST] for frame in self._pictures(2)]
        return self._priced(design, self._model(design), glimpse)[0].trial

    def proxy(self, design: Design) -> Outcome:
        """Trains a design briefly. A pruned U-Net has been trained already."""
        model = self._model(design)
        if isinstance(design, Pruned):
            pictures = self._pictures(NORMALISATION_BATCHES * self.settings.batch_size)
            renormalise(model, np.split(pictures, NORMALISATION_BATCHES))
            return self._judged(design, model, self.settings.steps)
        twin = training_twin(model, bfloat16=False)
        batches = partial(self.task.batch, count=self.settings.batch_size)
        stage = self._stage(twin, twin.variables, batches, self.settings.steps, PROXY)
        try:
            with TemporaryDirectory() as folder:
                for _ in fit(replace(stage, epoch_steps=stage.steps), Path(folder, "unused.npz")):
                    pass
        except UserError as error:  # it diverged
            trial = Trial(name=design.name, layers=design.describe(), steps=stage.steps)
            return Outcome(replace(trial, refusal=str(error)))
        model.set_weights(twin.get_weights())
        return self._judged(design, model, stage.steps)

    def in_full(self, design: Design, batches: Batches, checkpoint: Path) -> Outcome:
        """Trains a design afresh, or a pruned U-Net further."""
        model = self._model(design)
        twin = training_twin(model, bfloat16=False)
        stage = self._stage(twin, twin.variables, batches, self.settings.full_steps, FULL)
        _fit_visibly(stage, checkpoint, f"Training {design.name}")
        model.set_weights(twin.get_weights())
        earlier = self.settings.steps if isinstance(design, Pruned) else 0
        return self._judged(design, model, earlier + stage.steps)

    def drop_path(self, batches: Batches, checkpoint: Path) -> list[NDArray[np.float32]]:
        """The U-Net's weights, trained so that it can do without any of its scales."""
        unet = self._unet()

        def forward(pictures: tf.Tensor, training: bool) -> tf.Tensor:
            step = tf.cast(stage.optimiser.iterations, tf.int32)
            return unet.with_drop_path(pictures, training, tf.stack([self.settings.seed, step]))

        stage = self._stage(forward, unet.whole.variables, batches, self.settings.steps, DROP_PATH)
        _fit_visibly(stage, checkpoint, "Drop-path training")
        return unet.whole.get_weights()

    def _unet(self) -> UNet:
        unet = UNet(self.task, self.settings.width)
        seed_weights(unet.whole, self.settings.seed)
        return unet

    def _model(self, design: Design) -> keras.Model:
        if isinstance(design, Pruned):
            unet = self._unet()
            if design.weights:
                unet.whole.set_weights(design.weights)
            return unet.pruned(design.scales)
        if isinstance(design, Listing1):
            model = listing_1(self.task, residual=design.residual)
        else:
            model = evolved(design, self.task)
        seed_weights(model, self.settings.seed)
        return model

    def _stage(
        self,
        model: Callable[..., tf.Tensor],
        variables: Sequence[keras.Variable],
        batches: Batches,
        steps: int,
        purpose: int,
    ) -> Stage:
        """Every candidate gets the same batches, so that luck in them decides nothing."""
        settings, labelled = self.settings, isinstance(self.task, Segmentation)
        return Stage(
            forward=lambda pictures, training: model(pictures, training=training),
            variables=variables,
            optimiser=Soap(settings.learning_rate),
            loss=cross_entropy if labelled else losses.weighted({"rmse": 1}),
            schedule=schedules.anneal,
            learning_rate=settings.learning_rate,
            batches=batches,
            # The loop wants a loss for its history; candidates are judged once quantised.
            validation=[self.task.batch(np.random.default_rng(settings.seed), 1)],
            steps=steps,
            epoch_steps=CHECKPOINT_STEPS,
            seed=(settings.seed, purpose),
        )

    def _pictures(self, count: int) -> Frame:
        return self.task.batch(np.random.default_rng([self.settings.seed, CALIBRATION]), count)[0]

    def _judged(self, design: Design, model: keras.Model, steps: int) -> Outcome:
        """The cost is planned again, since DSP packing and accumulators follow the weights."""
        outcome, network = self._priced(design, model, list(self._pictures(CALIBRATION_PICTURES)))
        quality = self.task.quality(network, self.task.validation) if network else None
        return replace(outcome, trial=replace(outcome.trial, steps=steps, quality=quality))

    def _priced(
        self, design: Design, model: keras.Model, calibration: list[Frame]
    ) -> tuple[Outcome, Network | None]:
        settings, files, network = self.settings, {}, None
        parameters = sum(int(np.prod(variable.shape)) for variable in model.trainable_variables)
        trial = Trial(name=design.name, layers=design.describe(), parameters=parameters)
        # Flare has a size relative to the field of view. A segmenter runs on the frame as it is.
        side = None if isinstance(self.task, Segmentation) else self.task.side
        try:
            with TemporaryDirectory() as folder:
                exported(self.task, model).save(source := Path(folder, "model.keras"))
                graph = import_model(source, Metadata(trained_size=side))
                # An untrained network's range means nothing, so doubts about it would only alarm.
                network = quantise(graph, settings.precision, calibration, warns=False)
                netfile.save(network, source.with_suffix(netfile.SUFFIX))
                files = {path.suffix: path.read_bytes() for path in Path(folder).iterdir()}
            trial = replace(trial, macs=macs_a_pixel(network))
            if trial.macs > (settings.max_macs or np.inf) and not isinstance(design, Listing1):
                raise UserError(f"its {trial.macs:,g} MACs a pixel are more than --max-macs")
            trial = replace(trial, cost=settings.hardware.cost(network))
        except UserError as error:
            trial = replace(trial, refusal=str(error))
        return Outcome(trial, files), network


def cross_entropy(_: tf.Tensor, target: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    """The mean over the pixels that are not ignored. The loop has divided `target` by white."""
    classes = tf.cast(tf.round(target[..., 0] * WHITE), tf.int32)
    counted = tf.cast(classes != IGNORED, tf.float32)
    each = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.where(counted > 0, classes, 0), scores)
    return tf.reduce_sum(each * counted) / tf.maximum(tf.reduce_sum(counted), 1)


def _fit_visibly(stage: Stage, checkpoint: Path, description: str) -> None:
    with Progress(console=CONSOLE) as progress:
        bar = progress.add_task(description, total=stage.steps)
        for step, _ in fit(stage, checkpoint):
            progress.update(bar, completed=step)
