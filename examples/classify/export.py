"""Exports ResNet-18 with its preprocessing: `python export.py FOLDER`."""

import sys
from pathlib import Path

import timm
import torch
from timm.data.imagenet_info import ImageNetInfo
from torch import Tensor, nn
from torch.export import Dim


class Classifier(nn.Module):
    """From a square of RGB bytes, of any size, to the chances and numbers of five classes."""

    def __init__(self) -> None:
        super().__init__()
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True)
        self.mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        self.deviation = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)

    def forward(self, square: Tensor) -> tuple[Tensor, Tensor]:
        image = square.permute(2, 0, 1)[None] / 255
        image = nn.functional.interpolate(image, (224, 224), mode="bicubic", antialias=True)
        scores = self.network((image - self.mean) / self.deviation)
        chances, classes = scores[0].softmax(0).topk(5)
        return chances, classes


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    side = Dim("side")
    program = torch.export.export(
        Classifier().eval(),
        (torch.zeros(300, 300, 3, dtype=torch.uint8),),
        dynamic_shapes=[{0: side, 1: side}],
    )
    torch.export.save(program, folder / "model.pt2")
    classes = ImageNetInfo()
    labels = [classes.index_to_description(index) for index in range(classes.num_classes())]
    (folder / "labels.txt").write_text("\n".join(labels))
