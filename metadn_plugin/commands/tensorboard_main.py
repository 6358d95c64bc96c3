"""The `tensorboard` command. BasicSR installs tb-nightly beside tensorboard, and with both it will not start."""

from importlib import import_module
from typing import Any


def main() -> None:
    """Each of the two registers the same plugins, so list each plugin once."""
    default: Any = import_module("tensorboard.default")
    plugins = list(dict.fromkeys(default.get_dynamic_plugins()))
    default.get_dynamic_plugins = lambda: plugins
    import_module("tensorboard.main").run_main()
