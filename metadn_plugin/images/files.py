"""The one reader and writer, for denoising, evaluation and training alike."""

import io
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from metadn_plugin.errors import MetadnError, require
from metadn_plugin.images import pillow_formats, png, tiff, tiff_writer
from metadn_plugin.images.names import advice_for
from metadn_plugin.images.raster import Picture, Raster

LONGEST_SIDE = {"jpeg": 65500, "webp": 16383}


def read_picture(path: Path, content: bytes | None = None) -> Picture:
    """Read a file, or the `content` that `path` names. The format comes from the content, not from the suffix."""
    if advice := advice_for(path):
        raise MetadnError(advice)
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            return _read(file, path)
    except MetadnError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise MetadnError(f"{path}: cannot be opened: {error.strerror}. Check the path.") from error
    except Exception as error:  # each decoder has its own errors
        raise MetadnError(f"{path}: is damaged or cut off ({error}). Copy or export it again.") from error


def _read(file: BinaryIO, path: Path) -> Picture:
    start = file.read(12)
    file.seek(0)
    if start.startswith(png.SIGNATURE):
        return png.read(file, path)
    if start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return tiff.read(file, path)
    for image_format, offset, mark in (("jpeg", 0, b"\xff\xd8"), ("webp", 8, b"WEBP"), ("bmp", 0, b"BM")):
        if start.startswith(mark, offset):
            return pillow_formats.read(file, path, image_format)
    raise MetadnError(f"{path}: is not a PNG, JPEG, TIFF, WebP or BMP image. Save it in one of these formats.")


def read_pixels(path: Path, content: bytes | None = None) -> np.ndarray:
    """One grey or RGB image as height x width x (1 or 3), without its alpha."""
    parts = read_picture(path, content).rasters[0].parts()
    single = len(parts) == 1 and parts[0].ndim == 3
    require(single, f"{path}: is a stack or has separate channels. Save each frame and channel as its own file.")
    require(
        parts[0].dtype.kind != "f" or np.isfinite(parts[0]).all(), f"{path}: has NaN or infinite pixels. Fill them."
    )
    return parts[0]


def check_fits(picture: Picture, image_format: str) -> None:
    """Refuse a conversion that would lose frames, channels, transparency or range."""
    if image_format in ("tiff", picture.format):
        return
    raster = picture.rasters[0]
    problems = {
        "several frames or channels": len(picture.rasters) > 1 or [part.ndim for part in raster.parts()] != [3],
        f"{raster.pixels.dtype} values": raster.pixels.dtype not in (np.uint8, np.uint16),
        "transparency": image_format == "jpeg" and raster.alpha,
        "sides this long": max(raster.pixels.shape) > LONGEST_SIDE.get(image_format, 2**31),
    }
    for problem, found in problems.items():
        require(not found, f"{picture.path}: {image_format.upper()} cannot hold {problem}. Use --format tiff.")


def write_picture(path: Path, picture: Picture, image_format: str) -> None:
    if image_format == "tiff":
        tiff_writer.write(path, picture)
        return
    raster = picture.rasters[0]
    if raster.axes == "SYX":
        raster = replace(raster, pixels=np.moveaxis(raster.pixels, 0, -1), axes="YXS")
    if image_format == "png":
        png.write(path, raster, picture)
        return
    if raster.pixels.dtype == np.uint16:
        raster = replace(raster, pixels=np.rint(raster.pixels / np.float32(257)).astype(np.uint8))
    pillow_formats.write(path, raster, picture, image_format)


def write_png(path: Path, pixels: np.ndarray) -> None:
    write_picture(path, Picture(path, "png", [Raster.of_picture(pixels)]), "png")
