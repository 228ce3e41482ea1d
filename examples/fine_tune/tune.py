"""Teaches the repository's digit classifier to read digits in a mirror.

python examples/fine_tune/tune.py FOLDER
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy
from tqdm import trange

import rushlight

DIGITS = Path(__file__).parents[2] / "crates/rushlight/examples/digits"
HELD_OUT, BATCH, STEPS = 100, 32, 200


def main(folder: Path) -> None:
    rows = numpy.loadtxt(DIGITS / "held_out.csv", numpy.int64, delimiter=",")
    labels, mirrored = rows[:, 0], rows[:, 2:].reshape(-1, 8, 8)[..., ::-1].astype(numpy.float32)

    def score(model: rushlight.Model) -> int:
        return int((model(mirrored[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).sum())

    model = rushlight.load(DIGITS / "model.pt2")
    trainer = model.trainer("adamw", 2e-3, loss="cross_entropy")
    random, losses = numpy.random.default_rng(0), []
    for _ in (progress := trange(STEPS)):
        batch = random.integers(HELD_OUT, len(labels), BATCH)
        losses.append(trainer.step(mirrored[batch], target=labels[batch]))
        progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)

    tuned = rushlight.load(DIGITS / "model.pt2", weights=trainer.weights())
    print(f"Of {HELD_OUT} other mirrored digits, {score(model)} were right and {score(tuned)} are.")
    folder.mkdir(parents=True, exist_ok=True)
    trainer.save(folder / "tuned.safetensors")
    plt.semilogy(losses)
    plt.gca().set(xlabel="step", ylabel="cross-entropy")
    plt.savefig(folder / "loss.png")
    print(f"wrote tuned.safetensors and loss.png in {folder}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
