"""Losses and their gradient operators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.linear_cross_entropy import _linear_cross_entropy_batch_chunked

from scripts.recorded import Fails, case, floats, ints, tensor, uniform

aten = torch.ops.aten
LABELS, SIGNS = tensor([2, 0, -100, 1]), tensor([1, -1, -1, 1])
LISTS = tensor([[2, 2, -1, 1], [-1, 0, 0, 0], [3, 1, 0, -1]])


def reduced(name: str, loss: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """A case with each reduction of a loss."""
    case(
        name,
        lambda *given: [loss(*given, reduction=how) for how in ("none", "mean", "sum")],
        *arguments,
        **options,
    )


def gradients(name: str, backward: Callable[..., Any], grad: Tensor, *arguments: Tensor) -> None:
    """A case with each reduction of `backward(grad, *arguments, reduction)`."""
    case(
        f"{name}_gradients",
        lambda grad, *given: [backward(grad.sum() if n else grad, *given, n) for n in range(3)],
        grad,
        *arguments,
    )


reduced("mse", functional.mse_loss, floats(2, 3), floats(3, dtype=torch.double))
reduced("l1_complex", functional.l1_loss, floats(3, dtype=torch.cfloat), floats(3))
reduced("smooth_l1", partial(functional.smooth_l1_loss, beta=0.7), *floats(2, 6))
reduced("smooth_l1_sharp", partial(functional.smooth_l1_loss, beta=0.0), *floats(2, 3))
reduced("huber", partial(functional.huber_loss, delta=0.7), *floats(2, 6, dtype=torch.half))
reduced("soft_margin", functional.soft_margin_loss, floats(4), SIGNS.float())
reduced("soft_margin_overflow", functional.soft_margin_loss, *tensor([[4, 1], [-3, 1]]).half())
reduced("mse_overflow", functional.mse_loss, *tensor([[300, 1], [0, 1]]).half())
reduced("kl", functional.kl_div, floats(3), tensor([0.0, 0.3, 0.7]))
reduced("kl_logs", partial(functional.kl_div, log_target=True), *floats(2, 3))
reduced("poisson", partial(functional.poisson_nll_loss, full=True), floats(4), ints(4, low=0))
reduced("poisson_rates", partial(functional.poisson_nll_loss, log_input=False), *uniform(2, 3))
reduced(
    "binary",
    functional.binary_cross_entropy,
    tensor([0.0, 1.0, 0.0, 0.3]),
    tensor([1.0, 0.5, 0.0, 0.8]),
    uniform(4),
    then=[Fails("between", tensor([0.0, 1.5, 0.0, 0.3]), uniform(4), uniform(4))],
)
reduced(
    "binary_logits",
    lambda x, target, weight, positive, reduction: functional.binary_cross_entropy_with_logits(
        x, target, weight, pos_weight=positive, reduction=reduction
    ),
    floats(2, 3) * 50,
    uniform(2, 3),
    uniform(2, 1),
    uniform(3),
)
gradients("mse", aten.mse_loss_backward, *floats(3, 4))
gradients("huber", lambda *given: aten.huber_loss_backward(*given, 0.7), *floats(3, 6))
gradients("smooth_l1", lambda *given: aten.smooth_l1_loss_backward(*given, 0.7), *floats(3, 6))
gradients("soft_margin", aten.soft_margin_loss_backward, *floats(3, 4))
gradients("binary", aten.binary_cross_entropy_backward, *uniform(4, 3))

reduced("hinge", functional.hinge_embedding_loss, floats(4), SIGNS)
reduced("ranking", partial(functional.margin_ranking_loss, margin=0.3), *floats(2, 4), SIGNS)
reduced("cosine", partial(functional.cosine_embedding_loss, margin=-0.5), *floats(2, 4, 3), SIGNS)
reduced(
    "cosine_bytes",
    functional.cosine_embedding_loss,
    *ints(2, 4, 3, dtype=torch.uint8),
    SIGNS.byte(),
)
reduced("triplet", partial(functional.triplet_margin_loss, p=3, swap=True), *floats(3, 4, 2))
reduced(
    "multi_margin",
    lambda x, target, weight, reduction: functional.multi_margin_loss(
        x, target, 2, 0.8, weight, reduction=reduction
    ),
    floats(2, 3),
    tensor([2, 0]),
    uniform(3),
    then=[Fails("range", floats(2, 3), tensor([3, 0]), uniform(3))],
)
reduced(
    "multilabel",
    functional.multilabel_margin_loss,
    floats(3, 4),
    LISTS,
    then=[Fails("range", floats(3, 4), LISTS + 1)],
)
for power in (1, 2):
    gradients(
        f"multi_margin_{power}",
        lambda grad, x, target, weight, n, power=power: aten.multi_margin_loss_backward(
            grad, x, target, power, 0.8, weight, n
        ),
        floats(2),
        floats(2, 3),
        tensor([2, 0]),
        uniform(3),
    )
gradients(
    "multilabel",
    lambda grad, x, target, n: aten.multilabel_margin_loss_backward(
        grad, x, target, n, aten.multilabel_margin_loss_forward(x, target, n)[1]
    ),
    floats(3),
    floats(3, 4),
    LISTS,
)

reduced(
    "nll",
    functional.nll_loss,
    floats(4, 3),
    LABELS,
    uniform(3),
    dynamic=True,
    then=[
        (floats(2, 5), tensor([-100, -100]), uniform(5)),
        Fails("range", floats(2, 2), tensor([0, 2]), uniform(2)),
    ],
)
reduced("nll_single", functional.nll_loss, floats(3), tensor(1), uniform(3))
reduced(
    "cross_entropy",
    partial(functional.cross_entropy, ignore_index=1, label_smoothing=0.2),
    floats(2, 3, 4),
    ints(2, 4, low=0, high=3),
    uniform(3),
    decomposed=True,
)
reduced(
    "cross_entropy_soft",
    partial(functional.cross_entropy, label_smoothing=0.2),
    floats(2, 3, 2),
    uniform(2, 3, 2),
    uniform(3),
)
reduced("cross_entropy_masked", functional.cross_entropy, tensor([[-torch.inf, 1.0]]), tensor([1]))
for name, x, labels in [
    ("nll_loss", floats(4, 3), LABELS),
    ("nll_loss2d", floats(1, 3, 2, 2), LABELS.view(1, 2, 2)),
]:
    gradients(
        name,
        lambda grad, x, target, weight, n, name=name: getattr(aten, f"{name}_backward")(
            grad,
            x,
            target,
            weight,
            n,
            -100,
            getattr(aten, f"{name}_forward")(x, target, weight, n, -100)[1],
        ),
        floats(*labels.shape),
        x,
        labels,
        uniform(3),
    )

CHUNKED = nn.LinearCrossEntropyOptions(batch_chunk_size=2)
for name, target in {"labels": LABELS, "soft": uniform(4, 3)}.items():
    reduced(
        f"linear_{name}",
        lambda x, matrix, target, weight, reduction: functional.linear_cross_entropy(
            x, matrix, target, weight=weight, reduction=reduction, options=CHUNKED
        ),
        floats(4, 2),
        floats(3, 2),
        target,
        uniform(3),
    )
    case(
        f"linear_{name}_gradients",
        _linear_cross_entropy_batch_chunked,
        *(floats(4, 2), floats(3, 2), target, floats(3), uniform(3), "mean", -100, 0.0),
        *(2, "accurate", torch.float32, False, True, True, True),
    )
