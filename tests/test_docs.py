import re
import shlex
import shutil
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from PIL import Image
from skimage import data
from support import ROOT, command, photo, with_noise

from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.noise import Noise
from metadn_plugin.core.objectives import OBJECTIVES
from metadn_plugin.data.noisy_dataset import DatasetOptions
from metadn_plugin.options import schema


@pytest.mark.parametrize("page", ["denoising.md", "dropping-in.md", "noise.md"])
def test_python_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    script = "\n".join(example for example in examples if "SystemExit" not in example)
    check = "print(cleaned.shape == noisy.shape)" if "cleaned" in script else "print(not report.white)"
    assert "True" in command(sys.executable, "-c", f"{script}\n{check}")


def shell_commands(program):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    blocks = [block for page in pages for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)]
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    return [words[words.index(program) + 1 :] for words in lines if program in words]


@pytest.mark.parametrize("words", shell_commands("metadn"), ids=" ".join)
def test_metadn_commands_run(words, metadn, tiny_weights):
    folders = ("photos", "shots", "more_shots", "clean", "noisy", "datasets/noisy", "datasets/DIV2K_valid_HR")
    for name in ("scan.tif", "scan.png", "scratched.png", "mask.png", "photo.jpg", *(f"{f}/a.png" for f in folders)):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(with_noise(photo(32))).save(name)
    Path("datasets/DIV2K_train_HR").mkdir()
    Image.fromarray(data.astronaut()).save("datasets/DIV2K_train_HR/a.png")
    if "--weights" in words:  # made by an earlier command
        trained = Path(words[words.index("--weights") + 1])
        trained.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tiny_weights, trained)
    status, printed = metadn(*words)
    assert status == 0, printed


def test_basicsr_commands_name_option_files_that_ship():
    named = {words[words.index("-opt") + 1] for words in shell_commands("basicsr")}
    assert named and {name for name in named if not (ROOT / name).is_file()} == set()


def test_every_key_is_documented():
    text = (ROOT / "docs/options.md").read_text() + (ROOT / "docs/noise.md").read_text()
    sections = [schema.ModelOptions, schema.Paths, schema.Logger, schema.Validation, schema.PreTraining]
    sections += [schema.MetaSgdTraining, AdaptSettings, DatasetOptions, Noise, *OBJECTIVES.values()]
    keys = {field.name for section in sections for field in fields(section)} - {"phase", "shape"}
    assert {key for key in keys if not re.search(rf"[`.]{key}\b", text)} == set()
