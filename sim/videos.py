"""Video files, read and written a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from weights.errors import UserError
from weights.files import whole
from weights.images import Frame, grey

SUFFIXES = ".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts", ".webm", ".y4m"
RESULT = ".mkv"  # with FFV1, which is lossless, so that a result is what the core gave
TICK = Fraction(1, 1000)  # Matroska's


class Shot(NamedTuple):
    frame: Frame
    seconds: float | None


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    with path.open("rb") as file:
        try:
            # A playlist in disguise must not make FFmpeg open anything else.
            with av.open(file, "r", options={"protocol_whitelist": "none"}) as video:
                yield video
        except (av.FFmpegError, OSError, IndexError, EOFError):
            raise UserError(f"{path} is damaged or holds no video; export it again") from None


def read_video(path: Path, channels: int) -> Iterator[Shot]:
    """Each frame, turned upright."""
    if channels not in (1, 3):
        raise UserError(f"{path} is a video, but the model takes {channels} channels; use pictures")
    with _opened(path) as video:
        frame = None
        for packet in video.demux(video.streams.video[0]):
            if packet.is_corrupt:
                raise EOFError
            for frame in packet.decode():
                pixels = np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
                picture = np.ascontiguousarray(pixels, np.uint8)
                yield Shot(picture if channels == 3 else grey(picture), frame.time)
        if frame is None:
            raise EOFError


def frame_rate(path: Path) -> Fraction:
    with _opened(path) as video:
        return video.streams.video[0].guessed_rate or Fraction(25)


@contextmanager
def video_writer(path: Path, rate: Fraction) -> Iterator[Callable[[Shot], None]]:
    """Gives a function that adds a frame. The file appears only once it is whole."""
    with whole(path) as partial, av.open(partial, "w", format="matroska") as video:
        stream = video.add_stream("ffv1", rate)
        stream.codec_context.time_base, latest = TICK, -1

        def write(shot: Shot) -> None:
            nonlocal latest
            height, width, channels = shot.frame.shape
            if channels not in (1, 3):
                raise UserError(f"the model gives {channels} channels, which a video cannot hold")
            if latest < 0:
                stream.width, stream.height, stream.pix_fmt = width, height, "bgr0"
            frame = av.VideoFrame.from_ndarray(shot.frame.repeat(3 // channels, axis=2), "rgb24")
            ticks = (
                (latest + 1 / rate / TICK) * (latest >= 0)
                if shot.seconds is None
                else shot.seconds / TICK
            )
            frame.time_base = TICK
            frame.pts = latest = max(round(ticks), latest + 1)
            video.mux(stream.encode(frame))

        yield write
        video.mux(stream.encode())
