"""`metadn prepare`."""

import os
import signal
from argparse import Namespace

from metadn_plugin.data.lmdb_maker import make_store


def run(arguments: Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the half-made store is removed
    step, threads = arguments.step or max(1, arguments.size // 2), arguments.threads or min(16, os.cpu_count() or 1)
    count = make_store(arguments.folder, arguments.output, arguments.size, step, threads)
    print(f"{arguments.output}: {count} sub-images")
