"""Trains and exports the digit classifier of the README: `python -m scripts.digits`."""

import io

import torch
from sklearn.datasets import load_digits
from torch import nn

from scripts.portable import REPOSITORY, remove_paths, require_no_paths

FOLDER = REPOSITORY / "crates/rushlight/examples/digits"
HELD_OUT = 300
EPOCHS = 30


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(512, 10),
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Takes `[batch, 8, 8]` ink levels from 0 to 16, and gives log-probabilities."""
        scores: torch.Tensor = self.layers(pixels.unsqueeze(1) / 16)
        return scores.log_softmax(1)


def train(pixels: torch.Tensor, labels: torch.Tensor) -> Classifier:
    model = Classifier()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, weight_decay=0.05)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            nn.functional.nll_loss(model(pixels[batch]), labels[batch]).backward()
            optimizer.step()
    return model.eval()


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    pixels, labels = torch.tensor(digits.images).float()[order], torch.tensor(digits.target)[order]
    model = train(pixels[HELD_OUT:], labels[HELD_OUT:])
    pixels, labels = pixels[:HELD_OUT], labels[:HELD_OUT]

    batch = {0: torch.export.Dim("batch", min=1)}
    program = torch.export.export(model, (pixels[:4].clone(),), dynamic_shapes=(batch,))
    remove_paths(program)
    saved = io.BytesIO()
    torch.export.save(program, saved)
    require_no_paths(saved.getvalue())
    (FOLDER / "model.pt2").write_bytes(saved.getvalue())

    answers = model(pixels).argmax(1)
    rows = torch.cat([labels[:, None], answers[:, None], pixels.flatten(1).long()], 1).tolist()
    (FOLDER / "held_out.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    print(f"{(answers == labels).sum()} of {HELD_OUT} held-out digits are right")


if __name__ == "__main__":
    main()
