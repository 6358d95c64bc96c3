import re
import sys
from dataclasses import fields

import pytest
from support import ROOT, command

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


def test_every_key_is_documented():
    text = (ROOT / "docs/options.md").read_text() + (ROOT / "docs/noise.md").read_text()
    sections = [schema.ModelOptions, schema.Paths, schema.Logger, schema.Validation, schema.PreTraining]
    sections += [schema.MetaSgdTraining, AdaptSettings, DatasetOptions, Noise, *OBJECTIVES.values()]
    keys = {field.name for section in sections for field in fields(section)} - {"phase", "shape"}
    assert {key for key in keys if not re.search(rf"[`.]{key}\b", text)} == set()
