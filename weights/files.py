"""Writing a file whole or not at all, and refusing one that is too large to read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from weights.errors import UserError

MAX_MODEL_BYTES = 1 << 30


def check_model_size(path: Path, size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise UserError(f"{path} holds more than {MAX_MODEL_BYTES >> 30} GiB; use a smaller model")


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A file to write, which then becomes `path`. On failure an earlier file stays as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with whole(path) as partial:
        partial.write_bytes(data)
