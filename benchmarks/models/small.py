"""Models whose time goes to many small steps."""

import torch
from torch import Tensor, nn

from benchmarks.models import Workload, token_ids, with_random_weights


def tiny_mlp() -> Workload:
    hidden = [layer for width in (32, 64) for layer in (nn.Linear(width, 64), nn.ReLU())]
    return with_random_weights(nn.Sequential(*hidden, nn.Linear(64, 8)), torch.randn(1, 32))


def lstm(batch: int = 1) -> Workload:
    module = nn.Sequential(nn.LSTM(128, 256, num_layers=2, batch_first=True))
    return with_random_weights(module, torch.randn(batch, 100, 128))


class Tagger(nn.Module):
    def __init__(self, words: int, width: int, hidden: int, tags: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.gru = nn.GRU(width, hidden, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * hidden, tags)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.gru(self.embedding(tokens))
        return nn.functional.log_softmax(self.head(states), dim=-1)


def gru_tagger() -> Workload:
    tagger = Tagger(words=16000, width=300, hidden=512, tags=17)
    workload = with_random_weights(tagger, token_ids(1, 64))
    # No norm follows the embedding, so its entries have to be of unit size themselves.
    nn.init.normal_(tagger.embedding.weight)
    return workload
