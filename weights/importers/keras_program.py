"""A Keras file as operations to lower."""

from pathlib import Path

from weights import keras_file
from weights.errors import UserError
from weights.importers.builder import CHANNELS_FIRST, CHANNELS_LAST
from weights.importers.keras_layers import LAYERS, settings_of
from weights.importers.keras_operations import OPERATIONS
from weights.importers.program import Operation, Program


def program(path: Path) -> Program:
    model = keras_file.read(path)
    inputs = [layer for layer in model.layers if layer.kind == "InputLayer"]
    if len(inputs) != 1 or len(model.outputs) != 1:
        raise UserError(
            f"{path} has {len(inputs)} inputs and {len(model.outputs)} outputs; "
            "save a model that takes one picture and gives one"
        )
    (source,) = inputs
    return Program(
        path=path,
        input=source.name,
        shape=source.config.get("batch_shape") or source.config.get("batch_input_shape") or (),
        layouts=(CHANNELS_LAST, CHANNELS_FIRST),
        operations=[
            _operation(layer, model.keras_version) for layer in model.layers if layer is not source
        ],
        output=model.outputs[0],
    )


def _operation(layer: keras_file.Layer, keras_version: int) -> Operation:
    kind, settings = layer.kind, settings_of(layer.config | layer.keywords)
    if kind in ("TFOpLambda", "SlicingOpLambda"):
        kind = f"tf.{layer.config.get('function')}"
    if kind.startswith(("tf.", "ops.")):
        name = keras_file.snake_case(kind.rsplit(".", 1)[1]).strip("_")
        lowering = OPERATIONS.get(name)
    else:
        lowering = LAYERS.get(kind)
    if keras_version < 3 and settings.get("activation") == "hard_sigmoid":
        settings["activation"] = "hard_sigmoid_2"
    return Operation(
        name=layer.name,
        kind=kind,
        lowering=lowering,
        arguments=layer.arguments,
        attributes=settings | ({"weights": layer.weights} if layer.weights else {}),
        outputs=[layer.name],
        in_keras=layer.is_top_level and kind in LAYERS and kind not in ("Permute", "Reshape"),
    )
