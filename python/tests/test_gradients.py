import copy

import numpy
import pytest
import torch
from safetensors.torch import load_file
from support import arrays, assert_same, loaded, saved
from torch import nn

import rushlight


def energy(state):
    return (state["x"].sin() * state["y"]).square().sum()


def test_value_and_gradient_by_the_callers_names():
    state = {"x": torch.randn(3, requires_grad=True), "y": torch.randn(3)}
    gradient = loaded(energy, state).gradient("state['x']")
    value = energy(state)
    expected = value.detach(), {"state['x']": torch.autograd.grad(value, state["x"])[0]}
    assert_same(gradient(arrays(state)), arrays(expected))
    assert_same(gradient({name: x.detach() for name, x in state.items()}), expected)


def test_cotangents_come_after_the_outputs():
    layer, x = nn.Linear(3, 2), torch.randn(4, 3)
    model = loaded(layer, x)
    tape = model.tape(model.parameter_names)
    with pytest.raises(rushlight.InputError, match="forward"):
        tape.backward({"0": torch.ones(4, 2)})
    layer(x).square().sum().backward()
    gradients = tape.backward({"0": 2 * tape(x)})
    assert_same(gradients, {name: own.grad for name, own in layer.named_parameters()})
    with pytest.raises(rushlight.InputError, match=r"cotangent\.0"):
        tape.backward({"0": torch.ones(4, 3)})


def test_hessian_vector_products():
    def function(x):
        return (x.cumsum(0).cos() * x).sum()

    x = torch.randn(4)
    tape = loaded(function, x).gradient("x").tape("x", outputs="grad.x")
    tape(x)
    rows = [tape.backward({"grad.x": row})["x"] for row in torch.eye(4)]
    assert_same(torch.stack(rows), torch.autograd.functional.hessian(function, x))


def test_training_follows_pytorch_and_saves_a_state_dict(tmp_path):
    module = nn.Sequential(nn.Linear(4, 5, bias=False), nn.BatchNorm1d(5), nn.Linear(5, 3))
    module.register_buffer("cache", torch.ones(2), persistent=False)
    x, classes = torch.randn(8, 4), torch.randint(3, (8,))
    archive, fresh = saved(copy.deepcopy(module), x), copy.deepcopy(module)
    trainer = rushlight.load(archive).trainer("adamw", 0.01, loss="cross_entropy", betas=(0.8, 0.9))
    optimizer = torch.optim.AdamW(module.parameters(), 0.01, betas=(0.8, 0.9))
    for _ in range(5):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(module(x), classes)
        loss.backward()
        optimizer.step()
        assert trainer.step(x, target=classes) == pytest.approx(loss.item(), abs=1e-5)
    assert (trainer.updates, trainer.loss_scale) == (5, 1)

    trainer.save(tmp_path / "tuned.safetensors")
    fresh.load_state_dict(load_file(tmp_path / "tuned.safetensors"))
    assert_same(fresh.state_dict(), module.state_dict())
    assert_same(rushlight.load(archive, weights=trainer.weights())(x), module(x).detach())


def test_bad_settings_are_named():
    model = loaded(nn.Linear(2, 2), torch.ones(1, 2))
    with pytest.raises(rushlight.InputError, match="`weight`"):
        model.gradient("wieght")
    with pytest.raises(rushlight.InputError, match="adamw"):
        model.trainer("adam", 0.1)
    with pytest.raises(rushlight.InputError, match="target"):
        model.trainer("sgd", 0.1, loss="mse").step(numpy.ones((1, 2), numpy.float32))
