import json

import keras
import numpy as np
import pytest

from tests.weights.training.pictures import brightened_pairs, folder_of, photographs
from weights import model, netfile, train
from weights.errors import UserError
from weights.images import read_image, write_image
from weights.load import SHIPPED
from weights.training import architectures, losses, schedules
from weights.training.claim import claim
from weights.training.encoder import mobilenet_encoder
from weights.training.settings import Settings
from weights.training.start import rebuilt


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A residual model that starts as the identity, and that can draft."""
    picture = keras.Input((None, None, 3))
    half = keras.layers.AveragePooling2D(2, name="outer_pool")(picture)
    x = keras.layers.Conv2D(3, 1, kernel_initializer="zeros")(half)
    x = keras.layers.UpSampling2D(2, name="outer_up")(x)
    path = tmp_path_factory.mktemp("tiny") / "tiny.keras"
    keras.Model(picture, keras.layers.ReLU(1.0)(keras.layers.Add()([picture, x]))).save(path)
    return path


def mobilenet(path, channels=3, alpha=0.35):
    keras.utils.set_random_seed(0)
    shape = 32, 32, channels
    saved = keras.applications.MobileNetV2(shape, alpha, include_top=False, weights=None)
    saved.save(path)
    return saved


def command(*words, **options):
    usual = {"size": 32, "batch_size": 2, "steps": 4, "qat_steps": 0, "epoch_steps": 100}
    named = [f"--{key.replace('_', '-')}={value}" for key, value in (usual | options).items()]
    train.main([*map(str, words), *named])


def refusal(capsys, *words, **options):
    with pytest.raises(SystemExit) as stopped:
        command(*words, **options)
    assert stopped.value.code == 2
    return capsys.readouterr().err


def test_fine_tuning_on_pairs_ends_in_a_quantised_model_that_removes_their_flare(tiny, tmp_path):
    pairs, out = brightened_pairs(tmp_path / "pairs"), tmp_path / "run"
    stages = {"draft_steps": 80, "steps": 10, "qat_steps": 5}
    command("--from", tiny, pairs=pairs, out=out, learning_rate=0.02, **stages)

    network = netfile.load(out / "model.flarenet")
    assert (network.metadata.precision, network.metadata.trained_size) == ("w8a8", 32)
    (result,) = model.run(network, [read_image(pairs / "input/0.png")])
    assert np.abs(result - read_image(pairs / "target/0.png").astype(int)).mean() < 8  # from 40
    assert list(json.loads((out / "history.json").read_text())) == ["draft", "full", "quantised"]
    assert read_image(out / "curves.png").std() > 0
    assert keras.saving.load_model(out / "model.keras").get_weights()[1].max() < 0


def test_a_bgr_model_learns_and_records_its_own_channel_order(tiny, tmp_path):
    pairs, out = brightened_pairs(tmp_path / "pairs", by=np.uint8([40, 0, 0])), tmp_path / "run"
    command("--from", tiny, "--bgr", pairs=pairs, out=out, learning_rate=0.01, steps=10)
    assert netfile.load(out / "model.flarenet").metadata.channel_order == "bgr"
    blue, _, red = keras.saving.load_model(out / "model.keras").get_weights()[1]
    assert red < -0.01 < blue


def test_a_teacher_outweighs_the_targets(tiny, tmp_path):
    teacher = keras.saving.load_model(tiny)
    teacher.set_weights([teacher.get_weights()[0], np.full(3, 0.1)])
    teacher.save(tmp_path / "brighter.keras")
    options = {"pairs": brightened_pairs(tmp_path / "pairs"), "learning_rate": 0.005}
    command("--from", tiny, teacher=tmp_path / "brighter.keras", out=tmp_path / "run", **options)
    assert keras.saving.load_model(tmp_path / "run/model.keras").get_weights()[1].min() > 0


def test_the_rcc_task_learns_from_photographs_and_makes_a_native_filter(tiny, tmp_path):
    red = np.full((40, 40, 3), (200, 60, 60), np.uint8)
    scenes, out = folder_of(tmp_path / "scenes", [red]), tmp_path / "run"
    command("--from", tiny, task="rcc", scenes=scenes, out=out, learning_rate=0.01, steps=30)
    network = netfile.load(out / "model.flarenet")
    assert network.metadata.trained_size is None
    (result,) = model.run(network, [np.full_like(red, (200, 102, 102))])
    assert np.abs(result - red.astype(int)).max() < 12  # from 42


def test_the_rcc_task_defaults_to_magic():
    assert train.settings_from({"task": "rcc"}).architecture == "magic"


def test_a_run_from_before_tasks_and_shares_still_resumes(tmp_path):
    claim(tmp_path, Settings(), "digest")
    recorded = json.loads((tmp_path / "run.json").read_text())
    del recorded["task"], recorded["shares"]
    (tmp_path / "run.json").write_text(json.dumps(recorded))
    claim(tmp_path, Settings(), "digest")
    with pytest.raises(UserError, match="other task"):
        claim(tmp_path, Settings(task="rcc"), "digest")


def test_a_killed_run_resumes_to_the_same_bytes(tiny, tmp_path, monkeypatch):
    options = {"pairs": brightened_pairs(tmp_path / "pairs"), "steps": 6, "epoch_steps": 3}
    command("--from", tiny, out=tmp_path / "whole", **options)

    drawn, anneal = [], schedules.anneal

    def anneal_until_killed(*arguments):
        drawn.append(None)
        if len(drawn) == 5:
            raise KeyboardInterrupt
        return anneal(*arguments)

    monkeypatch.setattr(schedules, "anneal", anneal_until_killed)
    with pytest.raises(SystemExit, match="130"):
        command("--from", tiny, out=tmp_path / "killed", **options)
    assert not (tmp_path / "killed/model.flarenet").exists()
    command("--from", tiny, out=tmp_path / "killed", **options)

    assert len(drawn) == 5 + 3
    whole, killed = (tmp_path / name / "model.flarenet" for name in ("whole", "killed"))
    assert whole.read_bytes() == killed.read_bytes()


def test_listing_1_trains_from_scratch_on_the_thesiss_schedule(tmp_path):
    scenes = folder_of(tmp_path / "scenes", photographs(3))
    flares = folder_of(tmp_path / "flares", photographs(1))
    options = {"architecture": "flarenet-simple", "schedule": "thesis", "steps": 2}
    command(scenes=scenes, flares=flares, out=tmp_path / "run", **options)
    recorded = json.loads((tmp_path / "run/run.json").read_text())
    assert (recorded["loss"], recorded["learning_rate"]) == ([["ssim", 1.0]], 1e-3)
    assert netfile.load(tmp_path / "run/model.flarenet").metadata.precision == "w8a8"


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "frozen"), [(".keras", False), (".h5", True)])
def test_flarenet_tl_trains_from_a_users_encoder(suffix, frozen, tmp_path):
    path, out = tmp_path / f"encoder{suffix}", tmp_path / "run"
    encoder, pairs = mobilenet(path), brightened_pairs(tmp_path / "pairs")
    options = {"architecture": "flarenet-tl", "encoder": path, "schedule": "thesis", "steps": 2}
    command(*["--freeze-encoder"] * frozen, pairs=pairs, out=out, **options)

    trained = keras.saving.load_model(out / "model.keras")
    assert trained.count_params() == 141_646
    before, after = (np.array(each.get_layer("Conv1").kernel) for each in (encoder, trained))
    assert np.allclose(after, before, atol=0.01)
    assert np.array_equal(after, before) == frozen
    assert np.any(trained.get_layer("first1_norm").moving_mean)
    frame = read_image(pairs / "input/0.png")
    assert next(model.run(netfile.load(out / "model.flarenet"), [frame])).shape == frame.shape


@pytest.mark.parametrize(
    ("options", "named"), [({"channels": 1}, "Conv1"), ({"alpha": 0.1}, "alpha")]
)
def test_a_mobilenet_of_another_shape_is_refused(options, named, tmp_path):
    mobilenet(tmp_path / "encoder.keras", **options)
    with pytest.raises(UserError, match=f"its {named} is"):
        mobilenet_encoder(tmp_path / "encoder.keras")


def test_flarenet_tl_on_the_thesiss_weights_is_the_thesiss_model(outside_data):
    path = outside_data / "thesis/FlareNet_TL.h5"
    ours, theirs = architectures.flarenet_tl(mobilenet_encoder(path)), rebuilt(path)
    ours.set_weights(theirs.get_weights())
    picture = photographs(1)[0][None] / np.float32(255)
    assert np.allclose(ours(picture), theirs(picture), atol=1e-5)


def test_another_runs_folder_and_a_users_folder_are_left_alone(tiny, tmp_path, capsys):
    pairs, out = brightened_pairs(tmp_path / "pairs"), tmp_path / "run"
    command("--from", tiny, pairs=pairs, out=out, steps=0)
    before = (out / "model.keras").read_bytes()
    assert "other seed" in refusal(capsys, "--from", tiny, pairs=pairs, out=out, steps=0, seed=1)
    brightened_pairs(pairs, by=20)
    assert "other pictures" in refusal(capsys, "--from", tiny, pairs=pairs, out=out, steps=0)
    assert "not a training run" in refusal(capsys, "--from", tiny, pairs=pairs, out=pairs)
    assert (out / "model.keras").read_bytes() == before
    assert sorted(path.name for path in pairs.iterdir()) == ["input", "target"]


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda pairs: (pairs / "target/1.png").unlink(), "input/1.png"),
        (lambda pairs: (pairs / "input/2.png").write_bytes(b"not a picture"), "input/2.png"),
        (
            lambda pairs: write_image(pairs / "input/0.png", photographs(1)[0][:40]),
            "differ in size",
        ),
        (lambda pairs: write_image(pairs / "input/0.jpg", photographs(1)[0]), "the same name"),
        (lambda pairs: (pairs / "target").rename(pairs / "truth"), "does not hold pairs"),
        (lambda pairs: [path.unlink() for path in (pairs / "input").iterdir()], "pairs/input"),
    ],
)
def test_a_fault_in_the_pictures_is_named_before_anything_is_written(
    spoil, named, tmp_path, capsys
):
    pairs = brightened_pairs(tmp_path / "pairs")
    spoil(pairs)
    assert named in refusal(capsys, pairs=pairs, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"loss": "psnr"}, "no loss is named"),
        ({"loss": "mae:-1"}, "above zero"),
        ({"batch_size": 0}, "--batch-size"),
        ({"precision": "w1a1"}, "unknown precision"),
        ({"from": "absent.keras"}, "no model absent.keras"),
        ({"from": "flarenet-simple", "size": 40}, "multiple of 16"),
        ({"from": "flarenet-simple", "draft_steps": 1}, "--draft-steps"),
        ({"flares": "."}, "--scenes"),
        ({"from": "flarenet-lite", "teacher": "absent.keras"}, "no model absent.keras"),
        ({"shares": "1:1"}, "three proportions"),
        ({"shares": "0:0:0"}, "three proportions"),
        ({"task": "rcc", "flares": "."}, "drop --flares"),
        ({"task": "rcc", "draft_steps": 1}, "drop --draft-steps"),
        ({"wide_share": 2}, "from 0 to 1"),
        ({"architecture": "flarenet-tl"}, "give --encoder"),
        ({"encoder": "encoder.keras"}, "give --architecture flarenet-tl"),
        ({"architecture": "flarenet-tl", "encoder": "absent.keras"}, "no file absent.keras"),
        ({"architecture": "flarenet-tl", "encoder": __file__}, "not a Keras model"),
        ({"architecture": "flarenet-tl", "encoder": SHIPPED / "flarenet.keras"}, "MobileNetV2"),
    ],
)
def test_a_wrong_option_is_named(options, named, tmp_path, capsys):
    pairs = brightened_pairs(tmp_path / "pairs")
    assert named in refusal(capsys, pairs=pairs, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_the_command_offers_every_architecture_and_loss():
    assert set(train.ARCHITECTURES) == set(architectures.ARCHITECTURES)
    assert set(train.LOSSES) == set(losses.LOSSES)
