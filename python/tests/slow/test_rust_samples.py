"""Compiles and runs the manual's Rust samples. RLIB is the library, with `deps` beside it."""

import os
import subprocess
from pathlib import Path

import torch
from support import exported, samples
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("key_cache_0", torch.zeros(1))

    def forward(self, input_ids):
        return self.key_cache_0.add_(input_ids.sum()).clone()


def test_the_rust_samples(tmp_path):
    ids = torch.ones(1, 5, dtype=torch.int64)
    program = exported(Encoder(), ids, dynamic_shapes=[{1: Dim("length")}])
    torch.export.save(program, tmp_path / "encoder.pt2")
    package_pt2(tmp_path / "decoder.pt2", exported_programs={"prefill": program, "decode": program})
    first, *others = samples("docs/rust.md", "rust") + samples("docs/programs.md", "rust")
    (tmp_path / "manual.rs").write_text(f"""
        use rushlight::{{Options, Outputs}};
        fn main() -> rushlight::Result<()> {{
            let (ids, requests) = (vec![1i64, 2, 3], [[1i64; 32]; 2]);
            {first}
            assert_eq!(embedding, [6.0]);
            {"".join(others)}
            Ok(())
        }}""")
    library = Path(os.environ["RLIB"]).resolve()
    flags = ["--edition=2024", "-Aunused", f"--extern=rushlight={library}"]
    flags += [f"-Ldependency={library.parent / 'deps'}"]
    subprocess.run(["rustc", *flags, "manual.rs"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "manual"], cwd=tmp_path, check=True)
