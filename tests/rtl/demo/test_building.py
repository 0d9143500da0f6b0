"""What `--bitstream` refuses, and what it does on an AMD board, with a stand-in for Vivado."""

import re
import shlex
from pathlib import Path

import pytest

from boards.catalogue import find_board
from rtl import project
from rtl.demo import building
from sim.toolchain import icarus
from tests.builds import tclsh, tiny_mode, tiny_network
from tests.networks import HALVING, ZCU
from weights.errors import UserError
from weights.wrapping import Wrapping

PRIMITIVES = """
module IBUF(input I, output O); endmodule
module OBUFT(input I, T, output O); endmodule
module IBUFDS(input I, IB, output O); endmodule
module BUFG(input I, output O); endmodule
module FDPE #(parameter INIT = 0) (input C, CE, PRE, D, output Q); endmodule
module MMCME4_BASE
  #(parameter CLKIN1_PERIOD = 0.0, DIVCLK_DIVIDE = 1, CLKFBOUT_MULT_F = 5.0, CLKOUT0_DIVIDE_F = 1.0)
  (input CLKIN1, CLKFBIN, RST, PWRDWN, output CLKFBOUT, CLKOUT0, LOCKED);
  initial $display("%0.0f MHz",
    1000 / CLKIN1_PERIOD / DIVCLK_DIVIDE * CLKFBOUT_MULT_F / CLKOUT0_DIVIDE_F);
endmodule
"""
MOCK_VIVADO = """
proc option {name words} {lindex $words [lsearch $words $name]+1}
proc unknown {args} {if {"-file" in $args} {close [open [option -file $args] w]}}
proc create_project {args} {file mkdir [option -name $args].cache}
proc add_files {path} {close [open $path]}
proc read_xdc {path} {source $path}
proc get_timing_paths {args} {return path}
proc get_property {name path} {return $::env(SLACK)}
proc write_bitstream {args} {close [open [lindex $args end] w]}
close [open [option -log $argv] w]
source [option -source $argv]
"""


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        ({}, {"video_clock_mhz": 100}, "drop --video-clock"),
        ({}, {"pixels_per_clock": 2}, "drop --pixels-per-clock"),
        ({}, {"wrapping": Wrapping(bits=10)}, "drop --bits"),
        ({}, {"wrapping": Wrapping(previous=True)}, "drop --estimate previous"),
        ({}, {"clock_mhz": 12.5}, "cannot make 1000000 baud"),
        ({"channels": 1}, {}, "4x3x1 into 4x3x1"),
        ({"axis": HALVING}, {}, "4x3x3 into 2x2x3"),
    ],
)
def test_a_core_that_the_demo_cannot_run_is_refused_before_planning(
    network, options, message, tmp_path, monkeypatch
):
    monkeypatch.delattr(project, "plan_core")
    board, mode = find_board("ulx3s"), tiny_mode(**options)
    with pytest.raises(UserError, match=message):
        project.build(tiny_network(**network), board, mode, tmp_path, bitstream=True)


def build_for_zcu(folder):
    return project.build(tiny_network(), ZCU, tiny_mode(clock_mhz=250), folder, bitstream=True)


def test_without_vivado_an_amd_board_is_refused_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "has_vivado", lambda: False)
    with pytest.raises(UserError, match="needs Vivado"):
        build_for_zcu(tmp_path / "build")
    assert not list(tmp_path.iterdir())


def test_the_demos_sources_have_the_boards_pins_and_the_wanted_clock(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "has_vivado", lambda: True)
    monkeypatch.setattr(project, "run_vivado", lambda *arguments: None)
    build_for_zcu(tmp_path)
    sources = {path.name: path.read_text() for path in tmp_path.glob("flarenet_demo*")}
    assert len(sources) == 4
    assert str(Path(project.__file__).parents[1]) not in "".join(sources.values())
    assert (tmp_path / "report.json").exists()

    pins = dict(re.findall(r'LOC (\w+) \[get_ports "(\w+)"', sources["flarenet_demo.xdc"]))
    ports = re.search(r"^module flarenet_demo\((.*)\);", sources["flarenet_demo.v"], re.M)[1]
    assert pins.keys() == {"AH18", "AH17", "A20", "C19"}
    assert set(pins.values()) == set(ports.split(", "))

    (tmp_path / "primitives.v").write_text(PRIMITIVES)
    files = "primitives.v", "flarenet_demo.v", "flarenet_demo_design.v"
    compiled = icarus().run("iverilog", "-Wportbind", "-o", "demo", *files, cwd=tmp_path)
    assert compiled.returncode == 0, compiled.stdout
    assert "dangling" not in compiled.stdout
    assert icarus().run("vvp", "demo", cwd=tmp_path).stdout == "250 MHz\n"


def test_vivado_is_run_if_it_is_there_and_gives_a_bitstream_only_if_timing_is_met(
    tmp_path, monkeypatch
):
    (tmp_path / "mock.tcl").write_text(MOCK_VIVADO)
    command = shlex.join([str(tclsh()), str(tmp_path / "mock.tcl")])
    (tmp_path / "vivado").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (tmp_path / "vivado").chmod(0o755)
    monkeypatch.setenv("VIVADO", str(tmp_path / "vivado"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    monkeypatch.setenv("SLACK", "-0.1")
    with pytest.raises(UserError, match="does not meet setup timing; lower --clock") as raised:
        build_for_zcu(tmp_path / "build")
    log = Path(str(raised.value).split("its log is ")[1])
    assert log.with_name("flarenet_demo_timing.rpt").exists()
    assert not list(tmp_path.rglob("*.bit"))

    monkeypatch.setenv("SLACK", "0.1")
    assert "flarenet_demo.bit" in build_for_zcu(tmp_path / "build")["files"]
    assert all(path.is_file() for path in (tmp_path / "build").iterdir())
