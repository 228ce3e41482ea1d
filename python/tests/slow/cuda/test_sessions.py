"""What lasts between calls: graphs, weights, state, and tensors that stay on the GPU."""

import subprocess
from pathlib import Path

import numpy
import torch
from stand_in import DRIVER
from support import REPOSITORY, arrays, assert_same
from torch import nn
from torch.export import Dim


def call_with_each(calls):
    import rushlight

    model, results = rushlight.load("model.pt2", device="cuda"), []
    for arguments in calls:
        try:
            results.append(model(*arguments))
        except rushlight.RunError as error:
            results.append(str(error))
    return results


def test_weights_go_up_once_and_each_size_gets_a_graph(gpu):
    model = nn.Sequential(nn.Linear(50, 70), nn.LayerNorm(70), nn.Tanh())
    gpu.save(model, torch.randn(8, 50), dynamic_shapes=[{0: Dim.DYNAMIC}])
    inputs = [torch.randn(rows, 50) for rows in (9, 9, 9, 6, 6, 9, 6, 0, 300, 9, 9, 9)]
    assert_same(
        gpu.python(call_with_each, [arrays([x]) for x in inputs]), arrays(list(map(model, inputs)))
    )
    events = gpu.events()
    assert events["upload"].count(4 * 50 * 70) == 1
    # The arena moves when it grows, so the last three calls need a new graph.
    assert (len(events["instantiate"]), len(events["replay"])) == (3, 7)


def test_bad_data_is_an_error_and_the_model_stays_usable(gpu):
    def look_up(table, rows, divisors):
        return nn.functional.embedding(rows, table).sum(1), rows // divisors

    table, good = torch.randn(10, 4), torch.tensor([1, 9])
    gpu.save(look_up, table, good, good.clone())
    pairs = [([1, 9], [1, 2])] * 3 + [
        ([3, 10], [1, 2]),
        ([-(2**40), 0], [1, 2]),
        ([1, 9], [1, 0]),
        ([2, 0], [1, 2]),
    ]
    calls = [(table, torch.tensor(rows), torch.tensor(divisors)) for rows, divisors in pairs]
    *_, beyond, before, by_zero, after = gpu.python(call_with_each, arrays(calls))
    assert beyond.startswith(
        "index 10 is out of range for a table of 10 rows: expected 0 to 9\n  in aten::embedding"
    )
    assert f"index {-(2**40)} is out of range" in before and "division by zero" in by_zero
    assert_same(after, arrays(look_up(*calls[-1])))
    assert len(gpu.events()["replay"]) == len(calls) - 1


def test_a_session_outlives_exhausted_memory(gpu):
    def grow(x):
        import numpy

        import rushlight

        model = rushlight.load("model.pt2", device="cuda")
        model(x), model(x)
        try:
            model(numpy.zeros(1 << 20, numpy.float32))
        except rushlight.OutOfMemoryError as error:
            return str(error), model(x)

    x = torch.randn(5)
    gpu.save(lambda x: x.softmax(0).cumsum(0), x, dynamic_shapes=[{0: Dim.DYNAMIC}])
    message, after = gpu.python(grow, x.numpy(), STAND_IN_MEMORY=1 << 20)
    assert "not available on cuda:0" in message
    assert_same(after, arrays(x.softmax(0).cumsum(0)))


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(100, 64))

    def forward(self, position, row):
        return self.rows.index_copy_(0, position, row).sum(0)


def test_state_stays_on_the_gpu(gpu):
    def fill(row):
        import numpy
        import pytest

        import rushlight

        model = rushlight.load("model.pt2", device="cuda")
        for position in range(5):
            total = model(numpy.array([position]), row)
        with pytest.raises(rushlight.RunError, match="index 100"):
            model(numpy.array([100]), row)
        state = model.state("rows")
        model.set_state("rows", 2 * state)
        doubled = model(numpy.array([9]), row)
        model.reset()
        return total, state.sum(0), doubled, model(numpy.array([0]), row)

    row = torch.randn(1, 64)
    gpu.save(Cache(), torch.tensor([0]), row)
    assert_same(
        gpu.python(fill, row.numpy()), arrays(tuple(times * row[0] for times in (5, 5, 11, 1)))
    )
    assert [gpu.events()[kind].count(4 * 100 * 64) for kind in ("upload", "download")] == [3, 1]


