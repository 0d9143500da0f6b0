"""The original model, run by Keras, as the independent reference for the integer network.

Only the tolerances come from our float graph; every expected value comes from Keras.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from weights import keras_file
from weights.accuracy import real
from weights.errors import UserError
from weights.framing import framed
from weights.geometry import Size
from weights.graph import Floats
from weights.images import Frame
from weights.importers import import_model
from weights.names import CROP, PAD
from weights.network import Integers, Network
from weights.planes import to_frame, to_planes
from weights.tolerance import Tolerance, Tolerances, rms, saturated


@dataclass(frozen=True)
class Expected:
    """A node's output in steps of its tensor, laid out as `model.trace` gives it."""

    values: Floats  # Keras's, clipped to the range that the node can hold
    tolerance: Floats  # on each value
    rms_tolerance: float

    def excess(self, integers: Integers) -> Floats:
        """Each value's error as a share of its tolerance."""
        return np.abs(integers - self.values) / self.tolerance

    def mismatch(self, integers: Integers) -> str | None:
        """How `integers` differ from Keras by more than the tolerances, if they do."""
        if integers.shape != self.values.shape:
            return f"the shape is {integers.shape}, and Keras gives {self.values.shape}"
        for row, column, channel in np.argwhere(self.excess(integers) > 1)[:1]:
            place = row, column, channel
            return (
                f"row {row}, column {column}, channel {channel} is {integers[place]}, and Keras "
                f"gives {self.values[place]:.2f} ± {self.tolerance[place]:.2f}"
            )
        if (error := rms(integers - self.values)) > self.rms_tolerance:
            return f"the RMS error is {error:.2f} steps, beyond {self.rms_tolerance:.2f}"
        return None


class Reference:
    """What Keras makes of the file `source`, from which the unframed `network` was quantised."""

    def __init__(self, source: str | Path, network: Network) -> None:
        # Importing first refuses every layer that could carry code, before Keras sees the file.
        self.graph = import_model(Path(source), network.metadata)
        self.network = network
        self._tolerances = Tolerances(self.graph, network)
        self._model = _load(Path(source))

    @cached_property
    def _ends(self) -> dict[str, str]:
        """The node that holds each Keras layer's output."""
        return {node.layers[-1]: node.name for node in self.graph.nodes if node.layers}

    @property
    def names(self) -> tuple[str, ...]:
        """The nodes that Keras's own layers can make from other nodes."""
        return tuple(
            node.name
            for node in self.graph.nodes
            if node.reads and self._ends.keys() >= set(node.reads)
        )

    def sources(self, name: str) -> tuple[str, ...]:
        """The nodes that feed the Keras layers which end at `name`."""
        return tuple(self._ends[layer] for layer in self.graph.by_name[name].reads)

    def layer(self, name: str, trace: Mapping[str, Integers]) -> Expected:
        """One layer alone, on the integers that `trace` holds for its `sources`: a strict bound."""
        if name not in self.names:
            raise UserError(f"Keras has no output for {name}; choose from {', '.join(self.names)}")
        padded = {self.network.inputs[0]: trace[PAD]} if PAD in trace else {}
        trace = {**trace, **padded}
        planes = {
            source: real(to_planes(trace[source]), self.network.by_name[source].tensor)
            for source in self.sources(name)
        }
        batches = [_batch(planes[source]) for source in self.sources(name)]
        result = batches if len(batches) > 1 else batches[0]
        for layer in self.graph.by_name[name].layers:
            result = self._model.get_layer(layer)(result, training=False)
        return self._expected(name, _planes(result), self._tolerances.layer(name, planes))

    def whole(self, frame: Frame) -> dict[str, Expected]:
        """The whole model on an RGB frame of any size: `names`, and the framed network's output."""
        size = Size(frame.shape[1], frame.shape[0])
        sizes = framed(self.network, size).sizes(size)
        padded = sizes.get(PAD, size)
        margins = [(0, padded.height - size.height), (0, padded.width - size.width), (0, 0)]
        frame = np.pad(frame, margins, "edge")

        metadata, (last,) = self.network.metadata, self.network.outputs
        result, by_layer = self._run(self.graph.input_planes(frame) + metadata.input_range[0])
        values = {n: _planes(by_layer[self.graph.by_name[n].layers[-1]]) for n in self.names}
        values[last] = result - metadata.output_range[0]
        tolerances = self._tolerances.whole(frame)
        expected = {name: self._expected(name, values[name], tolerances[name]) for name in values}
        if CROP in sizes:
            kept, full = np.s_[: sizes[CROP].height, : sizes[CROP].width], expected[last]
            share = sizes[CROP].pixels / sizes[last].pixels  # all the error may lie in what is kept
            expected[CROP] = Expected(
                full.values[kept], full.tolerance[kept], full.rms_tolerance / share**0.5
            )
        return expected

    def _run(self, planes: Floats) -> tuple[Floats, dict[str, Any]]:
        """The model's result, and each layer's output as the model computes it."""
        outputs: dict[str, Any] = {}

        def recorded(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
            def recording(*args: Any, **kwargs: Any) -> Any:
                result = call(*args, **kwargs)
                outputs[name] = result
                return result

            return recording

        for layer in self._model.layers:
            layer.call = recorded(layer.name, layer.call)
        try:
            # `call` takes any frame size, where `model(...)` insists on the size it was saved with.
            return _planes(self._model.call(_batch(planes), training=False)), outputs
        finally:
            for layer in self._model.layers:
                del layer.call

    def _expected(self, name: str, planes: Floats, tolerance: Tolerance) -> Expected:
        tensor = self.network.by_name[name].tensor
        values = to_frame(saturated(planes, tensor)) / tensor.scale
        return Expected(
            values, np.broadcast_to(to_frame(tolerance.each), values.shape), tolerance.rms
        )


def _load(path: Path) -> Any:
    package = "keras" if keras_file.read(path).keras_version >= 3 else "tf_keras"
    try:
        keras = import_module(package)
        import_module("weights.training.layers")  # registers ours
    except ImportError:
        raise UserError(
            f"comparing with Keras needs TensorFlow and {package}; pip install 'flarenet[train]'"
        ) from None
    return keras.models.load_model(path, compile=False)


def _batch(planes: Floats) -> Any:
    return import_module("tensorflow").constant(to_frame(planes)[None], "float32")


def _planes(batch: Any) -> Floats:
    return to_planes(np.asarray(batch, np.float64).reshape(np.shape(batch)[-3:]))
