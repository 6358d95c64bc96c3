import os

import pytest
import torch
from hypothesis import HealthCheck, settings
from support import tiny_network

from metadn_plugin.commands.metadn_main import main

# One thread each: tests run side by side, and so do the commands that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "tiny.pth"
    torch.save({"params": tiny_network().state_dict()}, path)
    return str(path)


@pytest.fixture
def metadn(capsys):
    """Runs the command in this process, and returns its exit status and all that it printed."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as end:
            status = end.code
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run
