"""Runs PyTorch models exactly as `torch.export.save` wrote them, without PyTorch.

model = rushlight.load("encoder.pt2")
result = model(input_ids=ids, attention_mask=mask)
"""

from rushlight._compare import Departure, Report, compare
from rushlight._errors import (
    Error,
    FileError,
    InputError,
    OutOfMemoryError,
    RunError,
    UnsupportedError,
)
from rushlight._gradients import Tape, Trainer
from rushlight._model import Gradient, Model, Port, Session, load, save
from rushlight._native import VERSION
from rushlight._results import Record

__version__ = VERSION

__all__ = [
    "Departure",
    "Error",
    "FileError",
    "Gradient",
    "InputError",
    "Model",
    "OutOfMemoryError",
    "Port",
    "Record",
    "Report",
    "RunError",
    "Session",
    "Tape",
    "Trainer",
    "UnsupportedError",
    "compare",
    "load",
    "save",
]
