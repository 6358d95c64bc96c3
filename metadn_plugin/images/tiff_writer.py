"""Write TIFF files. A TIFF that came in goes out as a copy with other pixels, so that no tag is lost."""

import io
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import PHOTOMETRIC

from metadn_plugin.images.pillow_formats import save_arguments
from metadn_plugin.images.raster import Picture, Raster
from metadn_plugin.images.tiff import keeps_layout, stacks_of

ORIENTATION = 274


def write(path: Path, picture: Picture) -> None:
    pages: list[Any] = [None] * len(picture.rasters)
    if picture.format == "tiff":
        with tifffile.TiffFile(picture.path, _multifile=False) as source:
            pages = [stack.keyframe for stack in stacks_of(source)]
        if all(map(keeps_layout, pages)):
            shutil.copyfile(picture.path, path)
            _swap_pixels(path, picture.rasters)
            return
    raster = picture.rasters[0]
    plain = raster.axes == "YX" or (raster.axes == "YXS" and (raster.rgb or raster.alpha))
    if len(pages) == 1 and plain and raster.pixels.dtype == np.uint8:
        # Pillow can write the camera's EXIF block, which tifffile cannot.
        Image.fromarray(raster.pixels).save(path, "tiff", **save_arguments(picture.metadata))
    else:
        _write_new(path, picture, [page.description if page else "" for page in pages])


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


def _write_new(path: Path, picture: Picture, descriptions: list[str]) -> None:
    """ImageJ and OME keep their axes in the description. tifffile's own, which is JSON, is made afresh."""
    metadata, exif = picture.metadata, Image.Exif()
    descriptions = ["" if text.startswith('{"shape"') else text for text in descriptions]
    exif.load(metadata.exif or b"")
    with tifffile.TiffWriter(path, ome=False) as tiff:
        for raster, description in zip(picture.rasters, descriptions, strict=True):
            samples = raster.pixels.shape[raster.axes.index("S")] if "S" in raster.axes else 1
            cmyk = samples == 4 and not (raster.rgb or raster.alpha)
            tiff.write(
                raster.pixels,
                photometric="rgb" if raster.rgb else "separated" if cmyk else "minisblack",
                planarconfig=None if samples == 1 else "contig" if raster.axes.endswith("S") else "separate",
                extrasamples=["unassalpha"] * raster.alpha or None,
                compression="zlib",
                description=description.encode() or None,
                metadata=None if any(descriptions) else {"axes": raster.axes},
                iccprofile=metadata.icc_profile,
                resolution=metadata.dpi,
                extratags=[(ORIENTATION, "H", 1, exif[ORIENTATION], True)] if ORIENTATION in exif else [],
            )
