"""Exports SmolLM2 with a key-value cache of its own: `python export.py FOLDER`."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 1024


class Cache:
    """What transformers' attention layers call. It stores new keys and values, and gives all."""

    def __init__(self, buffers: list[Tensor], positions: Tensor, end: int) -> None:
        self.buffers, self.positions, self.end = buffers, positions, end

    def update(self, keys: Tensor, values: Tensor, layer: int, **_: Any) -> list[Tensor]:
        pairs = zip(self.buffers[2 * layer : 2 * layer + 2], (keys, values), strict=True)
        return [old.index_copy_(2, self.positions, new)[:, :, : self.end] for old, new in pairs]


class Decoder(nn.Module):
    """Takes the tokens from position `start` on, and gives the scores of the one after them.

    The cache is buffers that the graph writes to, so it lasts between calls, in each session.
    """

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
        config = self.model.config
        self.cache = nn.Module()
        for index in range(2 * config.num_hidden_layers):
            zeros = torch.zeros(1, config.num_key_value_heads, CONTEXT, config.head_dim)
            self.cache.register_buffer(str(index), zeros)

    def forward(self, tokens: Tensor, start: int) -> Tensor:
        end = start + tokens.shape[0]
        positions = torch.arange(start, end)
        logits: Tensor = self.model(
            input_ids=tokens[None],
            position_ids=positions[None],
            attention_mask=(torch.arange(end) <= positions[:, None])[None, None],
            past_key_values=Cache(list(self.cache.buffers()), positions, end),
            logits_to_keep=1,
        ).logits
        return logits[0, 0]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        program = torch.export.export(
            Decoder().eval(), (torch.arange(3), 5), dynamic_shapes=[[Dim.DYNAMIC], Dim.DYNAMIC]
        )
    torch.export.save(program, folder / "model.pt2")
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    chat = [{"role": "user", "content": "{question}"}]
    template = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    (folder / "template.txt").write_text(str(template))
