"""Writes what `gen-backend` knows of each operator besides its schema, from the installed torch.

python -m scripts.backend_operators
"""

from pathlib import Path

import torchgen
from torchgen.gen import parse_native_yaml

from scripts.portable import REPOSITORY

DATA = REPOSITORY / "crates/stubs/data"
SCHEMAS = REPOSITORY / "crates/schema/data/aten.txt"


def write(file: str, names: set[str]) -> None:
    (DATA / file).write_text("".join(f"{name}\n" for name in sorted(names)), encoding="utf-8")


def main() -> None:
    native = Path(torchgen.__file__).parent / "packaged/ATen/native"
    parsed = parse_native_yaml(str(native / "native_functions.yaml"), str(native / "tags.yaml"))
    declared = {str(function.func.name): function for function in parsed.native_functions}
    registered = {
        line.removeprefix("aten::").partition("(")[0]
        for line in SCHEMAS.read_text(encoding="utf-8").splitlines()
        if line.startswith("aten::")
    }
    write("script_only.txt", registered - declared.keys())
    write("unguarded.txt", {name for name, own in declared.items() if not own.device_guard})
    print(f"{len(declared)} operators, of which {len(declared.keys() - registered)} have no schema")


if __name__ == "__main__":
    main()
