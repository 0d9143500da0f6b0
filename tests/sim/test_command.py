"""`python -m sim`, as a user calls it."""

import re

import numpy as np
import pytest

from rtl import build
from sim.__main__ import main
from tests.networks import random_frames, small_unet
from weights import model, netfile
from weights.geometry import Size
from weights.images import read_image, write_image

NETWORK = small_unet()
PICTURES = dict(zip("ab", random_frames(NETWORK, Size(7, 5), 2), strict=True))
MODEL = ["--model", "unet.flarenet", "--fps", "500000"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    netfile.save(NETWORK, "unet.flarenet")
    for name, picture in PICTURES.items():
        write_image(f"{name}.png", picture)
    return tmp_path


def filtered(name):
    return next(model.run(NETWORK, [PICTURES[name]]))


@pytest.mark.parametrize("engine", [None, "amaranth", "model"])
def test_every_engine_writes_the_same_pictures_and_names_itself(engine, capsys):
    main(["a.png", "b.png", *MODEL, *(["--engine", engine] if engine else [])])
    for name, picture in PICTURES.items():
        assert np.array_equal(read_image(f"out/{name}.png"), filtered(name))
        assert np.array_equal(
            read_image(f"out/compare/{name}.png"), np.hstack([picture, filtered(name)])
        )
    printed = capsys.readouterr().out
    assert f"Engine: {engine or 'verilator'}" in printed
    assert (engine == "model") != bool(
        re.search(r"conv1 +\d+% +\d+%(?s:.*)latency(?s:.*)frames/s", printed)
    )


def test_pictures_keep_their_own_sizes_unless_one_is_given():
    write_image("c.png", np.zeros((3, 9, 3), np.uint8))
    main(["a.png", "c.png", *MODEL, "--engine", "model"])
    main(["c.png", *MODEL, "--engine", "model", "--size", "4x6", "--out", "sized"])
    assert [read_image(p).shape[:2] for p in ("out/a.png", "out/c.png", "sized/c.png")] == [
        (5, 7),
        (3, 9),
        (6, 4),
    ]


def test_a_build_is_run_exactly_as_it_lies(folder):
    build.main([*MODEL, "--size", "7x5", "--fps", "2000", "--out", "core"])
    main(["a.png", "--build", "core", "--vcd", "waves/core.vcd"])
    assert np.array_equal(read_image("out/a.png"), filtered("a"))
    assert "core.conv1.o_valid" in (folder / "waves/core.gtkw").read_text()

    verilog = folder / "core/flarenet.v"
    verilog.write_text(
        verilog.read_text().replace("assign m_axis_video_tdata = ", "assign m_axis_video_tdata = ~")
    )
    with pytest.raises(SystemExit, match="Mismatch in layer video_out at frame 0, row 0, column 0"):
        main(["b.png", "--build", "core"])
    assert not (folder / "out/b.png").exists()
    assert (folder / "out/fault.vcd").exists()


def test_a_layer_runs_alone_against_keras_and_saves_its_streams(folder, capsys):
    main(["--model", "flarenet-simple", "--layer", "down2", "--vcd", "layer.vcd"])
    assert "Against Keras" in capsys.readouterr().out
    save = (folder / "layer.gtkw").read_text()
    assert "-down2_depthwise\n" in save
    assert "down2__o_payload" in save
    assert "down2__o_payload" in (folder / "layer.vcd").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.png", "--out", "."], "overwrite the input"),
        (["a.png", "other/A.png"], "would both be saved"),
        (["a.png", "unet.flarenet"], "damaged"),
        (["missing.png"], "missing.png"),
        (["--layer", "nothing"], "choose from conv1"),
        (["--engine", "amaranth", "--size", "640x480"], "hours"),
        (["--build", "."], "fixes its model"),
        (["--vcd", "a.png"], "ends in .vcd"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(arguments, message, folder, capsys):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(SystemExit) as raised:
        main([*arguments, *MODEL])
    assert raised.value.code == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
