import json
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from weights import netfile
from weights.errors import UserError
from weights.geometry import Size
from weights.model import run
from weights.network import Metadata

# Each was written by the release that brought its version in. Never regenerate them.
VERSION_1, VERSION_2, VERSION_3 = (
    Path(__file__).with_name(f"version-{n}.flarenet") for n in (1, 2, 3)
)


@pytest.mark.parametrize(
    ("path", "metadata", "digest"),
    [
        (VERSION_1, Metadata(channel_order="bgr", trained_size=256), "dbfa07d53faa50f2"),
        (VERSION_2, Metadata(declared_size=Size(0, 0)), "57b2df391c8900a3"),
        (VERSION_3, Metadata(), "d750f8d759ed1694"),
    ],
)
def test_a_file_of_each_version_still_gives_its_picture(path, metadata, digest):
    network = netfile.load(path)
    assert network.metadata == metadata
    (result,) = run(network, [(np.arange(9 * 11 * 3) * 37 % 256).reshape(9, 11, 3)])
    assert sha256(result.tobytes()).hexdigest()[:16] == digest


def test_saving_what_was_loaded_gives_the_same_bytes(tmp_path):
    first, second = tmp_path / "first.flarenet", tmp_path / "second.flarenet"
    netfile.save(netfile.load(VERSION_1), first)
    netfile.save(netfile.load(first), second)
    assert first.read_bytes() == second.read_bytes()
    for old, new in zip(netfile.load(VERSION_1).nodes, netfile.load(second).nodes, strict=True):
        np.testing.assert_array_equal(old.tensor.scale, new.tensor.scale)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-40], "damaged"),
        (lambda data: b"\x80\x04K\x01.", "damaged"),
        (lambda data: b"[]", "damaged"),
        (lambda data: data.replace(b'"high":255', b'"high":254', 1), "checksum"),
        (lambda data: data.replace(b'"version":1', b'"version":99'), "version 99.*upgrade"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, spoil, message):
    (path := tmp_path / "bad.flarenet").write_bytes(spoil(VERSION_1.read_bytes()))
    with pytest.raises(UserError, match=message):
        netfile.load(path)


@pytest.mark.parametrize(
    ("name", "field", "value", "message"),
    [
        ("first", "kind", "Shell", "Shell"),
        ("first", "name", "a;b", "plain identifier"),
        ("first", "inputs", ["up"], "precede"),
        ("first", "inputs", [], "0 inputs"),
        ("first", "bias", [1], "bias for each channel"),
        ("first", "bias", [0.5] * 6, "damaged"),
        ("first", "bias", [2**60] * 6, "more than 53 bits"),
        ("first", "shift", [-1] * 6, "needs a shift"),
        ("first", "edge", "mirror", "mirror"),
        ("first", "rows", {"kernel": 10**9}, "reaches further"),
        ("first", "tensor", {"low": 9, "high": 0, "scale": [1] * 6}, "range 9..0"),
        ("pool", "tensor", {"low": 0, "high": 9, "scale": [1] * 6}, "narrower"),
        ("pool", "tile", [0, 2], "must be positive"),
        ("up", "tensor", {"low": 0, "high": 255, "scale": [1] * 6}, "different scales"),
        ("last_sigmoid", "entries", [256], "outside its range"),
    ],
)
def test_an_inconsistent_network_is_refused(tmp_path, name, field, value, message):
    document = json.loads(VERSION_1.read_bytes())
    next(node for node in document["network"]["nodes"] if node["name"] == name)[field] = value
    body = json.dumps(document["network"], separators=(",", ":"))
    document["sha256"] = sha256(body.encode()).hexdigest()
    (path := tmp_path / "bad.flarenet").write_text(json.dumps(document))
    with pytest.raises(UserError, match=message):
        netfile.load(path)


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    def half_written(path, data):
        path.write_text("half")
        raise OSError("the disk is full")

    (path := tmp_path / "model.flarenet").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError, match="full"):
        netfile.save(netfile.load(VERSION_1), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
