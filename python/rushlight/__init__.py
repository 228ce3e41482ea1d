"""Runs PyTorch models exactly as `torch.export.save` wrote them, without PyTorch.

model = rushlight.load("encoder.pt2")
result = model(input_ids=ids, attention_mask=mask)
"""

from rushlight._compare import Departure, Report, compare
from rushlight._devices import Device, device, devices
from rushlight._errors import (
    Error,
    FileError,
    InputError,
    OutOfMemoryError,
    RunError,
    StoppedError,
    UnsupportedError,
)
from rushlight._gradients import Tape, Trainer
from rushlight._kernels import AbstractContext, BackwardContext, Spec
from rushlight._model import Gradient, Model, Port, Session, adopt, load, save
from rushlight._native import VERSION, Cancel
from rushlight._registry import Operator, Registry
from rushlight._results import Record

__version__ = VERSION

__all__ = [
    "AbstractContext",
    "BackwardContext",
    "Cancel",
    "Departure",
    "Device",
    "Error",
    "FileError",
    "Gradient",
    "InputError",
    "Model",
    "Operator",
    "OutOfMemoryError",
    "Port",
    "Record",
    "Registry",
    "Report",
    "RunError",
    "Session",
    "Spec",
    "StoppedError",
    "Tape",
    "Trainer",
    "UnsupportedError",
    "adopt",
    "compare",
    "device",
    "devices",
    "load",
    "save",
]
