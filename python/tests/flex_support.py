"""FlexAttention as a module, beside the same attention written out."""

import torch
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


def causal(b, h, q, k):
    return q >= k


class Attention(nn.Module):
    """`score` and `mask` take the module first, so that they can read its tensors."""

    def __init__(self, score=None, mask=None, prebuilt=None, per_head=False, block=32):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(4, 400))
        self.register_buffer("slopes", 2.0 ** -torch.arange(1, 5))
        self.register_buffer("documents", torch.arange(400) // 37)
        self.score = score and (lambda s, b, h, q, k: score(self, s, b, h, q, k))
        self.mask = mask and (lambda b, h, q, k: mask(self, b, h, q, k))
        self.per_head, self.block = per_head, block
        self.prebuilt = prebuilt and self.block_mask(*prebuilt)

    def block_mask(self, query, key):
        leading = query.shape[:2] if self.per_head else (None, None)
        lengths = query.shape[2], key.shape[2]
        return self.mask and create_block_mask(self.mask, *leading, *lengths, "cpu", self.block)

    def forward(self, query, key, value):
        mask = self.prebuilt or self.block_mask(query, key)
        return flex_attention(query, key, value, self.score, mask, enable_gqa=True)

    def scores(self, query, key):
        key = key.repeat_interleave(query.shape[1] // key.shape[1], 1)
        scores = query @ key.mT / query.shape[3] ** 0.5
        positions = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
        scores = self.score(scores, *positions) if self.score else scores
        return scores.where(self.mask(*positions), -torch.inf) if self.mask else scores

    def written_out(self, query, key, value):
        scores = self.scores(query, key)
        sees_any = (scores > -torch.inf).any(3, keepdim=True)
        weights = scores.where(sees_any, 0).softmax(3) * sees_any
        return weights @ value.repeat_interleave(query.shape[1] // value.shape[1], 1)


def tensors(queries=70, keys=70, key_heads=4, dtype=torch.float32):
    shapes = (2, 4, queries, 16), (2, key_heads, keys, 16), (2, key_heads, keys, 8)
    return tuple(torch.randn(shape, dtype=dtype) for shape in shapes)


PATTERNS = {
    "plain": (None, None),
    "causal": (None, lambda m, b, h, q, k: q >= k),
    "window": (None, lambda m, b, h, q, k: (q - k).abs() < 20),
    "alibi": (lambda m, s, b, h, q, k: s + m.slopes[h] * (k - q), lambda m, b, h, q, k: q >= k),
    "soft_cap": (lambda m, s, b, h, q, k: 2 * torch.tanh(s / 2), None),
    "document": (None, lambda m, b, h, q, k: m.documents[q] == m.documents[k]),
    "prefix": (None, lambda m, b, h, q, k: (k < 40) | (q >= k)),
    "relative_bias": (lambda m, s, b, h, q, k: s + m.bias[h, (q - k).clamp(-99, 99)], None),
    "hidden_rows": (None, lambda m, b, h, q, k: (q % 3 != 0) & (q < 64) & (k // 8 % 2 == 0)),
}
