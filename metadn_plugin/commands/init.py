"""`metadn init`."""

from argparse import Namespace
from pathlib import Path

import metadn_options

from metadn_plugin.atomic import write_atomically
from metadn_plugin.errors import require


def run(arguments: Namespace) -> None:
    shipped, folder = Path(metadn_options.__file__).parent, arguments.project / "options"
    for path in (arguments.project, folder):
        require(path.is_dir() or not path.exists(), f"{path}: is a file. Give another folder for the project.")
    for source in sorted(shipped.rglob("*.yml")):
        target = folder / source.relative_to(shipped)
        if not target.exists():
            write_atomically(target, source.read_bytes())
            print(target)
        elif target.read_bytes() != source.read_bytes():
            print(f"{target}: yours differs, and is kept. Remove it to get the shipped one.")
    print(f"Next, in {arguments.project.resolve()}: basicsr train -opt options/meta_rdn.yml")
