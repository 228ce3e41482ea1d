"""`rushlight.compare`."""

import math

import numpy
import pytest
import torch
from support import FIXTURES, exported, saved
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import rushlight
from rushlight._comparison import Comparison, error_of


class Gate(nn.Module):
    def forward(self, x):
        return x * torch.erf(x)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), Gate(), nn.Linear(8, 3))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x, mode="best"):
        self.calls.add_(1)
        scores = self.layers(x.mul_(2)) + self.calls
        return {"best": scores.max(1).values, "rows": x.shape[0], "none": None}


class FaultyKernel(TorchDispatchMode):
    """Makes one of PyTorch's kernels 1% too large. To `compare`, that is like one of ours."""

    def __init__(self, operator):
        super().__init__()
        self.operator = operator

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        return result * 1.01 if operator is self.operator else result


@pytest.fixture(scope="module")
def program():
    return exported(Network(), torch.randn(5, 4), mode="best")


def test_a_sound_model_agrees_and_nothing_of_the_callers_changes(program):
    x = torch.ones(5, 4)
    for args in (), (x,), (x.numpy(), "best"):
        report = rushlight.compare(program, args)
        assert report and report.nodes == 9 and report.output_error < 1e-5
    assert str(report).startswith("9 nodes agree with PyTorch")
    assert (x == 1).all() and program.state_dict["calls"] == 0


def test_a_fault_in_one_kernel_is_found(program):
    with FaultyKernel(torch.ops.aten.erf.default):
        report = rushlight.compare(program)
        assert rushlight.compare(program, tolerance=0.05)
    departure = report.departure
    assert not report
    assert departure[:3] == ("erf", "aten::erf", "layers.2")
    assert "test_compare.py" in departure.source and "x * torch.erf(x)" in departure.source
    assert departure.error == pytest.approx(0.01, rel=0.02)
    assert "in aten::erf, module layers.2" in str(report)


def test_a_fault_that_no_output_shows_is_found():
    archive = saved(lambda x: x.erf().argmax(), torch.randn(5))
    with FaultyKernel(torch.ops.aten.erf.default):
        report = rushlight.compare(archive)
    assert (report.departure.node, report.output_error) == ("erf", 0)


def test_a_fault_that_vanishes_when_every_node_is_stored_is_found(program, monkeypatch):
    search = Comparison._first_departure
    monkeypatch.setattr(
        Comparison,
        "_first_departure",
        lambda self, nodes: search(self, nodes) if len(nodes) == 1 else None,
    )
    with FaultyKernel(torch.ops.aten.erf.default):
        assert rushlight.compare(program, tolerance=1e-5).departure.node == "erf"


def test_what_has_no_one_right_value_is_left_out():
    def function(x):
        memory = torch.empty(2, 3)
        memory[0], memory[1] = x, torch.vmap(torch.sin)(x)
        return memory.cos() + torch.rand(3)

    report = rushlight.compare(exported(function, torch.randn(3)))
    assert report and (report.first_draw, report.output_error) == ("rand", None)


def test_decomposed_graphs_and_branches_are_compared():
    def function(x):
        normal = nn.functional.layer_norm(x, [3])
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (normal,)).split(1)

    report = rushlight.compare(exported(function, torch.randn(2, 3)).run_decompositions())
    assert report and report.nodes >= 6


def test_options_hold_for_both_sides():
    assert rushlight.compare(FIXTURES / "affine.pt2", weights={"layer.bias": torch.ones(2)})
    assert rushlight.compare(FIXTURES / "several.pt2", program="bfloat16", device="reference")


def test_bad_arguments_are_named(program):
    with pytest.raises(rushlight.InputError, match="`x` is float64"):
        rushlight.compare(program, (numpy.ones((5, 4)),))
    with pytest.raises(rushlight.InputError, match="`args` is of type Tensor"):
        rushlight.compare(program, torch.ones(5, 4))


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([math.nan, math.inf, 5.0], [math.nan, math.inf, 4.0], 0.25),
        ([math.nan], [1.0], math.inf),
        ([1.0], [math.inf], math.inf),
        ([1.0, 1.0], [1.0], math.inf),
        ([2**-30], [0.0], 2**-30 / 1e-3),
        ([2**60 + 1], [2**60], 2**-60),
    ],
)
def test_an_error_is_a_share_of_the_largest_magnitude(actual, expected, error):
    assert error_of(torch.tensor(actual), torch.tensor(expected)) == error
