"""`python -m sim` on folders and video files."""

import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from sim import pictures
from sim.__main__ import main
from sim.videos import Shot, read_video, video_writer
from tests.networks import random_frames, small_unet
from weights import model, netfile
from weights.geometry import Size
from weights.images import read_image, write_image
from weights.wrapping import Wrapping, wrapped

NETWORK, SIZE = small_unet(), Size(15, 9)
FRAMES = random_frames(NETWORK, SIZE, 7)
MODEL = ["--model", "unet.flarenet", "--engine", "model"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pictures, "FRAMES_A_RUN", 3)
    netfile.save(NETWORK, "unet.flarenet")


def record(name, frames):
    with video_writer(Path(name), Fraction(20)) as write:
        for frame in frames:
            write(Shot(frame, None))


def mp4(name, frames):
    with av.open(name, "w", options={"movflags": "faststart"}) as video:
        stream = video.add_stream("mpeg4", 30, width=16, height=16)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())


@pytest.mark.parametrize("estimate", ["same", "previous"])
def test_a_video_comes_out_exactly_and_on_time_however_it_is_batched(estimate):
    record("[clip].mkv", FRAMES)
    main(["[clip].mkv", *MODEL, "--scale", "2", "--estimate", estimate])
    frames, seconds = zip(*read_video(Path("out/[clip].mkv"), 3), strict=True)
    whole = wrapped(NETWORK, Wrapping(scale=2, previous=estimate == "previous"), SIZE)
    assert np.array_equal(frames, list(model.run(whole, FRAMES)))
    assert seconds == pytest.approx(np.arange(7) / 20, abs=1e-3)


def test_a_still_picture_is_its_own_previous_frame():
    for name, frame in zip("ab", FRAMES, strict=False):
        write_image(f"{name}.png", frame)
    for estimate in "same", "previous":
        main(["a.png", "b.png", *MODEL, "--scale", "2", "--estimate", estimate, "--out", estimate])
    assert np.array_equal(read_image("same/b.png"), read_image("previous/b.png"))


def test_a_folder_gives_its_pictures_and_videos_and_can_hold_its_results():
    write_image("shots/a.JPG", FRAMES[0])
    mp4("shots/a.mp4", FRAMES)
    for other in "notes.txt", "._a.JPG":
        Path("shots", other).write_text("not a picture")
    for _ in range(2):
        main(["shots", *MODEL, "--out", "shots/out"])
    assert sorted(path.name for path in Path("shots/out").iterdir()) == [
        "a.mkv",
        "a.png",
        "compare",
    ]
    assert len(list(read_video(Path("shots/out/a.mkv"), 3))) == len(FRAMES)


def test_a_long_video_takes_no_more_memory_than_a_short_one():
    def peak(count):
        record("clip.mkv", random_frames(NETWORK, Size(96, 96), 1) * count)
        tracemalloc.start()
        main(["clip.mkv", *MODEL])
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(90) < peak(9) + 30 * 96 * 96 * 3


@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
def test_a_video_that_is_cut_short_is_refused_and_leaves_nothing(kept, capsys):
    mp4("clip.mp4", FRAMES * 4)
    data = Path("clip.mp4").read_bytes()
    Path("clip.mp4").write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(SystemExit, match="2"):
        main(["clip.mp4", *MODEL])
    assert "clip.mp4 is damaged" in capsys.readouterr().err
    assert not list(Path().glob("out/*"))


def test_an_empty_folder_and_a_result_on_top_of_its_input_are_refused(capsys):
    Path("empty").mkdir()
    record("clip.mkv", FRAMES)
    for arguments, message in (["empty"], "no pictures"), (["clip.mkv", "--out", "."], "overwrite"):
        with pytest.raises(SystemExit, match="2"):
            main([*arguments, *MODEL])
        assert message in capsys.readouterr().err
