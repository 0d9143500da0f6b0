"""A build folder: the core's Verilog, the board's scripts, the network and the report."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from boards.device import ECP5, Board
from boards.flow import project_files, synthesise
from boards.vivado import run_vivado
from rtl.control.documents import c_header
from rtl.control.image import image_of, key_of
from rtl.demo.building import build_demo, check_demo, write_demo
from rtl.mode import Mode, plan_core
from rtl.packaging.fusesoc import core_file
from rtl.packaging.vivado_ip import ip_script
from rtl.planner.plan import Plan
from rtl.report import Report, report_of, synthesis_report
from rtl.top import AxiFlareNet, FlareNet
from rtl.verilog import check_module_name, to_verilog
from weights import netfile
from weights.errors import UserError
from weights.network import Network

REPORT_FILE, NETWORK_FILE = "report.json", f"network{netfile.SUFFIX}"
DEFAULT_TOP = "flarenet"


def build(
    network: Network,
    board: Board,
    mode: Mode,
    folder: Path,
    *,
    top: str = DEFAULT_TOP,
    synth: bool = False,
    bitstream: bool = False,
    announce: Callable[[str], None] = lambda step: None,
) -> Report:
    """Write a build into `folder`. Nothing there changes unless every step succeeds."""
    check_module_name(top)
    clock_mhz = mode.clock_mhz or board.clock_mhz
    if bitstream:
        check_demo(network, board, mode, clock_mhz)
    announce("Planning")
    plan = plan_core(network, board, mode)
    report = report_of(plan, board, top=top, clock_mhz=clock_mhz)
    demo = f"{top}_demo"

    with _replacing(folder) as work:
        if bitstream and board.family == ECP5:
            announce("Placing and routing the demo")
            routed = build_demo(
                FlareNet(plan), plan.size, board=board, clock_mhz=clock_mhz, folder=work, name=demo
            )
            report["routed"] = {"fmax_mhz": round(routed.fmax_mhz, 2)} | asdict(routed.resources)
        elif bitstream:
            announce("Placing and routing the demo with Vivado")
            sources = write_demo(
                FlareNet(plan), plan.size, board=board, clock_mhz=clock_mhz, folder=work, name=demo
            )
            run_vivado(work, demo, sources)
        announce("Writing Verilog")
        for name, text in _core_files(plan, board, top, clock_mhz).items():
            (work / name).write_text(text, newline="\n")
        netfile.save(network, work / NETWORK_FILE)
        if plan.is_reloadable:
            (work / f"{top}_weights.bin").write_bytes(image_of(plan.stages, key_of(plan)))
        if synth:
            announce("Synthesising")
            report["synthesis"] = synthesis_report(synthesise(board, work, top))
        report["files"] = sorted(path.name for path in work.iterdir())
        (work / REPORT_FILE).write_text(json.dumps(report, indent=2) + "\n", newline="\n")
    return report


def read_build(folder: Path) -> tuple[Network, Report]:
    if not (folder / REPORT_FILE).is_file():
        raise UserError(f"{folder} holds no {REPORT_FILE}; give a folder that rtl.build wrote")
    network = netfile.load(folder / NETWORK_FILE)
    with suppress(ValueError, TypeError):
        return network, {**json.loads((folder / REPORT_FILE).read_bytes())}
    raise damaged_report(folder)


def damaged_report(folder: Path) -> UserError:
    return UserError(
        f"{folder / REPORT_FILE} is damaged or from another build; run rtl.build again"
    )


def _core_files(plan: Plan, board: Board, top: str, clock_mhz: float) -> dict[str, str]:
    core = AxiFlareNet(plan)
    files = {f"{top}.v": to_verilog(core, top), f"{top}.h": c_header(top)}
    files |= project_files(
        board,
        top=top,
        clock_mhz=clock_mhz,
        layers=[stage.name for stage in plan.stages],
        video_clock_mhz=plan.shell.video_clock_mhz,
    )
    description = f"FlareNet video filter for {plan.size} frames, planned for {clock_mhz:g} MHz"
    if board.family != ECP5:
        ports = list(core.signature.members)
        files[f"{top}_ip.tcl"] = ip_script(
            top, part=board.part, ports=ports, description=description
        )
    return files | {f"{top}.core": core_file(top, files=files, description=description)}


@contextmanager
def _replacing(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files replace the build in `folder`, and nothing else there."""
    work = Path(mkdtemp(prefix="flarenet-build-"))
    try:
        yield work
    except BaseException:
        if not any(work.glob("*.log")):  # a failed tool's message points to its log
            shutil.rmtree(work)
        raise

    folder.mkdir(parents=True, exist_ok=True)
    # Copied in beside the old files first, since only that step can run out of space.
    with TemporaryDirectory(prefix=".incoming-", dir=folder) as incoming:
        arrived = [Path(shutil.move(path, incoming)) for path in sorted(work.iterdir())]
        work.rmdir()
        # An earlier bitstream or log would pass for one of this core.
        outdated = _earlier_files(folder) - {path.name for path in arrived}
        for path in arrived:
            path.replace(folder / path.name)
    for path in folder.iterdir():
        if path.name in outdated:
            path.unlink()


def _earlier_files(folder: Path) -> set[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return set(json.loads((folder / REPORT_FILE).read_bytes())["files"])
    return set()
