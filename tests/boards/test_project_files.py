import os
import subprocess
import sysconfig
from dataclasses import replace

import pytest

from boards.catalogue import find_board
from boards.flow import project_files
from tests.builds import run_tcl
from weights.errors import UserError

# Stands in for Vivado. It prints each command, and takes a path's slack from the array `slacks`.
MOCK_VIVADO = r"""
foreach command {synth_design opt_design place_design phys_opt_design route_design
                 write_checkpoint report_utilization report_timing_summary report_bus_skew
                 create_clock} {
    proc $command {args} {puts [join [info level 0]]}
}
proc read_verilog {path} {close [open $path]}
proc read_xdc {args} {
    if {"out_of_context" in $args} {source [lindex $args end]} else {puts "read_xdc $args"}
}
proc get_ports {name} {return $name}
proc get_cells {args} {
    regexp {NAME =~ "(.*)/\*"} [lindex $args end] -> layer
    return [expr {[info exists ::slacks($layer)] ? [list $layer] : ""}]
}
proc get_timing_paths {args} {
    set key [lindex [lindex $args end] 0]
    return [expr {[info exists ::slacks($key)] ? [list $key] : ""}]
}
proc get_property {name path} {return $::slacks([lindex $path 0])}
"""
MET = "-setup 0.112 -hold 0.010 conv1 0.112 pool1 1.250"


def write_project(folder, board, layers=(), **options):
    folder.mkdir()
    files = project_files(board, top="core", clock_mhz=300, layers=layers, **options)
    for name, text in files.items():
        (folder / name).write_text(text)


def run_vivado(tmp_path, slacks, *, board=None, layers=("conv1", "pool1", "wires"), **options):
    write_project(tmp_path / "a [b] $c", board or find_board("zcu"), layers, **options)
    (tmp_path / "a [b] $c" / "core.v").touch()
    script = f"{MOCK_VIVADO}\narray set slacks {{{slacks}}}\nsource {{a [b] $c/core.tcl}}\n"
    return run_tcl(script, tmp_path)


def test_vivado_routes_out_of_context_at_the_planned_clock(tmp_path):
    result = run_vivado(tmp_path, MET)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[:6] == [
        "create_clock -name aclk -period 3.333 aclk",
        "synth_design -top core -part xczu7ev-ffvc1156-2-e -mode out_of_context",
        "opt_design",
        "place_design",
        "phys_opt_design",
        "route_design",
    ]


def test_vivado_gets_the_video_clock_and_then_the_crossing(tmp_path):
    result = run_vivado(tmp_path, MET, video_clock_mhz=148.5)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[:3] == [
        "create_clock -name aclk -period 3.333 aclk",
        "create_clock -name video_aclk -period 6.734 video_aclk",
        "read_xdc core_crossing.xdc",
    ]
    assert "report_bus_skew" in result.stdout


def test_nextpnr_gets_both_frequencies(tmp_path):
    write_project(tmp_path / "a b", find_board("ecpix5"), video_clock_mhz=74.25)
    tools = {"YOSYS": "true", "NEXTPNR_ECP5": "echo"}
    command = subprocess.check_output(["sh", "a b/core.sh"], cwd=tmp_path, env=os.environ | tools)
    assert b"--lpf core.lpf --lpf-allow-unconstrained" in command
    assert (tmp_path / "a b" / "core.lpf").read_text().splitlines() == [
        'FREQUENCY NET "aclk" 300 MHZ;',
        'FREQUENCY NET "video_aclk" 74.25 MHZ;',
    ]


def test_vivado_reports_slack_by_layer(tmp_path):
    rows = [line.split() for line in run_vivado(tmp_path, MET).stdout.splitlines()]
    assert all(row in rows for row in (["conv1", "0.112"], ["pool1", "1.250"], ["wires", "none"]))


@pytest.mark.parametrize(
    ("slacks", "check"),
    [("-setup -0.001 -hold 0.1", "setup"), ("-setup 0.1 -hold -0.2", "hold"), ("", "setup")],
    ids=["setup", "hold", "nothing timed"],
)
def test_vivado_fails_unless_timing_is_met(tmp_path, slacks, check):
    result = run_vivado(tmp_path, slacks)
    assert result.returncode != 0
    assert f"core does not meet {check} timing" in result.stderr


def test_a_users_text_stays_inert_in_tcl(tmp_path):
    text = '[exit 3] $x "}; exit 4 \\'
    result = run_vivado(tmp_path, MET, board=replace(find_board("zcu"), part=text), layers=[text])
    assert result.returncode == 0, result.stderr
    assert f"-part {text} -mode" in result.stdout
    assert f"  {text} " in result.stdout


@pytest.mark.parametrize("top", ["", "2fast", "a b", "a;b", "../a", "a\n", "é"])
def test_a_top_name_that_would_need_quoting_is_refused(top):
    with pytest.raises(UserError, match="cannot name a module"):
        project_files(find_board("ecpix5"), top=top, clock_mhz=100, layers=[])


@pytest.mark.slow
@pytest.mark.parametrize(("bits", "meets_timing"), [(4, True), (256, False)])
def test_the_ecp5_script_routes_and_fails_unless_timing_is_met(tmp_path, bits, meets_timing):
    write_project(tmp_path / "a b", find_board("ecpix5"))
    (tmp_path / "a b" / "core.v").write_text(
        f"module core(input aclk, output reg [{bits - 1}:0] n);"
        " always @(posedge aclk) n <= n + 1; endmodule"
    )
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    result = subprocess.run(
        ["sh", "a b/core.sh"], cwd=tmp_path, env=os.environ | {"PATH": search_path}
    )
    assert (result.returncode == 0) == meets_timing
    verdict = "PASS" if meets_timing else "FAIL"
    assert f"({verdict} at 300.0" in (tmp_path / "a b" / "core.nextpnr.log").read_text()
