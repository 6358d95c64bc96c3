"""DnCNN (Zhang, Zuo, Chen, Meng and Zhang, 2017), with the key names of the published weights."""

from typing import Any

from torch import Tensor, nn

from metadn_plugin.archs.base import Network, State, conv, zeroed


class DnCNN(Network):
    def __init__(self, num_in_ch: int = 3, num_feat: int = 64, num_conv: int = 20, batch_norm: bool = False) -> None:
        super().__init__()
        self.channels, self.margin = (num_in_ch,), num_conv
        layers: list[nn.Module] = [conv(num_in_ch, num_feat), nn.ReLU(inplace=True)]
        for _ in range(num_conv - 2):
            hidden = conv(num_feat, num_feat)
            nn.init.kaiming_normal_(hidden.weight)
            norm = [nn.BatchNorm2d(num_feat, eps=1e-4)] if batch_norm else []
            layers += [hidden, *norm, nn.ReLU(inplace=True)]
        self.model = nn.Sequential(*layers, zeroed(conv(num_feat, num_in_ch)))

    def forward(self, noisy: Tensor) -> Tensor:
        return noisy - self.model(noisy)

    @staticmethod
    def settings_for(state: State) -> dict[str, Any]:
        num_feat, num_in_ch = state["model.0.weight"].shape[:2]
        return {
            "num_in_ch": num_in_ch,
            "num_feat": num_feat,
            "num_conv": sum(tensor.ndim == 4 for tensor in state.values()),
            "batch_norm": "model.3.running_mean" in state,
        }
