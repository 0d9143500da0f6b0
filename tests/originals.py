"""Runs a model file in the framework that it was made for."""

from importlib import import_module

import numpy as np
import onnxruntime

from weights import keras_file


def original(path, channels_last=False):
    """A function from a `[row, column, channel]` array of floats to the model's result."""
    if path.suffix != ".onnx":
        package = "keras" if keras_file.read(path).keras_version >= 3 else "tf_keras"
        model = import_module(package).models.load_model(path, compile=False)
        return lambda frame: np.asarray(model(frame[None].astype(np.float32)))[0]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    (port,) = session.get_inputs()
    dtype = np.float16 if "16" in port.type else np.float32

    def run(frame):
        planar = port.shape[1] == frame.shape[2] and not channels_last
        batch = (np.moveaxis(frame, 2, 0) if planar else frame)[None].astype(dtype)
        result = session.run(None, {port.name: batch})[0][0].astype(np.float32)
        return np.moveaxis(result, 0, 2) if planar else result

    return run
