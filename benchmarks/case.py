"""A case is a folder with a saved model, its inputs, PyTorch's answers and a tolerance."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import load_file

Array = NDArray[Any]


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.pt2"

    @property
    def inputs(self) -> Path:
        return self.folder / "inputs.safetensors"

    @property
    def expected(self) -> Path:
        """The flattened outputs, named by position."""
        return self.folder / "expected.safetensors"

    @property
    def manifest(self) -> Path:
        """Written last, so a case that has one is whole."""
        return self.folder / "case.json"

    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.manifest.read_text()))

    def arguments(self) -> dict[str, Array]:
        """The inputs by name, in the order that the model takes them."""
        arrays = load_file(self.inputs)
        return {name: arrays[name] for name in self.settings()["inputs"]}
