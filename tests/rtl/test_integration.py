"""Built cores in other people's designs and tools, as docs/integrating.md describes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from amaranth.sim import Simulator

from sim.core import Core
from sim.toolchain import icarus, verilator
from tests.builds import SIZE, run_tcl, tiny_build, tiny_network
from tests.networks import SAME, random_frames
from weights import model, netfile
from weights.wrapping import Wrapping, wrapped

PAGE = Path(__file__).parents[2] / "docs" / "integrating.md"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    root = tmp_path_factory.mktemp("cores")
    tiny_build(root / "left", "left", tiny_network(1))
    tiny_build(root / "right", "right", tiny_network(2, axis=SAME), video_clock_mhz=100)
    return root


def beats_of(frame):
    """`tuser`, `tlast` and `tdata` of each pixel, as one number."""
    red, green, blue = np.moveaxis(frame.astype(int), -1, 0)
    beats = red << 16 | blue << 8 | green
    beats[:, -1] |= 1 << 24
    beats[0, 0] |= 1 << 25
    return beats.ravel().tolist()


# Sends one frame through the core `name`, and prints what comes out.
DRIVEN_CORE = """
  if (1) begin : around_{name}
    reg [25:0] beats [0:11];
    initial $readmemh("frame.hex", beats);
    integer sent = 0;
    wire [25:0] i = beats[sent % 12];
    wire [25:0] o;
    wire offer = aresetn && sent < 12;
    wire ready, valid;
    always @(posedge {clock}) begin
      if (offer && ready) sent <= sent + 1;
      if (aresetn && valid) $display("{name} %0d", o);
    end
    {name} core(.aclk(aclk), .aresetn(aresetn), {more}
      .s_axis_video_tdata(i[23:0]), .s_axis_video_tlast(i[24]), .s_axis_video_tuser(i[25]),
      .m_axis_video_tdata(o[23:0]), .m_axis_video_tlast(o[24]), .m_axis_video_tuser(o[25]),
      .s_axis_video_tvalid(offer), .s_axis_video_tready(ready),
      .m_axis_video_tvalid(valid), .m_axis_video_tready(1'b1),
      .s_axi_awvalid(1'b0), .s_axi_wvalid(1'b0), .s_axi_arvalid(1'b0));
  end
"""
TWO_CORES = f"""
module bench;
  reg aclk = 0, video_aclk = 0, aresetn = 0;
  always #3 aclk = !aclk;
  always #7 video_aclk = !video_aclk;
  initial begin #100 aresetn = 1; #20000 $finish; end
  {DRIVEN_CORE.format(name="left", clock="aclk", more="")}
  {DRIVEN_CORE.format(name="right", clock="video_aclk", more=".video_aclk(video_aclk),")}
endmodule
"""


def test_two_cores_run_in_one_design_and_each_computes_its_own_network(builds, tmp_path):
    (frame,) = random_frames(tiny_network(), SIZE, 1)
    (tmp_path / "frame.hex").write_text("\n".join(f"{beat:x}" for beat in beats_of(frame)))
    (tmp_path / "bench.sv").write_text(TWO_CORES)
    sources = builds / "left" / "left.v", builds / "right" / "right.v"
    compiled = icarus().run("iverilog", "-g2012", "-o", "bench", "bench.sv", *sources, cwd=tmp_path)
    assert compiled.returncode == 0, compiled.stdout
    printed = icarus().run("vvp", "-n", "bench", cwd=tmp_path).stdout

    results = []
    for name in ("left", "right"):
        (expected,) = model.run(Core.from_build(builds / name).framed, [frame])
        results.append(re.findall(rf"^{name} (\w+)", printed, re.M))
        assert results[-1] == [str(beat) for beat in beats_of(expected)]
    assert results[0] != results[1]


def test_two_cores_headers_compile_together(builds, tmp_path):
    (tmp_path / "both.c").write_text(
        '#include "left/left.h"\n#include "right/right.h"\n#include "left/left.h"\n'
        '_Static_assert(LEFT_STRENGTH_OFFSET == 0x14 && RIGHT_STRENGTH_RESET == 256, "");\n'
    )
    flags = "-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"
    subprocess.run(["cc", *flags, "-I", builds, tmp_path / "both.c"], check=True)


def fusesoc(folder, builds, *arguments):
    homes = {f"XDG_{kind}_HOME": str(folder / "home") for kind in ("CACHE", "CONFIG", "DATA")}
    roots = "--cores-root", builds, "--cores-root", folder
    result = subprocess.run(
        [sys.executable, "-m", "fusesoc.main", *roots, "run", "--work-root", "work", *arguments],
        cwd=folder,
        env=os.environ | homes | {"PATH": verilator().search_path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_fusesoc_lints_a_core_with_verilator(builds, tmp_path):
    assert "verilator -f" in fusesoc(tmp_path, builds, "--target=lint", "flarenet:video:right")


def test_fusesoc_gives_a_users_vivado_project_both_cores_and_scoped_constraints(builds, tmp_path):
    (tmp_path / "camera.core").write_text(
        "CAPI=2:\nname: ::camera:1\n"
        "filesets: {rtl: {depend: ['flarenet:video:left', 'flarenet:video:right']}}\n"
        "targets: {default: {filesets: [rtl], toplevel: camera, default_tool: vivado,"
        " tools: {vivado: {part: xczu7ev-ffvc1156-2-e}}}}\n"
    )
    fusesoc(tmp_path, builds, "--setup", "::camera")
    mock = """
        proc unknown {args} {puts [join $args]; return [lindex $args end]}
        proc read_verilog {path} {close [open $path]; puts "read [file tail $path]"}
        proc read_xdc {ref top paths} {close [open [lindex $paths 0]]; puts "read $ref $top"}
        source camera_1.tcl
    """
    result = run_tcl(mock, tmp_path / "work")
    assert result.returncode == 0, result.stderr
    read = re.findall("^read (.*)", result.stdout, re.M)
    assert sorted(read) == ["-ref right", "left.v", "right.v"]
    assert "set_property PROCESSING_ORDER LATE right_crossing.xdc" in result.stdout


# Runs an XDC file with no commands but those that UG903 allows in one. `clocks` gives each cell's.
MOCK_TIMING = r"""
proc get_cells {patterns} {
    concat {*}[lmap pattern $patterns {
        set found [array names ::clocks [string map {[ \\[ ] \\]} $pattern]]
        if {$found eq ""} {error "no cell matches $pattern"}
        set found
    }]
}
proc get_clocks {option cells} {return $::clocks([lindex $cells 0])}
proc get_property {option name clock} {dict get {aclk 4.0 video_aclk 2.5} $clock}
proc set_max_delay {only from sources to ends limit} {
    if {"$only $from $to" ne "-datapath_only -from -to"} {error "bad options"}
    foreach source $sources {foreach end $ends {puts "delay $source $end $limit"}}
}
proc set_bus_skew {from sources to ends limit} {
    if {"$from $to" ne "-from -to"} {error "bad options"}
    foreach source $sources {foreach end $ends {puts "skew $source $end $limit"}}
}
interp create xdc
foreach command [xdc eval {info commands}] {
    if {$command ni {set expr list}} {xdc hide $command}
}
foreach command {get_cells get_clocks get_property set_max_delay set_bus_skew tcl::mathfunc::min} {
    xdc alias $command $command
}
xdc eval [read [open right/right_crossing.xdc]]
"""


def test_the_constraints_name_real_registers_and_cover_every_path_between_the_clocks(builds):
    verilog = (builds / "right" / "right.v").read_text()
    assert re.search(r"^  \\right\.core__crossing +core__crossing \(", verilog, re.M)
    module = re.search(r"^module \S+core__crossing .*?^endmodule", verilog, re.M | re.S)[0]
    tops = dict(map(reversed, re.findall(r"^  reg (?:\[(\d+):0\] )?(\w+) =", module, re.M)))
    loads = re.findall(r"always @\(posedge (\w+)\)\n +(\w+) <= (\S+?) ?;", module)
    clocks = {name: clock for clock, name, _ in loads}

    def cells(name):  # as Vivado names them
        bits = [f"[{bit}]" for bit in range(int(tops[name]) + 1)] if tops[name] else [""]
        return [f"core__crossing/{name}_reg{bit}" for bit in bits]

    table = " ".join(f"{cell} {clock}" for name, clock in clocks.items() for cell in cells(name))
    result = run_tcl(f"array set clocks {{{table}}}\n{MOCK_TIMING}", builds)
    assert result.returncode == 0, result.stderr
    constrained = {tuple(line.split()) for line in result.stdout.splitlines()}

    needed = set()
    for clock, name, source in loads:
        if clocks.get(source, clock) != clock:
            for kind in ("delay", "skew") if tops[name] else ("delay",):
                pairs = zip(cells(source), cells(name), strict=True)
                needed |= {(kind, *pair, "2.5") for pair in pairs}
    for clock, queue in re.findall(r"posedge (\w+)\) begin\n.*\n +(\w+)_words\[", module):
        assert clocks[f"{queue}_oldest"] != clock
        needed |= {("delay", clock, cell, "2.5") for cell in cells(f"{queue}_oldest")}
    assert len(needed) == 2 + 4 * 5 * 2 + 2 * 26  # the handshake, the pointers and the RAMs
    assert needed <= constrained
    assert {end for _, _, end, _ in constrained} == {end for _, _, end, _ in needed}


def test_the_pages_amaranth_example_filters_its_pattern_at_each_strength(tmp_path):
    (code,) = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S)
    (tmp_path / "example.py").write_text(code)
    example = {"__name__": "example"}
    exec(compile(code, tmp_path / "example.py", "exec"), example)
    network = tiny_network()
    netfile.save(network, tmp_path / "tiny.flarenet")

    rows, columns = np.indices((SIZE.height, SIZE.width))
    pattern = np.dstack([8 * columns, 8 * rows, np.full_like(rows, 128)]).astype(np.uint8)
    whole = wrapped(network, Wrapping().settled(network, SIZE), SIZE)
    full, half = map(beats_of, model.run(whole, [pattern] * 2, [256, 128]))
    assert full != half
    design = example["FilteredPattern"](tmp_path / "tiny.flarenet", SIZE, fps=2e6)

    async def frames(ctx, count):
        beats = []
        async for _, _, valid, p in ctx.tick().sample(design.o.valid, design.o.payload):
            beats += [p.user << 25 | p.last << 24 | p.data] * valid
            if len(beats) == count * len(full):
                return [beats[n : n + len(full)] for n in range(0, len(beats), len(full))]
        return None

    finished = []

    async def testbench(ctx):
        ctx.set(design.o.ready, 1)
        assert await frames(ctx, 1) == [full]
        ctx.set(design.gentle, 1)
        later = await frames(ctx, 7)
        assert later == [full] * later.count(full) + [half] * max(later.count(half), 1)
        await ctx.tick().repeat(3)
        finished.append((ctx.get(design.frames), ctx.get(design.fault)))

    simulator = Simulator(design)
    simulator.add_clock(1e-6)
    simulator.add_testbench(testbench)
    simulator.run_until(2000e-6)
    assert finished == [(8, 0)]
