"""Read YAML as people mean it, without running code."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from metadn_plugin.errors import MetadnError, require

MERGE = "tag:yaml.org,2002:merge"
MOST_VALUES = 100_000  # a few nested aliases can stand for billions
ROLE = re.compile(r"_(g|d|gt|lq|lq2)$")  # keys that differ only in this are siblings, not misspellings


class Loader(yaml.SafeLoader):
    """Also reads `1e-5` as a number, and refuses a key that is given twice."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != MERGE:
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        self.anchored = list(self.anchors.values())
        return node


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
)


def parse_yaml(text: str | bytes, source: object) -> tuple[Any, set[str]]:
    """The value, with no part shared between two places, and the top-level keys that carry an anchor."""
    try:
        loader = Loader(text)
        root = loader.get_single_node()
        top = root.value if isinstance(root, yaml.MappingNode) else []
        anchors = {key.value for key, value in top if value in loader.anchored}
        return _unshared(root and loader.construct_document(root), iter(range(MOST_VALUES))), anchors
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise MetadnError(f"{source}{line}: {error.problem}. Correct the YAML; indent with spaces.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise MetadnError(f"{source}: {' '.join(str(error).split())}. Save it as plain YAML in UTF-8.") from error


def _unshared(value: Any, budget: Any) -> Any:
    """BasicSR writes into the blocks, so that an alias would change its anchor."""
    require(next(budget, None) is not None, f"it has more than {MOST_VALUES} values")
    if isinstance(value, dict):
        return {key: _unshared(item, budget) for key, item in value.items()}
    return [_unshared(item, budget) for item in value] if isinstance(value, list) else value


def read_options(path: Path, overrides: Sequence[str] = ()) -> tuple[dict[str, Any], set[str]]:
    require(path.is_file(), f"{path}: no such option file. Check the path, which is relative to the working directory.")
    options, anchors = parse_yaml(path.read_bytes(), path)
    require(isinstance(options, dict), f"{path}: is not an option file. It must be a YAML block of 'key: value' lines.")
    for override in overrides:
        _apply(options, override)
    return options, anchors


def _apply(options: dict[str, Any], override: str) -> None:
    keys, equals, text = override.partition("=")
    source = f"--force_yml {override}"
    require(equals, f"{source}: write it as key=value, such as train:total_iter=100.")
    *parents, last = (key.strip() for key in keys.split(":"))
    block = options
    for key in (*parents, last):
        require(isinstance(block, dict), f"{source}: '{key}' is not inside a block of keys.")
        others = [str(other) for other in block if ROLE.sub("_", str(other)) != ROLE.sub("_", key)]
        near = [] if key in block else difflib.get_close_matches(key, others, 1, cutoff=0.8)
        require(not near, f"{source}: there is no '{key}'. Did you mean '{''.join(near)}'? If not, add it to the file.")
        if key is not last:
            if block.get(key) is None:
                block[key] = {}
            block = block[key]
    block[last] = None if text.strip().lower() == "none" else parse_yaml(text, source)[0]
