"""The built-in networks. Adding a class to this list registers it and lets checkpoints of it load."""

from metadn_plugin.archs.base import Network
from metadn_plugin.archs.dncnn import DnCNN
from metadn_plugin.archs.rdn import RDN
from metadn_plugin.archs.ridnet import MetaRIDNet
from metadn_plugin.archs.unet import MetaUNet

NETWORKS: list[type[Network]] = [DnCNN, RDN, MetaRIDNet, MetaUNet]
