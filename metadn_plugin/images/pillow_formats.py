"""JPEG, WebP and BMP, through Pillow."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.WebPImagePlugin import WebPImageFile

from metadn_plugin.errors import require
from metadn_plugin.images.raster import Metadata, Picture, Raster, check_size

# The classes, not Image.open, whose own size limit is a global that belongs to the calling program.
READERS: dict[str, Any] = {"jpeg": JpegImageFile, "webp": WebPImageFile, "bmp": BmpImageFile}
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "jpeg": {"quality": 98, "subsampling": "4:4:4"},
    "webp": {"lossless": True, "exact": True, "method": 1},
}


def read(file: BinaryIO, path: Path, image_format: str) -> Picture:
    image: Image.Image = READERS[image_format](file)
    check_size(path, image.width * image.height)
    require_still(image, path)
    metadata, bits = metadata_of(image), 1 if image.mode == "1" else 8
    if image.mode in ("1", "P"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    pixels = np.array(image)
    raster = Raster(pixels, "YXS") if image.mode == "CMYK" else Raster.of_picture(pixels)
    return Picture(path, image_format, [raster], metadata, bits)


def require_still(image: Image.Image, path: Path) -> None:
    require(not getattr(image, "is_animated", False), f"{path}: is an animation. Save its frames as a TIFF stack.")


def metadata_of(image: Image.Image) -> Metadata:
    info = image.info
    dpi = tuple(map(float, info.get("dpi", ())))
    photoshop = [content for marker, content in getattr(image, "applist", ()) if marker == "APP13"]
    return Metadata(
        extra=b"".join(b"\xff\xed" + (len(content) + 2).to_bytes(2) + content for content in photoshop) or None,
        icc_profile=info.get("icc_profile") or None,
        exif=info.get("exif"),
        xmp=info.get("xmp"),
        dpi=(dpi[0], dpi[1]) if dpi and min(dpi) > 0 else None,
        comment=info.get("comment") if image.format == "JPEG" else None,
    )


def save_arguments(metadata: Metadata) -> dict[str, Any]:
    arguments = {key: value for key, value in asdict(metadata).items() if value}
    if metadata.exif:
        arguments["exif"] = b"Exif\0\0" + metadata.exif.removeprefix(b"Exif\0\0")
    return arguments


def upright(pixels: np.ndarray, metadata: Metadata) -> np.ndarray:
    """8-bit pixels turned the way that the EXIF orientation says they are shown."""
    image = Image.fromarray(pixels)
    image.info.update(save_arguments(metadata))
    return np.asarray(ImageOps.exif_transpose(image))


def write(path: Path, raster: Raster, picture: Picture, image_format: str) -> None:
    pixels = raster.pixels
    if image_format == "bmp":  # has no orientation tag
        pixels = upright(pixels, picture.metadata)
    image = Image.fromarray(pixels)
    if image.mode == "RGBA" and not raster.alpha:
        image = Image.frombytes("CMYK", image.size, image.tobytes())
    if image_format == "bmp" and raster.alpha:
        import cv2  # Pillow writes a header under which readers ignore the alpha

        path.write_bytes(cv2.imencode(".bmp", np.asarray(image.convert("RGBA"))[..., [2, 1, 0, 3]])[1].tobytes())
        return
    if image_format == "bmp" and picture.bits == 1:
        image = image.convert("1", dither=Image.Dither.NONE)
    image.save(path, image_format, **SAVE_OPTIONS.get(image_format, {}), **save_arguments(picture.metadata))
