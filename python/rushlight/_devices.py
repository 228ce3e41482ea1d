"""The processors of this machine, and what each supports."""

import os
import sys
from contextvars import ContextVar

from rushlight import _native

# The defaults of `tf32_matmul` and `tf32_convolution`, which a test's scope may change.
TF32 = ContextVar("tf32", default=(False, True))


def search_packages() -> None:
    """Has NVIDIA's libraries looked for wherever this interpreter imports from."""
    _native.Device.search_packages([os.fsdecode(folder) for folder in sys.path])


class Device:
    """The CPU or a GPU, from `devices` or `device`. Asking about a GPU creates no context on it."""

    __module__ = "rushlight"

    def __init__(self, device: _native.Device) -> None:
        self._device = device
        self.name, self.product, self.memory_bytes = device.summary()

    def has(self, capability: str) -> bool:
        """Whether it has one of `capabilities`, such as `bf16`."""
        return self._device.has(capability)

    @property
    def capabilities(self) -> dict[str, bool]:
        """Every capability that there is, and whether this device has it."""
        return dict(self._device.capabilities())

    @property
    def versions(self) -> dict[str, tuple[int, int]]:
        """Those of `sm`, `cuda`, `driver`, `cudnn` and `rocm`. What is absent has `(0, 0)`."""
        return self._device.versions()

    def __repr__(self) -> str:
        return f"<rushlight.Device {self.name}: {self.product}>"


def devices() -> list[Device]:
    """The CPU, then NVIDIA's GPUs, then AMD's. No model runs on AMD's."""
    search_packages()
    return [Device(own) for own in _native.Device.all()]


def device(name: str) -> Device:
    """One of `devices`, where `cuda` is `cuda:0`. An error says why it is not there."""
    search_packages()
    return Device(_native.Device.named(name))
