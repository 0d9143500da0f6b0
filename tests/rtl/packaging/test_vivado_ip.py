"""The IP script under `tclsh`, against the real Verilog and the real C header."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

from rtl.packaging.vivado_ip import ip_script
from tests.builds import run_tcl, tiny_build

PACKAGER = Path(__file__).with_name("packager.tcl").read_text()
# For each type of bus, the signals that its master drives, and those that its slave drives.
SIGNALS = {
    "interface:axis": ("TDATA TVALID TUSER TLAST", "TREADY"),
    "interface:aximm": (
        "AWADDR AWVALID WDATA WSTRB WVALID BREADY ARADDR ARVALID RREADY",
        "AWREADY WREADY BRESP BVALID ARREADY RDATA RRESP RVALID",
    ),
    "signal:clock": ("CLK", ""),
    "signal:reset": ("RST", ""),
    "signal:interrupt": ("INTERRUPT", ""),
}


def packaged(folder):
    result = run_tcl(f"{PACKAGER}\nsource {{{folder / 'eye_ip.tcl'}}}", folder.parent)
    assert result.returncode == 0, result.stderr
    objects = defaultdict(dict)
    for line in result.stdout.splitlines():
        path, name, value = line.split("\t")
        objects[path][name] = value
    return dict(objects)


def children(objects, parent, kind):
    matches = (re.fullmatch(rf"{parent}/{kind}:(\w+)", path) for path in objects)
    return {match[1]: objects[match[0]] for match in matches if match}


@pytest.fixture(scope="module", params=[None, 100], ids=["one clock", "video clock"])
def video_clock(request):
    return request.param


@pytest.fixture(scope="module")
def folder(video_clock, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ip") / "a [b] $c"
    return tiny_build(folder, "eye", video_clock_mhz=video_clock)


@pytest.fixture(scope="module")
def ip(folder):
    return packaged(folder)


def test_every_port_of_the_verilog_is_in_one_interface_and_faces_the_right_way(folder, ip):
    module = re.search(r"^module eye\(.*?^endmodule", (folder / "eye.v").read_text(), re.M | re.S)
    ports = re.findall(r"^  (input|output) (?:\[.*\] )?(\w+);", module[0], re.M)
    mapped = []
    for name, bus in children(ip, "core", "interface").items():
        kind = re.fullmatch(r"xilinx\.com:(.*):1\.0", bus["bus_type_vlnv"])[1]
        assert bus["abstraction_type_vlnv"] == f"xilinx.com:{kind}_rtl:1.0"
        ways = {"master": ("output", "input"), "slave": ("input", "output")}[bus["interface_mode"]]
        maps = children(ip, f"core/interface:{name}", "port")
        for way, signals in zip(ways, SIGNALS[kind], strict=True):
            for logical in signals.split():
                physical = maps.pop(logical)["physical_name"]
                assert physical in (name, f"{name}_{logical.lower()}")
                mapped.append((way, physical))
        assert not maps
    assert sorted(mapped) == sorted(ports)


def test_each_bus_has_its_clock_and_each_signal_its_polarity(ip, video_clock):
    expected = {
        ("aclk", "ASSOCIATED_BUSIF"): "s_axi:s_axis_video:m_axis_video",
        ("aclk", "ASSOCIATED_RESET"): "aresetn",
        ("aresetn", "POLARITY"): "ACTIVE_LOW",
        ("irq", "SENSITIVITY"): "LEVEL_HIGH",
        ("s_axi", "PROTOCOL"): "AXI4LITE",
    }
    if video_clock:
        expected["aclk", "ASSOCIATED_BUSIF"] = "s_axi"
        expected["video_aclk", "ASSOCIATED_BUSIF"] = "s_axis_video:m_axis_video"
    assert expected == {
        (bus, name): parameter["value"]
        for bus in children(ip, "core", "interface")
        for name, parameter in children(ip, f"core/interface:{bus}", "parameter").items()
    }


def test_the_memory_map_agrees_with_the_c_header(folder, ip):
    block = f"core/map:{ip['core/interface:s_axi']['slave_memory_map_ref']}/block:registers"
    assert ip[block] == {"range": "256", "width": "32", "usage": "register"}
    declared, cleared_by_one = {}, set()
    for name, register in children(ip, block, "register").items():
        declared[f"{name}_OFFSET"] = int(register["address_offset"], 0)
        for own, field in children(ip, f"{block}/register:{name}", "field").items():
            mask = 2 ** int(field["bit_width"]) - 1 << int(field["bit_offset"])
            declared[f"{name}_MASK" if own == name else f"{name}_{own}_MASK"] = mask
            if field.get("modified_write_value") == "oneToClear":
                cleared_by_one.add(name)
    header = re.findall(r"#define EYE_(\w+_(?:OFFSET|MASK)) (\w+)u", (folder / "eye.h").read_text())
    assert declared == {name: int(value, 0) for name, value in header}
    assert cleared_by_one == {"STATUS"}
    assert ip[f"{block}/register:FRAMES"]["access"] == "read-only"


def test_the_clocks_apply_only_out_of_context_and_the_crossing_after_the_users_clocks(
    ip, video_clock
):
    assert "out_of_context" in ip["eye.xdc"]["used_in"].split()
    crossing = {"fileset": "constrs_1", "processing_order": "LATE"} if video_clock else None
    assert ip.get("eye_crossing.xdc") == crossing


def test_a_users_text_stays_inert(tmp_path):
    text, folder = '[exit 3] $x "}; exit 4 \\ @top@', tmp_path / "build"
    folder.mkdir()
    (folder / "eye_ip.tcl").write_text(ip_script("eye", part=text, ports=[], description=text))
    (folder / "eye.v").touch()
    (folder / "eye.xdc").touch()
    ip = packaged(folder)
    assert ip["project"]["part"] == ip["core"]["description"] == text
