"""Check the one file that a command will write, before any work."""

from collections.abc import Sequence
from pathlib import Path

from metadn_plugin.errors import require


def check_output(path: Path, flag: str, suffixes: Sequence[str], overwrite: bool, inputs: Sequence[str | Path]) -> None:
    require(path.suffix.lower() in suffixes, f"{path}: {flag} takes a name that ends in {' or '.join(suffixes)}.")
    if path.exists():
        sources = [Path(source).expanduser() for source in inputs]
        is_input = any(source.exists() and path.samefile(source) for source in sources)
        require(not is_input, f"{path}: is an input, and those are never replaced. Choose another name.")
        require(overwrite, f"{path}: exists. Pass --overwrite to replace it.")
