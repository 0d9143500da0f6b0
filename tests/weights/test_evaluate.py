import json
from pathlib import Path

import numpy as np
import pytest

from tests.weights.training.pictures import brightened_pairs, folder_of, photographs
from weights import evaluate
from weights.images import read_image
from weights.load import SHIPPED, load_network
from weights.training import evaluation, trials
from weights.training.metrics import PSNR_CAP, score


def scores(out, *words):
    evaluate.main([*map(str, words), "--out", str(out)])
    return json.loads((out / "scores.json").read_text())


def test_an_even_error_has_the_scores_that_arithmetic_gives():
    grey = np.full((16, 16, 3), 102, np.uint8)
    found = score(grey + 51, grey)
    assert (found.mae, found.mse, found.psnr) == pytest.approx((0.2, 0.04, 13.9794))
    assert found.ssim == pytest.approx((2 * 0.4 * 0.6 + 1e-4) / (0.4**2 + 0.6**2 + 1e-4))
    assert score(grey, grey).psnr == PSNR_CAP


def test_only_pictures_that_lose_over_a_decibel_count_as_harmed():
    grey = np.full((16, 16, 3), 100, np.uint8)
    pairs = {str(error): (grey + error, grey) for error in (5, 10, 40)}
    found = evaluation.evaluate({"input": lambda x: x, "brighter": lambda x: x + 2}, pairs)
    assert (found.harmed("input"), found.harmed("brighter")) == (0, 2)


def test_the_command_scores_input_float_and_integer_and_draws_a_sheet(tmp_path):
    pairs = brightened_pairs(tmp_path / "pairs", by=51)
    found = scores(tmp_path / "out", "--pairs", pairs, "--clean", pairs / "target", "--size", 40)
    assert list(found["pairs"]) == ["input", "float", "integer"]
    assert found["pairs"]["input"]["mae"] == pytest.approx(0.2, abs=1e-3)
    assert found["clean"]["input"]["psnr"] == PSNR_CAP
    assert found["pairs"]["float"]["mae"] == pytest.approx(
        found["pairs"]["integer"]["mae"], abs=0.01
    )
    assert read_image(tmp_path / "out/pairs-sheet.png").shape == (2 * 54, 2 * 4 * 42, 3)


def test_the_rcc_set_is_the_photographs_degraded(tmp_path):
    photos, model = folder_of(tmp_path / "photos", photographs(1)), SHIPPED / "flarenet.flarenet"
    found = scores(tmp_path / "out", "--rcc", photos, "--model", model, "--size", 32)
    assert 10 < found["rcc"]["input"]["psnr"] < 35


def test_a_quantised_file_has_no_float_row(tmp_path):
    clean, model = folder_of(tmp_path / "clean", photographs(1)), SHIPPED / "flarenet.flarenet"
    found = scores(tmp_path / "out", "--clean", clean, "--model", model, "--size", 32)
    assert list(found["clean"]) == ["input", "integer"]


def test_synthetic_flare_is_as_strong_as_the_thesiss(tmp_path):
    pairs = trials.synthetic(folder_of(tmp_path, photographs(3)), 64)
    before = evaluation.evaluate({"input": lambda x: x}, pairs).mean("input")
    assert before.ssim == pytest.approx(0.803, abs=0.02)
    assert before.mae == pytest.approx(0.105, abs=0.01)


def test_the_default_darkens_the_samples_veil_and_keeps_its_sun():
    sample = read_image(SHIPPED / "sample.png")
    result = evaluation.filters(load_network(), None)["integer"](sample)
    assert result.mean() < sample.mean() - 20
    assert result[(sample == 255).all(axis=2)].mean() > 240


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "--pairs"),
        (["--clean", "absent"], "absent"),
        (["--clean", "."], "among the pictures"),
        (["--pairs", "pairs/input"], "does not hold pairs"),
        (["--pairs", "pairs", "--model", "absent"], "no model absent"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(words, named, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(brightened_pairs(tmp_path / "pairs").parent)
    with pytest.raises(SystemExit, match="2"):
        evaluate.main(words)
    assert named in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.slow
def test_the_default_meets_its_mean_targets_on_photographs(outside_data, tmp_path):
    kodak = outside_data / "scenes/kodak"
    found = scores(
        tmp_path, "--pairs", outside_data / "flare/night", "--clean", kodak, "--synthetic", kodak
    )
    night, clean, day = (found[name]["integer"] for name in ("pairs", "clean", "synthetic"))
    assert night["psnr"] >= 25.4
    assert night["ssim"] > found["pairs"]["input"]["ssim"]
    assert night["harmed"] <= 2
    assert night["psnr"] >= found["pairs"]["float"]["psnr"] - 0.2
    assert clean["psnr"] >= 45
    assert day["ssim"] >= 0.9
    assert day["mae"] <= 0.04


@pytest.mark.slow
def test_lite_is_near_the_default_at_night_and_spares_clean_photographs(outside_data, tmp_path):
    night = "--pairs", outside_data / "flare/night"
    default = scores(tmp_path, *night)["pairs"]["integer"]
    lite = scores(
        tmp_path, *night, "--clean", outside_data / "scenes/kodak", "--model", "flarenet-lite"
    )
    assert lite["pairs"]["integer"]["psnr"] >= default["psnr"] - 0.3
    assert lite["clean"]["integer"]["psnr"] >= 45
    assert lite["clean"]["integer"]["worst_psnr"] >= 32


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder",
    [
        "scenes/kodak",
        pytest.param(
            "flare/night/target",
            marks=pytest.mark.xfail(strict=True, reason="it dims their lamps' glow: see its card"),
        ),
    ],
)
def test_no_flare_free_photograph_comes_back_under_32_db(folder, outside_data, tmp_path):
    found = scores(tmp_path, "--clean", outside_data / folder)
    assert found["clean"]["integer"]["worst_psnr"] >= 32
