"""Loading a model and calling it."""

from __future__ import annotations

import numbers
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from rushlight import _native, _results, _tensors
from rushlight._arguments import Arguments
from rushlight._devices import TF32, search_packages
from rushlight._errors import Error, InputError
from rushlight._gradients import Names, Tape, Trainer, graph_names, listed
from rushlight._registry import Registry, replayed

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch.export import ExportedProgram

    from rushlight._native import _Port

    Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | ExportedProgram

_MOST_THREADS = 1024


class Port(NamedTuple):
    """One of a model's flattened inputs or outputs."""

    name: str
    """An input as the caller writes it, such as `past[0]`, or an output's position."""
    dtype: str | None
    """As PyTorch names it. A string or `None` has none."""
    shape: tuple[int | str, ...] | None
    """A tensor's sizes, where a dynamic one is a formula."""
    is_fixed: bool
    """Whether export fixed its value."""
    is_written: bool
    """Whether the model writes to it."""


def _port(name: str, port: _Port) -> Port:
    _, dtype, shape, is_fixed, is_written = port
    return Port(name, dtype, None if shape is None else tuple(shape), is_fixed, is_written)


class Session:
    """A model with state of its own, from `Model.session`. Threads that call it take turns."""

    def __init__(
        self,
        model: _native.Model,
        arguments: Arguments,
        nest: _results.Builder,
        sharing: Session | None = None,
    ) -> None:
        self._model, self._arguments, self._nest = model, arguments, nest
        self._session: _native.Session = model.session(sharing._session if sharing else None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes and gives what the original module does.

        The results are torch tensors if any argument is one, and otherwise NumPy arrays. If any
        argument is on the model's GPU they stay there, as torch tensors or for `from_dlpack`.
        """
        return self._call(self._session, args, kwargs)

    def _call(self, session: _native.Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inputs = self._arguments.flatten(args, kwargs)
        try:
            outputs = session.run(inputs, inputs.has_torch)
        except Error as error:
            self._arguments.reword(error)
            raise
        return self._nest(_tensors.from_capsules(outputs) if inputs.has_torch else outputs)

    @property
    def state_names(self) -> list[str]:
        """The dotted names of the buffers, parameters and constants that the model writes to."""
        return self._model.state_names()

    def state(self, name: str) -> NDArray[Any]:
        """A copy of the state with this name."""
        return self._session.state(name)

    def set_state(self, name: str, value: Any) -> None:
        """Replaces the state with this name. The dtype and shape must be the same."""
        self._session.set_state(name, _tensors.lend(value, name))

    def reset(self) -> None:
        """Returns all state to its saved values."""
        self._session.reset()

    def set_cancel(self, cancel: _native.Cancel) -> None:
        """Has calls stop once this request is made. It takes the place of any earlier one."""
        if not isinstance(cancel, _native.Cancel):
            raise InputError(f"`cancel` is {_tensors.kind_of(cancel)}, but it must be a Cancel")
        self._session.set_cancel(cancel)


class _Differentiable(Session):
    def tape(self, wrt: Names, outputs: Names = "0", *, seed: int | None = None) -> Tape:
        """Gradients in two calls, for cotangents that depend on the result.

        Args:
            wrt: Inputs as the caller writes them, and the dotted names of weights.
            outputs: The names of the outputs that take cotangents.
            seed: As for `Model.session`.
        """
        wrt = listed(wrt)
        own = graph_names(self._arguments, wrt)
        gradients = {
            f"grad.{leaf.path}": f"grad.{leaf.graph_name}" for leaf in self._arguments.leaves
        }
        names = {name: gradients.get(name, name) for name in listed(outputs)}
        tape = _native.Tape(self._model, own, list(names.values()), _checked_seed(seed))
        return Tape(tape, self._arguments, self._nest, wrt, names)


class Gradient(_Differentiable):
    """From `Model.gradient`. A call gives the model's result, and a dict of gradients.

    Its `tape` gives second derivatives, from cotangents for the outputs named `grad.NAME`.
    """


class Model(_Differentiable):
    """A compiled model, from `load`. Call it like the original module.

    Threads that call it run side by side, unless it has state. It pickles as its path and options,
    or as its bytes if it has no path, and so without its current state.
    """

    def __init__(self, source: str | bytes, options: dict[str, Any], torch_spec: Any) -> None:
        native_options = _native_options(options)
        if isinstance(source, bytes):
            self._path, model = None, _native.Model.from_bytes(source, native_options)
        else:
            self._path = os.path.abspath(source)
            model = _native.Model.from_path(source, native_options)
        super().__init__(model, Arguments(model), _results.builder(model, torch_spec))
        self._options, self._torch_spec = options, torch_spec
        self._has_state = bool(self.state_names)
        self._idle = [self._session]
        self._cancel: _native.Cancel | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._has_state:
            return self._call(self._session, args, kwargs)
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._model.session(None)
        try:
            if self._cancel:
                session.set_cancel(self._cancel)
            return self._call(session, args, kwargs)
        finally:
            self._idle.append(session)

    def set_cancel(self, cancel: _native.Cancel) -> None:
        """As for a session, and for the calls of all threads."""
        super().set_cancel(cancel)
        self._cancel = cancel

    def session(self, *, seed: int | None = None, sharing: Session | None = None) -> Session:
        """A caller with its own state, which starts from the saved values.

        Args:
            seed: Starts random operators on a repeatable sequence, which is not PyTorch's.
            sharing: A session, of any model, with which to share all state that has the same name.
        """
        session = Session(self._model, self._arguments, self._nest, sharing)
        if seed is not None:
            session._session.seed(_whole_number("seed", seed, 0, 2**64 - 1))
        return session

    def gradient(self, wrt: Names) -> Gradient:
        """Compiles the model together with the gradient of the sum of its first output.

        Args:
            wrt: Inputs as the caller writes them, and the dotted names of weights.
        """
        names, count, nest = listed(wrt), len(self._model.outputs()), self._nest

        def with_gradients(outputs: list[Any]) -> Any:
            return nest(outputs[:count]), dict(zip(names, outputs[count:], strict=True))

        model = self._model.differentiate(graph_names(self._arguments, names))
        return Gradient(model, self._arguments, with_gradients)

    def trainer(
        self,
        optimizer: str,
        learning_rate: float,
        *,
        parameters: Names | None = None,
        loss: str | None = None,
        weight_decay: float | None = None,
        momentum: float | None = None,
        betas: tuple[float, float] | None = None,
        epsilon: float | None = None,
        loss_scale: float | None = None,
        growth_interval: int = 2000,
        seed: int | None = None,
    ) -> Trainer:
        """Starts fine-tuning from this model's weights.

        Args:
            optimizer: `sgd` or `adamw`. Settings that are left out have PyTorch's defaults.
            parameters: The dotted names of the weights to train. The default is every parameter.
            loss: `cross_entropy` or `mse`, between the first output and a `target`. Without one,
                the first output is the loss.
            loss_scale: Starts dynamic loss scaling from this scale.
            growth_interval: How many clean steps in a row double the scale.
            seed: As for `session`.
        """
        settings: dict[str, object] = {
            "optimizer": optimizer,
            "learning_rate": learning_rate,
            "parameters": None if parameters is None else listed(parameters),
            "loss": loss,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "betas": betas,
            "epsilon": epsilon,
            "loss_scale": loss_scale,
            "growth_interval": _whole_number("growth_interval", growth_interval, 1, 2**32 - 1),
            "seed": _checked_seed(seed),
        }
        return Trainer(_native.Trainer(self._model, settings), self._arguments, loss is not None)

    @property
    def parameter_names(self) -> list[str]:
        """The dotted names of the parameters."""
        return self._model.parameter_names()

    @property
    def inputs(self) -> list[Port]:
        """The inputs, flattened."""
        pairs = zip(self._arguments.leaves, self._model.inputs(), strict=True)
        return [_port(leaf.path, port) for leaf, port in pairs]

    @property
    def outputs(self) -> list[Port]:
        """The tensors and numbers in the result, flattened."""
        return [_port(port[0], port) for port in self._model.outputs()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._path or self._model.archive(), self._options, self._torch_spec)

    def __repr__(self) -> str:
        return f"<rushlight.Model({self._arguments}) from {self._path or 'memory'}>"


def _native_options(options: dict[str, Any]) -> _native.Options:
    weights = [(name, _tensors.lend(value, name)) for name, value in options["weights"].items()]
    lent: dict[str, Any] = {
        **options,
        "weights": weights,
        "registry": replayed(options["registry"]),
    }
    if options["device"] != "cpu":
        search_packages()
    return _native.Options(lent)


def _checked_seed(seed: int | None) -> int | None:
    return None if seed is None else _whole_number("seed", seed, 0, 2**64 - 1)


def _whole_number(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"`{name}` is {value!r}, but it must be an integer from {least} to {most}")
    return int(value)


def load(
    source: Source,
    *,
    threads: int | None = None,
    device: str = "cpu",
    program: str | None = None,
    weights: Mapping[str, Any] | None = None,
    winograd: bool = True,
    tf32_matmul: bool | None = None,
    tf32_convolution: bool | None = None,
    registry: Registry | None = None,
    limits: Mapping[str, int] | None = None,
    timeout: float | None = None,
    verify: bool = True,
) -> Model:
    """Compiles a model. Every operator that cannot run is named now.

    Args:
        source: The path or the bytes of a file that `torch.export.save` wrote, or an
            `ExportedProgram`. A file stays mapped, so replace it only by renaming.
        threads: The most threads that one call uses. The default is one for each core.
        device: `cpu`, `cuda`, `cuda:N`, a plugin's backend, or `reference` for the slow, plain
            evaluator.
        program: Which program to load, from an archive that holds several.
        weights: Tensors that replace the saved weights of the same dotted names.
        winograd: Whether to multiply in faster ways that have a few times the rounding error.
        tf32_matmul: Whether a GPU may round the float32 factors of matrix products to TF32. As in
            PyTorch, by default it may not.
        tf32_convolution: The same for convolutions, where by default it may.
        registry: The custom operators and backends that the model may use.
        limits: New values for `nodes`, `nesting`, `inflated_bytes`, `folded_bytes` or
            `arena_bytes`.
        timeout: The seconds after which a call is stopped, at the end of the step that it is in.
        verify: Whether to read all weights now, to verify their checksums.
    """
    options = _default_options(program, registry)
    options |= {"device": device, "weights": dict(weights or {})}
    options |= {"winograd": bool(winograd), "verify": bool(verify), "timeout": timeout}
    if threads is not None:
        options["threads"] = _whole_number("threads", threads, 1, _MOST_THREADS)
    if not isinstance(timeout, numbers.Real | None):
        raise InputError(f"`timeout` is {timeout!r}, but it must be a number of seconds")
    if not isinstance(limits, Mapping | None):
        raise InputError(f"`limits` is {limits!r}, but it must map names to numbers")
    for name, most in (limits or {}).items():
        options["limits"].append((name, _whole_number(name, most, 0, sys.maxsize)))
    switches = zip((tf32_matmul, tf32_convolution), options["tf32"], strict=True)
    options["tf32"] = tuple(default if own is None else own for own, default in switches)
    saved, torch_spec = _saved(source)
    return Model(saved, options, torch_spec)


def adopt(
    source: Source, *, program: str | None = None, registry: Registry | None = None
) -> Registry:
    """A registry, for `load`, in which PyTorch runs the custom operators that a model calls.

    Args:
        source: As for `load`. The libraries that define its operators must have been imported.
        program: As for `load`.
        registry: One to add to. Operators that it has already are left as they are.
    """
    from rushlight import _adoption

    registry = Registry() if registry is None else registry
    options = _native_options(_default_options(program, registry))
    for name in _native.Model.unsupported(_saved(source)[0], options):
        if name.partition("::")[0] not in (name, "aten", "prim", "prims", "higher_order"):
            _adoption.adopt(registry, name)
    return registry


def _default_options(program: str | None, registry: Registry | None) -> dict[str, Any]:
    if not isinstance(registry, Registry | None):
        raise InputError(f"`registry` is {_tensors.kind_of(registry)}, but it must be a Registry")
    return {
        "threads": 0,
        "device": "cpu",
        "program": program,
        "weights": {},
        "winograd": True,
        "tf32": TF32.get(),
        "registry": tuple(registry._steps) if registry else (),
        "limits": [],
        "timeout": None,
        "verify": True,
    }


def _saved(source: Source) -> tuple[str | bytes, Any]:
    """A path or bytes, and the structure of the result if only a live program knows it."""
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source), None
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), None
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].export.ExportedProgram):
        from rushlight import _exported

        return _exported.saved(source), source.call_spec.out_spec
    raise InputError(
        f"`source` is {_tensors.kind_of(source)}, but it must be a path, bytes, "
        "or what torch.export.export gives"
    )


def save(program: ExportedProgram, path: str | os.PathLike[str]) -> None:
    """As `torch.export.save`, and also for FlexAttention, `switch` and mixed loop carries.

    The file is replaced only once all of it is written, and the program is left as it is.

    Args:
        program: What `torch.export.export` gives.
        path: The file to write.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(program, torch.export.ExportedProgram):
        raise InputError(
            f"`program` is {_tensors.kind_of(program)}, "
            "but it must be what torch.export.export gives"
        )
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`path` is {_tensors.kind_of(path)}, but it must be a path")
    from rushlight import _exported

    _exported.save(program, os.fsdecode(path))
