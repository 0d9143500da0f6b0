"""The training loop: seeded, checkpointed after every epoch, and exactly resumable."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from io import BytesIO
from math import isfinite
from pathlib import Path
from time import perf_counter
from zipfile import BadZipFile

import keras
import numpy as np
import tensorflow as tf

from weights.errors import UserError
from weights.files import write_whole
from weights.graph import WHITE
from weights.images import Frame
from weights.training.batches import Batches
from weights.training.losses import Loss
from weights.training.schedules import Schedule


@dataclass(frozen=True, kw_only=True)
class Epoch:
    step: int
    training: float
    validation: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One stretch of training."""

    forward: Callable[[tf.Tensor, bool], tf.Tensor]  # of a batch in 0..1, and whether it trains
    variables: Sequence[keras.Variable]
    optimiser: keras.optimizers.Optimizer
    loss: Loss
    schedule: Schedule
    learning_rate: float
    batches: Batches
    validation: Sequence[tuple[Frame, Frame]]  # batches
    steps: int
    epoch_steps: int
    seed: tuple[int, ...]

    def loss_on(self, flared: tf.Tensor, target: tf.Tensor, training: bool = False) -> tf.Tensor:
        flared, target = (tf.cast(pictures, tf.float32) / WHITE for pictures in (flared, target))
        return self.loss(flared, target, tf.cast(self.forward(flared, training), tf.float32))


def validation_loss(stage: Stage) -> float:
    return float(np.mean([stage.loss_on(*pictures) for pictures in stage.validation]))


def fit(stage: Stage, checkpoint: Path) -> Iterator[tuple[int, list[Epoch]]]:
    """Trains on from `checkpoint`, yielding the steps done and the epochs so far."""
    trainable = [variable for variable in stage.variables if variable.trainable]
    stage.optimiser.build(trainable)
    state = [*stage.variables, *stage.optimiser.variables]
    epochs = _restore(checkpoint, state) if checkpoint.exists() else []

    @tf.function(autograph=False)
    def learn(flared: tf.Tensor, target: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = stage.loss_on(flared, target, training=True)
        stage.optimiser.learning_rate = rate
        stage.optimiser.apply(tape.gradient(loss, trainable), trainable)
        return loss

    step = epochs[-1].step if epochs else 0
    yield step, epochs
    losses: list[float] = []
    started = perf_counter()
    while step < stage.steps:
        share = stage.schedule(step, stage.steps, [epoch.validation for epoch in epochs])
        if share is None:
            return
        pictures = stage.batches(np.random.default_rng([*stage.seed, step]))
        losses.append(float(learn(*pictures, tf.constant(share * stage.learning_rate, tf.float32))))
        if not isfinite(losses[-1]):
            raise UserError(f"training diverged at step {step}; lower --learning-rate")
        step += 1
        if step % stage.epoch_steps == 0 or step == stage.steps:
            validation = validation_loss(stage)
            seconds = perf_counter() - started
            training = float(np.mean(losses))
            epochs.append(
                Epoch(step=step, training=training, validation=validation, seconds=seconds)
            )
            _save(checkpoint, state, epochs)
            losses, started = [], perf_counter()
        yield step, epochs


def _save(checkpoint: Path, state: Sequence[keras.Variable], epochs: Sequence[Epoch]) -> None:
    encoded = BytesIO()
    history = json.dumps([asdict(epoch) for epoch in epochs])
    np.savez(encoded, *(variable.numpy() for variable in state), epochs=history)
    write_whole(checkpoint, encoded.getvalue())


def _restore(checkpoint: Path, state: Sequence[keras.Variable]) -> list[Epoch]:
    try:
        with np.load(checkpoint) as saved:
            for index, variable in enumerate(state):
                variable.assign(saved[f"arr_{index}"])
            return [Epoch(**epoch) for epoch in json.loads(str(saved["epochs"]))]
    except (BadZipFile, EOFError, KeyError, ValueError):
        raise UserError(f"{checkpoint} is damaged; delete it to train that stage again") from None
