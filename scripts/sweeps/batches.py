"""Exports samples several to a program, since most of an export's cost is fixed."""

import contextlib
import copy
import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from scripts.sweeps.answers import answer_of, plain
from scripts.sweeps.exemptions import is_defined
from scripts.sweeps.samples import Call, Group, Sample, inputs_of, summary_of
from scripts.sweeps.store import Solved, brief, require_agreement, write_case


class Together(nn.Module):
    def __init__(self, samples: Sequence[Solved]) -> None:
        super().__init__()
        self.samples = nn.ModuleList(copy.deepcopy(sample.module) for sample in samples)
        self.counts = [len(sample.inputs) for sample in samples]

    def forward(self, *x: Tensor) -> list[Any]:
        given = iter(x)
        pairs = zip(self.samples, self.counts, strict=True)
        return [sample(*itertools.islice(given, count)) for sample, count in pairs]


class Exporter:
    """Writes cases of one group into a suite's folder."""

    def __init__(self, folder: Path, group: Group, decomposed: bool) -> None:
        self.folder, self.group, self.decomposed = folder, group, decomposed
        self.left_out: dict[str, str] = {}

    def solve(self, index: int, call: Call) -> Solved:
        module, inputs = Sample(self.group.operator, call), inputs_of(call)
        answer = answer_of(module, inputs, is_defined(self.group.operator))
        return Solved(index, summary_of(call), module, inputs, answer)

    def export(self, samples: Sequence[Solved]) -> None:
        inputs = tuple(plain(x) for sample in samples for x in sample.inputs)
        # A failed export prints its graph.
        with contextlib.redirect_stderr(io.StringIO()):
            program = torch.export.export(Together(samples), inputs)
            if self.decomposed:
                program = program.run_decompositions()
        require_agreement(program, samples)
        self.store(program, samples)

    def folder_of(self, samples: Sequence[Solved]) -> Path:
        return self.folder / f"{self.group.name}-{samples[0].index}"

    def store(self, program: ExportedProgram, samples: Sequence[Solved], **facts: Any) -> None:
        group = self.group
        facts |= {"operator": group.operator, "group": group.name, "decomposed": self.decomposed}
        write_case(self.folder_of(samples), program, samples, facts)

    def export_or_divide(self, samples: Sequence[Solved]) -> None:
        try:
            self.export(samples)
        except Exception as error:
            if len(samples) == 1:
                self.left_out[str(samples[0].index)] = f"not exported: {brief(error)}"
                return
            for sample in samples:
                self.export_or_divide([sample])

    def write(self, calls: dict[int, Call]) -> None:
        by_randomness: dict[bool, list[Solved]] = {}
        for index, call in calls.items():
            try:
                solved = self.solve(index, call)
            except Exception as error:
                self.left_out[str(index)] = f"PyTorch gives no answer: {brief(error)}"
            else:
                by_randomness.setdefault(None in solved.answer.limits, []).append(solved)
        for samples in by_randomness.values():
            self.export_or_divide(samples)
