"""The host's end of the demo's protocol, which docs/boards.md describes."""

import struct
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import serial

from rtl.demo.top import BAUD, TIMEOUT_S
from rtl.demo.transfer import Tag
from weights.errors import UserError
from weights.geometry import Size
from weights.images import ARRAY, FORMATS, MAX_PIXELS, Frame, read_frame, resize, write_image

SILENCE_S = 2 * TIMEOUT_S  # by then the board has reset itself
ATTEMPTS = 3
_RESET_S = 0.001
_LONGEST_DRAIN = 30  # in time-outs: a board has only the rows inside its core left to send
_CHECK_PORT = "check that the demo is loaded and that --port names the FPGA's own UART"

Progress = Callable[[int, int], None]  # rows received, and rows in all


class _BrokenTransferError(Exception):
    """Starting again may succeed."""


def filter_file(
    source: str | Path,
    result: str | Path,
    port: str,
    *,
    timeout_s: float = SILENCE_S,
    attempts: int = ATTEMPTS,
    progress: Progress = lambda done, total: None,
    warn: Callable[[str], None] = lambda message: None,
) -> Frame:
    """`filter_picture` from one file to another."""
    picture, result = read_frame(source, 3), Path(result)
    if result.exists() and result.samefile(source):
        raise UserError(f"the result would overwrite the input {source}; choose another --out")
    if result.is_dir() or result.suffix.lower() not in (*FORMATS, ARRAY):
        raise UserError(f"cannot write {result}; give --out a file name such as result.png")
    filtered = filter_picture(
        picture, port, timeout_s=timeout_s, attempts=attempts, progress=progress, warn=warn
    )
    write_image(result, filtered)
    return filtered


def filter_picture(
    picture: Frame,
    port: str,
    *,
    timeout_s: float = SILENCE_S,
    attempts: int = ATTEMPTS,
    progress: Progress = lambda done, total: None,
    warn: Callable[[str], None] = lambda message: None,
) -> Frame:
    """An RGB picture, stretched to the core's frame size and filtered by the board on `port`.

    A transfer breaks after `timeout_s` of silence. `warn` hears of each that is started again.
    """
    if picture.dtype != np.uint8 or picture.shape[2:] != (3,) or not picture.size:
        raise UserError("the demo takes a picture of uint8 with the shape (height, width, 3)")
    if attempts < 1:
        raise UserError(f"{attempts} attempts would send nothing; give --attempts 1 or more")
    if not SILENCE_S <= timeout_s <= 3600:
        raise UserError(
            f"give a --timeout from {SILENCE_S:g} s, which lets the board reset itself, to 3600 s"
        )
    try:
        with serial.Serial(
            port, BAUD, timeout=timeout_s, write_timeout=timeout_s, exclusive=True
        ) as line:
            return _persist(_Board(line, timeout_s), picture, attempts, progress, warn)
    except serial.SerialException as error:
        raise UserError(
            f"cannot use the port {port} ({error.strerror or error}); check the cable, your "
            "permission to open it and that nothing else has. "
            "`python -m serial.tools.list_ports` lists the ports"
        ) from None


def _persist(
    board: "_Board", picture: Frame, attempts: int, progress: Progress, warn: Callable[[str], None]
) -> Frame:
    frame = picture
    for attempt in range(1, attempts + 1):
        try:
            size = board.start()
            if frame.shape[:2] != (size.height, size.width):
                # Resizing a photograph can take longer than the board waits.
                frame = resize(picture, size)
                board.wait_for_silence()
                if board.start() != size:
                    raise _BrokenTransferError("the board gave two different frame sizes")
            return board.exchange(frame, progress)
        except _BrokenTransferError as error:
            cause = str(error)
        if attempt < attempts:
            warn(f"{cause}; starting again")
            board.wait_for_silence()
    remedy = "check the cable, or give more --attempts" if board.has_greeted else _CHECK_PORT
    raise UserError(f"{cause} (attempt {attempts} of {attempts}); {remedy}")


class _Board:
    def __init__(self, line: serial.Serial, timeout_s: float) -> None:
        self._line, self._timeout_s = line, timeout_s
        self.has_greeted = False

    def start(self) -> Size:
        self._line.write(bytes([Tag.START]))
        tag, width, height = struct.unpack("<BHH", self._read(5))
        if tag != Tag.HELLO or not 0 < width * height <= MAX_PIXELS:
            raise _BrokenTransferError("the answer was not the demo's greeting")
        self.has_greeted = True
        return Size(width, height)

    def exchange(self, frame: Frame, progress: Progress) -> Frame:
        result, height = np.empty(frame.shape, np.uint8), len(frame)
        sent = received = 0
        progress(received, height)
        while (tag := self._read(1)[0]) != Tag.END or received < height:
            if tag == Tag.READY and sent < height:
                self._line.write(frame[sent].tobytes())
                sent += 1
            elif tag == Tag.ROW and received < height:
                result[received].flat = np.frombuffer(self._read(frame[0].size), np.uint8)
                received += 1
                progress(received, height)
            else:
                raise _BrokenTransferError(f"the board sent an unexpected byte, 0x{tag:02X}")

        checksums = struct.unpack("<II", self._read(8))
        time.sleep(_RESET_S)
        for way, rows, checksum in zip(("to", "from"), (frame, result), checksums, strict=True):
            if zlib.crc32(rows.tobytes()) != checksum:
                raise _BrokenTransferError(f"the checksum of the rows {way} the board is wrong")
        return result

    def wait_for_silence(self) -> None:
        deadline = time.monotonic() + _LONGEST_DRAIN * self._timeout_s
        while self._line.read(max(self._line.in_waiting, 1)):
            if time.monotonic() > deadline:
                raise UserError(f"{self._line.port} never falls silent; {_CHECK_PORT}")

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self._line.read(count - len(data))):
                raise _BrokenTransferError(f"the board sent nothing for {self._timeout_s:g} s")
            data += more
        return data
