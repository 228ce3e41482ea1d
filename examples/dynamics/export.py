"""Exports the energy of a cluster of atoms: `python examples/dynamics/export.py FOLDER`."""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn

FEATURES, GAUSSIANS, REACH = 64, 32, 3.0


class Energy(nn.Module):
    """Lennard-Jones pairs, plus a correction in which atoms pass messages along their distances.

    The network has the shape of a learned potential, and random weights. Units are reduced.
    """

    centers: Tensor

    def __init__(self, rounds: int = 3) -> None:
        super().__init__()
        self.register_buffer("centers", torch.linspace(0.8, REACH, GAUSSIANS))
        self.start = nn.Parameter(torch.randn(FEATURES))
        self.filters = nn.ModuleList(layers(GAUSSIANS, FEATURES) for _ in range(rounds))
        self.updates = nn.ModuleList(layers(FEATURES, FEATURES) for _ in range(rounds))
        self.readout = layers(FEATURES, 1)

    def forward(self, positions: Tensor) -> Tensor:
        # An atom is put out of its own reach.
        own = torch.eye(positions.shape[0]) * 1e4
        squared = (positions[:, None] - positions).square().sum(-1) + own
        sixth = squared.reciprocal() ** 3
        pairs = 2 * (sixth.square() - sixth).sum()

        basis = torch.exp(-10 * (squared.sqrt()[..., None] - self.centers).square())
        fade = (1 - squared / REACH**2).relu().square()[..., None]
        atoms = self.start.expand(positions.shape[0], FEATURES)
        for filter_, update in zip(self.filters, self.updates, strict=True):
            atoms = atoms + update((filter_(basis) * fade * atoms).sum(1))
        correction: Tensor = self.readout(atoms).sum()
        return pairs + correction


def layers(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, FEATURES), nn.SiLU(), nn.Linear(FEATURES, outputs))


def lattice(side: int) -> Tensor:
    steps = torch.arange(side) * 1.12
    return torch.cartesian_prod(steps, steps, steps)


if __name__ == "__main__":
    (folder,) = map(Path, sys.argv[1:])
    torch.manual_seed(0)
    atoms = {0: torch.export.Dim("atoms")}
    program = torch.export.export(Energy(), (lattice(3),), dynamic_shapes=(atoms,))
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "energy.pt2")