def test_dlpack_tensors_stay_on_the_gpu(gpu):
    def chain(x):
        from gpu_arrays import GpuArray, downloaded

        import rushlight

        model, own = rushlight.load("model.pt2", device="cuda"), GpuArray(x)
        for _ in range(4):
            own, rows = model(own)
        del model
        return downloaded(own), rows

    def step(x):
        return (x @ x / 9).tanh(), x.shape[0]

    x, size = torch.randn(30, 30), Dim("size")
    gpu.save(step, x, dynamic_shapes=[(size, size)])
    actual = gpu.python(chain, x.numpy())
    for _ in range(4):
        x, rows = step(x)
    assert_same(actual, (x.numpy(), rows))
    events = gpu.events()
    assert [events[kind].count(4 * 30 * 30) for kind in ("upload", "download")] == [
        1,
        1,
    ] and events["replay"]


def test_gpu_tensors_may_be_strided_written_or_needed_by_the_cpu(gpu):
    def call(*inputs):
        import pytest
        from gpu_arrays import GpuArray, downloaded

        import rushlight

        model, own = rushlight.load("model.pt2", device="cuda"), list(map(GpuArray, inputs))
        results = model(*own)
        for wrong, given in [
            (rushlight.load("model.pt2"), own[0]),
            (model, GpuArray(inputs[0], 1)),
        ]:
            with pytest.raises(
                rushlight.InputError, match="a GPU that the model was not loaded for"
            ):
                wrong(given, *inputs[1:])
        return list(map(downloaded, [*results, *own]))

    def mixed(a, b, c):
        return torch.linalg.inv(a), b.mul_(2) + c.add_(a), a

    inputs = [torch.randn(4, 4) + 4 * torch.eye(4) for _ in range(3)]
    gpu.save(mixed, *(own.clone() for own in inputs))
    a, b, c = arrays(inputs)
    assert_same(gpu.python(call, a, b, numpy.asfortranarray(c)), arrays([*mixed(*inputs), *inputs]))


def test_threads_have_streams_of_their_own(gpu):
    def side_by_side(inputs):
        from concurrent.futures import ThreadPoolExecutor

        import rushlight

        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(rushlight.load("model.pt2", device="cuda"), inputs))

    model, inputs = nn.Sequential(nn.Linear(20, 20), nn.Softmax(1)), list(torch.randn(60, 8, 20))
    gpu.save(model, inputs[0])
    assert_same(gpu.python(side_by_side, arrays(inputs)), arrays(list(map(model, inputs))))


def test_training_follows_pytorch(gpu):
    def train(x, target):
        import rushlight

        model = rushlight.load("model.pt2", device="cuda", tf32_convolution=False)
        trainer = model.trainer("adamw", 1e-2, loss="cross_entropy")
        return [trainer.step(x, target=target) for _ in range(6)]

    model = nn.Sequential(nn.Conv2d(2, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 5))
    x, target = torch.randn(6, 2, 6, 6), torch.randint(5, (6,))
    gpu.save(model, x)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for actual in gpu.python(train, x.numpy(), target.numpy()):
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(x), target)).backward()
        optimizer.step()
        assert abs(actual - loss.item()) < 1e-4
    assert gpu.events()["replay"]


@torch.library.custom_op("on_gpu::rotate", mutates_args=())
def rotate(x: torch.Tensor) -> torch.Tensor:
    return x.roll(1)


rotate.register_fake(torch.empty_like)


def test_a_custom_kernel_runs_in_its_turn(gpu):
    def around(x):
        return rotate(x.exp()).cumsum(0)

    source, include = Path(__file__).with_name("rotate.c"), REPOSITORY / "crates/capi/include"
    words = [
        "cc",
        "-shared",
        "-fPIC",
        f"-I{include}",
        source,
        DRIVER / "libcuda.so.1",
        "-o",
        "rotate.so",
    ]
    subprocess.run(words, cwd=gpu.folder, check=True)
    x = torch.randn(50)
    gpu.save(around, x)
    assert_same(gpu.run("--plugin ./rotate.so")[0], around(x))
    assert gpu.events()["download"] == [4 * 50]
