"""Whole architectures at small sizes, with random weights. Nothing is downloaded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from torch import nn

Form = Literal["float32", "bfloat16", "float16", "dynamic", "decomposed"]


@dataclass(frozen=True)
class Example:
    """A model and the arguments of one call. `resized` has other sizes, for the dynamic form."""

    model: nn.Module
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    resized: tuple[tuple[Any, ...], dict[str, Any]] | None = None


@dataclass(frozen=True)
class Architecture:
    suite: str
    family: str
    build: Callable[[], Example]
    form: Form = "float32"

    @property
    def name(self) -> str:
        return f"{self.family}-{self.form}"
