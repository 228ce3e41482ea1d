"""The examples, with pretrained models. CLASSIFY is the path of the Rust example's binary."""

import os
import re
import runpy
import subprocess
import sys
from importlib.resources import files
from itertools import islice

import pytest
import torch
from PIL import Image
from support import REPOSITORY, samples
from torchvision.transforms.functional import center_crop, pil_to_tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import rushlight

EXAMPLES = REPOSITORY / "examples"


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True)


@pytest.fixture
def folder(request, tmp_path):
    run(sys.executable, EXAMPLES / request.param / "export.py", tmp_path)
    yield tmp_path
    (tmp_path / "model.pt2").unlink()


def test_the_guide_to_custom_operators(tmp_path):
    for name in ("crates", "examples"):
        (tmp_path / name).symlink_to(REPOSITORY / name)
    script = "".join(samples("docs/custom-operators.md", "sh"))
    script = script.replace("cargo run", f"cargo run --manifest-path {REPOSITORY}/Cargo.toml")
    finished = subprocess.run(
        script, shell=True, cwd=tmp_path, check=True, capture_output=True, text=True
    )
    expected, *ours = re.findall(r"finds peaks at \[(.*)\]", finished.stdout)
    assert ours == [expected] * 2 and finished.stdout.count(expected) == 4


@pytest.mark.parametrize("folder", ["classify"], indirect=True)
def test_a_photograph_is_classified(folder):
    photo = files("sklearn.datasets.images") / "china.jpg"
    chance, label = run(os.environ["CLASSIFY"], folder, photo).stdout.splitlines()[0].split("%")
    square = center_crop(pil_to_tensor(Image.open(photo)), 427).permute(1, 2, 0).contiguous()
    chances, classes = torch.export.load(folder / "model.pt2").module()(square)
    assert label.strip() == (folder / "labels.txt").read_text().splitlines()[classes[0]]
    # The two JPEG decoders round differently.
    assert float(chance) == pytest.approx(100 * chances[0].item(), abs=2)
    assert rushlight.compare(folder / "model.pt2", (square,))


@pytest.mark.parametrize("folder", ["search"], indirect=True)
def test_a_sentence_is_found_by_its_meaning(folder):
    script, text = EXAMPLES / "search/search.py", EXAMPLES / "search/sentences.txt"
    lines = run(
        sys.executable, script, folder, text, "How do I fix a bicycle puncture?"
    ).stdout.splitlines()
    assert "inner tube" in lines[0]


@pytest.mark.parametrize("folder", ["generate"], indirect=True)
def test_greedy_tokens_are_those_of_pytorch(folder):
    name, question = "HuggingFaceTB/SmolLM2-135M-Instruct", "How were candles made in the past?"
    tokenizer = AutoTokenizer.from_pretrained(name)
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    module = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    expected = module.generate(**prompt, max_new_tokens=64, do_sample=False)[0].tolist()
    prompt = prompt["input_ids"][0].tolist()
    expected = expected[len(prompt) :]
    assert len(expected) == 64

    script = EXAMPLES / "generate/generate.py"
    continuation = runpy.run_path(str(script))["continuation"]
    assert list(islice(continuation(rushlight.load(folder / "model.pt2"), prompt), 64)) == expected
    printed = run(sys.executable, script, folder, question, "--tokens", "64")
    assert printed.stdout == tokenizer.decode(expected) + "\n"
    assert "tokens a second" in printed.stderr
