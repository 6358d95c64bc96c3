"""The record beside the outputs: what made each one, so that it can be repeated, cited, and skipped next time."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

NAME = "metadn-record.jsonl"
Entry = dict[str, Any]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Record:
    """One line of JSON for each output. Lines are only appended, so several processes can share the file."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / NAME
        self.entries: dict[Path, list[Entry]] = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with contextlib.suppress(ValueError, KeyError, TypeError):  # a line that a crash cut short
                entry = json.loads(line)
                self.entries.setdefault(folder / entry["output"], []).append(entry)

    def entry_for(self, output: Path, recipe: Entry) -> Entry | None:
        """The entry that shows this very file to have been made by this recipe."""
        matching = [entry for entry in self.entries.get(output, ()) if recipe.items() <= entry.items()]
        if not (matching and output.is_file()):
            return None
        digest = sha256_of(output)
        return next((entry for entry in reversed(matching) if entry.get("output_sha256") == digest), None)

    def add(self, output: Path, entry: Entry) -> None:
        line = json.dumps({"output": output.relative_to(self.folder).as_posix()} | entry) + "\n"
        with self.path.open("ab+", buffering=0) as file:
            file.seek(max(0, file.tell() - 1))
            file.write((line if file.read(1) in (b"", b"\n") else "\n" + line).encode())
