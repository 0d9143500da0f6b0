"""The emitted Verilog, and what Yosys maps it to, in tools other than the one that wrote it."""

from dataclasses import replace

import pytest

from boards.catalogue import find_board
from boards.flow import synthesise
from rtl.parts.memory import Rom
from rtl.top import AxiFlareNet
from rtl.verilog import to_verilog
from sim.beats import pack_video
from sim.toolchain import icarus, verilator
from tests.networks import DOUBLING, POINT, TARGET, Builder, planner_for, random_frames, small_unet
from weights import model
from weights.geometry import Size

BENCH = """
module bench;
  reg aclk = 0, aresetn = 0, offering = 0, ready = 0;
  reg [31:0] beats [0:{count}];
  integer sent = 0, received = 0, seed = 1;
  wire [31:0] beat = beats[sent];
  wire [23:0] data;
  wire valid, user, last, taken;
  flarenet core(.aclk(aclk), .aresetn(aresetn),
    .s_axi_awvalid(1'b0), .s_axi_wvalid(1'b0), .s_axi_arvalid(1'b0),
    .s_axis_video_tvalid(offering), .s_axis_video_tready(taken),
    .s_axis_video_tdata(offering ? beat[23:0] : {idle}),
    .s_axis_video_tuser(beat[24]), .s_axis_video_tlast(beat[25]),
    .m_axis_video_tvalid(valid), .m_axis_video_tready(ready),
    .m_axis_video_tdata(data), .m_axis_video_tuser(user), .m_axis_video_tlast(last));
  always #5 aclk = !aclk;
  initial begin $readmemh("beats.hex", beats); #42 aresetn = 1; #100000 $finish(0); end
  always @(posedge aclk) if (aresetn) begin
    if (^{{taken, valid, data, user, last}} === 1'bx) begin $display("X"); $finish(0); end
    if (offering && taken) sent <= sent + 1;
    if (!offering || taken) offering <= sent + offering < {count} && $random(seed) % 4;
    ready <= $random(seed) % 4 != 0;
    if (valid && ready) begin
      $display("%h", {{6'b0, last, user, data}});
      received <= received + 1;
    end
    if (received == {count}) $finish(0);
  end
endmodule
"""


def expect_icarus_to_match(network, plan, source, *, idle="24'bx"):
    """Under random stalls, every bit out is the integer model's and no port is ever X."""
    frames = random_frames(network, plan.size, 2)
    sent, expected = (
        [bytes(beat[::-1]).hex() for beat in pack_video(video, plan.port)]
        for video in (frames, list(model.run(network, frames)))
    )
    (source.parent / "beats.hex").write_text("\n".join([*sent, "0"]))
    (source.parent / "bench.v").write_text(BENCH.format(count=len(sent), idle=idle))
    tools = icarus()
    compiled = tools.run(
        "iverilog", "-g2012", "-s", "bench", "-o", "bench", "bench.v", source, cwd=source.parent
    )
    assert compiled.returncode == 0, compiled.stdout
    assert tools.run("vvp", "-n", "bench", cwd=source.parent).stdout.split() == expected


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    network = small_unet()
    plan = planner_for(network, Size(14, 10)).smallest(400)
    source = tmp_path_factory.mktemp("verilog") / "flarenet.v"
    source.write_text(to_verilog(AxiFlareNet(plan), "flarenet"))
    return network, plan, source


def test_no_x_reaches_a_port_in_a_four_state_simulator(built):
    expect_icarus_to_match(*built)


def test_lint_is_clean(built):
    result = verilator().run("verilator", "--lint-only", built[2])
    assert result.returncode == 0, result.stdout
    assert "%Warning" not in result.stdout


def test_rams_carry_their_style_and_no_initial_contents(built):
    text = built[2].read_text()
    assert '(* ram_style = "distributed" *)' in text
    assert "bits_0[0] = " in text  # a weight ROM
    assert "words[0] = " not in text


def one_level():
    net = Builder()
    skip = net.conv(4)
    net.pool()
    net.conv(4, DOUBLING)
    net.add(skip)
    net.conv(3, POINT)
    return net.network()


@pytest.mark.parametrize(
    ("board", "network"),
    [
        pytest.param("zcu", one_level, marks=pytest.mark.slow),
        *(
            pytest.param(board, small_unet, marks=pytest.mark.slow)
            for board in ("zcu", "zedboard", "ecpix5")
        ),
    ],
)
def test_the_mapped_netlist_is_bit_exact_and_as_planned(board, network, tmp_path):
    board, network, size = find_board(board), network(), Size(30, 6)
    # Few DSPs and cheap block RAM, so that every kind of multiplier and memory is mapped.
    device = replace(board.resources, bram18=10 * board.resources.bram18)
    planner = replace(
        planner_for(network, size, board, budget=replace(device, dsp=12)), device=device
    )
    plan = planner.smallest(6 * size.pixels)
    assert {stage.multiplier for stage in plan.stages if hasattr(stage, "multiplier")} == {
        "dsp",
        "lut",
    }
    assert plan.cost.bram18

    (tmp_path / "flarenet.v").write_text(to_verilog(AxiFlareNet(plan), "flarenet"))
    synthesis = synthesise(board, tmp_path, "flarenet", write_netlist=True)
    assert synthesis.resources.dsp == plan.cost.dsp
    assert synthesis.resources.bram18 == pytest.approx(plan.cost.bram18, rel=0.1)
    assert plan.cost.lut == pytest.approx(synthesis.resources.lut, rel=0.25)
    assert board.family.lut_inputs == 4 or synthesis.logic_levels <= 5
    # Mapped cells can pass on an X that their result does not depend on, so idle data is junk.
    expect_icarus_to_match(network, plan, tmp_path / "flarenet.mapped.v", idle="24'hA5C33C")


def test_yosys_alone_gets_a_long_table_in_short_blocks():
    verilog = to_verilog(Rom(TARGET, width=10, words=range(600)), "table_rom")
    blocks = verilog.split("`ifdef YOSYS\n  end\n  initial begin\n`endif\n")
    assert [block.count("] = 10'h") for block in blocks] == [256, 256, 88]
