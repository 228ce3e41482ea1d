"""Writes a sample of the current version of `rushlight.save`'s encoding, with PyTorch's answers.

python -m scripts.encoding_sample

It needs the package installed. A sample stands for files that users have, so none is written twice.
"""

import math
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch._higher_order_ops import switch, while_loop
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

import rushlight
from rushlight._encoding import VERSION
from scripts.portable import REPOSITORY, deflated, remove_paths, require_no_paths

SAMPLE = REPOSITORY / f"crates/rushlight/tests/fixtures/encoding_{VERSION}.pt2"
TOKENS = 12


def biased(score: Tensor, b: Tensor, h: Tensor, q: Tensor, k: Tensor, bias: Tensor) -> Tensor:
    return score * 0.5 + bias[h, k]


def joint(*arguments: Tensor) -> list[Tensor | None]:
    _, _, head, _, key, slope, bias = arguments
    of_bias = torch.ops.flex_lib.zeros_and_scatter(bias.shape, [head, key], slope)
    return [slope * 0.5, None, None, None, None, of_bias]


class Encoded(nn.Module):
    """Needs each of the rewrites."""

    def __init__(self) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.randn(2, TOKENS))
        self.mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, TOKENS, TOKENS, "cpu")

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast("cpu", enabled=False):
            chosen = switch((x.sum() > 0).long(), [torch.sin, torch.cos], (x,))
        _, doubled = while_loop(lambda n, x: n < 3, lambda n, x: (n + 1, x * 2), (0, x))

        def scaled(score: Tensor, *at: Tensor) -> Tensor:
            return score * torch.tensor(0.5) + self.bias[at[1], at[3]]

        attended, extra = flex_attention(
            x, x, x, scaled, self.mask, return_aux=AuxRequest(lse=True)
        )
        assert extra.lse is not None
        arguments = x, x, x, attended, extra.lse / math.log(2), doubled, None, biased, joint
        *slopes, (of_bias,) = torch.ops.higher_order.flex_attention_backward(
            *arguments, self.mask.as_tuple(), 0.25, {}, (self.bias,), ()
        )
        return chosen, doubled, attended, *slopes, of_bias


def main() -> None:
    if SAMPLE.exists():
        raise SystemExit(f"{SAMPLE.name} exists. A changed encoding needs a new version.")
    torch.manual_seed(0)
    module, x = Encoded(), torch.randn(1, 2, TOKENS, 16)
    # PyTorch traces the log-sum-exp on a CPU, though it will not compile it there.
    with patch("torch.nn.attention.flex_attention._validate_device"):
        program, results = torch.export.export(module, (x,)), module(x)
    remove_paths(program)
    with tempfile.TemporaryDirectory() as folder:
        rushlight.save(program, Path(folder) / SAMPLE.name)
        archive = (Path(folder) / SAMPLE.name).read_bytes()
    require_no_paths(archive)
    SAMPLE.write_bytes(deflated(archive))
    tensors = {str(at): result.detach().contiguous() for at, result in enumerate(results)}
    save_file({"x": x, **tensors}, SAMPLE.with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
