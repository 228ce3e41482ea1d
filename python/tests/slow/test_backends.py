"""Backends that need a C++ compiler or a long build. `.ci/checks/backends` sets the variables."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

REPOSITORY = Path(__file__).resolve().parents[3]
PROGRAMS = REPOSITORY / "crates/cli/tests/backends/programs.pt2"
ABACUS = ["--plugin", os.environ["ABACUS"], "--device", "abacus"]


def run(*words, status=0, **options):
    finished = subprocess.run(words, capture_output=True, text=True, **options)
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished


def report(*words, **options):
    return json.loads(run("rushlight", *words, "--json", **options).stdout)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CARGO_TARGET_DIR", raising=False)


def test_the_guide():
    page = (REPOSITORY / "docs/backends.md").read_text()
    built = shutil.ignore_patterns("generated", "target", "*.so")
    for example in ("examples/backend_cpp", "examples/backend_rust"):
        shutil.copytree(REPOSITORY / example, example, ignore=built)
    printed = ""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(text, {})
        elif language == "sh":
            printed += run("bash", "-ec", text).stdout
        else:
            if language == "cpp":
                unwritten = ["model.pt2", "--plugin", "npu/libnpu.so", "--device", "npu"]
                error = run("rushlight", "run", *unwritten, status=1).stderr
                assert "the kernel `relu` is not written yet" in error
            Path(text.split()[1]).write_text(text)
    assert "steps on npu\n  aten::relu: 1" in printed
    assert len(re.findall(r"^(aten::relu|model.pt2) +passed", printed, re.MULTILINE)) == 6
    assert "float32[2, 4]" in printed


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(4, 6, (3, 2), stride=2, padding=1, groups=2)
        self.batch_norm = nn.BatchNorm2d(6).eval()
        self.batch_norm.running_mean.normal_()
        self.norm, self.linear = nn.LayerNorm(6), nn.Linear(6, 6)

    def forward(self, x):
        x = self.batch_norm(self.convolution(x)).relu_()
        x = nn.functional.max_pool2d(x, 2, ceil_mode=True)
        x = self.norm(x.flatten(2).transpose(1, 2))
        weights = (x @ x.transpose(1, 2) * 0.5).softmax(-1)
        return nn.functional.gelu(self.linear(weights @ x)) + x


def test_the_cpp_example_gives_pytorchs_values_and_gradients():
    model, batch = Everything(), {"x": {0: torch.export.Dim("batch")}}
    program = torch.export.export(model, (torch.randn(2, 4, 9, 8),), dynamic_shapes=batch)
    torch.export.save(program, "model.pt2")
    division = report("inspect", "model.pt2", *ABACUS)
    assert (division["devices"][1]["operators"], division["transfers"]) == ({}, 2)
    files = ["model.pt2", "--inputs", "in.safetensors", "--output", "out.safetensors", *ABACUS]
    for size in (1, 5):
        x = torch.randn(size, 4, 9, 8)
        save_file({"x": x}, "in.safetensors")
        wrt = {"x": x.requires_grad_(), **dict(model.named_parameters())}
        run("rushlight", "run", *files)
        torch.testing.assert_close(load_file("out.safetensors")["0"], model(x))
        run("rushlight", "grad", *files, *(f"--wrt={name}" for name in wrt))
        expected = dict(zip(wrt, torch.autograd.grad(model(x).sum(), [*wrt.values()]), strict=True))
        torch.testing.assert_close(load_file("out.safetensors"), expected, rtol=1e-3, atol=1e-4)
    found = report("conform", "model.pt2", *ABACUS)
    assert {row["verdict"] for row in found["operators"] + found["models"]} == {"passed"}


EXTENDED = """
#include <cstdlib>
#include <cstring>
#include "OwnNativeFunctions.h"
using namespace rushlight;

static void fail_if(std::string fault) {
  if (std::getenv("FAULT") == fault) throw std::runtime_error(fault + " is out of order");
}

template <typename Function>
static void map(const Tensor& x, Output result, Function function) {
  auto* to = static_cast<float*>(result.planned().address());
  auto* from = static_cast<const float*>(x.address());
  for (int64_t at = 0; at < x.count(); ++at) to[at] = function(from[at]);
}

void own::OwnNativeFunctions::relu(const Tensor& x, Output result) {
  fail_if("kernel");
  if (std::getenv("FAULT") == std::string("number")) throw 3;
  map(x, result, [](float x) { return x < 0 ? 0 : x; });
}

