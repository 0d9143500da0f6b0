"""Training and measuring, and the shipped detector and matcher."""

from pathlib import Path

import numpy as np
import pytest

from tests.detectors import figure, texture
from tests.networks import Builder
from weights import netfile
from weights.detection import accuracy, flare_study, measure, svm, train
from weights.detection.crops import Crops, fold_of
from weights.detection.nodes import WINDOW
from weights.detection.stereo import matcher
from weights.geometry import Size
from weights.images import write_image
from weights.load import SHIPPED, load_network


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crops")
    for n in range(24):
        write_image(folder / "positive" / f"p{n}a.png", figure(texture(WINDOW, n)))
        write_image(folder / "negative" / f"n{n}_0.png", texture(WINDOW, 100 + n))
    return folder


def test_crops_of_one_photograph_share_a_fold():
    for names in ["person_{}a", "person_{}b"], ["{}_0", "{}_11"]:
        folds = [{fold_of(Path(f"{name.format(n)}.jpg")) for name in names} for n in range(40)]
        assert set(map(len, folds)) == {1}
        assert len(set.union(*folds)) == 4


def test_training_writes_a_detector_with_its_options(folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(svm, "MOSAIC", (2, 4))
    out = tmp_path / "mine.flarenet"
    train.main([str(folder), "--out", str(out), "--rounds=1", "--no-overlap", "--magnitude=sum"])
    assert capsys.readouterr().out.startswith("100.0% of")
    network = load_network(out)
    assert network.by_name["hog_cells"].magnitude == "sum"
    assert network.by_name["hog_scores"].spacing == 2


def test_mining_finds_what_the_detector_takes_for_a_person(folder, monkeypatch):
    monkeypatch.setattr(svm, "MOSAIC", (2, 4))
    monkeypatch.setattr(svm, "MOST_MINED", 5)
    crops = Crops.read(folder)
    network = svm.train(crops, svm.Recipe(rounds=0))
    planted = np.concatenate([crops.pixels[-7:], crops.pixels[:1]])
    hard = svm.scores(network, svm.hard_negatives(network, planted, np.random.default_rng(0)))
    assert hard.max() > 0


@pytest.mark.parametrize(
    ("picture", "options", "message"),
    [
        (Size(64, 64), [], "is not 64x128"),
        (WINDOW, [], "too few photographs"),
        (WINDOW, ["--cost-ratio=0"], "must be above 0"),
        (WINDOW, ["--out=hog.pkl"], "ends in .flarenet"),
    ],
)
def test_a_mistake_in_training_gets_one_message(tmp_path, capsys, picture, options, message):
    for kind in "positive", "negative":
        write_image(tmp_path / kind / "a.png", texture(picture))
    with pytest.raises(SystemExit, match="2"):
        train.main([str(tmp_path), *options])
    assert message in capsys.readouterr().err


def test_a_study_refuses_the_wrong_kind_of_model(folder, capsys):
    with pytest.raises(SystemExit, match="2"):
        measure.main(["accuracy", str(folder), "--model", "zsad"])
    assert "give one like hog" in capsys.readouterr().err


def test_the_flare_study_sees_flare_hide_things(folder, monkeypatch):
    monkeypatch.setattr(flare_study, "SIDE", 256)
    monkeypatch.setattr(flare_study, "CROPS_A_SCENE", 8)
    monkeypatch.setattr(flare_study, "SUNS_A_PHOTOGRAPH", 1)
    monkeypatch.setattr(flare_study.rates, "RESAMPLES", 20)
    crops, scene = Crops.read(folder), texture(Size(256, 256)) // 2
    glare = scene.copy()
    scene[:128, :128], glare[:128] = 0, 255
    identity = Builder()
    identity.nodes[identity.add()].shift[:] = 0
    outcomes = flare_study.Study(
        flare_filter=identity.network(),
        detectors=[svm.train(crops, svm.Recipe(rounds=0))] * 4,
        crops=crops,
        photographs=[scene],
        night_pairs=[(glare, scene)],
    ).outcomes()
    for name, outcome in outcomes:
        assert outcome.filtered == outcome.flared
        assert outcome.least_change == outcome.most_change == 0
        assert "night" not in name or outcome.flared > outcome.clean + 0.1


def test_the_shipped_matcher_is_the_one_in_the_source(tmp_path):
    netfile.save(matcher(), tmp_path / "a.flarenet")
    netfile.save(netfile.load(SHIPPED / "zsad.flarenet"), tmp_path / "b.flarenet")
    assert (tmp_path / "a.flarenet").read_bytes() == (tmp_path / "b.flarenet").read_bytes()


def test_the_matcher_gets_most_of_the_cones_right(outside_data):
    rows = accuracy.against_stereo_bm(outside_data / "stereo" / "cones", load_network("zsad"))
    assert dict(rows)["integer model"].bad <= 0.19


@pytest.mark.slow
def test_the_detector_is_within_a_point_of_scikit_images(outside_data):
    rows = dict(
        accuracy.against_float(Crops.read(outside_data / "pedestrians"), load_network("hog"))
    )
    assert rows.pop("integer model").accuracy >= max(row.accuracy for row in rows.values()) - 0.01
