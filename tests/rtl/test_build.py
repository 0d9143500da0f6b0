"""`python -m rtl.build`, as a user calls it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rtl import project
from rtl.build import main
from tests.networks import small_unet
from weights import netfile
from weights.errors import UserError


@pytest.fixture
def options(tmp_path):
    netfile.save(small_unet(), tmp_path / "unet.flarenet")
    model, out = str(tmp_path / "unet.flarenet"), str(tmp_path / "build")
    return ["--model", model, "--size", "20x10", "--fps", "200000", "--out", out]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_writes_the_documented_files_ports_and_keys(options, tmp_path, capsys):
    main(options)
    files = contents(tmp_path / "build")
    assert {
        "flarenet.v",
        "flarenet.h",
        "flarenet.tcl",
        "flarenet.xdc",
        "report.json",
    } <= files.keys()

    header = re.search(r"^module flarenet\(([^)]*)\);", files["flarenet.v"].decode(), re.M)
    ports = {port for port in re.findall(r"\w+", header[1]) if not port.startswith("s_axi_")}
    video = {
        f"{side}_axis_video_t{name}"
        for side in "sm"
        for name in ("data", "valid", "ready", "user", "last")
    }
    assert ports == {"aclk", "aresetn", "irq"} | video

    report = json.loads(files["report.json"])
    assert (report["width"], report["height"], report["clock_mhz"]) == (20, 10, 300)
    assert report["fps"] == pytest.approx(300e6 / report["cycles_per_frame"])
    assert report["fps"] >= 200_000
    assert report["latency_cycles"] > 0 < report["macs_per_frame"]
    assert {"dsp", "lut", "ff", "memory_bits"} <= report["estimate"].keys()
    assert f"{report['cycles_per_frame']:,} cycles a frame" in capsys.readouterr().out


def test_another_process_writes_the_same_bytes_and_no_path(options, tmp_path):
    main(options)
    root = Path(project.__file__).parents[1]
    subprocess.run(
        [sys.executable, "-m", "rtl.build", *options, "--out", tmp_path / "again"],
        cwd=root,
        check=True,
    )
    files = contents(tmp_path / "build")
    assert files == contents(tmp_path / "again")
    assert not re.search(rb"/(home|tmp|usr)/|" + re.escape(bytes(root)), b"".join(files.values()))


def test_a_new_build_replaces_the_old_one_and_nothing_else(options, tmp_path):
    main(options)
    (tmp_path / "build" / "notes.txt").write_text("mine")
    main([*options, "--name", "left_eye"])
    files = contents(tmp_path / "build")
    assert files["notes.txt"] == b"mine"
    assert "flarenet.v" not in files
    assert all(
        name.startswith((b"left_eye", b"\\left_eye."))
        for name in re.findall(rb"(?m)^module (\S+)", files["left_eye.v"])
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (["--board", "zcu999"], "unknown board"),
        (["--fps", "9000000"], "best rate that fits"),
        (["--name", "module"], "keyword"),
        (["--name", "a; b"], "cannot name a module"),
        (["--size", "big"], "WIDTHxHEIGHT"),
        (["--scale", "0"], "from 1 to 64"),
        (["--scale", "2", "--no-blend"], "--no-blend needs"),
        (["--model", __file__], "cannot read"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_the_earlier_build(
    mistake, message, options, tmp_path, capsys
):
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "flarenet.v").write_text("earlier")
    with pytest.raises(SystemExit) as raised:
        main([*options, *mistake])
    assert raised.value.code == 2
    assert message in capsys.readouterr().err
    assert contents(tmp_path / "build") == {"flarenet.v": b"earlier"}


def test_a_tool_that_fails_at_the_last_step_leaves_the_earlier_build(
    options, tmp_path, monkeypatch
):
    def fail(*arguments):
        raise UserError("yosys failed")

    main(options)
    earlier = contents(tmp_path / "build")
    monkeypatch.setattr(project, "synthesise", fail)
    with pytest.raises(SystemExit):
        main([*options, "--size", "24x12", "--synth"])
    assert contents(tmp_path / "build") == earlier