Backend own::make_backend() {
  Backend backend;
  backend.name = "renamed";
  backend.allocate = [](size_t bytes) { return std::aligned_alloc(64, (bytes + 63) / 64 * 64); };
  backend.release = [](void* address) { std::free(address); };
  backend.upload = backend.download = backend.copy = [](void* to, const void* from, size_t bytes) {
    fail_if("transfer");
    std::memcpy(to, from, bytes);
  };
  backend.takes = [](const Call& call) { return call.is_all(kFloat32); };
  backend.make_current = [](int device) { return fail_if("guard"), device; };
  backend.compile = [](const Call& subgraph) -> Compiled {
    fail_if("compile");
    if (subgraph.nodes().size() != 1) throw std::runtime_error("it takes one operator");
    return [](const Call& call) {
      map(call.argument<Tensor>(0), call.output(0), [](float x) { return std::tanh(x); });
    };
  };
  backend.extend = [](Registry& registry) {
    fail_if("load");
    registry.fuse("aten::tanh");
    registry.define("loom::squash(Tensor x, float limit=1.0) -> Tensor");
    registry.abstract_kernel("loom::squash", [](const Call& call) {
      call.declare(0, kFloat32, call.argument<Tensor>(0).shape());
    });
    registry.kernel("loom::squash", "renamed", [](const Call& call) {
      auto squash = [&](float x) { return x / (1 + std::abs(x) / call.argument<double>(1)); };
      map(call.argument<Tensor>(0), call.output(0), squash);
    });
  };
  return backend;
}
"""


def test_subgraphs_custom_operators_and_exceptions_in_cpp():
    keys = "{backend: Own, cpp_namespace: own, device_guard: true, supported: [relu]}"
    Path("manifest.yaml").write_text(keys)
    report("gen-backend", "-s", "manifest.yaml", "-o", ".", "--scaffold")
    Path("kernels.cpp").write_text(EXTENDED)
    Path("device.cpp").unlink()
    run("make", "CXXFLAGS=-Wall -Wextra -Wpedantic -Werror")
    own = [PROGRAMS, "--plugin", "libown.so", "--device", "renamed"]

    def result(*words):
        run("rushlight", "run", *words, "--output", "out", env=os.environ | {"FAULT": ""})
        return load_file("out")

    reference = [PROGRAMS, "--plugin", os.environ["LOOM"], "--device", "reference"]
    for program in ("--program=model", "--program=custom"):
        torch.testing.assert_close(result(*own, program), result(*reference, program))
    faults = ["kernel", "transfer", "guard", "compile", "load"]
    causes = {fault: f"{fault} is out of order" for fault in faults}
    for fault, cause in (causes | {"number": "not a std::exception"}).items():
        failed = run("rushlight", "run", *own, status=1, env=os.environ | {"FAULT": fault})
        assert cause in failed.stderr


def every_operator():
    schemas = (REPOSITORY / "crates/schema/data/aten.txt").read_text()
    script_only = (REPOSITORY / "crates/stubs/data/script_only.txt").read_text().split()
    return sorted(set(re.findall(r"^aten::([^(]*)", schemas, re.MULTILINE)) - set(script_only))


@pytest.mark.parametrize("language", ["cpp", "rust"])
@pytest.mark.parametrize("key", ["supported", "autograd"])
def test_a_scaffold_of_every_operator_builds_and_loads(language, key):
    manifest = {"backend": "All", "cpp_namespace": "all", "device_guard": True}
    operators = [name for name in every_operator() if name != "_print"]
    manifest |= {"supported": ["_print"], key: operators, "symint": operators[::2]}
    Path("manifest.yaml").write_text(json.dumps(manifest))
    generated = report(
        "gen-backend", "-s", "manifest.yaml", "-o", ".", "--scaffold", "--lang", language
    )
    assert len(generated["kernels"]) > 3000
    if language == "cpp":
        run("make", "CXXFLAGS=-Wall -Werror")
    else:
        run("rustc", "--edition=2024", "--crate-type=cdylib", "-Dwarnings", "lib.rs", "-oliball.so")
    failed = run("rushlight", "run", PROGRAMS, "--plugin", "liball.so", "--device", "all", status=1)
    assert re.search("the kernel `linear.*` is not written yet", failed.stderr)
