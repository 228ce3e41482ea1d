"""Molecular dynamics whose forces are the gradient of an exported energy.

python examples/dynamics/simulate.py FOLDER
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy

import rushlight

SIDE, SPACING, TEMPERATURE = 3, 1.12, 0.1
STEPS, TIME_STEP = 3000, 0.002


def main(folder: Path) -> None:
    energy = rushlight.load(folder / "energy.pt2").gradient("positions")
    positions = (numpy.indices([SIDE] * 3).reshape(3, -1).T * SPACING).astype(numpy.float32)
    velocities = numpy.random.default_rng(0).normal(0, TEMPERATURE**0.5, positions.shape)

    # Velocity Verlet, for atoms of unit mass.
    potential, gradients = energy(positions)
    history = []
    for _ in range(STEPS):
        history.append((float(potential), numpy.square(velocities).sum() / 2))
        velocities -= gradients["positions"] * (TIME_STEP / 2)
        positions += velocities * TIME_STEP
        potential, gradients = energy(positions)
        velocities -= gradients["positions"] * (TIME_STEP / 2)

    changes = numpy.array(history) - history[0]
    total, times = changes.sum(1), numpy.arange(STEPS) * TIME_STEP
    print(f"The potential energy ranges over {numpy.ptp(changes[:, 0]):.2f},", end=" ")
    print(f"and the total stays within {abs(total).max():.4f} of its start.")
    plt.plot(times, changes, label=["potential", "kinetic"], linewidth=1)
    plt.plot(times, total, label="total", color="black")
    plt.gca().set(xlabel="time", ylabel="change in energy", title=f"{len(positions)} atoms")
    plt.legend()
    plt.savefig(folder / "energy.png")
    print(f"wrote {folder / 'energy.png'}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
