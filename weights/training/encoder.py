"""The encoder of FlareNet-TL: the first 13 blocks of a MobileNetV2 that the user saved."""

from pathlib import Path

import keras

from weights import keras_file
from weights.errors import UserError

# At strides 2, 4, 8 and 16.
FEATURES = [f"block_{number}_expand_relu" for number in (1, 3, 6, 13)]
# The published widths, told apart by the channels of one layer.
TELLING_LAYER = "block_12_project"
ALPHAS = {32: 0.35, 48: 0.5, 72: 0.75, 96: 1.0, 128: 1.3, 136: 1.4}
HOW_TO_SAVE = "keras.applications.MobileNetV2(alpha=0.35, include_top=False).save('encoder.keras')"


def mobilenet_encoder(path: Path) -> keras.Model:
    """From a picture to `FEATURES`. The layers are Keras's own; only arrays come from the file."""
    if not path.is_file():
        raise UserError(f"there is no file {path}; save an encoder with {HOW_TO_SAVE}")
    stored = {layer.name: layer.weights for layer in keras_file.read(path).layers}

    def unsuitable(reason: str) -> UserError:
        return UserError(f"{path} is not an RGB MobileNetV2: {reason}; save one with {HOW_TO_SAVE}")

    if not stored.get(TELLING_LAYER) or stored[TELLING_LAYER][0].ndim != 4:
        raise unsuitable(f"it has no convolution named {TELLING_LAYER}")
    alpha = ALPHAS.get(stored[TELLING_LAYER][0].shape[-1])
    if alpha is None:
        raise unsuitable(f"its alpha is none of {', '.join(map(str, ALPHAS.values()))}")

    whole = keras.applications.MobileNetV2((None, None, 3), alpha, include_top=False, weights=None)
    encoder = keras.Model(whole.input, [whole.get_layer(name).output for name in FEATURES])
    for layer in encoder.layers:
        arrays = stored.get(layer.name, [])
        if [array.shape for array in arrays] != [tuple(each.shape) for each in layer.weights]:
            raise unsuitable(f"its {layer.name} is missing or has another shape")
        layer.set_weights(arrays)
    return encoder
