"""PNG. libpng handles the pixels, because Pillow cuts 16-bit colour to 8; Pillow handles the chunks."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from metadn_plugin.images.pillow_formats import metadata_of, require_still, save_arguments
from metadn_plugin.images.raster import Metadata, Picture, Raster, check_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
KEPT = {b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI", b"pHYs", b"sCAL", b"oFFs", b"pCAL", b"eXIf"}
KEPT |= {b"tEXt", b"zTXt", b"iTXt"}
PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
BIT_DEPTH, COLOUR_TYPE, GREY = 8, 9, 0  # offsets in IHDR, and a colour type


def read(file: BinaryIO, path: Path) -> Picture:
    header = PngImagePlugin.PngImageFile(file)
    check_size(path, header.width * header.height)
    require_still(header, path)
    file.seek(0)
    chunks = list(_chunks(file))
    # Without the other chunks, libpng has no harmless profile quirks to warn about.
    pixels = imagecodecs.png_decode(_join([chunk for chunk in chunks if chunk[0] in PIXEL_CHUNKS]))
    kept = [chunk for chunk in chunks if chunk[0] in KEPT]
    metadata = replace(metadata_of(header), exif=dict(kept).get(b"eXIf"))
    ihdr = chunks[0][1]
    bits = ihdr[BIT_DEPTH] if ihdr[COLOUR_TYPE] == GREY and pixels.ndim == 2 else 8
    return Picture(path, "png", [Raster.of_picture(pixels)], metadata, min(8, bits), kept)


def write(path: Path, raster: Raster, picture: Picture) -> None:
    pixels, bits = raster.pixels, picture.bits
    (_, ihdr), *data = _chunks(io.BytesIO(encode_png(_packed(pixels, bits) if bits < 8 else pixels)))
    if bits < 8:  # packed rows are filtered like rows of 8-bit grey, so only the header differs
        ihdr = struct.pack(">IIB", pixels.shape[1], len(pixels), bits) + ihdr[COLOUR_TYPE:]
    extra = picture.png_chunks if picture.format == "png" else _chunks_for(picture.metadata)
    path.write_bytes(_join([(b"IHDR", ihdr), *extra, *data]))


def encode_png(pixels: np.ndarray) -> bytes:
    """Quick settings: on photographs, harder compression gains a few per cent for several times the time."""
    plain = pixels.reshape(-1).reshape(pixels.shape)  # libpng's wrapper checks the strides of axes of length 1 too
    return bytes(imagecodecs.png_encode(plain, level=1, strategy=imagecodecs.PNG.STRATEGY.RLE))


def _packed(pixels: np.ndarray, bits: int) -> np.ndarray:
    levels = np.rint(pixels / 255 * (2**bits - 1)).astype(np.uint8)
    return np.packbits(np.unpackbits(levels[..., None], axis=2)[..., -bits:].reshape(len(pixels), -1), axis=1)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    file.seek(len(SIGNATURE))
    stream, kind = PngImagePlugin.ChunkStream(file), b""
    while kind != b"IEND":
        kind, _, length = stream.read()
        content = file.read(length)
        stream.crc(kind, content)
        yield kind, content


def _join(chunks: list[tuple[bytes, bytes]]) -> bytes:
    file = io.BytesIO()
    file.write(SIGNATURE)
    for kind, content in chunks:
        PngImagePlugin.putchunk(file, kind, content)
    return file.getvalue()


def _chunks_for(metadata: Metadata) -> list[tuple[bytes, bytes]]:
    file, text = io.BytesIO(), PngImagePlugin.PngInfo()
    if metadata.xmp:
        text.add_itxt("XML:com.adobe.xmp", metadata.xmp)
    Image.new("L", (1, 1)).save(file, "png", pnginfo=text, **save_arguments(metadata))
    return [chunk for chunk in _chunks(file) if chunk[0] in KEPT]
