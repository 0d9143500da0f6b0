import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from rtl import build
from rtl.mode import Mode, plan_core
from sim.check import run_checked
from tests.networks import ZCU, in_verilator
from tests.weights.training.pictures import folder_of, photographs
from weights import netfile
from weights.geometry import Size
from weights.search.__main__ import main

keras = pytest.importorskip("keras")

MODE = ["--board", "zcu", "--size", "64x64", "--fps", "30"]


@pytest.fixture
def scenes(tmp_path):
    return folder_of(tmp_path / "scenes", photographs(3))


@pytest.fixture
def hurried(monkeypatch):
    """Tracing SOAP takes longer than all the rest of a tiny search."""
    monkeypatch.setattr("weights.search.trainer.Soap", keras.optimizers.SGD)
    monkeypatch.setattr("weights.search.trainer.NORMALISATION_BATCHES", 1)
    monkeypatch.setattr("weights.search.trainer.CALIBRATION_PICTURES", 4)


def command(scenes, out, options=""):
    return ["--scenes", str(scenes), "--out", str(out), *MODE, *options.split()]


def front(out):
    return json.loads((out / "front.json").read_text())


@pytest.mark.usefixtures("hurried")
def test_a_search_gives_models_that_build_as_it_planned_them(scenes, tmp_path, capsys):
    out = tmp_path / "out"
    main(command(scenes, out, "--candidates 1 --steps 2 --sample-size 32 --max-macs 150"))
    (entry,) = front(out)
    assert (entry["chosen"], entry["steps"]) == (True, 20)
    assert entry["macs"] <= 150
    assert "doing nothing" in capsys.readouterr().out
    build.main(["--model", str(out / entry["model"]), *MODE, "--out", str(tmp_path / "core")])
    report = json.loads((tmp_path / "core" / "report.json").read_text())
    assert report["scale"] == 2  # it was trained on a field of view of 32 pixels
    assert (report["cycles_per_frame"], report["estimate"]["lut"]) == (
        entry["cycles"],
        entry["lut"],
    )


def segmenting(scenes, out, options):
    """Bright and dark, with a band that is ignored."""
    labels = [(x.mean(axis=2) > 100).astype(np.uint8) for x in photographs(3)]
    folder = folder_of(out.with_name("labels"), [np.maximum(x, np.eye(64, 80) * 9) for x in labels])
    usual = f"--labels {folder} --ignore 9 --method prune --width 4 --size 32x32 "
    return command(scenes, out, usual + options)


@pytest.mark.usefixtures("hurried")
def test_pruning_gives_an_ablation_and_a_model_of_classes(scenes, tmp_path):
    out = tmp_path / "out"
    main(segmenting(scenes, out, "--candidates 2 --steps 2 --full-steps 0 --batch-size 1"))
    whole, pruned = json.loads((out / "trials.json").read_text())
    assert (whole["name"], pruned["name"]) == ("scales-1-2-4-8-16", "scales-1-4-8-16")
    assert pruned["macs"] < whole["macs"]
    assert (out / "ablation.png").stat().st_size
    network = netfile.load(out / front(out)[0]["model"])
    last = network.nodes[-1].tensor
    assert (last.channels, network.metadata.trained_size) == (1, None)


@pytest.mark.slow
def test_a_pruned_segmenter_learns_and_is_bit_exact_in_verilator(scenes, tmp_path):
    out = tmp_path / "out"
    main(segmenting(scenes, out, "--candidates 3 --steps 150 --learning-rate 0.01"))
    (entry,) = (each for each in front(out) if each["chosen"])
    assert entry["quality"] > 0.5  # which no constant answer reaches
    network = netfile.load(out / entry["model"])
    plan = plan_core(network, ZCU, Mode(size=Size(32, 32), fps=20_000))
    result = run_checked(*in_verilator(network, plan), [x[::2, :64:2] for x in photographs(3)])
    assert np.unique(result.frames).tolist() == [0, 1]


class Run:
    """A tiny search, which gives the same product however it is run."""

    OPTIONS = "--candidates 3 --steps 2 --full-steps 0 --sample-size 32 --max-macs 100"

    def __init__(self, scenes, out):
        self.out, self.arguments = out, command(scenes, out, self.OPTIONS)

    def started(self, *options):
        return subprocess.Popen([sys.executable, "-m", "weights.search", *self.arguments, *options])

    def product(self):
        assert (self.out / "front.json").exists() or self.started().wait() == 0
        models = {path.name: path.read_bytes() for path in self.out.rglob("*.flarenet")}
        return front(self.out), (self.out / "trials.json").read_text(), models


def awaited(find, process):
    while not (found := find()):
        assert process.poll() is None
        time.sleep(0.05)
    return found


@pytest.mark.slow
def test_a_killed_search_resumes_to_an_unbroken_ones_models(scenes, tmp_path):
    run = Run(scenes, tmp_path / "killed")

    def finished():
        records = (path.with_suffix(".json") for path in run.out.glob("trials/*.flarenet"))
        return {path: path.stat().st_mtime_ns for path in records if path.exists()}

    with run.started() as process:
        before = awaited(finished, process)
        process.kill()
    assert not (run.out / "front.json").exists()
    assert run.product() == Run(scenes, tmp_path / "unbroken").product()
    assert before.items() < finished().items()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_a_local_searchs_models(scenes, tmp_path, cluster):
    def training():
        tasks = list(cluster.scheduler.tasks.values())
        return [task.processing_on for task in tasks if task.processing_on and task.dependencies]

    run = Run(scenes, tmp_path / "cluster")
    with run.started("--scheduler", cluster.scheduler_address) as process:
        os.kill(cluster.workers[awaited(training, process)[0].name].pid, signal.SIGKILL)
    assert process.returncode == 0
    assert run.product() == Run(scenes, tmp_path / "local").product()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fps 900000", "not even a single 1×1 convolution"),
        ("--max-lut 10", "not even a single 1×1 convolution"),
        ("--max-macs 1", "not even the head alone fits"),
        ("--choose cgp-0", "search first"),
        ("--method prune --choose scales-3", "--choose from scales-1-2-4-8-16"),
        ("--board nowhere", "nowhere"),
        ("--sample-size 40", "multiple of 16"),
        ("--cost-weight 2", "from 0 to 1"),
        ("--precision w1", "unknown precision"),
        ("--width 8", "--method prune"),
        ("--ignore 3", "add --labels"),
        ("--labels {scenes} --classes a=1 b=1", "named twice"),
        ("--labels {scenes} --scale 2", "use --scale 1"),
        ("--labels {scenes} --size 16x16", "cannot be cut from 16x16"),
        ("--test {scenes}", "shares pictures"),
        ("--out {scenes}/out", "give another --out"),
        ("--scenes {scenes}/missing", "is not a folder"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(
    scenes, tmp_path, capsys, options, message
):
    with pytest.raises(SystemExit) as stop:
        main(
            command(
                scenes,
                tmp_path / "out",
                "--steps 1 --sample-size 32 " + options.format(scenes=scenes),
            )
        )
    assert stop.value.code == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.rglob("out"))
