"""Write TIFF files. A TIFF that came in goes out as a copy with other pixels, so that no tag is lost."""

import io
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC

from metadn_plugin.images.pillow_formats import save_arguments
from metadn_plugin.images.raster import Metadata, Picture, Raster
from metadn_plugin.images.tiff import is_indexed_colour, stacks_of

LOSSLESS = {COMPRESSION[name] for name in ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")}
ORIENTATION = 274


def write(path: Path, picture: Picture) -> None:
    if picture.format == "tiff":
        with tifffile.TiffFile(picture.path, _multifile=False) as source:
            pages = [stack.keyframe for stack in stacks_of(source)]
            descriptive = source.is_ome and pages[0].description
        if all(map(_can_swap_pixels, pages)):
            shutil.copyfile(picture.path, path)
            _swap_pixels(path, picture.rasters)
            return
        if descriptive or len(picture.rasters) > 1 or picture.rasters[0].axes not in ("YX", "YXS"):
            _write_new(path, picture.rasters, picture.metadata, descriptive or None)
            return
    raster = picture.rasters[0]
    if raster.pixels.dtype == np.uint8 and (raster.rgb or raster.alpha or raster.pixels.ndim == 2):
        # Pillow can write the camera's EXIF block, which tifffile cannot.
        Image.fromarray(raster.pixels).save(path, "tiff", **save_arguments(picture.metadata))
    else:
        _write_new(path, picture.rasters, picture.metadata)


def _can_swap_pixels(page: Any) -> bool:
    whole_bytes = page.bitspersample == 8 * page.dtype.itemsize and page.fillorder == 1
    return bool(page.compression in LOSSLESS and whole_bytes and not is_indexed_colour(page))


def _swap_pixels(path: Path, rasters: list[Raster]) -> None:
    with tifffile.TiffFile(path, mode="r+", _multifile=False) as tiff:
        for stack, raster in zip(stacks_of(tiff), rasters, strict=True):
            if stack.dataoffset is not None:  # one uncompressed block, which may have no page for each frame
                tiff.filehandle.seek(stack.dataoffset)
                tiff.filehandle.write(raster.pixels.astype(stack.dtype.newbyteorder(tiff.byteorder)).tobytes())
                continue
            for frame, pixels in zip(stack, raster.pixels.reshape(-1, *stack.keyframe.shape), strict=True):
                if frame is not None:  # a frame of a set that spans files may be in another one
                    _swap_segments(tiff.filehandle, frame.aspage(), _encode_like(frame.aspage(), pixels))


def _encode_like(page: Any, pixels: np.ndarray) -> list[bytes]:
    """The strips or tiles of `pixels`, laid out and compressed as the page's are."""
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        pixels,
        byteorder=page.parent.byteorder,
        photometric=PHOTOMETRIC.MINISBLACK,
        planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
        tile=page.tile,
        rowsperstrip=page.rowsperstrip or None,
        compression=page.compression,
        predictor=page.predictor if page.predictor > 1 else None,
    )
    buffer.seek(0)
    with tifffile.TiffFile(buffer) as encoded:
        places = zip(encoded.pages.first.dataoffsets, encoded.pages.first.databytecounts, strict=True)
        return [bytes(buffer.getbuffer()[start : start + size]) for start, size in places]


def _swap_segments(file: Any, page: Any, segments: list[bytes]) -> None:
    """Put each segment where the old one was, or at the end of the file if it is longer."""
    offsets = []
    for segment, start, room in zip(segments, page.dataoffsets, page.databytecounts, strict=True):
        file.seek(start)
        file.write(bytes(room))
        file.seek(*((start, 0) if len(segment) <= room else (0, 2)))
        offsets.append(file.tell())
        file.write(segment)
    kind, number = "Tile" if page.is_tiled else "Strip", "Q" if page.parent.is_bigtiff else "I"
    page.tags[f"{kind}Offsets"].overwrite(offsets, dtype=number)
    page.tags[f"{kind}ByteCounts"].overwrite([len(segment) for segment in segments], dtype=number)


def _write_new(path: Path, rasters: list[Raster], metadata: Metadata, ome_xml: str | None = None) -> None:
    exif = Image.Exif()
    exif.load(metadata.exif or b"")
    with tifffile.TiffWriter(path, ome=False) as tiff:
        for index, raster in enumerate(rasters):
            samples = raster.pixels.shape[raster.axes.index("S")] if "S" in raster.axes else 1
            cmyk = samples == 4 and not (raster.rgb or raster.alpha)
            tiff.write(
                raster.pixels,
                photometric="rgb" if raster.rgb else "separated" if cmyk else "minisblack",
                planarconfig=None if samples == 1 else "contig" if raster.axes.endswith("S") else "separate",
                extrasamples=["unassalpha"] * raster.alpha or None,
                compression="zlib",
                description=ome_xml.encode() if ome_xml and not index else None,
                metadata=None if ome_xml else {"axes": raster.axes},
                iccprofile=metadata.icc_profile,
                resolution=metadata.dpi,
                extratags=[(ORIENTATION, "H", 1, exif[ORIENTATION], True)] if ORIENTATION in exif else [],
            )
