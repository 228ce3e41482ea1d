"""Runs `torch.library` operators through PyTorch itself."""

import contextlib
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree

from rushlight._errors import InputError
from rushlight._kernels import BackwardContext
from rushlight._registry import Registry

_GRADIENT_KEYS = ["Autograd", "AutogradCPU", "CompositeImplicitAutograd"]


def torch_operator(name: str) -> Any:
    namespace, _, rest = name.partition("::")
    own, _, overload = rest.partition(".")
    try:
        return getattr(getattr(getattr(torch.ops, namespace), own), overload or "default")
    except (AttributeError, RuntimeError):
        raise InputError(
            f"{name} is not defined; import or load the library that defines it"
        ) from None


def adopt(registry: Registry, name: str) -> None:
    adopted = _Adopted(name)
    if name in registry._operators:
        return
    operator = registry.define(str(torch_operator(name)._schema), torch=True)
    operator.kernel("cpu")(adopted.run)
    operator.factory(adopted.run)
    # Without a formula, PyTorch only warns and gives no gradient. That must stay an error here.
    if any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in _GRADIENT_KEYS):
        with contextlib.suppress(InputError):
            operator.save_for_backward(adopted.save)
            operator.backward()(adopted.backward)


@dataclass(frozen=True)
class _Adopted:
    name: str

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            return torch_operator(self.name)(*args, **kwargs)

    def save(self, inputs: dict[str, Any], output: Any) -> dict[str, Any]:
        return inputs

    def backward(
        self, context: BackwardContext, inputs: dict[str, Any], *cotangents: Any
    ) -> dict[str, Any]:
        """Runs the operator again, this time with autograd."""
        operator, needs = torch_operator(self.name), context.needs_gradient
        with torch.inference_mode(False), torch.enable_grad():
            inputs, cotangents = _pytree.tree_map_only(
                torch.Tensor, torch.clone, (inputs, cotangents)
            )
            tensors, structure = _pytree.tree_flatten({name: inputs[name] for name in needs})
            wanted = [at for at, is_needed in enumerate(_pytree.tree_leaves(needs)) if is_needed]
            sources = [tensors[at].requires_grad_() for at in wanted]
            keywords = {
                own.name: inputs.pop(own.name)
                for own in operator._schema.arguments
                if own.kwarg_only
            }
            outputs = _pytree.tree_leaves(operator(*inputs.values(), **keywords))
            pairs = zip(outputs, _pytree.tree_leaves(cotangents), strict=True)
            flowing = [pair for pair in pairs if pair[1] is not None and pair[0].requires_grad]
            gradients = {}
            if flowing:
                roots, seeds = zip(*flowing, strict=True)
                found = torch.autograd.grad(roots, sources, seeds, allow_unused=True)
                gradients = dict(zip(wanted, found, strict=True))
        result: dict[str, Any] = _pytree.tree_unflatten(
            [gradients.get(at) for at in range(len(tensors))], structure
        )
        return result
