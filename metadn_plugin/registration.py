"""Add the plugin's classes to BasicSR's registries."""

from metadn_plugin.archs import NETWORKS
from metadn_plugin.workarounds import import_basicsr, register_giving_way


def register() -> None:
    """Call it before importing basicsr. A second call does no harm, and a project's class of the same name wins."""
    registries = import_basicsr("utils.registry")

    from metadn_plugin.data.noisy_dataset import NoisyImageDataset
    from metadn_plugin.models.denoise_model import DenoiseModel
    from metadn_plugin.models.meta_models import MetaMAMLModel, MetaReptileModel, MetaSGDModel
    from metadn_plugin.models.tta_model import TTAModel

    register_giving_way(registries.ARCH_REGISTRY, NETWORKS)
    register_giving_way(registries.DATASET_REGISTRY, [NoisyImageDataset])
    register_giving_way(
        registries.MODEL_REGISTRY, [DenoiseModel, MetaReptileModel, MetaMAMLModel, MetaSGDModel, TTAModel]
    )
