"""Reads the layers of a `.keras` or `.h5` file as plain data, without Keras.

Only JSON and arrays are read, so nothing in a model can run.
"""

import json
import re
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from weights.errors import UserError
from weights.files import MAX_MODEL_BYTES, check_model_size
from weights.graph import Floats
from weights.trees import Output, leaves, with_leaves

SUFFIXES = (".keras", ".h5", ".hdf5")
MAX_LAYERS = 1000
WEIGHTED = re.compile("Conv|Dense|Normalization|PReLU|Recurrence")

# What a wrong structure raises, whether zipfile, h5py or our own indexing meets it first.
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
    *(LookupError, ValueError, TypeError, AttributeError),
)

Entry = dict[str, Any]  # a layer or a model, as the file's JSON describes it


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One use of a layer or an operation. An `Output` among its arguments is another's result."""

    name: str
    kind: str  # the class name: after "ops." for an operation, or after a module that is not Keras
    config: dict[str, Any]
    arguments: list[Any]
    keywords: dict[str, Any]
    weights: list[Floats]
    is_top_level: bool  # the model's `get_layer` finds it by this name, and uses it once

    @property
    def calls(self) -> list[list[str]]:
        return [[each.name for each in leaves(self.arguments) if isinstance(each, Output)]]


@dataclass(frozen=True, kw_only=True)
class Model:
    """Nested models are laid out flat, and each layer follows those that it reads."""

    keras_version: int
    layers: list[Layer]
    outputs: list[str]


class _Tensor(NamedTuple):
    layer: str
    call: int
    output: int


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[^_])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def read(path: Path) -> Model:
    check_model_size(path, path.stat().st_size)
    try:
        description, version = _read_zip(path) if zipfile.is_zipfile(path) else _read_h5(path)
        layers: dict[str, Layer] = {}
        outputs = _flatten(path, description, None, layers)
        names = [each.name for each in outputs]
        return Model(keras_version=int(version[:1]), layers=list(layers.values()), outputs=names)
    except UserError:
        raise
    except _DAMAGE:
        raise UserError(f"{path} is damaged or is not a Keras model; save it again") from None


def _read_zip(path: Path) -> tuple[Entry, str]:
    """The model's description, with `weights` added to each layer's."""
    with zipfile.ZipFile(path) as archive:
        check_model_size(path, sum(member.file_size for member in archive.infolist()))
        description = json.loads(archive.read("config.json"))
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        stored = BytesIO(archive.read("model.weights.h5"))

    arrays: dict[str, dict[int, Floats]] = defaultdict(dict)

    def keep(name: str, item: Any) -> None:
        # Some releases wrote Windows's separator, and some another name for the list of layers.
        name = name.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
        if match := re.fullmatch(r"(layers/.*)/vars/(\d+)", name):
            arrays[match[1]][int(match[2])] = _array(item)

    def attach(model: Entry, folder: str) -> None:
        # This format files weights under the class and a count, not under the layer's name.
        seen: Counter[str] = Counter()
        for entry in _entries(path, model):
            stem = snake_case(entry["class_name"])
            key = f"{folder}layers/" + f"{stem}_{seen[stem]}".removesuffix("_0")
            seen[stem] += 1
            entry["weights"] = [arrays[key][index] for index in range(len(arrays[key]))]
            if _is_model(entry):
                attach(entry, f"{key}/")

    with h5py.File(stored) as file:
        file.visititems(keep)
    attach(description, "")
    return description, version


def _read_h5(path: Path) -> tuple[Entry, str]:
    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise UserError(
                f"{path} holds weights and no architecture; "
                "save the model with model.save(), not model.save_weights()"
            )
        description, version = json.loads(file.attrs["model_config"]), file.attrs["keras_version"]
        for entry in _entries(path, description):
            group = file["model_weights"].get(entry["config"]["name"])
            names = [] if group is None else group.attrs.get("weight_names", [])
            if _is_model(entry):
                _share_out(path, entry, {_text(name): _array(group[name]) for name in names})
            else:
                entry["weights"] = [_array(group[name]) for name in names]
        return description, _text(version)


def _share_out(path: Path, model: Entry, arrays: dict[str, Floats]) -> None:
    """A nested model's weights are one list, with the trainable ones first, and each is named after
    the layer as it was called when it was built."""
    owned = defaultdict(list)
    for name, array in arrays.items():
        owned[name.rpartition("/")[0]].append(array)
    layers = [each for each in _all_layers(path, model) if WEIGHTED.search(each["class_name"])]
    named = {
        each["config"]["name"]: [o for o in owned if f"/{o}".endswith(f"/{each['config']['name']}")]
        for each in layers
    }
    owners = [found[0] for found in named.values() if len(found) == 1]
    if len(owners) != len(layers):  # they were renamed
        layers.sort(key=lambda each: not each["config"].get("trainable", True))
        owners = list(owned) if len(owned) == len(layers) else []
    for layer, owner in zip(layers, owners, strict=False):
        layer["weights"] = owned[owner]


def _is_model(entry: Entry) -> bool:
    return entry["class_name"] in ("Functional", "Sequential", "Model")


def _entries(path: Path, model: Entry) -> list[Entry]:
    if not _is_model(model) or "layers" not in model["config"]:
        raise UserError(f"{path} is a subclassed model; rebuild it as Functional or Sequential")
    entries: list[Entry] = model["config"]["layers"]
    _check_count(path, len(entries))
    return entries


def _all_layers(path: Path, model: Entry) -> Iterator[Entry]:
    for entry in _entries(path, model):
        yield from _all_layers(path, entry) if _is_model(entry) else [entry]


