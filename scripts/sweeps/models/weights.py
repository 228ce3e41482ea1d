"""Cheap models whose every layer shows in the answer."""

import contextlib
import itertools
from collections.abc import Iterator
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd

# Two, because neighbouring blocks may alternate in a way that does not print, as Swin's shifts do.
REPEATS = 2
# Large weights repeat after this many elements, so that their files deflate. It is prime, which
# gives each row its own phase.
PERIOD = 4099


@contextlib.contextmanager
def uninitialised() -> Iterator[None]:
    """Skips the random initialisers, whose work `randomise` would replace."""
    names = ("uniform_", "normal_", "trunc_normal_", "kaiming_uniform_", "kaiming_normal_")
    with mock.patch.dict(vars(nn.init), {name: lambda x, *_, **__: x for name in names}):
        yield


def layout(block: nn.Module) -> list[object]:
    shapes = [weight.shape for weight in block.parameters()]
    return [*shapes, *(getattr(layer, "stride", None) for layer in block.modules())]


def shorten(module: nn.Module) -> nn.Module:
    """Cuts each run of alike blocks in a sequence down to its first few."""
    if type(module).forward is nn.Sequential.forward:
        runs = itertools.groupby(list(module.named_children()), lambda child: layout(child[1]))
        for _, run in runs:
            for name, block in list(run)[REPEATS:]:
                if any(weight.dim() > 1 for weight in block.parameters()):
                    delattr(module, name)
    for child in module.children():
        shorten(child)
    return module


def fit_statistics_once(norm: _BatchNorm) -> None:
    def fit(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        hook.remove()
        assert norm.running_mean is not None and norm.running_var is not None
        variance, mean = torch.var_mean(arguments[0].float())
        norm.running_mean.normal_().mul_(0.1 * variance.sqrt()).add_(mean)
        norm.running_var.uniform_(0.7, 1.3).mul_(variance)

    hook = norm.register_forward_pre_hook(fit)


@torch.no_grad()
def randomise(model: nn.Module) -> None:
    """Fresh models hide faults behind zero biases, unit gains and tiny layer scales.

    These weights keep activations near unit size. Batch norms fit themselves on the next call.
    """
    for layer in model.modules():
        for name, weight in layer.named_parameters(recurse=False):
            if not weight.is_floating_point():
                continue
            if weight.dim() > 1 and name != "gain":
                is_filter = isinstance(layer, _ConvNd)
                variance = 2 / weight[0].numel() if is_filter else 1 / weight.shape[-1]
                pattern = torch.empty(PERIOD).uniform_(-1, 1) * (3 * variance) ** 0.5
                tiled = (pattern - pattern.mean()).repeat(weight.numel() // PERIOD + 1)
                weight.copy_(tiled[: weight.numel()].view(weight.shape))
            elif "bias" in name:
                weight.normal_(0, 0.1)
            else:
                weight.uniform_(0.7, 1.3)
        if isinstance(layer, _BatchNorm) and layer.track_running_stats:
            fit_statistics_once(layer)
