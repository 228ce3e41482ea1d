"""Puts tensors in the two forms that the native half takes: NumPy arrays and DLPack capsules.

A value can be a torch tensor only if its owner has imported torch, so nothing here imports it.
"""

import sys
from typing import Any

import numpy

from rushlight._errors import InputError

# As DLPack numbers them.
_DLPACK_CUDA = 2
_DEFAULT_STREAM = 1

BLOCK_MASK_ADVICE = (
    "pass its tensors instead, and call BlockMask.from_kv_blocks on them inside the model"
)


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_block_mask(kind: object) -> bool:
    flex = sys.modules.get("torch.nn.attention.flex_attention")
    return flex is not None and isinstance(kind, type) and issubclass(kind, flex.BlockMask)


def lend(value: Any, name: str, is_written: bool = False, *, is_input: bool = False) -> object:
    """Shares the value's memory, unless it is a lazy conjugate or negation.

    Only an input stays on a GPU. Any other torch tensor there is copied to the host.
    """
    if is_torch(value):
        return _capsule(value.cpu() if not is_input and value.is_cuda else value, name, is_written)
    if isinstance(value, numpy.ndarray):
        return value
    if isinstance(value, numpy.generic) and not is_written:
        return numpy.asarray(value)
    if is_block_mask(type(value)):
        raise InputError(f"`{name}` is a BlockMask; {BLOCK_MASK_ADVICE}")
    if not hasattr(value, "__dlpack__"):
        raise InputError(f"`{name}` is {kind_of(value)}, but it must be an array or a tensor")
    try:
        if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CUDA:
            return value.__dlpack__(stream=_DEFAULT_STREAM)
        return numpy.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"`{name}` cannot be read: {error}") from error


def _capsule(tensor: Any, name: str, is_written: bool) -> object:
    torch = sys.modules["torch"]
    if not (tensor.is_cpu or tensor.is_cuda):
        raise InputError(f"`{name}` is on {tensor.device}, but it must be on the CPU or CUDA")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise InputError(f"`{name}` is sparse, nested or quantized, but it must be a plain tensor")
    if is_written:
        if tensor.is_conj() or tensor.is_neg():
            raise InputError(f"`{name}` is written to, but it is a conjugated or negated view")
        torch.autograd.graph.increment_version(tensor)
    try:
        tensor = tensor.resolve_conj().resolve_neg()
        if tensor.is_cuda:
            torch.cuda.current_stream(tensor.device).synchronize()
        return torch.utils.dlpack.to_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"`{name}` cannot be read: {error}") from error


def from_capsules(capsules: list[Any]) -> list[Any]:
    return list(map(sys.modules["torch"].from_dlpack, capsules))


def kind_of(value: object) -> str:
    return "None" if value is None else f"of type {type(value).__name__}"
