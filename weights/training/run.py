"""A whole run: draft, full-size and quantisation-aware stages, ending in a quantised file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from rich.progress import MofNCompleteColumn, Progress

from weights import graph as floats
from weights import netfile
from weights.files import write_whole
from weights.graph import WHITE, Graph
from weights.importers import import_model
from weights.network import Metadata, Network
from weights.quantiser import quantise
from weights.training import losses, schedules
from weights.training.batches import Miner, batch, batches, taught
from weights.training.claim import claim
from weights.training.console import CONSOLE
from weights.training.curves import curves_png
from weights.training.dataset import Dataset
from weights.training.loop import Epoch, Stage, fit, validation_loss
from weights.training.qat import TrainableNetwork
from weights.training.settings import FLARE, TRANSFER, Settings
from weights.training.soap import Soap
from weights.training.start import saved, starting_model, teaching_model
from weights.training.twin import outer_scale, training_twin, without_outer_scale

FLOAT_MODEL, QUANTISED_MODEL = "model.keras", f"model{netfile.SUFFIX}"
STAGES = "draft", "full", "quantised"
VALIDATION_BATCHES = 16
CALIBRATION_PICTURES = 32
AFTER_DRAFT = 0.3  # of the learning rate
QAT_RATE = 0.02  # in steps of an integer weight


def train(settings: Settings, data: Dataset, out: Path) -> Network:
    """Trains, or resumes the run in `out`, and writes the float and the quantised model there."""
    keras.utils.set_random_seed(settings.seed)
    model, teacher = starting_model(settings), teaching_model(settings)
    claim(out, settings, data.digest())
    run = _Run(settings, data, out, teacher)

    twin = training_twin(model, bfloat16=settings.bfloat16)
    rate = settings.learning_rate
    if settings.draft_steps:
        draft, steps = without_outer_scale(twin), settings.draft_steps
        run.fit("draft", run.stage("draft", draft, twin.variables, steps, rate, outer_scale(twin)))
        rate *= AFTER_DRAFT
    if settings.steps:
        run.fit("full", run.stage("full", twin, twin.variables, settings.steps, rate))
    model.set_weights(twin.get_weights())
    write_whole(out / FLOAT_MODEL, saved(model))

    metadata = Metadata(
        channel_order="bgr" if settings.bgr else "rgb",
        # Only flare can be estimated from a shrunken frame, which is what this size is for.
        trained_size=settings.size if settings.task == FLARE else None,
    )
    network = run.quantised(import_model(out / FLOAT_MODEL, metadata))
    netfile.save(network, out / QUANTISED_MODEL)
    return network


class _Run:
    def __init__(
        self, settings: Settings, data: Dataset, out: Path, teacher: keras.Model | None
    ) -> None:
        self.teacher: Any = teacher and training_twin(teacher, bfloat16=settings.bfloat16)
        self.settings, self.out = settings, out
        self.training, self.held_out = data.split()
        self.history: dict[str, list[Epoch]] = {}

    def stage(
        self,
        name: str,
        model: Callable[..., tf.Tensor],
        variables: Sequence[keras.Variable],
        steps: int,
        rate: float,
        shrink: int = 1,
    ) -> Stage:
        settings = self.settings
        size = settings.size // shrink
        thesis = settings.schedule == "thesis"
        wait = 8 if settings.architecture == TRANSFER else 10
        shape = size, settings.batch_size, settings.wide_share
        held_out = batches(
            self.held_out.sampler(size, settings.seed + 1, settings.task, settings.shares), *shape
        )
        rng = np.random.default_rng(settings.seed)

        def forward(x: tf.Tensor, training: bool) -> tf.Tensor:
            # Fine-tuning keeps a model's normalisation statistics, which small batches would upset.
            run = partial(model, training=training and settings.start is None)
            return run(x[..., ::-1])[..., ::-1] if settings.bgr else run(x)

        @tf.function(autograph=False)
        def damage(frames: tf.Tensor) -> tf.Tensor:
            clean = tf.cast(frames, tf.float32) / WHITE
            return losses.mse(clean, tf.cast(forward(clean, False), tf.float32))

        sampler, miner = (
            self.training.sampler(size, settings.seed, settings.task, settings.shares),
            None,
        )
        if sampler.clean and settings.clean_tries > 1:
            miner = Miner(sampler.clean, damage, settings.clean_tries)

        @tf.function(autograph=False)
        def lesson(frames: tf.Tensor) -> tf.Tensor:
            return tf.cast(self.teacher(tf.cast(frames, tf.float32) / WHITE), tf.float32) * WHITE

        drawn = batches(sampler, *shape, miner)
        return Stage(
            forward=forward,
            variables=variables,
            optimiser=keras.optimizers.Nadam(rate) if thesis else Soap(rate),
            loss=losses.weighted(dict(settings.loss)),
            schedule=partial(schedules.plateau, wait=wait) if thesis else schedules.anneal,
            learning_rate=rate,
            batches=taught(drawn, lesson) if self.teacher and name != "draft" else drawn,
            validation=[held_out(rng) for _ in range(VALIDATION_BATCHES)],
            steps=steps,
            epoch_steps=settings.epoch_steps,
            seed=(settings.seed, STAGES.index(name)),
        )

    def fit(self, name: str, stage: Stage) -> None:
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=CONSOLE) as progress:
            task = progress.add_task(name, total=stage.steps)
            for step, epochs in fit(stage, self.out / f"{name}.npz"):
                progress.update(task, completed=step)
                if epochs and epochs[-1].step == step:
                    self._record(name, epochs)

    def _record(self, name: str, epochs: list[Epoch]) -> None:
        self.history[name] = epochs
        last = epochs[-1]
        CONSOLE.print(
            f"{name} step {last.step}: loss {last.training:.4f}, validation {last.validation:.4f}"
        )
        plain = {stage: [asdict(epoch) for epoch in done] for stage, done in self.history.items()}
        write_whole(self.out / "history.json", json.dumps(plain, indent=1).encode())
        write_whole(self.out / "curves.png", curves_png(self.history))

    def quantised(self, graph: Graph) -> Network:
        """Calibrates on training pictures, then trains the integers if that improves on it."""
        settings = self.settings
        sampler = self.training.sampler(
            settings.size, settings.seed, settings.task, settings.shares
        )
        rng = np.random.default_rng(settings.seed)
        flared, _ = batch([sampler(rng, settings.size) for _ in range(CALIBRATION_PICTURES)])
        with CONSOLE.status("Quantising"):
            network = quantise(graph, settings.precision, list(flared))
        if not settings.qat_steps:
            return network

        resamplers = [n.name for n in graph.nodes if isinstance(n, floats.Conv) and n.denominator]
        trainable = TrainableNetwork(network, fixed=resamplers)
        stage = self.stage(
            "quantised", trainable, trainable.variables, settings.qat_steps, QAT_RATE
        )
        stage = replace(stage, schedule=schedules.anneal)
        before = validation_loss(stage)
        self.fit("quantised", stage)
        if self.history["quantised"][-1].validation < before:
            return trainable.export()
        CONSOLE.print(f"Keeping the network as first quantised, whose validation was {before:.4f}")
        return network
