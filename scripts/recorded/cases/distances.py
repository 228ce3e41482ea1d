"""Distances between tensors, and between their rows."""

import torch
import torch.nn.functional as F

from scripts.recorded import case, floats

aten = torch.ops.aten
ORDERS = (0.0, 0.5, 1.0, 2.0, 3.0, torch.inf)

case("dist", lambda a, b: [a.dist(b, p) for p in ORDERS], floats(2, 3), floats(3))
case("cdist", lambda a, b: [torch.cdist(a, b, p) for p in ORDERS], floats(2, 3, 4), floats(2, 4))
case("cdist_by_product", torch.cdist, floats(26, 3), floats(2, 3), tolerance=1e-4)
case(
    "pdist",
    lambda x: [F.pdist(x, p) for p in ORDERS],
    floats(4, 3),
    dynamic=True,
    then=[(floats(7, 2),)],
)
case(
    "rows",
    lambda a, b: (F.pairwise_distance(a, b, 1.5, keepdim=True), F.cosine_similarity(a, b * 0, 0)),
    floats(3, 4),
    floats(1, 4),
    decomposed=True,
)
case("cosine", F.cosine_similarity, floats(3, 4), floats(3, 4))
case(
    "gradients",
    lambda g, a, b: [
        *(aten._cdist_backward(g, a, b, p, torch.cdist(a, b, p)) for p in ORDERS),
        *(aten._pdist_backward(g[:, 0].contiguous(), a, p, F.pdist(a, p)) for p in ORDERS),
    ],
    *(floats(3, 2), floats(3, 4), floats(2, 4)),
)
