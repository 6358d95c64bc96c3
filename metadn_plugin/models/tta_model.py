"""The paper's Algorithm 2: test-time adaptation."""

from metadn_plugin.models.base import DenoiserModel


class TTAModel(DenoiserModel):
    """For `basicsr test`: adapts a fresh copy to each image, and reports and saves every stage."""
