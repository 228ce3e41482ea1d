"""Finding the driver, the libraries and the GPU, and what is said when one is lacking."""

import json
import os
import sys

import pytest
import torch
from stand_in import BINARY, COMPILER, DRIVER
from support import REPOSITORY


@pytest.fixture
def linear(gpu):
    gpu.save(torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU()), torch.randn(16, 512))


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"LD_LIBRARY_PATH": ""}, "no driver was found"),
        ({"STAND_IN_GPUS": ""}, "finds no GPU"),
        ({"STAND_IN_CUDA": 11080}, "is for CUDA 11.8"),
        ({"LD_LIBRARY_PATH": DRIVER}, "NVRTC was not found"),
        ({"STAND_IN_GPUS": 70}, "pip install nvidia-cuda-nvrtc-cu12"),
        ({"STAND_IN_MEMORY": 1 << 19}, "1048576 bytes of memory are not available on cuda:0"),
        ({"STAND_IN_MEMORY": 1 << 21}, "bytes of memory are not available on cuda:0"),
    ],
)
def test_what_is_lacking_is_named(gpu, linear, variables, words):
    assert words in gpu.refusal(**variables)


def test_cublaslt_is_needed_only_for_products(gpu, linear):
    (gpu.folder / "libcuda.so.1").symlink_to(DRIVER / "libcuda.so.1")
    libraries = f"{gpu.folder}:{COMPILER}"
    assert "cuBLASLt was not found" in gpu.refusal(LD_LIBRARY_PATH=libraries)
    gpu.save(lambda x: x + 1, torch.ones(3))
    assert gpu.run(LD_LIBRARY_PATH=libraries)[0].tolist() == [2, 2, 2]


def test_a_number_picks_the_gpu(gpu, linear):
    gpu.command("run model.pt2 --device cuda:1", STAND_IN_GPUS="80,90")
    assert gpu.events()["context"] == [1]
    refusal = gpu.refusal("run model.pt2 --device cuda:2", STAND_IN_GPUS="80,90")
    assert "no device `cuda:2`; the GPUs are `cuda:0` to `cuda:1`" in refusal


def test_a_dtype_that_the_gpu_lacks_is_named(gpu):
    gpu.save(lambda x: x + 1, torch.ones(3, dtype=torch.bfloat16))
    assert "lacks bfloat16: it is SM 7.5" in gpu.refusal(STAND_IN_GPUS=75)


def test_describing_gpus_creates_no_context(gpu):
    report = json.loads(gpu.command("devices --json", STAND_IN_GPUS="75,90"))
    cpu, older, newer = report["devices"]
    assert (older["name"], newer["product"], report["without_cuda"]) == (
        "cuda:0",
        "Stand-in 1",
        None,
    )
    assert (newer["versions"]["sm"], newer["versions"]["cuda"]) == ([9, 0], [13, 0])
    assert [own["capabilities"]["tf32"] for own in (cpu, older, newer)] == [False, False, True]
    assert older["capabilities"]["multi_gpu"] and not gpu.events()["context"]


def test_the_cpu_loads_no_driver(gpu, linear):
    loaded = gpu.start([BINARY, "run", "model.pt2"], {"LD_DEBUG": "files"}).stderr
    assert b"libc.so" in loaded and b"libcuda" not in loaded


@pytest.mark.parametrize(
    ("release", "sm", "image"),
    [
        (13, 80, "cubin"),
        (13, 90, "cubin"),
        (13, 200, "ptx"),
        (12, 53, "cubin"),
        (12, 90, "cubin"),
        (12, 120, "ptx"),
    ],
)
def test_the_real_nvrtc_is_found_among_pip_s_packages(gpu, release, sm, image):
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.MaxPool2d(2), torch.nn.LayerNorm(3)
    gpu.save(torch.nn.Sequential(*layers).half(), torch.randn(1, 3, 8, 8).half())
    places = {13: {"VIRTUAL_ENV": sys.prefix}, 12: {"PYTHONPATH": os.environ["CUDA_12_PACKAGES"]}}
    cache = gpu.folder / "cache"
    variables = {"LD_LIBRARY_PATH": DRIVER, "STAND_IN_GPUS": sm, "RUSHLIGHT_KERNEL_CACHE": cache}
    variables |= places[release]
    assert f"cuda {release}." in gpu.command("devices", **variables)
    gpu.command("check model.pt2 --device cuda", **variables)
    assert len(gpu.events()[image]) == 1 and len(gpu.events()["function"]) == 3

    (cached,) = cache.iterdir()
    first = cached.stat().st_ino
    gpu.command("check model.pt2 --device cuda", **variables)
    assert cached.stat().st_ino == first


MARKED = """
import pytest
from rushlight import testing
from rushlight._devices import TF32

@pytest.mark.needs_gpu("bf16")
def test_runs():
    testing.warm_up()

@pytest.mark.needs_gpu("bf16", "sm90")
def test_is_skipped():
    assert False

@pytest.mark.fails_on_gpu("sm89")
def test_fails():
    assert False

@pytest.mark.fails_on_gpu("sm89", cuda_before=(13, 0))
def test_runs_twice_for_float32():
    seen = []

    @testing.tf32_on_and_off(0.005)
    def record(dtype):
        seen.append((TF32.get(), testing.tolerance(1)))

    record("float32"), record("float16")
    assert seen == [((False, False), 1), ((True, True), 0.005), ((False, True), 1)]
"""


def test_the_markers_follow_the_gpu(gpu):
    (gpu.folder / "test_marked.py").write_text(MARKED)
    words = [sys.executable, "-B", "-m", "pytest", "-p", "rushlight.testing", "--strict-markers"]
    variables = {"STAND_IN_GPUS": "89,80", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    assert "2 passed, 1 skipped, 1 xfailed" in gpu.start(words, variables).stdout.decode()
    assert gpu.events()["context"] == [0, 1]


def test_the_script_for_a_real_gpu(gpu, monkeypatch, capsys):
    monkeypatch.syspath_prepend(REPOSITORY)
    from scripts.cuda import on_gpu

    # Only the binary gets the stand-ins.
    program = gpu.folder / "rushlight"
    program.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={DRIVER}:{COMPILER} exec {BINARY} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setattr(
        sys, "argv", ["", str(program), *["--only", "tiny_mlp", "--torch-device", "cpu"]]
    )
    assert on_gpu.main() == 0
    printed = capsys.readouterr().out
    assert printed.count("within") == 2 and "times the speed of torch.compile" in printed
