"""Gradients of layers, traced into graphs of backward operators and then exported."""

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.parametrizations import weight_norm
from torch.utils import _pytree as pytree

from scripts.recorded import case, floats, ints, uniform


def traced(name: str, module: nn.Module, x: Tensor, *others: Tensor) -> None:
    """A case with the gradients of the input and of every parameter."""
    parameters = dict(module.named_parameters())

    def gradients(*given: Tensor) -> tuple[Tensor, ...]:
        x, *weights = leaves = [own.detach().requires_grad_() for own in given[len(others) :]]
        values = dict(zip(parameters, weights, strict=True))
        results = torch.func.functional_call(module, values, (x, *given[: len(others)]))
        total = torch.stack([y.sin().sum() for y in pytree.tree_leaves(results)]).sum()
        return torch.autograd.grad(total, leaves)

    arguments = [own.detach() for own in (*others, x, *parameters.values())]
    graph = make_fx(gradients)(*arguments)
    case(name, lambda *given: graph(*given), *arguments)


traced("lstm", nn.LSTM(2, 3, bidirectional=True, batch_first=True), floats(2, 4, 2))
traced("lstm_plain", nn.LSTM(2, 3, bias=False), floats(3, 2, 2))
traced("encoder", nn.TransformerEncoderLayer(4, 2, 3, 0.0, "gelu"), floats(3, 2, 4))
traced("instance_norm", nn.InstanceNorm1d(2, affine=True), floats(2, 2, 3))
traced("group_norm", nn.GroupNorm(2, 4, affine=False), floats(2, 4, 3))
traced("weight_norm", weight_norm(nn.Linear(3, 2)), floats(2, 3))
traced("cross_entropy", nn.CrossEntropyLoss(), floats(2, 3, 2), ints(2, 2, low=0, high=3))
traced("binary_logits", nn.BCEWithLogitsLoss(), floats(3), uniform(3))
