"""Exports MiniLM with its pooling: `python export.py FOLDER`."""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
MOST_TOKENS = 256


class Embedder(nn.Module):
    """One vector of length 1 for each sentence of a padded batch."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(NAME)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        words = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        return nn.functional.normalize((words * mask[..., None]).sum(1))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    sample = tokenizer(
        ["A short one.", "And a somewhat longer one."], padding=True, return_tensors="pt"
    )
    axes = {0: Dim("sentences"), 1: Dim("tokens", max=MOST_TOKENS)}
    program = torch.export.export(
        Embedder().eval(), (sample.input_ids, sample.attention_mask), dynamic_shapes=[axes, axes]
    )
    torch.export.save(program, folder / "model.pt2")
    tokenizer.backend_tokenizer.enable_padding()
    tokenizer.backend_tokenizer.enable_truncation(MOST_TOKENS)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
