"""Random operators. Their numbers differ from PyTorch's, so each case compares statistics."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from scripts.recorded import Fails, case, floats, tensor

COUNT = 20_000
# About five standard errors of a statistic of that many draws.
NOISE = 0.04


def moments(name: str, draw: Callable[[Tensor], Tensor]) -> None:
    """`draw` is given ones. The squashed mean tells apart distributions with equal moments."""

    def statistics(one: Tensor) -> tuple[Tensor, ...]:
        sample = draw(one.expand(COUNT).clone()).double()
        return sample.mean(), sample.std(), sample.tanh().mean()

    case(name, statistics, tensor(1.0), tolerance=NOISE)


moments("rand", torch.rand_like)
moments("rand_bfloat16", lambda x: torch.rand(COUNT, dtype=torch.bfloat16))
moments("randn", torch.randn_like)
moments("randn_complex", lambda x: torch.randn(COUNT, dtype=torch.cfloat).abs())
moments("uniform", lambda x: x.uniform_(-1, 4))
moments("normal", lambda x: torch.normal(x * 2, x / 2))
moments("log_normal", lambda x: x.log_normal_(0.5, 0.25))
moments("exponential", lambda x: x.exponential_(2))
moments("cauchy", lambda x: x.cauchy_(1, 0.5).atan())
moments("geometric", lambda x: x.geometric_(0.4))
moments("bernoulli", lambda x: torch.bernoulli(x * 0.3))
moments("poisson", lambda x: torch.poisson(x * 1.5))
moments("poisson_large", lambda x: torch.poisson(x * 400))
moments("binomial", lambda x: torch.binomial(x * 60, x * 0.7))
moments("gamma", lambda x: torch._standard_gamma(x * 0.6))
moments("dirichlet", lambda x: torch._sample_dirichlet(torch.stack([x, x * 3], 1))[:, 0])
moments("randint", lambda x: torch.randint(-1, 6, (COUNT,)))
moments("multinomial", lambda x: torch.multinomial(x[:4].cumsum(0), COUNT, True))
moments("without_replacement", lambda x: torch.multinomial(x.view(-1, 4).cumsum(1), 2)[:, 1])
moments("dropout", lambda x: F.dropout(x, 0.25))
moments("alpha_dropout", lambda x: F.alpha_dropout(x, 0.25, True))
moments("rrelu", lambda x: F.rrelu(-x, 0.2, 0.9, True))
moments("gumbel_softmax", lambda x: F.gumbel_softmax(x.view(-1, 2).cumsum(1), hard=True)[:, 0])


def permuted(x: Tensor) -> tuple[Tensor, ...]:
    order = torch.randperm(x.shape[0])
    return order.sort()[0], (order.diff() == 1).all()


def whole_channels(x: Tensor) -> Tensor:
    kept = F.dropout2d(x.exp(), 0.5) > 0
    return kept.any((2, 3)) == kept.all((2, 3))


case("randperm", permuted, floats(30), dynamic=True, then=[(floats(41),)])
case("channels", whole_channels, floats(2, 8, 2, 2))
case("independent", lambda x: (torch.rand_like(x) == torch.rand_like(x)).all(), floats(9))
case("evaluation", lambda x: (F.dropout(x, 0.5, False), F.dropout(x, 1.0)), floats(3))
case(
    "bad_probability",
    torch.bernoulli,
    tensor([0.0, 1.0]),
    then=[Fails("probability", tensor([0.5, 1.5]))],
)
case(
    "bad_weights",
    lambda weights: torch.multinomial(weights, 1),
    tensor([0.0, 2.0]),
    then=[Fails("negative", tensor([-1.0, 2.0])), Fails("zero", tensor([0.0, 0.0]))],
)
