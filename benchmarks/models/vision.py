"""Models of pictures and video."""

import itertools

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

from benchmarks.models import Keywords, Workload, smooth_noise, with_random_weights

PICTURE = (3, 224, 224)


def resnet(name: str, batch: int = 1) -> Workload:
    module = timm.create_model(f"{name}.a1_in1k", pretrained=True)
    return Workload(module, (smooth_noise(batch, *PICTURE),))


def classifier(name: str, batch: int = 1, shape: tuple[int, ...] = PICTURE) -> Workload:
    return with_random_weights(torchvision.models.get_model(name), smooth_noise(batch, *shape))


def vit_base() -> Workload:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Workload(Keywords(model, "pixel_values"), (smooth_noise(1, *PICTURE),))


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        convolution = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        steps = list(itertools.pairwise(widths))
        self.stem = double_convolution(3, widths[0])
        self.down = nn.ModuleList(double_convolution(fine, coarse) for fine, coarse in steps)
        steps.reverse()
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in steps)
        self.merge = nn.ModuleList(double_convolution(2 * fine, fine) for fine, _ in steps)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, picture: Tensor) -> Tensor:
        levels = [self.stem(picture)]
        for down in self.down:
            levels.append(down(nn.functional.max_pool2d(levels[-1], 2)))
        features = levels.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(torch.cat([levels.pop(), up(features)], dim=1))
        scores: Tensor = self.head(features)
        return scores


def unet() -> Workload:
    return with_random_weights(UNet((16, 32, 64, 128, 256), 4), smooth_noise(1, 3, 256, 256))
