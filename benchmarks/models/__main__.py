"""Writes benchmark cases to OUT/SUITE/NAME, skipping those that are already there."""

import argparse
import json
import shutil
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers.modeling_outputs  # noqa: F401 (a file that returns these classes needs them to load)
from safetensors.torch import save_file
from torch import Tensor
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

from benchmarks.case import Case
from benchmarks.models import Workload, audio, language, small, vision
from benchmarks.suites import SUITES, select

# Relative to each expected value, and again to the first output's largest.
TOLERANCE = 1e-4

CLASSIFIERS = "mobilenet_v3_large convnext_tiny efficientnet_b0 densenet121 regnet_y_1_6gf swin_t"
BUILDERS: dict[str, Callable[..., Workload]] = {
    **{name: partial(vision.classifier, name) for name in CLASSIFIERS.split()},
    "resnet18": partial(vision.resnet, "resnet18"),
    "resnet50": partial(vision.resnet, "resnet50"),
    "r3d_18": partial(vision.classifier, "r3d_18", shape=(3, 8, 64, 64)),
    "unet": vision.unet,
    "vit_base": vision.vit_base,
    "bert_base": language.bert_base,
    "minilm": language.minilm,
    "distilgpt2": language.distilgpt2,
    "smollm2_decode": language.smollm2_decode,
    "llama_prefill": language.llama_prefill,
    "t5_small": language.t5_small,
    "whisper_tiny_encoder": audio.whisper_tiny_encoder,
    "wav2vec2_small": audio.wav2vec2_small,
    "tiny_mlp": small.tiny_mlp,
    "lstm": small.lstm,
    "gru_tagger": small.gru_tagger,
}


def write_tensors(names: list[str], tensors: list[Tensor], path: Path) -> None:
    # Copied, because safetensors refuses tensors that share memory.
    copies = (tensor.contiguous().clone() for tensor in tensors)
    save_file(dict(zip(names, copies, strict=True)), path)


def write_program(program: ExportedProgram, settings: dict[str, Any], case: Case) -> None:
    torch.export.save(program, case.model)
    settings = settings | {"inputs": program.graph_signature.user_inputs}
    case.manifest.write_text(json.dumps(settings, indent=2) + "\n")


def export(workload: Workload, case: Case) -> None:
    module, arguments = workload.module.eval(), workload.arguments
    with torch.no_grad():
        outputs = tree_leaves(module(*arguments))
    largest = outputs[0].abs().max().item()
    if not 1e-2 < largest < 1e4:
        raise ValueError(f"the largest output is {largest}, unlike a trained model's")
    program = torch.export.export(module, arguments, dynamic_shapes=workload.dynamic_shapes)

    names = [str(name) for name in program.graph_signature.user_inputs]
    write_tensors(names, tree_leaves(arguments), case.inputs)
    write_tensors([str(index) for index in range(len(outputs))], outputs, case.expected)
    about = {"operator": case.folder.name, "dtype": "float32", "compare": "values"}
    write_program(program, about | {"rtol": TOLERANCE, "atol": TOLERANCE * largest}, case)


def decompose(original: Case, case: Case) -> None:
    for tensors in original.folder.glob("*.safetensors"):
        shutil.copyfile(tensors, case.folder / tensors.name)
    program = torch.export.load(original.model).run_decompositions()
    write_program(program, original.settings(), case)


def make(root: Path, suite: str, name: str) -> Case:
    case = Case(root / suite / name)
    if case.manifest.exists():
        return case
    print(f"exporting {suite}/{name}", file=sys.stderr)
    case.folder.mkdir(parents=True, exist_ok=True)
    if suite == "decomposed":
        decompose(make(root, "zoo", name), case)
    else:
        torch.manual_seed(0)
        export(BUILDERS[name](batch=8) if suite == "batch8" else BUILDERS[name](), case)
    return case


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--suite", choices=SUITES, default="zoo")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options = parser.parse_args()
    status = 0
    for name in select(options.suite, options.only):
        try:
            make(options.out, options.suite, name)
        except Exception:
            traceback.print_exc()
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
