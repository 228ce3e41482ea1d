"""Embeddings and bags."""

import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag

from scripts.recorded import Fails, case, floats, tensor

aten = torch.ops.aten
MODES = ("sum", "mean", "max")
INDICES, OFFSETS = tensor([1, 3, 1, 0, 2, 1]), tensor([0, 2, 2, 5])


def bag_gradients(weight: Tensor, indices: Tensor, offsets: Tensor, g: Tensor) -> list[Tensor]:
    results = []
    for mode in range(len(MODES)):
        saved = aten._embedding_bag(weight, indices, offsets, False, mode, False, None, False, 3)[
            1:
        ]
        results.append(
            aten._embedding_bag_backward(
                g, indices, offsets, *saved, 4, False, mode, False, None, 3
            )
        )
    scales = aten._embedding_bag_per_sample_weights_backward
    return [*results, scales(g, weight, indices, offsets, saved[0], 0, 3)]


case("renorm", lambda i, w: embedding(i, w, max_norm=1.0), INDICES, floats(5, 3))
case("gradient", aten.embedding_dense_backward, floats(2, 3, 2), INDICES.view(2, 3), 5, 3, True)
case(
    "bags",
    lambda i, w, offsets: [embedding_bag(i, w, offsets, mode=mode) for mode in MODES],
    INDICES,
    floats(4, 2),
    OFFSETS,
    then=[
        Fails("offsets", INDICES, floats(4, 2), OFFSETS + 1),
        Fails("range", INDICES + 1, floats(4, 2), OFFSETS),
    ],
)
case(
    "bags_padded",
    lambda i, w: [embedding_bag(i, w, mode=mode, padding_idx=-3) for mode in MODES],
    INDICES.view(3, 2).int(),
    floats(4, 2),
    decomposed=True,
)
case(
    "bags_weighted",
    lambda i, w, offsets, scales: embedding_bag(
        i, w, offsets, mode="sum", per_sample_weights=scales, include_last_offset=True
    ),
    INDICES,
    floats(4, 2),
    tensor([0, 2, 2, 6]),
    floats(6),
    decomposed=True,
)
case(
    "bags_module",
    torch.nn.EmbeddingBag(4, 2),
    INDICES,
    OFFSETS,
    dynamic=True,
    decomposed=True,
    then=[(INDICES[:4], OFFSETS[:2])],
)
case(
    "bags_transposed",
    lambda i, w, o: embedding_bag(i, w.T, o, mode="sum"),
    INDICES,
    floats(2, 4),
    OFFSETS,
)
case(
    "bags_nan",
    lambda i, w: embedding_bag(i, w, mode="max"),
    tensor([[0, 1], [1, 0]]),
    tensor([[1.0], [torch.nan]]),
)
case("bag_gradients", bag_gradients, floats(4, 2), INDICES, OFFSETS, floats(4, 2))
