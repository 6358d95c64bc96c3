"""Find a checkpoint by its name. Imports nothing heavy, so that a mistake in one is found at once."""

from pathlib import Path

from metadn_plugin.errors import require, suggest

BUILTIN = "builtin:"
DEFAULT_WEIGHTS = "builtin:default"
SHIPPED = Path(__file__).parent / "weights"


def locate(name: str | Path) -> Path:
    """The file that a path or a name such as `builtin:rdn` stands for."""
    if str(name).startswith(BUILTIN):
        shipped = {BUILTIN + path.stem: path for path in SHIPPED.glob("*.safetensors")}
        require(name in shipped, f"no weights are called '{name}'. {suggest(name, shipped)}")
        return shipped[str(name)]
    path = Path(name).expanduser()
    require(path.is_file(), f"{name}: no such file. Give the path of a .pth or .safetensors checkpoint.")
    return path
