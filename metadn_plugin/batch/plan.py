"""Decide where each input goes, before any work."""

from dataclasses import dataclass
from pathlib import Path

from metadn_plugin.batch.record import Record
from metadn_plugin.errors import require
from metadn_plugin.images.names import READABLE, SUFFIXES, advice_for, walk


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    record: Record
    notes: list[str]  # about images in formats that are not read


def identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file: links, and other cases on a disk that ignores case."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def make_plan(inputs: list[Path], folder: Path, image_format: str | None, also_read: list[Path]) -> Plan:
    require(folder.is_dir() or not folder.exists(), f"{folder}: is a file. -o takes a folder.")
    found = []
    for given in inputs:
        require(given.exists(), f"{given}: no such file or folder. Check the path.")
        files = (
            [(path, path.relative_to(given)) for path in walk(given)] if given.is_dir() else [(given, Path(given.name))]
        )
        found += [(path, name, given.is_dir()) for path, name in files]
    # Read after the scan: every output that the scan saw is in the record by then.
    record = Record(folder)
    earlier = {output.resolve() for output in record.entries}
    jobs: dict[Path, Job] = {}
    notes: list[str] = []
    for source, name, scanned in found:
        if scanned and source.suffix.lower() not in READABLE:
            notes += filter(None, [advice_for(source)])
        elif not (scanned and source.resolve() in earlier):
            if image_format and name.suffix.lower() not in SUFFIXES[image_format]:
                name = name.with_suffix(SUFFIXES[image_format][0])
            first = jobs.setdefault(name, Job(source, folder / name))
            same = first.source == source or identity(first.source) == identity(source)
            require(same, f"{first.source} and {source} would both become {first.target}. Give them separate runs.")
    require(
        jobs, "\n".join([f"{', '.join(map(str, inputs))}: no PNG, JPEG, TIFF, WebP or BMP image to clean.", *notes[:3]])
    )
    sources = {identity(path) for path in (*also_read, *(job.source for job in jobs.values()))} - {None}
    for job in jobs.values():
        require(
            identity(job.target) not in sources, f"{job.target}: is an input, and is never replaced. Choose another -o."
        )
    return Plan(list(jobs.values()), record, notes)