def _flatten(
    path: Path, model: Entry, given: list[Output] | None, layers: dict[str, Layer]
) -> list[Output]:
    """Add the layers of `model` to `layers`. A nested one is `given` its inputs."""
    entries, is_top = _entries(path, model), given is None

    def use(entry: Entry, arguments: list[Any], keywords: dict[str, Any]) -> list[Output]:
        if _is_model(entry):
            inputs = [each for each in leaves(arguments) if isinstance(each, Output)]
            return _flatten(path, entry, inputs, layers)
        name = own = str(entry["config"].get("name") or entry["name"])
        while name in layers:
            name += "'"
        _check_count(path, len(layers) + 1)
        layers[name] = Layer(
            name=name,
            kind=_kind(entry),
            config=_plain(entry["config"]),
            arguments=arguments,
            keywords=keywords,
            weights=entry.get("weights", []),
            is_top_level=is_top and name == own and len(entry.get("inbound_nodes", [])) <= 1,
        )
        return [Output(name)]

    if model["class_name"] == "Sequential":
        has_input = entries[0]["class_name"] == "InputLayer"
        if given is None:  # older files leave the input out
            shape = entries[0]["config"].get("batch_input_shape")
            source = {"class_name": "InputLayer", "config": {"name": "input", "batch_shape": shape}}
            given = use(entries[0] if has_input else source, [], {})
        for entry in entries[has_input:]:
            given = use(entry, list(given), {})
        return given

    by_name = {entry["name"]: entry for entry in entries}
    calls = {
        (name, index): _call(call)
        for name, entry in by_name.items()
        for index, call in enumerate(entry["inbound_nodes"])
    }
    inputs, outputs = (
        _tensors(_plain(model["config"][key], True)) for key in ("input_layers", "output_layers")
    )
    # Releases number the uses of a nested model from 0 or from 1.
    first: dict[str, int] = {}
    for tensor in _tensors([list(calls.values()), outputs]):
        first[tensor.layer] = min(first.get(tensor.layer, tensor.call), tensor.call)

    def maker(tensor: _Tensor) -> tuple[str, int]:
        return tensor.layer, tensor.call - first[tensor.layer]

    made = {
        (each.layer, 0): use(by_name[each.layer], [], {}) if given is None else [given[index]]
        for index, each in enumerate(inputs)
    }

    def result(each: Any) -> Any:
        return made[maker(each)][each.output] if isinstance(each, _Tensor) else each

    order = TopologicalSorter({key: map(maker, _tensors(call)) for key, call in calls.items()})
    for key in order.static_order():
        if key not in made:
            made[key] = use(by_name[key[0]], *with_leaves(calls[key], result))
    return list(map(result, outputs))


def _call(call: Any) -> list[Any]:
    """The arguments and the keywords of one use of a layer."""
    if isinstance(call, dict):
        return [_plain(call["args"]), _plain(call["kwargs"])]
    # Keras 2 ends each of the first argument's `[layer, call, output]` with the keywords.
    parts = [call] if isinstance(call[0], str) else call
    first = [part[2] if part[0] == "_CONSTANT_VALUE" else _Tensor(*part[:3]) for part in parts]
    keywords = _plain(parts[0][3], True) if len(parts[0]) > 3 else {}
    return [[first if len(first) > 1 else first[0]], keywords]


def _plain(value: Any, bare_tensors: bool = False) -> Any:
    """JSON with Keras's wrappers taken off."""
    match value:
        case [str(), int(), int(), *_] if bare_tensors:
            return _Tensor(*value[:3])
        case {"class_name": "__keras_tensor__", "config": config}:
            return _Tensor(*config["keras_history"])
        case {"class_name": "__numpy__" | "__tensor__", "config": config}:
            return np.array(config["value"], float)
        case {"class_name": "__tuple__", "config": {"value": items}} | {
            "class_name": "__tuple__",
            "items": items,
        }:
            return _plain(items, bare_tensors)
        case {"class_name": "__slice__", "config": config}:
            return config
        case {"class_name": "__ellipsis__"}:
            return ...
        case dict():
            return {key: _plain(item, bare_tensors) for key, item in value.items()}
        case list():
            return [_plain(item, bare_tensors) for item in value]
    return value


def _tensors(tree: Any) -> list[_Tensor]:
    return [each for each in leaves(tree) if isinstance(each, _Tensor)]


def _kind(entry: Entry) -> str:
    module, kind = (entry.get("module") or "keras").split("."), str(entry["class_name"])
    if (registered := str(entry.get("registered_name") or kind)).startswith("FlareNet>"):
        return registered
    if module[0] not in ("keras", "tf_keras"):
        return ".".join([*module, kind])
    # An `.h5` file names no modules, but only Keras 3's operations have neither of these keys.
    is_bare = "trainable" not in entry["config"] and "batch_shape" not in entry["config"]
    is_keras_3 = any(isinstance(call, dict) for call in entry.get("inbound_nodes", ()))
    return f"ops.{kind}" if "ops" in module or (is_bare and is_keras_3) else kind


def _array(dataset: h5py.Dataset) -> Floats:
    if dataset.external or dataset.is_virtual or dataset.nbytes > MAX_MODEL_BYTES:
        raise ValueError("Keras keeps its weights inside the file")
    with np.errstate(invalid="ignore"):  # the importer names the layers that hold NaN
        return np.asarray(dataset, np.float64)


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _check_count(path: Path, layers: int) -> None:
    if layers > MAX_LAYERS:
        raise UserError(f"{path} has more than {MAX_LAYERS} layers; use a smaller model")
