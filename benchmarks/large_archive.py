"""Runs an archive of over 4 GB, and compares its peak memory with its weights.

python -m benchmarks.large_archive [BINARY]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

LAYERS, WIDTH = 68, 4096
MOST_MEMORY = 1.2


@torch.no_grad()
def write(path: Path) -> torch.Tensor:
    """Gives PyTorch's answer for the saved sample."""
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(LAYERS)))
    for weight in model.parameters():
        # So that every layer's error reaches the output at full size.
        weight.mul_(3**0.5)
    x = torch.randn(2, WIDTH)
    torch.export.save(torch.export.export(model, (x,)), path)
    expected: torch.Tensor = model(x)
    return expected


def main(binary: str = "target/release/rushlight") -> int:
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "model.pt2"), Path(folder, "output")
        expected = write(path)
        subprocess.run([binary, "run", path, "--output", output], check=True)
        torch.testing.assert_close(load_file(output)["0"], expected, rtol=1e-3, atol=1e-3)
        report = json.loads(subprocess.check_output([binary, "bench", path, "--json", "--runs=3"]))
    weights = LAYERS * WIDTH * WIDTH * 4
    share: float = report["peak_rss_mb"] * 1e6 / weights
    print(f"{weights / 1e9:.2f} GB load in {report['load_ms']:.0f} ms, at a peak of {share:.2f}x")
    return int(share > MOST_MEMORY)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
