"""The files that a run reads, and the names of those that it writes."""

from collections.abc import Sequence
from pathlib import Path

from sim import videos
from weights.errors import UserError
from weights.images import ARRAY, FORMATS


def is_video(path: Path) -> bool:
    return path.suffix.lower() in videos.SUFFIXES


def files_in(inputs: Sequence[Path]) -> list[Path]:
    """`inputs`, with each folder's own pictures and videos, hidden ones apart, in its place."""
    files = []
    for path in inputs:
        found = [path]
        if path.is_dir():
            suffixes = *FORMATS, ARRAY, *videos.SUFFIXES
            found = [p for p in path.glob("[!.]*") if p.suffix.lower() in suffixes and p.is_file()]
        if not found:
            raise UserError(f"{path} has no pictures or videos in it; name a folder that has")
        files += sorted(found)
    return files


def results_of(source: Path, out: Path) -> list[Path]:
    """The result; and for a picture, before and after side by side, and the result as an array."""
    if is_video(source):
        return [out / f"{source.stem}{videos.RESULT}"]
    picture = f"{source.stem}.png"
    return [out / picture, out / "compare" / picture, out / f"{source.stem}{ARRAY}"]


def check_names(
    sources: Sequence[Path], out: Path, vcd: Path | None, *, also_read: Sequence[Path] = ()
) -> None:
    owners: dict[str, Path] = {}
    for source in sources:
        name = results_of(source, out)[0].name
        # Many file systems ignore case.
        if (other := owners.setdefault(name.casefold(), source)) is not source:
            raise UserError(
                f"{other} and {source} would both be saved as {name}; "
                "rename one, or run them with different --out folders"
            )

    def identity(path: Path) -> tuple[int, int]:
        return path.stat().st_dev, path.stat().st_ino

    read = set(map(identity, [*sources, *also_read]))
    written = [path for source in sources for path in results_of(source, out)]
    for path in filter(Path.exists, [*written, *([vcd] if vcd else [])]):
        if identity(path) in read:
            raise UserError(
                f"a result would overwrite the input {path}; choose another --out or --vcd"
            )
