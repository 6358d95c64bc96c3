"""Watch over a model inside BasicSR's training loop, so that a run can stop anywhere and resume exactly."""

import multiprocessing
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from metadn_plugin.errors import Stopped
from metadn_plugin.pipeline import ranks, saving
from metadn_plugin.pipeline.data_stream import STOP_SIGNALS, raise_if_failed, seed_host


class Supervisor:
    """Stands in for the model. BasicSR saves before it validates; saving afterwards keeps the best score too."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.finished = self.saved = 0  # the last iteration done, and the last one stored
        self.save_due = False
        self.stop_signal = 0
        self.validated: set[tuple[int, int]] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def resume_training(self, state: dict[str, Any]) -> None:
        self.model.resume_training(state)
        saving.restore_best(self.model, state)
        self.finished = self.saved = state["iter"]

    def update_learning_rate(self, current_iter: int, warmup_iter: int = -1) -> None:
        """The first call of an iteration, when the one before it is complete."""
        stopping = ranks.any_rank(bool(self.stop_signal))
        if self.save_due or stopping:
            self._save_finished()
        if stopping:
            message = f"stopped after iteration {self.finished}. Continue with --auto_resume."
            raise Stopped(message, self.stop_signal or signal.SIGTERM)
        opt = self.model.opt
        seed = seed_host(f"iteration/{opt['manual_seed']}/{opt['rank']}/{current_iter}")
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
        self.model.update_learning_rate(current_iter, warmup_iter=warmup_iter)

    def feed_data(self, data: Any) -> None:
        raise_if_failed(data)
        self.model.feed_data(data)

    def optimize_parameters(self, current_iter: int) -> None:
        self.model.optimize_parameters(current_iter)
        saving.require_finite_losses(self.model.get_current_log())
        self.finished = current_iter

    def get_current_log(self) -> dict[str, float]:
        rates = enumerate(self.model.get_current_learning_rate())
        return dict(self.model.get_current_log()) | {f"learning_rate/group_{index}": rate for index, rate in rates}

    def save(self, epoch: int, current_iter: int) -> None:
        self.save_due = True
        if current_iter == -1:
            self.model.save(epoch, current_iter)

    def validation(self, dataloader: Any, current_iter: int, tb_logger: Any, save_img: bool = False) -> None:
        """Once for each iteration and data set: BasicSR repeats the last one."""
        if (self.finished, id(dataloader)) not in self.validated:
            self.validated.add((self.finished, id(dataloader)))
            self.model.validation(dataloader, self.finished, tb_logger, save_img)

    def _save_finished(self) -> None:
        self.save_due = False
        if self.finished != self.saved:
            self.model.save(0, self.finished)
            self.saved = self.finished

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Turn Ctrl-C and SIGTERM into a request to stop, and make the last save, even if validation fails."""

        def request_stop(number: int, _: object) -> None:
            if number == self.stop_signal == signal.SIGINT and not self.model.opt["dist"]:
                raise KeyboardInterrupt
            self.stop_signal = number

        previous = {number: signal.signal(number, request_stop) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            try:
                if self.save_due:
                    self._save_finished()
            finally:
                for number, handler in previous.items():
                    signal.signal(number, handler)
                _end_workers()


def _end_workers() -> None:
    """They ignore SIGTERM, which is how Python would end them."""
    if hasattr(signal, "SIGCHLD"):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for worker in multiprocessing.active_children():
        worker.kill()
