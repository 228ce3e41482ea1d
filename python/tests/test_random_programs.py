"""Random chains of views and in-place writes, against eager PyTorch. PROGRAMS sets their number."""

import os
import random

import pytest
import torch
from torch import nn

import rushlight

VIEWS = [
    lambda x, axis: x.transpose(0, axis),
    lambda x, axis: x.movedim(axis, -1),
    lambda x, axis: x.narrow(axis, x.shape[axis] - 1, 1),
    lambda x, axis: x[(slice(None),) * axis + (slice(None, None, 2),)],
    lambda x, axis: x.unsqueeze(0).select(axis + 1, -1),
    lambda x, axis: x.unsqueeze(axis),
    lambda x, axis: x.unsqueeze(0).diagonal(0, 0, axis + 1),
    lambda x, axis: x.chunk(2, axis)[0],
    lambda x, axis: x.unflatten(axis, (1, -1)),
    # These are views or copies, as the strides decide.
    lambda x, axis: x.flatten(axis),
    lambda x, axis: x.reshape(-1),
    lambda x, axis: x.contiguous(),
    lambda x, axis: x.detach(),
]
COPIES = [
    lambda x, axis: x.clone(),
    lambda x, axis: x * 0.5 + 1,
    lambda x, axis: x.flip(axis),
    lambda x, axis: x.cumsum(axis),
    lambda x, axis: x - x.amax(axis, keepdim=True),
    lambda x, axis: torch.cat([x, x], axis),
]
WRITES = [
    lambda x, y: x.add_(y.amax()),
    lambda x, y: x.mul_(-0.5),
    lambda x, y: x.copy_(x.flip(0) + y.amin()),
    lambda x, y: x[0].fill_(3),
    lambda x, y: x.clamp_(max=1),
    lambda x, y: x.masked_fill_(x > 2, -1),
    lambda x, y: x.index_put_((torch.tensor([0, 0]),), y.amax(), accumulate=True),
    lambda x, y: torch.add(x, 1, out=x),
]


class Program(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.seed = seed
        self.register_buffer("state", torch.arange(6.0).view(2, 3))

    def forward(self, x, y):
        choose, values = random.Random(self.seed), [x, y, self.state]
        for _ in range(choose.randrange(3, 14)):
            own = choose.choice(values[-4:])
            kind = choose.choice([VIEWS, VIEWS, COPIES, WRITES, WRITES])
            other = choose.choice(values) if kind is WRITES else choose.randrange(own.dim())
            result = choose.choice(kind)(own, other)
            values += [result] if 0 < result.dim() < 6 else []
        return [own + 0 for own in choose.sample(values, 3)]


def inputs_of(rows):
    # Small integers and their halves are exact, so no comparison hangs on rounding.
    return torch.randint(-4, 5, (rows, 3, 4)).float(), torch.randint(-4, 5, (5, 2)).float()


@pytest.mark.parametrize("seed", range(int(os.environ.get("PROGRAMS", "25"))))
def test_views_and_writes_agree_with_eager(seed):
    torch.manual_seed(seed)
    rows = {0: torch.export.Dim.AUTO} if seed % 2 else None
    program = torch.export.export(Program(seed), inputs_of(6), dynamic_shapes=(rows, None))
    eager, session = Program(seed), rushlight.load(program).session()
    is_dynamic = bool(program.range_constraints)
    for size in (6, 10 if is_dynamic else 6):
        inputs = inputs_of(size)
        ours = [own.clone() for own in inputs]
        torch.testing.assert_close((session(*ours), ours), (eager(*inputs), inputs))
