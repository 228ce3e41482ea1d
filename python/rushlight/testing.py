"""Helpers for tests that depend on the GPU or on TF32.

A scope sets the defaults of `load`'s TF32 switches on this thread, and restores them when it ends,
even by a failure. Each is a context manager and a decorator. For the markers, put
`pytest_plugins = ["rushlight.testing"]` in conftest.py.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec

from rushlight import _native
from rushlight._devices import TF32, Device, devices, search_packages

if TYPE_CHECKING:
    import pytest

__all__ = ["tf32_enabled", "tf32_off", "tf32_on", "tf32_on_and_off", "tolerance", "warm_up"]

P = ParamSpec("P")

_TOLERANCE: ContextVar[float | None] = ContextVar("tolerance", default=None)


@contextmanager
def _scope(tf32: bool, own_tolerance: float | None) -> Iterator[None]:
    earlier_switches = TF32.set((tf32, tf32))
    earlier_tolerance = _TOLERANCE.set(_TOLERANCE.get() if own_tolerance is None else own_tolerance)
    try:
        yield
    finally:
        TF32.reset(earlier_switches)
        _TOLERANCE.reset(earlier_tolerance)


def tf32_off() -> Any:
    """Both switches off."""
    return _scope(False, None)


def tf32_enabled() -> Any:
    """Both switches on."""
    return _scope(True, None)


def tf32_on(tolerance: float = 1e-5) -> Any:
    """Both switches on, and this as the `tolerance`."""
    return _scope(True, tolerance)


def tolerance(plain: float) -> float:
    """The tolerance of the `tf32_on` around the caller, or else `plain`."""
    own = _TOLERANCE.get()
    return plain if own is None else own


def tf32_on_and_off(
    tolerance: float = 1e-5, *, condition: bool = True
) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Runs a test under `tf32_off` and then under `tf32_on`, where TF32 can matter.

    That is where the GPU has it, the condition holds, any argument called `device` names an NVIDIA
    GPU, and any called `dtype` is float32 or complex64. Otherwise the test runs once, as it is.
    """

    def decorate(test: Callable[P, None]) -> Callable[P, None]:
        @functools.wraps(test)
        def run(*args: P.args, **kwargs: P.kwargs) -> None:
            given = inspect.signature(test).bind(*args, **kwargs)
            given.apply_defaults()
            if not (condition and _can_use_tf32(given.arguments)):
                return test(*args, **kwargs)
            for scope in (tf32_off(), tf32_on(tolerance)):
                with scope:
                    test(*args, **kwargs)

        return run

    return decorate


def _can_use_tf32(arguments: dict[str, Any]) -> bool:
    dtype, name = arguments.get("dtype", "float32"), str(arguments.get("device", "cuda"))
    dtype = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if dtype not in ("float32", "complex64") or not name.startswith("cuda"):
        return False
    wanted = "cuda:0" if name == "cuda" else name
    return any(own.name == wanted and own.has("tf32") for own in devices())


def warm_up() -> None:
    """Creates every NVIDIA GPU's context, so that no test pays for it. It fails without one."""
    search_packages()
    _native.Device.warm_up()


def _gpu_with(capabilities: tuple[str, ...]) -> Device | None:
    """The first GPU, if it has them all. A name that is no capability is an error even without."""
    cpu, *gpus = devices()
    holds = [(gpus[0] if gpus else cpu).has(name) for name in capabilities]
    return gpus[0] if gpus and all(holds) else None


def pytest_configure(config: pytest.Config) -> None:
    for line in (
        "needs_gpu(*capabilities): skip unless the first GPU has them all",
        "fails_on_gpu(*capabilities, cuda_before=None): expect failure if the first GPU has them",
    ):
        config.addinivalue_line("markers", line)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    import pytest

    for item in items:
        for mark in list(item.iter_markers("needs_gpu")):
            if not _gpu_with(mark.args):
                item.add_marker(pytest.mark.skip(f"there is no GPU with {list(mark.args)}"))
        for mark in list(item.iter_markers("fails_on_gpu")):
            gpu, before = _gpu_with(mark.args), mark.kwargs.get("cuda_before")
            if gpu and (before is None or gpu.versions["cuda"] < before):
                item.add_marker(pytest.mark.xfail(reason=f"it has {list(mark.args)}", strict=True))
