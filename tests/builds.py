"""Tiny builds, and the means to run their Tcl."""

import shutil
import subprocess

from rtl.mode import Mode
from rtl.project import build
from sim.toolchain import fetch
from tests.networks import POINT, ZCU, Builder
from weights.geometry import Size

SIZE = Size(4, 3)


def tiny_network(seed=0, channels=3, axis=POINT):
    net = Builder(channels, seed=seed)
    net.conv(channels, axis)
    return net.network()


def tiny_mode(**options):
    return Mode(size=SIZE, fps=5e5, **options)


def tiny_build(folder, top, network=None, board=ZCU, **options):
    build(network or tiny_network(), board, tiny_mode(**options), folder, top=top)
    return folder


def tclsh():
    return shutil.which("tclsh") or fetch("tk", "8.6") / "bin" / "tclsh"


def run_tcl(script, folder):
    (folder / "mock.tcl").write_text(script)
    return subprocess.run([tclsh(), "mock.tcl"], cwd=folder, capture_output=True, text=True)
