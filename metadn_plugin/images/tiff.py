"""Read TIFF files, stacks and hyperstacks with tifffile."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from metadn_plugin.errors import MetadnError, require
from metadn_plugin.images.raster import Metadata, Picture, Raster, check_size

CONVERT = "Save it as a grey or RGB TIFF first."
LOSSLESS = {COMPRESSION[name] for name in ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")}
EXIF_IFD, GPS_IFD = 34665, 34853
# Description, make, model, orientation, software, date, artist, copyright
EXIF_TAGS = (270, 271, 272, 274, 305, 306, 315, 33432)


def read(file: BinaryIO, path: Path) -> Picture:
    with _damage_raises(), tifffile.TiffFile(file, name=path.name, _multifile=False) as tiff:
        stacks = stacks_of(tiff)
        check_size(path, sum(stack.size // stack.keyframe.samplesperpixel for stack in stacks))
        rasters = [_raster(stack, path) for stack in stacks]
        return Picture(path, "tiff", rasters, _metadata(file, stacks[0].keyframe))


def stacks_of(tiff: tifffile.TiffFile) -> list[Any]:
    """Every series, at every level of a pyramid."""
    return [level for series in tiff.series for level in series.levels]


@contextmanager
def _damage_raises() -> Iterator[None]:
    """tifffile logs a broken chain of pages and returns the frames before it."""
    thread, errors = threading.get_ident(), []

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
    if errors:
        raise OSError(errors[0])


def _raster(stack: Any, path: Path) -> Raster:
    page, axes = stack.keyframe, stack.axes
    if stack.dataoffset is None:
        size = stack.parent.filehandle.size
        for frame in stack:
            if frame and any(
                start + n > size for start, n in zip(frame.dataoffsets, frame.databytecounts, strict=True)
            ):
                raise OSError("the pixels end early")
    decodes_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    known = (
        PHOTOMETRIC.MINISBLACK,
        PHOTOMETRIC.MINISWHITE,
        PHOTOMETRIC.RGB,
        PHOTOMETRIC.PALETTE,
        PHOTOMETRIC.SEPARATED,
    )
    require(decodes_to_rgb or page.photometric in known, f"{path}: holds raw sensor data or unusual colours. {CONVERT}")
    require(stack.dtype.kind in "iuf", f"{path}: holds {stack.dtype} values, not intensities. {CONVERT}")
    pixels = stack.asarray()
    if page.photometric == PHOTOMETRIC.MINISWHITE and not keeps_layout(page):
        raise MetadnError(f"{path}: stores white as zero in a layout that cannot be written back. {CONVERT}")
    if _is_indexed_colour(page):
        colours = np.moveaxis(page.colormap, 0, -1)
        return Raster((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[pixels], axes + "S", rgb=True)
    if not {"Y", "X"} <= set(axes):  # tifffile drops or renames the axes of single rows and columns
        pixels, axes = pixels.reshape(-1, *page.shape), "Q" + page.axes
    # tifffile stores any array of three or four frames as planar RGB, unless it is told the axes.
    if stack.kind == "shaped" and page.planarconfig == PLANARCONFIG.SEPARATE and '"axes"' not in page.description:
        return Raster(pixels, axes.replace("S", "Q"))
    alpha = sum(extra != EXTRASAMPLE.UNSPECIFIED for extra in page.extrasamples)
    return Raster(pixels, axes, rgb=decodes_to_rgb or page.photometric == PHOTOMETRIC.RGB, alpha=alpha)


def keeps_layout(page: Any) -> bool:
    """Whether other pixels can be stored in this page's own layout and compression."""
    whole_bytes = page.bitspersample == 8 * page.dtype.itemsize and page.fillorder == 1
    return bool(page.compression in LOSSLESS and whole_bytes and not _is_indexed_colour(page))


def _is_indexed_colour(page: Any) -> bool:
    """ImageJ also uses a palette, but as a look-up table for showing intensities."""
    return bool(page.photometric == PHOTOMETRIC.PALETTE and not page.is_imagej)


def _metadata(file: BinaryIO, page: Any) -> Metadata:
    exif, source = Image.Exif(), Image.Exif()
    for code in EXIF_TAGS:
        if code in page.tags:
            exif[code] = page.tags[code].value
    if EXIF_IFD in page.tags or GPS_IFD in page.tags:
        file.seek(0)
        source.load_from_fp(file)
        for code in (EXIF_IFD, GPS_IFD):
            if code in source:
                exif[code] = source.get_ifd(code)
    physical = "XResolution" in page.tags and page.resolutionunit != tifffile.RESUNIT.NONE
    return Metadata(
        icc_profile=page.iccprofile,
        exif=exif.tobytes() if len(exif) else None,
        xmp=xmp if isinstance(xmp := page.tags.valueof("XMP"), bytes) else None,
        dpi=page.get_resolution(tifffile.RESUNIT.INCH) if physical else None,
    )
