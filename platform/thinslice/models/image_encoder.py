"""A hub encoder of pictures: statistics over the patches of its last layers."""

import itertools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models import hub, sources
from thinslice.models.clip import ImageTower
from thinslice.models.layers import FoldedNorm
from thinslice.models.sources import Source

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class ImageEncoder(nn.Module):
    """Each layer's state has three positions: the class token (or the maximum), the mean and the standard deviation."""

    mean: Tensor
    spread: Tensor

    def __init__(self, source: Source, size: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.family = sources.family(source)
        self.is_timm, self.has_class_token = self.family == "timm", self.family not in ("timm", "siglip")
        if self.family in ("timm", "open_clip"):
            self.model: Any = (_timm(source, size) if self.is_timm else ImageTower(source)).to(dtype)
            config = sources.settings(source)["pretrained_cfg"]
            mean, spread, self.width = config["mean"], config["std"], self.model.num_features
        else:
            model = hub.pretrained(source, dtype)
            self.model = model.vision_model if self.family == "siglip" else model
            config = IMAGENET | sources.settings(source, "preprocessor_config.json")
            mean, spread, self.width = config["image_mean"], config["image_std"], self.model.config.hidden_size
        self.register_buffer("mean", 255 * torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("spread", 255 * torch.tensor(spread)[:, None, None], persistent=False)

    def train(self, mode: bool = True) -> "ImageEncoder":
        """Batch norm keeps its pretrained statistics, so a face's state depends on no other face in its batch."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, pictures: Tensor, last: int = 1) -> list[Tensor]:  # (B, height, width, RGB) in bytes
        """Of the `last` so many layers, or of all for 0. timm's models give their last layer alone."""
        pixels = ((pictures.permute(0, 3, 1, 2) - self.mean) / self.spread).to(next(self.model.parameters()).dtype)
        if self.is_timm:
            return [self._pooled_grid(self.model.forward_features(pixels))]
        normed = (F.layer_norm(layer.float(), layer.shape[-1:]) for layer in self._layers(pixels)[-last:])
        parts = ((own[:, 0], own[:, 1:]) if self.has_class_token else (own.amax(1), own) for own in normed)
        return [torch.stack([first, patches.mean(1), patches.std(1)], 1) for first, patches in parts]

    def _layers(self, pixels: Tensor) -> list[Tensor]:  # each (B, tokens, width)
        if self.family == "open_clip":
            return self.model(pixels)
        resized = {"interpolate_pos_encoding": True} if self.family in ("vit", "siglip") else {}
        return list(self.model(pixels, output_hidden_states=True, **resized).hidden_states[1:])

    def _pooled_grid(self, grid: Tensor) -> Tensor:
        channels_first = grid.ndim == 4 and grid.shape[1] == self.width
        cells = grid.flatten(2).mT if channels_first else grid.flatten(1, -2)
        mean = cells.mean(1)
        std = (cells - mean[:, None]).detach().norm(dim=1) / (cells.shape[1] - 1) ** 0.5
        return torch.stack([cells.amax(1), mean, std], 1)


def _timm(source: Source, size: int) -> Any:
    import timm

    options: dict[str, Any] = {}
    if sources.settings(source)["pretrained_cfg"].get("fixed_input_size"):
        options["img_size"] = size
    with sources.loading(source) as folder:
        model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, **options)
    # In these families a norm takes the output of the convolution listed before it, and costs as much time.
    if isinstance(model, timm.models.MobileNetV3 | timm.models.EfficientNet):
        for block in list(model.modules()):
            for (first, layer), (second, norm) in itertools.pairwise(list(block.named_children())):
                if type(layer) is nn.Conv2d and layer.bias is None and isinstance(norm, timm.layers.BatchNormAct2d):
                    block.set_submodule(first, FoldedNorm(layer, norm))
                    block.set_submodule(second, norm.act)
    return model
