"""The error that bad input raises."""

import difflib
from collections.abc import Iterable


class MetadnError(ValueError):
    """A problem that the user can fix. The message names the file or key, and the fix."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest right one, or else all of them."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(str(word), known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."


def require(condition: object, message: str) -> None:
    if not condition:
        raise MetadnError(message)


class Stopped(Exception):  # noqa: N818 (not an error)
    """A signal ended the work early, with nothing lost."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number
