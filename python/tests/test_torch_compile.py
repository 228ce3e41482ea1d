"""`torch.compile(model, backend="rushlight")`."""

import copy

import pytest
import torch
from support import assert_same
from torch import nn

import rushlight
from rushlight import _backend


@pytest.fixture(autouse=True)
def loads(monkeypatch):
    """The models that the backend has compiled."""
    models = []

    def load(*args, **kwargs):
        models.append(rushlight.load(*args, **kwargs))
        return models[-1]

    monkeypatch.setattr(_backend, "load", load)
    torch.compiler.reset()
    with torch.no_grad():
        yield models


def compiled(model, **arguments):
    return torch.compile(model, backend="rushlight", **arguments)


def network():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 2)).eval()


@pytest.mark.parametrize("freezing", [False, True])
def test_one_compilation_serves_every_size(loads, freezing):
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    fast = compiled(model, dynamic=True, options={"freezing": freezing, "threads": 1})
    for shape in (3, 5, 8), (2, 9, 8), (7, 2, 8):
        x = torch.randn(shape)
        assert_same(fast(x), model(x))
    assert len(loads) == 1


def test_sizes_and_numbers_become_dynamic_when_they_change(loads):
    def function(x, count, scale):
        return x.reshape(-1) * count * scale, x.shape[0] + count

    fast = compiled(function)
    for rows in range(2, 7):
        arguments = torch.randn(rows, 3), rows + 5, rows / 4
        assert_same(fast(*arguments), function(*arguments))
    assert len(loads) == 2


def test_any_change_of_a_weight_is_seen():
    model, x = network(), torch.randn(2, 3, 8, 8)
    fast = compiled(model)
    fast(x)
    model[0].weight.data.mul_(2)
    assert_same(fast(x), model(x))


def test_frozen_weights_follow_their_module_and_its_state_dict(loads):
    models, x = [network(), network()], torch.randn(2, 3, 8, 8)
    pairs = [(compiled(model, options={"freezing": True}), model) for model in models]
    for fast, model in pairs * 2:
        assert_same(fast(x), model(x))
    assert [len(model.inputs) for model in loads] == [2, 2]
    models[0].load_state_dict(network().state_dict())
    assert_same(pairs[0][0](x), models[0](x))


def test_buffers_that_are_written_are_not_frozen(loads):
    model, x = nn.BatchNorm1d(3), torch.randn(5, 3)
    twin = copy.deepcopy(model)
    fast = compiled(nn.Sequential(model), options={"freezing": True})
    assert_same([fast(x), fast(x)], [twin(x), twin(x)])
    assert_same(dict(model.state_dict()), dict(twin.state_dict()))
    assert len(loads) == 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_writes_aliases_and_strides_survive_a_graph_break(dynamic):
    def function(x):
        x.mul_(2)
        row, whole = x[1], x.t().sin()
        column = whole[:, 1:]
        torch._dynamo.graph_break()
        row.add_(1)
        column.zero_()
        return whole, column

    x = torch.randn(3, 4)
    twin = x.clone()
    actual, expected = compiled(function, dynamic=dynamic)(x), function(twin)
    assert_same((actual, x), (expected, twin))
    assert [y.stride() for y in actual] == [y.stride() for y in expected]


def test_a_graph_needs_no_tensor_input_and_may_get_one_twice():
    def function():
        return torch.arange(3).bfloat16()

    assert_same(compiled(function)(), function())
    x, y = torch.randn(2, 3)
    subtract = compiled(lambda a, b: a - 2 * b)
    assert_same([subtract(x, x), subtract(x, y)], [-x, x - 2 * y])


def test_inference_mode_works():
    with torch.inference_mode():
        model, x = network(), torch.randn(2, 3, 8, 8)
        assert_same(compiled(model, options={"freezing": True})(x), model(x))


def test_a_backward_pass_is_refused():
    model, x = network(), torch.randn(2, 3, 8, 8)
    with torch.enable_grad():
        result = compiled(model)(x)
        assert_same(result, model(x))
        with pytest.raises(rushlight.UnsupportedError, match="inference"):
            result.sum().backward()


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="no option `frozen`"):
        compiled(lambda x: x + 1, options={"frozen": True})(torch.ones(1))
