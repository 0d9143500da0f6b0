"""The model that a run starts from: a new one, or one that any Keras saved."""

from dataclasses import replace
from inspect import signature
from math import lcm
from pathlib import Path
from tempfile import TemporaryDirectory

import keras

from weights import keras_file
from weights.errors import UserError
from weights.framing import period
from weights.importers import import_model
from weights.load import float_source
from weights.training.architectures import ARCHITECTURES
from weights.training.encoder import mobilenet_encoder
from weights.training.layers import ColumnRecurrence, Dpcm
from weights.training.settings import Settings
from weights.training.twin import outer_scale

OWN_LAYERS = {keras.saving.get_registered_name(kind): kind for kind in (ColumnRecurrence, Dpcm)}


def starting_model(settings: Settings) -> keras.Model:
    """Refuses, before any training, a model that the hardware or these settings cannot run."""
    with TemporaryDirectory() as folder:
        if settings.start is None:
            source: Path | None = Path(folder, "new.keras")
            new = _new_model(settings)
            new.save(source)
        else:
            source = float_source(settings.start)
        if source is None:
            raise UserError(f"{settings.start} is quantised; give the .keras file beside it")
        graph = import_model(source)
        model = new if settings.start is None else rebuilt(source)

    if settings.size % (step := lcm(*period(graph))):
        raise UserError(
            f"the model's strides do not divide {settings.size}; make --size a multiple of {step}"
        )
    shape = (1, settings.size, settings.size, 3)
    if graph.nodes[0].channels != 3 or model.compute_output_shape(shape) != shape:
        raise UserError(
            f"{settings.start} does not take RGB and give RGB of the same size; give another"
        )
    if settings.draft_steps and outer_scale(model) == 1:
        raise UserError(
            "only flarenet and flarenet-lite can draft on smaller samples; drop --draft-steps"
        )
    return model


def teaching_model(settings: Settings) -> keras.Model | None:
    """It must pass the checks that a model to fine-tune does."""
    if settings.teacher is None:
        return None
    return starting_model(replace(settings, start=settings.teacher, draft_steps=0))


def _new_model(settings: Settings) -> keras.Model:
    build = ARCHITECTURES[settings.architecture]
    if settings.encoder is None:
        return build()
    encoder = mobilenet_encoder(Path(settings.encoder))
    encoder.trainable = not settings.freeze_encoder
    return build(encoder)


def saved(model: keras.Model) -> bytes:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        model.save(path)
        return path.read_bytes()


def rebuilt(path: Path) -> keras.Model:
    """The model in `path`, for pictures of any size.

    Keras 3 rejects many Keras 2 files, the thesis's among them, for settings that it has dropped.
    """
    if path.suffix.lower() not in keras_file.SUFFIXES:
        raise UserError(f"only a Keras model can be trained, and {path} is not one")
    stored = keras_file.read(path)
    tensors = {}
    for layer in stored.layers:
        if layer.kind == "InputLayer":
            shape = layer.config.get("batch_shape") or layer.config["batch_input_shape"]
            picture = tensors[layer.name] = keras.Input((None, None, shape[3]), name=layer.name)
            continue
        if (kind := OWN_LAYERS.get(layer.kind, getattr(keras.layers, layer.kind, None))) is None:
            raise UserError(
                f"{path} cannot be trained here, because {layer.name!r} is not a layer of Keras 3; "
                "rebuild the model from layers alone"
            )
        known = {"name", *signature(kind.__init__).parameters}
        config = {
            key: value
            for key, value in layer.config.items()
            if key in known and not key.endswith(("initializer", "regularizer", "constraint"))
        }
        if isinstance(config.get("axis"), list):  # as Keras 2 saves a batch normalisation's
            (config["axis"],) = config["axis"]
        built = kind(**config)
        inputs = [tensors[name] for name in layer.calls[0]]
        tensors[layer.name] = built(inputs if len(inputs) > 1 else inputs[0])
        built.set_weights(layer.weights)
    return keras.Model(picture, tensors[stored.outputs[0]])
