"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from metadn_plugin.errors import MetadnError


def scratch_beside(path: Path) -> Path:
    """A hidden name on the same file system, which folder scans pass over."""
    return path.with_name(f".metadn-{uuid.uuid4().hex}.part")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished."""
    scratch = scratch_beside(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise MetadnError(
            f"cannot write {path}: {error.strerror or error}. Free some space or choose another place."
        ) from error


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
