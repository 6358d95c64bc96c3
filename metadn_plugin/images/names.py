"""Which files are images. Imports nothing heavy, so that mistakes in arguments are found at once."""

import os
from collections.abc import Iterator
from pathlib import Path

from metadn_plugin.errors import MetadnError, require

SUFFIXES = {
    "png": (".png",),
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "tiff": (".tif", ".tiff", ".btf"),
    "webp": (".webp",),
    "bmp": (".bmp",),
}
READABLE = {suffix for suffixes in SUFFIXES.values() for suffix in suffixes}
ADVICE = {
    "is a camera raw file. Export it from a raw converter as a 16-bit TIFF, with noise reduction off.": (
        ".3fr .arw .cr2 .cr3 .crw .dng .iiq .nef .nrw .orf .pef .raf .raw .rw2 .rwl .sr2 .srw .x3f"
    ),
    "is in a scientific format that metadn does not read. Export it as TIFF or OME-TIFF, with Fiji for example.": (
        ".czi .dcm .fit .fits .ims .lif .lsm .mrc .nd2 .nii .oib .oir"
    ),
    "is in a format that metadn does not read. Save it as PNG or TIFF.": (
        ".avif .exr .gif .hdr .heic .heif .jp2 .jxl .pgm .ppm .psd .tga"
    ),
}


def advice_for(path: Path) -> str | None:
    """What to do with an image in a format that is known, but not read."""
    return next(
        (f"{path}: {text}" for text, suffixes in ADVICE.items() if path.suffix.lower() in suffixes.split()), None
    )


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in order, without hidden ones. Linked folders are followed unless they loop."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise MetadnError(
            f"{folder}: cannot be listed: {error.strerror}. Check the path and its permissions."
        ) from error
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            yield path
        elif not (entry.is_symlink() and any(path.samefile(parent) for parent in path.absolute().parents)):
            yield from walk(path)


def require_folder(folder: Path) -> None:
    require(folder.is_dir(), f"{folder}: no such folder. Check the path, which is relative to the working directory.")


def images_in(folder: Path) -> list[Path]:
    require_folder(folder)
    found = [path for path in walk(folder) if path.suffix.lower() in READABLE]
    require(found, f"{folder}: holds no PNG, JPEG, TIFF, WebP or BMP image.")
    return found
