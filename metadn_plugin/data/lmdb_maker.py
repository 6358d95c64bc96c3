"""Cut a folder of images into sub-images, and store them in BasicSR's LMDB layout."""

import hashlib
import itertools
import os
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import quote

import lmdb
import numpy as np
from tqdm import tqdm

from metadn_plugin.atomic import scratch_beside
from metadn_plugin.background import work_ahead
from metadn_plugin.errors import MetadnError, require
from metadn_plugin.images.files import read_pixels
from metadn_plugin.images.png import encode_png

FIRST_MAP_SIZE = 1 << 20
LONGEST_KEY = 400  # lmdb allows 511 bytes
COMPRESSION = 1

Entry = tuple[str, bytes, tuple[int, ...]]


def make_store(folder: Path, paths: list[Path], store: Path, size: int, step: int, threads: int) -> int:
    """The store appears whole or not at all. Returns the number of sub-images."""
    named = zip(paths, _keys([path.relative_to(folder) for path in paths]), strict=True)
    scratch, count = scratch_beside(store), 0
    scratch.mkdir(parents=True)
    try:
        with (
            lmdb.open(str(scratch), map_size=FIRST_MAP_SIZE) as database,
            (scratch / "meta_info.txt").open("w") as listing,
        ):
            cuts = work_ahead(lambda job: _cut(*job, size, step), named, threads)
            for cut in tqdm(cuts, total=len(paths), unit="image"):
                entries = cut.result()
                _put(database, entries)
                listing.writelines(f"{key}.png ({h},{w},{c}) {COMPRESSION}\n" for key, _, (h, w, c) in entries)
                count += len(entries)
        scratch.rename(store)
    except lmdb.Error as error:
        raise MetadnError(f"cannot write {store}: {error}. Free some space or choose another place.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return count


def _keys(names: list[Path]) -> list[str]:
    """ASCII with no dot or space, as BasicSR needs. Suffixes are left out where they can be, so that pairs match."""
    stems = Counter(name.with_suffix("") for name in names)
    keys = []
    for name in names:
        unique = name.with_suffix("") if stems[name.with_suffix("")] == 1 else name
        key = quote(os.fsencode(unique.as_posix()), safe="").replace(".", "%2E")
        keys.append(key if len(key) <= LONGEST_KEY else hashlib.sha256(key.encode()).hexdigest())
    return keys


def _starts(side: int, size: int, step: int) -> list[int]:
    last = max(0, side - size)
    return [*range(0, last, step), last]


def _cut(path: Path, key: str, size: int, step: int) -> list[Entry]:
    pixels = read_pixels(path)
    fits = pixels.dtype in (np.uint8, np.uint16)
    require(fits, f"{path}: a store holds 8- and 16-bit images, not {pixels.dtype}. Train from the folder instead.")
    corners = itertools.product(*(_starts(side, size, step) for side in pixels.shape[:2]))
    crops = (pixels[top : top + size, left : left + size].copy() for top, left in corners)
    return [(f"{key}_s{number:03}", encode_png(crop), crop.shape) for number, crop in enumerate(crops, 1)]


def _put(database: lmdb.Environment, entries: list[Entry]) -> None:
    while True:
        try:
            with database.begin(write=True) as transaction:
                for key, content, _ in entries:
                    transaction.put(key.encode("ascii"), content)
            return
        except lmdb.MapFullError:
            database.set_mapsize(2 * database.info()["map_size"])
