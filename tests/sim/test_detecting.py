"""`python -m sim` and `python -m rtl.build` with a detector or a matcher."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rtl import build
from sim.__main__ import main
from sim.videos import Shot, read_video, video_writer
from tests.detectors import figure, texture
from weights.detection.nodes import WINDOW
from weights.geometry import Size
from weights.images import read_image, resize, write_image

MODEL = "--engine=model"


@pytest.fixture
def street(tmp_path, monkeypatch):
    """A person in a 77x155 window at 72, 24, who is 20 pixels further left in `right`."""
    monkeypatch.chdir(tmp_path)
    person = resize(figure(texture(WINDOW)), Size(77, 155))
    person += np.random.default_rng(0).integers(0, 12, person.shape, np.uint8) * (person < 200)
    for name, x in ("left", 72), ("right", 52):
        picture = 150 + texture(Size(200, 208)) // 8
        picture[24 : 24 + 155, x : x + 77] = person
        write_image(f"{name}.png", picture)
    write_image("small.png", texture(Size(40, 30)))
    return tmp_path


def listed(folder, name="left"):
    return json.loads((folder / "out" / f"{name}.json").read_text())


def test_the_shipped_detector_boxes_a_person_without_scikit_learn(street):
    script = (
        "import sys; sys.modules.update(sklearn=None, skimage=None, cv2=None, tensorflow=None)\n"
        f"from sim.__main__ import main; main(['left.png', 'small.png', '--model=hog', '{MODEL}'])"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    (box,) = listed(street)
    assert list(box) == ["x", "y", "width", "height", "score"]
    assert box["x"] + box["width"] / 2 == pytest.approx(72 + 77 / 2, abs=8)
    assert box["y"] + box["height"] / 2 == pytest.approx(24 + 155 / 2, abs=12)
    assert read_image("out/left.png")[box["y"], box["x"]].tolist() == [0, 255, 0]
    assert listed(street, "small") == []
    assert np.array_equal(read_image("out/small.png"), read_image("small.png"))


def test_a_frame_smaller_than_the_window_gives_an_empty_list_in_hardware(street, capsys):
    main(["small.png", "--model=hog", "--engine=amaranth", "--size=12x5", "--max-detections=2"])
    assert "Every bit equals the integer model" in capsys.readouterr().out
    assert listed(street, "small") == []


def test_more_detections_than_the_core_holds_are_counted_and_flagged(street, capsys):
    main(["left.png", "--model=hog", MODEL, "--threshold=-99", "--max-detections=2", "--scales=1"])
    windows, boxes = 18 * 11, listed(street)
    assert len(boxes) <= 2
    assert windows - 4 <= boxes[0]["left_over"] < windows
    assert f"no room for {boxes[0]['left_over']} more windows" in capsys.readouterr().out


def test_a_stereo_pair_gives_each_detection_its_distance(street):
    lens = "--focal-length=500", "--baseline=0.2"
    main(["left.png", "--right", "right.png", "--model=hog", MODEL, *lens])
    assert listed(street)[0]["distance"] == 500 * 0.2 / 20
    assert read_image("out/disparity/left.png", "L")[90, 110] == 4 * 20


def test_a_videos_boxes_have_frame_numbers(street):
    with video_writer(street / "clip.mp4", 10) as write:
        for n, picture in enumerate([0 * read_image("left.png"), read_image("left.png")]):
            write(Shot(picture, n / 10))
    main(["clip.mp4", "--model=hog", MODEL])
    assert [box["frame"] for box in listed(street, "clip")] == [1]
    assert len(list(read_video(street / "out" / "clip.mkv", 3))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model zsad --right small.png", "left.png is 200x208 and small.png is 40x30"),
        ("--model hog --right small.png --focal-length 1 --baseline 1", "pair of one size"),
        ("--model zsad --right right.png small.png", "1 left pictures and 2 right"),
        ("--model zsad", "name the other with --right"),
        ("--model hog --right right.png", "positive --focal-length and --baseline"),
        ("--model hog --right right.png --focal-length nan --baseline 1", "positive --focal"),
        ("--right right.png", "a filter takes no --right"),
        ("--baseline 1", "distances are those of detections"),
        ("--threshold 1", "only a detector takes --threshold"),
        ("--model hog --threshold nan", "needs a threshold between"),
        ("--model hog --scales 0", "needs 1 to 64 scales"),
        ("--model hog --scale 2", "belong to a flare filter"),
        ("--model hog --bits 10", "drop --bits"),
        ("--model hog --detect hog", "takes and gives RGB"),
        ("--detect zsad", "--detect takes a detector"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(street, capsys, options, message):
    with pytest.raises(SystemExit, match="2"):
        main(["left.png", MODEL, *options.split()])
    assert message in capsys.readouterr().err
    assert not (street / "out").exists()


def test_a_result_never_replaces_a_right_picture(street, capsys):
    write_image("out/left.png", right := read_image("right.png"))
    with pytest.raises(SystemExit, match="2"):
        main(["left.png", "--right", "out/left.png", "--model=zsad", MODEL])
    assert "would overwrite the input" in capsys.readouterr().err
    assert np.array_equal(read_image("out/left.png"), right)


@pytest.mark.parametrize("option", ["--pixels-per-clock=2", "--reloadable"])
def test_a_build_refuses_what_only_a_filter_has(street, capsys, option):
    with pytest.raises(SystemExit, match="2"):
        build.main(["--model=hog", option])
    assert "one pixel a clock" in capsys.readouterr().err
