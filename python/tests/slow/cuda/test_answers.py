"""The backend's answers beside PyTorch's, in each precision."""

import sys

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from support import REPOSITORY
from torch import nn

sys.path.append(str(REPOSITORY))

from benchmarks.case import Case  # noqa: E402
from benchmarks.models.__main__ import export  # noqa: E402
from scripts.cuda.models import BUILDERS  # noqa: E402


def error(actual, expected):
    assert actual.shape == expected.shape
    return ((actual.double() - expected).abs().max() / expected.abs().max()).item()


@pytest.mark.parametrize("name", BUILDERS)
def test_the_zoo_runs_wholly_on_the_gpu(gpu, name):
    case = Case(gpu.folder)
    export(BUILDERS[name](), case)
    assert gpu.steps_on_cpu() == []
    expected = load_file(case.expected)
    for position, actual in enumerate(gpu.run("--no-tf32-convolution", STAND_IN_FLAGS="-O2")):
        assert error(actual, expected[str(position)]) < 2e-4


@pytest.mark.parametrize(
    ("flags", "variables", "rounds"),
    [
        ("", {}, [False, True]),
        ("--tf32-matmul --no-tf32-convolution", {}, [True, False]),
        ("--tf32-matmul", {"STAND_IN_NO_ALGORITHM": 1}, [True, True]),
        ("", {"STAND_IN_NO_ALGORITHM": 1}, [False, True]),
        ("--tf32-matmul", {"STAND_IN_GPUS": 75}, [False, False]),
        ("--tf32-matmul", {"NVIDIA_TF32_OVERRIDE": 0}, [False, False]),
    ],
)
def test_each_switch_rounds_its_own_operator(gpu, flags, variables, rounds):
    def both(a, b, x, weight):
        return a @ b, F.conv2d(x, weight, padding=1)

    shapes = (3, 70, 50), (3, 50, 45), (2, 9, 40, 70), (70, 9, 3, 3)
    inputs = [torch.randn(shape) for shape in shapes]
    gpu.save(both, *inputs)
    pairs = zip(gpu.run(flags, **variables), both(*(own.double() for own in inputs)), strict=True)
    for (actual, expected), is_rounded in zip(pairs, rounds, strict=True):
        assert (
            5e-5 < error(actual, expected) < 1e-3 if is_rounded else error(actual, expected) < 2e-6
        )


@pytest.mark.parametrize(
    ("dtype", "limit"), [(torch.float16, 4e-3), (torch.bfloat16, 3e-2), (torch.float64, 1e-12)]
)
@pytest.mark.parametrize("variables", [{}, {"STAND_IN_NO_ALGORITHM": 1}])
def test_other_floats_keep_their_width_in_products(gpu, dtype, limit, variables):
    block = nn.TransformerEncoderLayer(64, 2, 128, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Conv2d(3, 40, 3), nn.Flatten(2), block, nn.GRU(64, 8)).eval().to(dtype)
    x = torch.randn(2, 3, 10, 10, dtype=dtype)
    gpu.save(model, x)
    results, events = gpu.run(**variables), gpu.events()
    for actual, expected in zip(results, model.double()(x.double()), strict=True):
        assert actual.dtype == dtype and error(actual, expected) < limit
    widths = set(events["matmul"] + events["matmul_with_bias"])
    assert widths == (set() if variables else {dtype.itemsize}) and gpu.steps_on_cpu() == []


def test_a_bias_and_a_residual_need_no_kernel(gpu):
    def layer(x, weight, bias):
        return F.linear(x, weight, bias) + x

    inputs = torch.randn(2, 9, 24), torch.randn(24, 24), torch.randn(24)
    gpu.save(layer, *inputs)
    assert error(gpu.run()[0], layer(*inputs)) < 1e-6
    assert len(gpu.events()["matmul_with_bias"]) == 1 and not gpu.events()["launch"]


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "features", "outputs"),
    [(1, 70, 64, 64), (70, 45, 150, 20), (40, 40, 8, 270)],
)
def test_attention_spans_tiles(gpu, is_causal, queries, keys, features, outputs):
    def attend(query, key, value):
        return F.scaled_dot_product_attention(
            query, key, value, is_causal=is_causal, enable_gqa=True
        )

    shapes = (2, 4, queries, features), (2, 2, keys, features), (2, 2, keys, outputs)
    inputs = [torch.randn(shape) for shape in shapes]
    gpu.save(attend, *inputs)
    assert error(gpu.run()[0], attend(*inputs)) < 1e-5


def test_rows_longer_than_a_block(gpu):
    def along(x):
        columns = x.view(-1, 8192).sum(0)
        return x.sum(1), x.argmax(1), x.cumsum(1), x.softmax(1), F.layer_norm(x, [8192]), columns

    x = torch.randn(12, 8192)
    gpu.save(along, x)
    for actual, expected in zip(gpu.run(), along(x.double()), strict=True):
        assert error(actual, expected) < 1e-5


def test_what_the_gpu_does_not_take_runs_on_the_cpu(gpu):
    def mixed(x):
        return torch.linalg.inv(x.exp() + 9 * torch.eye(5)).tanh()

    x = torch.randn(5, 5)
    gpu.save(mixed, x)
    assert error(gpu.run()[0], mixed(x)) < 1e-5
    assert len(gpu.events()["launch"]) >= 2 and any("linalg" in step for step in gpu.steps_on_cpu())
