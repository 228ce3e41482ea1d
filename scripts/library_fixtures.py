"""Writes the models that the tests of the `rushlight` crate use, and PyTorch's decoded tokens.

python -m scripts.library_fixtures
"""

import json
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim, ExportedProgram, export
from transformers import AutoModelForCausalLM, GenerationConfig, LlamaConfig
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

from scripts.portable import REPOSITORY, deflated, packaged

FIXTURES = REPOSITORY / "crates/rushlight/tests/fixtures"
ANY = Dim.DYNAMIC
CACHE_LENGTH, PROMPT = 16, [5, 17, 2, 30]


class Scaled(nn.Module):
    def forward(self, x: Tensor, y: Tensor, shift: int, mode: str) -> tuple[Tensor, None, int]:
        return x * y + shift, None, x.shape[0]


class Paired(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, 2).sum(1)


class Lookup(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.tensor([10, 20, 30]), requires_grad=False)

    def forward(self, index: Tensor, divisor: Tensor) -> Tensor:
        return self.table[index] // divisor


class Doubling(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mul_(2).sum()


class Tally(nn.Module):
    """`first` is a view of `total`, and `calls` is a plain attribute, which export lifts."""

    total: Tensor

    def __init__(self, length: int = 2) -> None:
        super().__init__()
        self.register_buffer("total", torch.arange(1.0, length + 1))
        self.register_buffer("first", self.total[:1])
        self.calls = torch.tensor(0)

    def forward(self, x: Tensor) -> Tensor:
        self.total.add_(x)
        self.calls.add_(1)
        return self.total * 1


class Halving(Tally):
    def forward(self, x: Tensor) -> Tensor:
        return self.total.div_(2) * x


class Reading(Tally):
    def forward(self, x: Tensor) -> Tensor:
        return self.total * x


class Noise(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return torch.rand_like(x), F.dropout(x, 0.5)


class Custom(nn.Module):
    def forward(self, x: Tensor) -> Any:
        return torch.ops.atelier.sharpen(torch.ops.atelier.blur(x))


class Collatz(nn.Module):
    def forward(self, x: Tensor) -> Any:
        return while_loop(
            lambda x: x != 1, lambda x: ((3 * x + 1).where(x % 2 == 1, x // 2),), (x,)
        )


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(16, 2, 16, activation="gelu", batch_first=True)

    def forward(self, x: Tensor) -> Any:
        heads = self.layer(x).unflatten(2, (2, 8)).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.gru = nn.LSTM(16, 4, bidirectional=True), nn.GRU(8, 4)

    def forward(self, x: Tensor) -> Any:
        return self.gru(self.lstm(x)[0])[0]


class Loops(nn.Module):
    def forward(self, x: Tensor) -> Any:
        def trip(left: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            y = torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,))
            return left - 1, scan(lambda sum, row: (sum + row, sum * row), y[0].clone(), y)[1]

        return while_loop(lambda left, _: left > 0, trip, (torch.tensor(20), x))[1]


class Selection(nn.Module):
    def forward(self, x: Tensor) -> Any:
        return x[x > 0].sort()[0].cumsum(0), x.topk(2)[1], x.nonzero()


class Numerics(nn.Module):
    def forward(self, x: Tensor) -> Any:
        gram = x.mT @ x + torch.eye(16)
        return torch.fft.rfft(x).abs(), torch.linalg.inv(gram), torch.linalg.svdvals(gram)


def small_programs() -> dict[str, ExportedProgram]:
    library = torch.library.Library("atelier", "DEF")
    for name in ("blur", "sharpen"):
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, torch.clone, "CompositeExplicitAutograd")
    rows = {0: Dim("rows", min=3, max=8)}
    scaled = (torch.ones(4, 2), torch.ones(4, 2), 5, "plain")
    tally = export(Tally(), (torch.ones(2),))
    # Tracing ran the write to the plain attribute.
    tally.constants["calls"] = torch.tensor(0)
    return {
        "scaled": export(Scaled(), scaled, dynamic_shapes=(rows, rows, ANY, None)),
        "paired": export(Paired(), (torch.ones(8),), dynamic_shapes=({0: Dim.AUTO},)),
        "lookup": export(Lookup(), (torch.tensor([0]), torch.tensor([1]))),
        "doubling": export(Doubling(), (torch.ones(2, 2),)),
        "tally": tally,
        "halving": export(Halving(), (torch.ones(2),)),
        "reading": export(Reading(), (torch.ones(2),)),
        "longer_tally": export(Tally(3), (torch.ones(3),)),
        "noise": export(Noise(), (torch.ones(64),)),
        "collatz": export(Collatz(), (torch.tensor(6),)),
        "custom": export(Custom(), (torch.ones(2),)),
    }


def layer_programs() -> dict[str, ExportedProgram]:
    convolution = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 16, 3, groups=16), nn.SiLU(), nn.Conv2d(16, 16, 3), nn.Conv2d(16, 8, 1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4), nn.Softmax(1)),
    )

    # Few distinct values keep the file small.
    projection = nn.Linear(256, 256, bias=False).requires_grad_(False)
    projection.weight.copy_(torch.arange(256) % 7)

    def dynamic(model: nn.Module, axis: int, *shape: int) -> ExportedProgram:
        return export(model.eval(), (torch.randn(shape),), dynamic_shapes=({axis: ANY},))

    return {
        "convolution": dynamic(convolution, 0, 2, 3, 48, 48),
        "attention": dynamic(Attention(), 1, 2, 9, 16),
        "recurrent": dynamic(Recurrent(), 1, 6, 3, 16),
        "loops": dynamic(Loops(), 0, 5, 16),
        "selection": dynamic(Selection(), 0, 5, 16),
        "numerics": dynamic(Numerics(), 0, 20, 16),
        "projection": dynamic(projection, 0, 2, 256),
        "same_projection": dynamic(nn.Sequential(projection, nn.Tanh()), 0, 2, 256),
    }


def tiny_llama() -> nn.Module:
    configure: Callable[..., Any] = LlamaConfig
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "vocab_size": 32}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    model = AutoModelForCausalLM.from_config(configure(**sizes, **heads, initializer_range=0.4))
    model.generation_config = GenerationConfig(use_cache=True, cache_implementation="static")
    return TorchExportableModuleWithStaticCache(model.eval(), 1, CACHE_LENGTH)


@torch.no_grad()
def write_decoder() -> None:
    model = tiny_llama()

    def call(tokens: list[int], start: int) -> dict[str, Tensor]:
        positions = torch.arange(start, start + len(tokens))
        return {"input_ids": torch.tensor([tokens]), "cache_position": positions}

    length = Dim("length", max=CACHE_LENGTH - 1)
    shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
    programs = {
        "prefill": export(model, (), call(PROMPT, 0), dynamic_shapes=shapes),
        "decode": export(model, (), call([1], 0)),
    }
    (FIXTURES / "decoder.pt2").write_bytes(deflated(packaged(programs)))

    tokens, logits, start = list(PROMPT), [], 0
    while len(tokens) <= CACHE_LENGTH:
        last = model(**call(tokens[start:], start))[0, -1]
        start = len(tokens)
        tokens.append(int(last.argmax()))
        logits.append([round(value, 5) for value in last.tolist()])
    (FIXTURES / "decoded.json").write_text(json.dumps({"tokens": tokens, "logits": logits}) + "\n")


if __name__ == "__main__":
    FIXTURES.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    (FIXTURES / "small.pt2").write_bytes(deflated(packaged(small_programs())))
    (FIXTURES / "layers.pt2").write_bytes(deflated(packaged(layer_programs())))
    write_decoder()
