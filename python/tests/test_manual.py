"""Runs the manual's samples. The cluster's test runs Ray's, and `.ci/checks/c` the C one."""

import shlex
import subprocess
import sys

import numpy
import safetensors.numpy
import torch
from support import assert_same, exported, module_of, samples, saved
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2

import rushlight


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for sample in samples("docs/python.md", "python"):
        if "import ray" not in sample:
            exec(sample, names)
    assert names["report"].nodes == 3 and len(names["results"]) == 8


def test_the_getting_started_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export, *rest = samples("docs/getting-started.md", "python")
    exec(export, {})
    for line in samples("docs/getting-started.md", "sh")[1].splitlines():
        subprocess.run(f"{shlex.quote(sys.executable)} -m {line}", shell=True, check=True)
    for sample in rest:
        exec(sample, {})
    assert numpy.load("outputs.npz")["0"].shape == (5, 3)


def test_the_flex_attention_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(*samples("docs/flex-attention.md", "python"), names)
    assert names["gradients"]["bias"].shape == (4, 64)


def test_the_command_line_page(tmp_path):
    pixels = numpy.ones((2, 2), numpy.float32)
    archive = saved(
        lambda pixels, steps: pixels * steps,
        torch.ones(2, 2),
        5,
        dynamic_shapes=[None, Dim.DYNAMIC],
    )
    (tmp_path / "model.pt2").write_bytes(archive)
    numpy.save(tmp_path / "image.npy", pixels)
    inputs = {"pixels": pixels, "steps": numpy.array(3)}
    safetensors.numpy.save_file(inputs, tmp_path / "in.safetensors")
    lines = "".join(samples("docs/command-line.md", "sh")).splitlines()
    for line in lines:
        subprocess.run(
            f"{shlex.quote(sys.executable)} -m {line}", shell=True, cwd=tmp_path, check=True
        )
    assert (numpy.load(tmp_path / "out.npz")["0"] == 3).all()
    assert (tmp_path / "model.html").exists()


def test_the_samples_that_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, x = torch.nn.Linear(3, 2).requires_grad_(False), torch.randn(4, 3)
    names = {"torch": torch, "model": model, "example_inputs": (x,)}
    for sample in samples("README.md", "python")[:1] + samples("docs/files.md", "python"):
        exec(sample, names)
        assert_same(rushlight.load("model.pt2")(x), model(x))
        (tmp_path / "model.pt2").unlink()

    program = exported(lambda x: x + 1, x)
    names |= {"model": module_of(lambda x: x * 2), "x": x, "package_pt2": package_pt2}
    names |= {"prefill": program, "decode": program}
    for sample in samples("docs/programs.md", "python"):
        exec(sample, names)
    assert_same(rushlight.load(names["program"])(x[:1]), x[:1] * 2)
    assert_same(rushlight.load("decoder.pt2", program="decode")(x), x + 1)
