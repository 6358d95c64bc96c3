"""Every key that the plugin's models read. docs/options.md describes them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from metadn_plugin.core.adaptation import AdaptSettings
from metadn_plugin.core.objectives import Objective, Supervised
from metadn_plugin.core.runtime import Precision
from metadn_plugin.errors import require

Count = Annotated[int, Field(gt=0)]
Size = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Block = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class LoaderOptions:
    """The keys of a data set that BasicSR reads or adds."""

    name: str
    type: str = "NoisyImageDataset"
    phase: str = "test"
    scale: Literal[1] = 1
    io_backend: Block | None = None
    batch_size_per_gpu: Count | None = None
    num_worker_per_gpu: Size = 0
    dataset_enlarge_ratio: Count = 1
    use_shuffle: bool = True
    prefetch_mode: Literal["cpu", "cuda"] | None = None
    num_prefetch_queue: Count = 1
    pin_memory: bool = False
    persistent_workers: bool = False

    def __post_init__(self) -> None:
        backend = (self.io_backend or {}).get("type", "disk")
        require(backend in ("disk", "lmdb"), f"io_backend.type must be disk or lmdb, not {backend!r}.")


@dataclass(frozen=True, kw_only=True)
class Paths:
    pretrain_network_g: str | None = None
    param_key_g: str | None = None
    strict_load_g: bool = True
    resume_state: str | None = None


@dataclass(frozen=True, kw_only=True)
class Logger:
    print_freq: Count
    save_checkpoint_freq: Count
    use_tb_logger: bool = True
    wandb: Block | None = None


@dataclass(frozen=True, kw_only=True)
class Validation:
    val_freq: Count | None = None
    save_img: bool = False
    blind: bool = True
    suffix: str | None = None
    pbar: bool = False
    metrics: dict[str, Block] | None = None


@dataclass(frozen=True, kw_only=True)
class Training:
    total_iter: Count
    optim_g: Block
    scheduler: Block | None = None
    warmup_iter: int = -1


@dataclass(frozen=True, kw_only=True)
class PreTraining(Training):
    objective: Objective = Supervised()  # noqa: RUF009 (it is frozen)
    precision: Precision = "auto"
    ema_decay: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def __post_init__(self) -> None:
        require(self.objective.needs != "estimate", "objective needs a teacher, and pre-training has none. Use R2R.")


@dataclass(frozen=True, kw_only=True)
class MetaTraining(Training):
    images_per_task: Count = 1
    inner: Block | None = None
    blind: bool = False


@dataclass(frozen=True, kw_only=True)
class MamlTraining(MetaTraining):
    second_order: bool = False


@dataclass(frozen=True, kw_only=True)
class MetaSgdTraining(MamlTraining):
    rates_lr: Annotated[float, Field(gt=0)] = 0.03
    layers: Annotated[tuple[str, ...], Field(min_length=1)] = ("*",)


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    name: str
    model_type: str
    datasets: dict[str, Block]
    network_g: Block
    scale: Literal[1] = 1
    num_gpu: Size | Literal["auto"] = "auto"
    manual_seed: Size | None = None
    path: Paths = Paths()
    load_rates: bool = True
    adapt: AdaptSettings | None = None
    val: Validation | None = None
    train: Any = None
    logger: Logger | None = None
    dist_params: Block | None = None
    find_unused_parameters: bool = False
