"""Recurrent layers and cells."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim

from scripts.recorded import case, exported_as, floats

aten = torch.ops.aten


def weights(gates: int) -> list[Tensor]:
    """For two input features and three hidden ones."""
    return [floats(3 * gates, 2), floats(3 * gates, 3), floats(3 * gates), floats(3 * gates)]


def fused_cell(kernel: Any) -> Any:
    def cell(x: Tensor, states: Any, own: Tensor, other: Tensor, *biases: Tensor) -> Any:
        hidden, last = states if isinstance(states, list) else (states, states)
        return kernel(x @ own.T, hidden @ other.T, last, *biases)[:-1]

    return cell


for name, module in {
    "lstm": nn.LSTM(2, 3, 2, bidirectional=True),
    "lstm_projected": nn.LSTM(2, 4, 2, bidirectional=True, proj_size=3),
    "lstm_projected_plain": nn.LSTM(2, 4, bias=False, proj_size=1),
    "gru": nn.GRU(2, 3, bias=False, batch_first=True),
    "tanh": nn.RNN(2, 3, 2, dropout=0.5).eval(),
    "relu": nn.RNN(2, 3, nonlinearity="relu", bidirectional=True),
}.items():
    batch_axis = int(not module.batch_first)
    longer = floats(3, 4, 2).transpose(0, 1 - batch_axis)
    first = floats(3, 2, 2).transpose(0, 1 - batch_axis)
    case(name, module, first, dynamic=[{batch_axis: Dim.AUTO}], then=[(longer,)])
case("unbatched", nn.GRU(2, 3), floats(2, 2), floats(1, 3), decomposed=True)
case("dropout", nn.GRU(2, 3, 2, dropout=0.5), floats(2, 2, 2), shape_only=True)
case("dropout_of_all", nn.GRU(2, 3, 2, dropout=1.0), floats(2, 2, 2))

case("lstm_cell", torch.lstm_cell, floats(2, 2), [*floats(2, 2, 3)], *weights(4))
case("gru_cell", nn.GRUCell(2, 3), floats(2, 2), floats(2, 3), decomposed=True)
case("tanh_cell", nn.RNNCell(2, 3, bias=False), floats(2))
case("relu_cell", torch.rnn_relu_cell, floats(2, 2), floats(2, 3), *weights(1)[:3])
case(
    "fused_lstm_cell",
    exported_as(fused_cell(aten._thnn_fused_lstm_cell), torch.lstm_cell),
    *(floats(2, 2), [*floats(2, 2, 3)], *weights(4)),
)
case(
    "fused_gru_cell",
    exported_as(fused_cell(aten._thnn_fused_gru_cell), torch.gru_cell),
    *(floats(2, 2), floats(2, 3), *weights(3)),
)
case(
    "mkldnn",
    lambda *x: aten.mkldnn_rnn_layer(*x, True, [], 2, 3, 1, True, False, True, False)[:3],
    *(floats(4, 2, 2), *weights(4), *floats(2, 2, 3)),
    dynamic=[{0: Dim.AUTO}, *[None] * 6],
    then=[(floats(7, 2, 2), *weights(4), *floats(2, 2, 3))],
)
case(
    "cudnn",
    exported_as(
        lambda x, hidden, own: aten._cudnn_rnn(
            x, own, 4, None, hidden, None, 3, 3, 0, 1, True, 0.0, False, False, [], None
        )[:2],
        lambda *x: torch.gru(*x, True, 1, 0.0, False, False, True),
    ),
    *(floats(2, 4, 2), floats(1, 2, 3), weights(3)),
)
