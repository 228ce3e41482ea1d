"""The examples of gradients, and fine-tuning a pretrained encoder."""

import re
import subprocess
import sys

import pytest
import torch
from support import REPOSITORY
from torch import nn
from transformers import AutoModel

import rushlight


def numbers_printed_by(script, folder):
    command = [sys.executable, REPOSITORY / "examples" / script, folder]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [float(text) for text in re.findall(r"\d+(?:\.\d+)?", printed.partition("\n")[0])]


def test_energy_is_conserved(tmp_path):
    numbers_printed_by("dynamics/export.py", tmp_path)
    potential, total = numbers_printed_by("dynamics/simulate.py", tmp_path)
    assert total < potential / 1000 and (tmp_path / "energy.png").exists()


def test_the_classifier_learns_to_read_in_a_mirror(tmp_path):
    _, before, after = numbers_printed_by("fine_tune/tune.py", tmp_path)
    assert before < 60 and after > 85 and (tmp_path / "loss.png").exists()


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        self.head = nn.Linear(384, 4)

    def forward(self, tokens, mask):
        states = self.encoder(tokens, mask).last_hidden_state
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def test_twenty_adamw_steps_on_minilm_follow_pytorch():
    mask = (torch.arange(24) < torch.tensor([[24], [17], [9], [20]])).long()
    batches = [(torch.randint(2000, 16000, (4, 24)) * mask, torch.randperm(4)) for _ in range(4)]
    module = Classifier().eval()
    program = torch.export.export(module, (batches[0][0], mask))
    trainer = rushlight.load(program).trainer("adamw", 1e-4, loss="cross_entropy")
    optimizer, ours, theirs = torch.optim.AdamW(module.parameters(), 1e-4), [], []
    for tokens, classes in batches * 5:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(module(tokens, mask), classes)
        loss.backward()
        optimizer.step()
        theirs.append(loss.item())
        ours.append(trainer.step(tokens, mask, target=classes))
    print(theirs[0], theirs[-1], max(abs(a - b) for a, b in zip(ours, theirs, strict=True)))
    assert theirs[-1] < theirs[0] / 2 and ours == pytest.approx(theirs, abs=1e-3)
