"""The samples of PyTorch's OpInfo and ModuleInfo databases, as modules that take tensors."""

import gc
import itertools
import random
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from scripts.closure import Closure, tensors_in
from scripts.sweeps.answers import plain
from scripts.sweeps.invariants import INVARIANTS

# Outside float32 and for in-place forms, this many samples are drawn from the first so many.
FEW, DRAWN_FROM = 2, 100
DTYPES = """
    float32 int64 bfloat16 bool float16 float64 complex64 uint8 int32 int8 int16 complex128
    complex32 uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz
"""
# Safetensors has no such dtypes, so these cross the program's boundary as pairs of reals.
PAIRED = (torch.complex32, torch.complex128)

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


def storable(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype in PAIRED:
        return torch.view_as_real(value.resolve_conj())
    return value


class Sample(nn.Module):
    def __init__(self, operator: str, call: Call) -> None:
        super().__init__()
        function, arguments, keywords = call
        self.function = function
        self.invariant = INVARIANTS.get(operator)
        self.fill = Closure(function, (arguments, keywords)).fill
        self.paired = [x.dtype in PAIRED for x in tensors_in((arguments, keywords))]

    def forward(self, *given: Tensor) -> Any:
        pairs = zip(given, self.paired, strict=True)
        tensors = tuple(torch.view_as_complex(x) if paired else x for x, paired in pairs)
        arguments, keywords = self.fill(tensors)
        result = self.function(*arguments, **keywords)
        if self.invariant:
            result = self.invariant(result, *arguments, **keywords)
        leaves = map(storable, pytree.tree_leaves(result))
        return [x.float() if "float8" in str(getattr(x, "dtype", "")) else x for x in leaves]


def inputs_of(call: Call) -> list[Tensor]:
    return [plain(storable(x)) for x in tensors_in(call[1:])]


def summary_of(call: Call) -> str:
    def shortened(x: Tensor) -> str:
        return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"

    arguments, keywords = pytree.tree_map_only(Tensor, shortened, call[1:])
    words = [*map(str, arguments), *(f"{name}={value}" for name, value in keywords.items())]
    module = f"{call[0].extra_repr()}: " if isinstance(call[0], nn.Module) else ""
    return f"{module}{', '.join(words)}".replace("'", "")[:300]


@dataclass(frozen=True)
class Group:
    """The samples of one operator or module in one dtype."""

    suite: str
    operator: str
    dtype: str
    in_place: bool
    source: Callable[[torch.dtype], Iterator[Call]]

    @property
    def name(self) -> str:
        return f"{self.operator}-{self.dtype}{'-inplace' if self.in_place else ''}"

    @property
    def is_whole(self) -> bool:
        return self.dtype == "float32" and not self.in_place

    def calls(self) -> dict[int, Call]:
        seed = zlib.crc32(self.name.encode())
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        numpy.random.seed(seed)
        calls = self.source(getattr(torch, self.dtype))
        if self.is_whole:
            return dict(enumerate(calls))
        first = list(enumerate(itertools.islice(calls, DRAWN_FROM)))
        return dict(random.Random(seed).sample(first, min(FEW, len(first))))


def operator_calls(info: Any, in_place: bool) -> Callable[[torch.dtype], Iterator[Call]]:
    is_foreach = info.name.startswith("_foreach")
    options = {"num_input_tensors": [2]} if is_foreach else {}
    function = info.inplace_variant if in_place else info.op or info.method_variant

    def calls(dtype: torch.dtype) -> Iterator[Call]:
        for sample in info.sample_inputs("cpu", dtype, set_seed=False, **options):
            if not (in_place and sample.broadcasts_input):
                yield function, (sample.input, *sample.args), sample.kwargs

    return calls


def module_calls(info: Any) -> Callable[[torch.dtype], Iterator[Call]]:
    def calls(dtype: torch.dtype) -> Iterator[Call]:
        for training in (False, True) if info.train_and_eval_differ else (False,):
            for sample in info.module_inputs_func(
                info, device="cpu", dtype=dtype, requires_grad=False, training=training
            ):
                built, given = sample.constructor_input, sample.forward_input
                module = info.module_cls(*built.args, **built.kwargs).to(dtype).train(training)
                if info.is_lazy:
                    module(*given.args, **given.kwargs)
                yield module, given.args, given.kwargs

    return calls


def detach_from_test_suite() -> None:
    replacements = {
        # OpInfo reseeds around random operators, which would hide that they are random.
        "wrapper_set_seed": lambda call, *given, **named: call(*given, **named),
        # Searching the stack for a running test costs more than making the samples.
        "extract_test_fn": lambda: None,
    }
    for name, module in list(sys.modules.items()):
        if name.startswith("torch.testing"):
            names = vars(module)
            names.update({key: value for key, value in replacements.items() if key in names})


def groups() -> Iterator[Group]:
    # These take seconds to import, and judging rarely needs them.
    from torch.testing._internal import common_methods_invocations as opinfo
    from torch.testing._internal.common_modules import module_db

    detach_from_test_suite()
    gc.freeze()
    kinds = ("unary", "binary", "pointwise", "reduce", "other")
    foreach = [info for kind in kinds for info in getattr(opinfo, f"foreach_{kind}_op_db")]
    for name in DTYPES.split():
        dtype = getattr(torch, name)
        operators = [x for x in opinfo.op_db + foreach if dtype in x.supported_dtypes("cpu")]
        for info in operators:
            yield Group("ops", info.full_name, name, False, operator_calls(info, False))
        for info in module_db:
            if dtype in info.dtypes or name in ("bfloat16", "float16"):
                yield Group("modules", info.name, name, False, module_calls(info))
        for info in operators if name in ("float32", "int64") else ():
            if info.inplace_variant:
                yield Group("ops", info.full_name, name, True, operator_calls(info, True))
