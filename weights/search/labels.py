"""Reads pictures with a label for each pixel, and merges the labels into classes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from rich.progress import track

from weights.errors import UserError
from weights.geometry import Size
from weights.images import Frame, list_images, read_image, resize
from weights.search.settings import Classes
from weights.search.tasks import IGNORED
from weights.training.console import CONSOLE
from weights.training.folders import Pair

Labelled = Mapping[Path, tuple[Frame, NDArray[np.uint16]]]  # by the labels' file

MAX_PIXELS = 1 << 28  # of all the frames, which every worker holds


def read_labelled(folders: Sequence[tuple[Path, Path]], size: Size) -> Labelled:
    """Each picture and the labels of the same name, both stretched to `size`."""
    files = [pair for pictures, labels in folders for pair in _partners(pictures, labels)]
    if len(files) * size.pixels > MAX_PIXELS:
        raise UserError(
            f"{len(files)} frames of {size} are too many to hold; "
            f"give a smaller --size, or at most {MAX_PIXELS // size.pixels} pictures"
        )
    found = {}
    for source, path in track(files, "Reading labels", console=CONSOLE, transient=True):
        picture, labels = read_image(source), _read_labels(path)
        if picture.shape[:2] != labels.shape:
            raise UserError(f"{source} and {path} differ in size; crop them alike")
        nearest = Image.fromarray(labels).resize(size, Image.Resampling.NEAREST)
        found[path] = resize(picture, size), np.asarray(nearest)
    return found


def classes_in(found: Labelled, ignore: Collection[int]) -> Classes:
    """A class for every label up to the greatest, so that the core gives the labels themselves."""
    present = {int(label) for _, labels in found.values() for label in np.unique(labels)}
    greatest = max(present - set(ignore), default=0)
    if not 0 < greatest < IGNORED:
        raise UserError(
            f"the greatest label that is not ignored is {greatest}, and it must be from 1 to "
            f"{IGNORED - 1}; name the classes, as in --classes background=0 object=255"
        )
    return tuple((str(label), (label,) * (label not in ignore)) for label in range(greatest + 1))


def merged(found: Labelled, classes: Classes, ignore: Collection[int]) -> list[Pair]:
    """With each label replaced by the index of its class."""
    table = np.full(1 << 16, -1)
    table[list(ignore)] = IGNORED
    for index, (_, labels) in enumerate(classes):
        table[list(labels)] = index
    pairs = []
    for path, (picture, numbers) in found.items():
        if (stray := numbers[table[numbers] < 0]).size:
            raise UserError(
                f"{path} has the label {stray[0]}, which is in no class; "
                "add it to --classes or --ignore"
            )
        pairs.append((picture, table[numbers].astype(np.uint8)[..., None]))
    return pairs


def _partners(pictures: Path, labels: Path) -> list[tuple[Path, Path]]:
    by_name = {path.relative_to(labels).with_suffix(""): path for path in list_images(labels)}
    partners = []
    for path in list_images(pictures):
        if (name := path.relative_to(pictures).with_suffix("")) not in by_name:
            raise UserError(f"{path} has no labels; add {labels / name}.png, or take it out")
        partners.append((path, by_name[name]))
    return partners


def _read_labels(path: Path) -> NDArray[np.uint16]:
    colours = read_image(path)  # which also refuses a damaged or huge file
    with Image.open(path) as image:
        if image.format != "JPEG":
            if image.mode == "P" or image.mode.startswith("I;16"):  # indices, not colours
                return np.array(ImageOps.exif_transpose(image), np.uint16)
            if (colours == colours[..., :1]).all():
                return colours[..., 0].astype(np.uint16)
    raise UserError(
        f"{path} is a JPEG or is in colour; save labels as grey or palette PNG, a number a pixel"
    )
