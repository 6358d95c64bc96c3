"""Denoisers that adapt to the image in front of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from metadn_plugin.errors import MetadnError

if TYPE_CHECKING:
    from metadn_plugin.api import adapt, denoise, estimate_noise, meta_train
    from metadn_plugin.registration import register

__version__ = "0.1.0"
__all__ = ["MetadnError", "adapt", "denoise", "estimate_noise", "meta_train", "register"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `metadn --help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'registration' if name == 'register' else 'api'}"), name)
