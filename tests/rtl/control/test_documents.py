"""The C header and the register page agree with the hardware."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from amaranth.sim import Simulator

from rtl.control.documents import c_header, markdown_table
from rtl.control.register_map import REGISTERS, Access
from rtl.control.registers import Registers

DOCS = Path(__file__).parents[3] / "docs"
PAGE = (DOCS / "registers.md").read_text()
BUILD = {"scale": 5, "bits": 12, "pixels_per_clock": 2, "previous": 1, "width": 640, "height": 480}


def run_c(folder, source):
    """What `source` prints. It follows the headers of two cores, one of them twice."""
    compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
    for top in "flarenet", "other":
        (folder / f"{top}.h").write_text(c_header(top))
    headers = "<stdio.h>", '"flarenet.h"', '"other.h"', '"flarenet.h"'
    (folder / "main.c").write_text("".join(f"#include {name}\n" for name in headers) + source)
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    subprocess.run([compiler, *strict, "-o", "main", "main.c"], cwd=folder, check=True)
    return subprocess.run([folder / "main"], capture_output=True, text=True, check=True).stdout


def test_the_header_finds_every_field_in_the_hardware(tmp_path):
    names = re.findall(r"#define FLARENET_(\w+) ", c_header("flarenet"))
    prints = "".join(f'printf("%lu ", (unsigned long)FLARENET_{name});' for name in names)
    values = run_c(tmp_path, f"int main(void) {{ {prints} return 0; }}\n").split()
    macros = dict(zip(names, map(int, values), strict=True))
    hardware = Registers(BUILD)
    bus = hardware.bus

    async def access(ctx, done, **signals):
        for name, value in signals.items():
            ctx.set(getattr(bus, name), value)
        await ctx.tick().repeat(2)
        assert ctx.get(done)
        for valid in bus.arvalid, bus.awvalid, bus.wvalid:
            ctx.set(valid, 0)
        await ctx.tick()
        return ctx.get(bus.rdata)

    async def bench(ctx):
        for register in REGISTERS:
            offset = macros[f"{register.name.upper()}_OFFSET"]
            reading = {"araddr": offset, "arvalid": 1, "rready": 1}
            writing = {"awaddr": offset, "awvalid": 1, "wvalid": 1, "wstrb": 15, "bready": 1}
            word = await access(ctx, bus.rvalid, **reading)
            masks = 0
            for field in register.fields:
                name = "_".join(dict.fromkeys([register.name, field.name])).upper()
                masks |= macros[f"{name}_MASK"]
                value = (word & macros[f"{name}_MASK"]) >> macros[f"{name}_SHIFT"]
                assert value == BUILD.get(field.name, macros.get(f"{name}_RESET", 0)), name
            await access(ctx, bus.bvalid, wdata=0xFFFFFFFF, **writing)
            after = await access(ctx, bus.rvalid, **reading)
            assert after == (masks if register.access == Access.WRITE else word), register.name

    simulator = Simulator(hardware)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


def test_the_page_holds_the_current_table():
    assert f"\n\n{markdown_table()}\n" in PAGE, "paste in `python -m rtl.control.documents`"


def test_the_pages_example_sets_the_registers_that_it_means_to(tmp_path):
    (example,) = re.findall(r"```c\n(.*?)```", PAGE, re.S)
    main = """int main(void) {
        uint32_t core[64] = {0x464C4152};
        int found = start(core);
        core[6] = 0x12;
        printf("%d %u %u ", found, (unsigned)core[5], (unsigned)core[7]);
        printf("%u", (unsigned)on_interrupt(core));
        return 0;
    }
    """
    assert run_c(tmp_path, example + main) == "1 192 3 18"


def test_the_loading_example_refuses_another_cores_image(tmp_path):
    page = (DOCS / "reloading.md").read_text()
    (example,) = re.findall(r"```c\n(.*?)```", page, re.S)
    main = """int main(void) {
        uint32_t core[64] = {0}, image[] = {7, 8, 9};
        core[FLARENET_KEY_OFFSET / 4] = 5;
        int loaded = load(core, image, 3);
        printf("%d %u", loaded, (unsigned)core[FLARENET_LOAD_BEGIN_OFFSET / 4]);
        return 0;
    }
    """
    assert run_c(tmp_path, example + main) == "0 0"
