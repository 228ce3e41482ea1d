"""Writes a first corpus for each fuzz target, from the project's fixtures.

python -m scripts.fuzz_seeds FOLDER
"""

import hashlib
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent


def entries(archive: bytes) -> Iterator[tuple[str, bytes]]:
    """Those of the archives inside it too."""
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        for name in opened.namelist():
            content = opened.read(name)
            yield name, content
            if content.startswith(b"PK\x03\x04"):
                yield from entries(content)


def seeds() -> Iterator[tuple[str, bytes]]:
    fixtures = [path.read_bytes() for path in REPOSITORY.glob("crates/pt2/tests/fixtures/*.pt2")]
    recorded = [path.read_bytes() for path in REPOSITORY.glob("crates/cli/tests/recorded/*.zip")]
    for archive in fixtures:
        yield "archive", archive
        for name, content in entries(archive):
            if name.endswith(("model.json", ".pkl")):
                yield "pickle" if name.endswith(".pkl") else "program", content
    for name, content in (entry for archive in fixtures + recorded for entry in entries(archive)):
        if "/models/" in name and content.startswith(b"{"):
            texts = re.findall(r'"expr_str": ?"([^"]*)"', content.decode())
            for text in texts + json.loads(content).get("guards_code", []):
                yield "sizes", re.sub(r"'s\d+'", "'s6'", text).encode()
    for line in (REPOSITORY / "crates/schema/data/aten.txt").read_bytes().splitlines()[::20]:
        yield "schema", line
    for path in REPOSITORY.glob("examples/*/manifest.yaml"):
        yield "manifest", path.read_bytes()


if __name__ == "__main__":
    for target, seed in seeds():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
