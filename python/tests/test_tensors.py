"""Arrays and tensors go in with any strides, and results own their memory."""

import gc
import tracemalloc

import numpy
import pytest
import torch
from support import assert_same, loaded
from torch.export import Dim

import rushlight


@pytest.fixture(scope="module")
def double():
    return loaded(lambda x: x * 2, torch.ones(3, 4), dynamic_shapes=[[Dim.DYNAMIC] * 2])


@pytest.fixture(scope="module")
def add_to():
    return loaded(lambda target, step: target.add_(step).sum(), torch.ones(3), torch.ones(3))


def grid():
    return numpy.arange(48, dtype=numpy.float32).reshape(6, 8)


def misaligned():
    return numpy.frombuffer(b"\0" + grid().tobytes(), numpy.float32, offset=1).reshape(6, 8)


def field():
    records = numpy.zeros((6, 8), [("value", "f4"), ("flag", "u1")])
    records["value"] = grid()
    return records["value"]


@pytest.mark.parametrize(
    "array",
    [
        grid().T,
        grid()[1::2, 2::3],
        grid()[::-1, ::-2],
        grid()[:0],
        numpy.broadcast_to(grid()[0], (5, 8)),
        misaligned(),
        field(),
    ],
)
def test_an_array_may_have_any_strides(double, array):
    assert_same(double(array), array * 2)


def test_a_tensor_may_have_any_strides_and_need_a_gradient(double):
    x = torch.randn(6, 8, requires_grad=True)
    negated = torch.complex(x, x).conj().imag
    for view in x, x.T, x[1::2, 2::3], x[0].expand(5, 8), x[:0], negated:
        assert_same(double(view), (view * 2).detach())


def test_other_libraries_come_through_dlpack(double):
    class Foreign:
        def __dlpack__(self, **options):
            return grid().__dlpack__(**options)

    assert_same(double(Foreign()), grid() * 2)


def test_every_dtype_goes_in_and_out():
    shared = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
    shared += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    names = [*shared, "bfloat16", "float8_e4m3fn", "float8_e5m2"]
    tensors = [torch.tensor([0, 1, 6]).to(getattr(torch, name)) for name in names]
    results = loaded(lambda xs: [x.clone() for x in xs], tensors)(tensors)
    assert [(x.dtype, x.tolist()) for x in results] == [(x.dtype, x.tolist()) for x in tensors]

    tensors = tensors[: len(shared)]
    results = loaded(lambda xs: [x.clone() for x in xs], tensors)([x.numpy() for x in tensors])
    assert [(x.dtype, x.tolist()) for x in results] == [
        (n, x.tolist()) for n, x in zip(shared, tensors, strict=True)
    ]


def test_numpy_gets_bfloat16_as_float32():
    x = torch.randn(5)
    assert_same(loaded(lambda x: x.bfloat16(), x)(x.numpy()), x.bfloat16().float().numpy())


def test_writes_reach_the_callers_memory(add_to):
    for target in numpy.zeros(6, numpy.float32), torch.zeros(6):
        assert add_to(target[::2], numpy.arange(3, dtype=numpy.float32)) == 3
        assert target.tolist() == [0, 0, 1, 0, 2, 0]


def test_a_write_that_cannot_be_made_is_refused(add_to):
    memory, frozen = numpy.zeros(4, numpy.float32), numpy.frombuffer(bytes(12), numpy.float32)
    step = numpy.ones(3, numpy.float32)
    for arguments, words in [
        ((frozen, step), "read-only"),
        ((memory[2::-1], step), "negative strides"),
        ((memory[:3], memory[1:]), "overlap `step`"),
        ((torch.zeros(1).expand(3), step), "overlap"),
        ((torch.zeros(3, dtype=torch.complex64).conj().imag, step), "negated"),
    ]:
        with pytest.raises(rushlight.InputError, match=f"`target` is written to.*{words}"):
            add_to(*arguments)
    assert not memory.any()


@pytest.mark.parametrize("full", [numpy.full, torch.full])
def test_later_calls_leave_a_result_alone(full):
    model = loaded(lambda x: x * 2, torch.ones(9), dynamic_shapes=[[Dim.DYNAMIC]])
    dtype = numpy.float32 if full is numpy.full else torch.float32
    kept = {}
    for call, size in enumerate([5000, 5000, 4000, 3, 9000, 2000, 9000, 5000] * 2):
        result = model(full((size,), call, dtype=dtype))
        if call % 3:
            kept[call] = result[1:]
    del model, result
    gc.collect()
    for call, view in kept.items():
        assert (view == 2 * call).all()
        view[0] = -1


def test_a_dropped_result_gives_its_memory_back(double):
    x = numpy.ones((100, 100), numpy.float32)
    addresses = set()
    for _ in range(10):
        result = double(x)
        addresses.add(result.ctypes.data)
    assert len(addresses) <= 3


def test_calls_leak_no_objects(double):
    tracemalloc.start()
    for x in [grid(), torch.ones(2, 2)] * 2000:
        double(x)
    leaked, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert leaked < 20_000
