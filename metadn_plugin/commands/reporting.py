"""End a command with one clear message in place of a traceback."""

import io
import sys
from collections.abc import Callable

from metadn_plugin.errors import MetadnError, Stopped

HEADLESS = "OpenCV needs system libraries that are missing. On Debian or Ubuntu: apt-get install libgl1 libglib2.0-0"


def exit_status_of(program: str, work: Callable[[], int | None]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # file names need not fit the terminal's encoding
    try:
        return work() or 0
    except Stopped as stop:
        message, status = str(stop), stop.exit_status
    except KeyboardInterrupt:
        message, status = "interrupted.", 130
    except (MetadnError, OSError) as error:
        message, status = f"error: {error}", 1
    except ImportError as error:
        if not any(library in str(error) for library in ("libGL", "libglib", "libgthread", "libxcb")):
            raise
        message, status = f"error: {error}. {HEADLESS}", 1
    print(f"{program}: {message}", file=sys.stderr)
    return status
