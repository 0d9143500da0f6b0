"""Runs a core's Verilog in Verilator, compiling each design once."""

import hashlib
import os
import subprocess
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rtl.top import probe_name
from sim import toolchain
from sim.core import Core
from sim.recording import PATIENCE, Activity, Job, Probes, Recording, Transfers
from weights.errors import UserError
from weights.files import write_whole

# The probes are the only names at the top level with a double underscore.
PUBLIC = '`verilator_config\npublic_flat_rd -module "{top}" -var "*__*"\n'
OPTIONS = (
    *(
        "--cc",
        "--exe",
        "--build",
        "--prefix",
        "Vcore",
        "-o",
        "core",
        "-Wno-fatal",
        "-Wno-lint",
        "-Wno-style",
    ),
    *("-O3", "--x-assign", "fast", "--x-initial", "unique", "--no-assert"),
    *("-MAKEFLAGS", "OPT_FAST=-O1 OPT_SLOW=-O0 OPT_GLOBAL=-O0"),
)
CACHED_CORES = 64


def compiled(verilog: str, top: str) -> Path:
    """The program that simulates `verilog`, from the user's cache if it is there."""
    tools, harness = toolchain.verilator(), files("sim").joinpath("harness.cpp").read_text()
    # The harness drives these ports where the core has them.
    for macro, port in ("REGISTERS", "s_axi_awvalid"), ("VIDEO_CLOCK", "video_aclk"):
        harness = f"#define {macro}\n" * (f"  input {port};" in verilog) + harness
    sources = {"public.vlt": PUBLIC.format(top=top), "core.v": verilog, "harness.cpp": harness}
    key = hashlib.sha256(repr((sources, OPTIONS, tools.version)).encode()).hexdigest()[:32]
    cache = toolchain.cache_folder() / "cores"
    cache.mkdir(parents=True, exist_ok=True)
    program = cache / key
    if not program.exists():
        with TemporaryDirectory() as work:
            for name, text in sources.items():
                Path(work, name).write_text(text)
            jobs = str(os.cpu_count())
            result = tools.run(
                "verilator", *OPTIONS, "-j", jobs, "--top-module", top, *sources, cwd=Path(work)
            )
            if result.returncode:
                errors = [line for line in result.stdout.splitlines() if "error" in line.lower()]
                raise UserError("Verilator could not compile the core:\n" + "\n".join(errors[:5]))
            write_whole(program, Path(work, "obj_dir", "core").read_bytes())
    program.chmod(0o755)
    program.touch()
    for stale in sorted(cache.glob("[0-9a-f]*"), key=os.path.getmtime)[:-CACHED_CORES]:
        stale.unlink(missing_ok=True)
    return program


class VerilatorEngine:
    """The harness reads `settings`, `input` and `bus`, and writes the records read below."""

    def __init__(self, core: Core, verilog: str):
        self._core, self._program = core, compiled(verilog, core.top)
        self._probes = {
            name: np.dtype(
                [(probe, np.uint8, (-(-width // 8),)) for probe, width in layer.probes.items()]
            )
            for name, layer in core.layers.items()
        }

    def __call__(self, job: Job) -> Recording:
        out_bytes = -(-self._core.ports[1].bits // 8)
        with TemporaryDirectory() as work:
            folder = Path(work)
            job.inputs[0].tofile(folder / "input")
            job.traffic.due(job.inputs[0]).tofile(folder / "due")
            np.array(job.host.steps, np.uint32).tofile(folder / "bus")
            (folder / "settings").write_text(self._settings(job, out_bytes))
            with subprocess.Popen(
                [self._program], cwd=folder, stdout=subprocess.PIPE, text=True
            ) as harness:
                for line in harness.stdout or ():
                    if not line.strip().isdecimal():
                        raise UserError(f"{line.strip()}; run rtl.build again")
                    job.progress(int(line))
            if harness.returncode:
                raise UserError(
                    f"the simulation was killed (status {harness.returncode}); try a smaller frame"
                )

            def transfers(file: str, size: int) -> Transfers:
                records = np.fromfile(
                    folder / file, [("cycle", np.int64), ("beat", np.uint8, (size,))]
                )
                return Transfers(records["cycle"], np.ascontiguousarray(records["beat"]))

            layers = self._probes
            (totals,) = np.fromfile(
                folder / "totals",
                [
                    (name, [("counts", np.int64, 3), ("probes", probes)])
                    for name, probes in layers.items()
                ],
            )
            return Recording(
                accepted=np.fromfile(folder / "accepted", np.int64),
                output=transfers("output", out_bytes + 1),
                activity={name: _activity(totals[name]) for name in layers},
                captured={
                    name: transfers(f"layer{index}", probes["o_payload"].itemsize)
                    for index, (name, probes) in enumerate(layers.items())
                    if job.capture
                },
                watched=[
                    {name: _numbers(cycle[name]) for name in layers}
                    for cycle in np.fromfile(folder / "watched", list(layers.items()))
                ],
            )

    def _settings(self, job: Job, out_bytes: int) -> str:
        traffic = job.traffic
        words: list[Any] = [
            self._core.top,
            job.inputs[0].shape[1] - 1,
            out_bytes,
            job.expected_beats,
        ]
        words += [traffic.seed, traffic.input_stall, traffic.output_stall, PATIENCE]
        words += [job.host.after_input, job.host.after_output]
        words += [int(job.capture), job.watch.start, job.watch.stop, job.stop, len(self._probes)]
        for name, probes in self._probes.items():
            words += [
                f"{probe_name(name, probe)} {probes[probe].itemsize}"
                for probe in probes.names or ()
            ]
        return "\n".join(map(str, words))


def _numbers(record: np.void) -> Probes:
    return {
        probe: int.from_bytes(record[probe].tobytes(), "little")
        for probe in record.dtype.names or ()
    }


def _activity(totals: np.void) -> Activity:
    busy, stalled, beats = totals["counts"].tolist()
    return Activity(busy, stalled, beats, _numbers(totals["probes"]))
