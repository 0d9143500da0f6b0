"""The `.flarenet` file: a quantised network as JSON, with a version and a checksum."""

import json
from dataclasses import fields, is_dataclass
from hashlib import sha256
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from weights.detection.nodes import VISION_KINDS
from weights.errors import UserError
from weights.files import write_whole
from weights.geometry import Size
from weights.network import KINDS, Network, Node

SUFFIX = ".flarenet"
FORMAT = "flarenet"
VERSION = 3
MAX_BYTES = 1 << 28


def save(network: Network, path: str | Path) -> None:
    network.validate()
    body = _encode(network)
    document = {"format": FORMAT, "version": VERSION, "sha256": _digest(body), "network": body}
    write_whole(Path(path), _text(document).replace(b'{"kind"', b'\n{"kind"') + b"\n")


def load(path: str | Path) -> Network:
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES >> 20} MiB; use a smaller network")
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise ValueError("it is of another format")
        if document["version"] > VERSION:
            raise UserError(
                f"{path} is of format version {document['version']}, and this release reads up "
                f"to version {VERSION}; upgrade FlareNet"
            )
        if document["sha256"] != _digest(document["network"]):
            raise ValueError("its checksum is wrong")
        if document["version"] == 1:
            _migrate_version_1(document["network"])
        network: Network = _decode(Network, document["network"])
        network.validate()
    except UserError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise UserError(
            f"{path} is damaged or is not a network file ({error}); "
            "make it again with python -m weights.quantize"
        ) from None
    return network


def _migrate_version_1(body: Any) -> None:
    """Version 1 had no groups but the depthwise, and pooled only whole tiles."""
    for node in body["nodes"]:
        if node.pop("depthwise", False):
            node["groups"] = len(node["bias"])
        for axis, length in zip(("columns", "rows"), node.pop("tile", ()), strict=False):
            node[axis] = {"kernel": length, "stride": length}


def _text(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _digest(body: Any) -> str:
    return sha256(_text(body)).hexdigest()


def _saved(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if "unsaved" not in field.metadata]


def _encode(value: Any) -> Any:
    if is_dataclass(value):
        kind = {"kind": type(value).__name__} if isinstance(value, Node) else {}
        return kind | {name: _encode(getattr(value, name)) for name in _saved(value)}
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _decode(hint: Any, value: Any) -> Any:
    """`value` as the type `hint`. A field that the file lacks takes its default."""
    origin, arguments = get_origin(hint), get_args(hint)
    if is_dataclass(hint):
        members = dict(value)
        kind: Any = (KINDS | VISION_KINDS)[members.pop("kind")] if hint is Node else hint
        hints = {name: hint for name, hint in get_type_hints(kind).items() if name in _saved(kind)}
        return kind(**{name: _decode(hints[name], item) for name, item in members.items()})
    if hint is Size:
        return Size(*_decode(tuple[int, int], value))
    if origin is tuple and isinstance(value, list):
        each = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return tuple(_decode(*pair) for pair in zip(each, value, strict=True))
    if origin is np.ndarray:
        return np.array(value).astype(get_args(arguments[1])[0], casting="safe")
    if origin is UnionType:
        return None if value is None else _decode(arguments[0], value)
    if hint is float and type(value) is int:
        return float(value)
    if type(value) is hint or (origin is Literal and value in arguments):
        return value
    raise TypeError(f"{value!r:.40} is not of type {hint}")
