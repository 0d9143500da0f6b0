"""Picture files in, 8-bit arrays out, and back."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from weights.errors import UserError
from weights.files import write_whole
from weights.geometry import Size

Frame = NDArray[np.uint8]  # [row, column, channel]

FORMATS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
ARRAY = ".npy"
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by channels; more fit only in an array
MAX_PIXELS = 128_000_000


def read_frame(path: str | Path, channels: int) -> Frame:
    """A picture or a NumPy file, as a network of `channels` takes it."""
    if Path(path).suffix.lower() != ARRAY:
        if channels not in MODES:
            raise UserError(
                f"the model takes {channels} channels, which no picture has; "
                f"give a {ARRAY} file in place of {path}"
            )
        return np.atleast_3d(read_image(path, MODES[channels]))
    try:
        array = np.atleast_3d(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError):
        raise UserError(f"{path} is damaged or is not an array; save it with numpy.save") from None
    sized = 0 < array.size <= MAX_PIXELS * channels
    if array.dtype != np.uint8 or array.shape[2:] != (channels,) or not sized:
        raise UserError(
            f"{path} holds {array.dtype} of shape {array.shape}; the model takes uint8 of shape "
            f"(height, width, {channels}), with at most {MAX_PIXELS // 10**6} megapixels"
        )
    return np.array(array)


def read_image(path: str | Path, mode: str = "RGB") -> Frame:
    """The picture in one of Pillow's modes, turned upright by its EXIF tag."""
    too_large = f"{path} has more than {MAX_PIXELS // 10**6} megapixels; scale it down first"
    # Pillow warns of large pictures and odd metadata; the checks here speak for both.
    with Path(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(file, formats=sorted(set(FORMATS.values())))
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(image)
        except Image.DecompressionBombError:
            raise UserError(too_large) from None
        except (OSError, SyntaxError, ValueError, TypeError):
            raise UserError(
                f"{path} is damaged, or is not a JPEG, PNG, TIFF or WebP picture; export it again"
            ) from None
        if upright.mode in ("I", "F"):
            raise UserError(f"{path} has signed or 32-bit samples; export it with 8 or 16 bits")
        if upright.mode.startswith("I;16"):  # Pillow would clip 16-bit grey, not scale it
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return np.array(upright.convert("RGBA" if "A" in mode else "RGB").convert(mode))


def write_image(path: str | Path, array: NDArray[np.integer]) -> None:
    """Save a frame in the format that the suffix names. Five or six channels go side by side."""
    path, encoded = Path(path), BytesIO()
    if path.suffix.lower() == ARRAY:
        np.save(encoded, array)
        return write_whole(path, encoded.getvalue())
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"cannot write {path}; end its name with one of {', '.join(FORMATS)}")
    if np.atleast_3d(array).shape[2] not in MODES:
        array = np.hstack(list(np.moveaxis(array, -1, 0)))
    _picture(array).save(encoded, FORMATS[path.suffix.lower()])
    return write_whole(path, encoded.getvalue())


def resize(image: Frame, size: Size) -> Frame:
    """Stretch to `size` with a bicubic filter, antialiased when it shrinks."""
    # A channel at a time, lest Pillow take the last for alpha and weight the others by it.
    planes = np.moveaxis(np.atleast_3d(image), -1, 0)
    resized = [np.array(_picture(each).resize(size, Image.Resampling.BICUBIC)) for each in planes]
    return np.dstack(resized).reshape(size.height, size.width, *image.shape[2:])


def grey(image: Frame) -> Frame:
    """An RGB picture as one channel."""
    return np.array(_picture(image).convert("L"))[..., None]


def list_images(folder: str | Path, *, arrays: bool = False) -> list[Path]:
    """The pictures in `folder` and below it, sorted. Hidden files are passed over."""
    suffixes = [*FORMATS, *[ARRAY] * arrays]
    paths = sorted(
        path
        for path in Path(folder).rglob("[!.]*")
        if path.suffix.lower() in suffixes and path.is_file()
    )
    if not paths:
        raise UserError(f"{folder} is not a folder with JPEG, PNG, TIFF or WebP pictures in it")
    return paths


def _picture(array: NDArray[np.integer]) -> Image.Image:
    pixels = array.astype(np.uint8, copy=False)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
