"""Training data as one endless stream, in which a sample depends on the seed and its place alone."""

import random
import signal
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler, default_collate

from metadn_plugin.errors import MetadnError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def seed_host(key: str) -> int:
    random.seed(key)
    seed = random.getrandbits(32)
    np.random.seed(seed)  # noqa: NPY002 (BasicSR's data sets draw from the global stream)
    torch.default_generator.manual_seed(seed)
    return seed


class StreamSampler(Sampler[tuple[int, int]]):
    """Yields (place in the stream, index in the data set) for this rank's share of the given iterations."""

    def __init__(self, size: int, iterations: range, batch: int, rank: int, ranks: int, seed: int) -> None:
        self.size, self.iterations, self.batch = size, iterations, batch
        self.rank, self.ranks, self.seed = rank, ranks, seed

    def set_epoch(self, epoch: int) -> None:
        """BasicSR calls this. The stream shuffles itself each time it has been through the data set."""

    def __len__(self) -> int:
        return len(self.iterations) * self.batch

    def __iter__(self) -> Iterator[tuple[int, int]]:
        shuffled_for, order = -1, np.arange(0)
        for iteration in self.iterations:
            first = (iteration * self.ranks + self.rank) * self.batch
            for place in range(first, first + self.batch):
                epoch, position = divmod(place, self.size)
                if epoch != shuffled_for:
                    shuffled_for, order = epoch, np.random.default_rng([self.seed, epoch]).permutation(self.size)
                yield place, int(order[position])


class SeededDataset(Dataset[Any]):
    """Seeds the global streams before each sample, whichever worker or rank loads it."""

    def __init__(self, dataset: Any, seed: int) -> None:
        self.dataset, self.seed = dataset, seed

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, key: tuple[int, int]) -> Any:
        place, index = key
        seed_host(f"sample/{self.seed}/{place}")
        try:
            return self.dataset[index]
        except MetadnError as error:
            # A worker's exception would come back wrapped in its traceback.
            return Failure(str(error))


class Failure(str):
    """The message of a bad sample, on its way to the main process."""


def collate(samples: list[Any]) -> Any:
    failure = next((sample for sample in samples if isinstance(sample, Failure)), None)
    return {"metadn_error": str(failure)} if failure else default_collate(samples)


def raise_if_failed(batch: Any) -> None:
    if isinstance(batch, dict) and "metadn_error" in batch:
        raise MetadnError(batch["metadn_error"])


def start_worker(_: int) -> None:
    """Terminals and schedulers signal every process. Workers must outlive that, so that the main one can save."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
