"""`metadn prepare`."""

import os
import signal
from argparse import Namespace

from metadn_plugin.errors import require
from metadn_plugin.images.names import images_in


def run(arguments: Namespace) -> None:
    store = arguments.output
    require(store.suffix == ".lmdb", f"{store}: BasicSR needs the name to end in .lmdb.")
    require(not store.exists(), f"{store}: exists. Remove it, or choose another name.")
    paths = images_in(arguments.folder)

    from metadn_plugin.data.lmdb_maker import make_store

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the half-made store is removed
    step, threads = arguments.step or max(1, arguments.size // 2), arguments.threads or min(16, os.cpu_count() or 1)
    count = make_store(arguments.folder, paths, store, arguments.size, step, threads)
    print(f"{store}: {count} sub-images")
