"""Pins what later releases must keep. UPDATE_DOCS=1 rewrites the snapshots, which may only grow.

The C header and the fields of `conform`, which needs a plugin, are pinned in their crates.
"""

import html
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from support import FIXTURES, REPOSITORY

CONSTRUCTORS = ["rushlight.Registry.__init__", "rushlight.ray.Predictor.__init__"]


def assert_pinned(name, lines):
    path, current = Path(__file__).with_name("surface") / name, "\n".join(lines) + "\n"
    if "UPDATE_DOCS" in os.environ:
        path.write_text(current)
    assert current == path.read_text()


def command(*words):
    return subprocess.check_output(
        [sys.executable, "-m", "rushlight", *words], text=True, cwd=FIXTURES
    )


def test_the_help():
    overview = command("--help")
    names = re.findall(r"^  (\S+)", overview.split("Commands:")[1].split("\n\n")[0], re.MULTILINE)
    assert_pinned("help.txt", [overview, *(command(own, "-h") for own in names if own != "help")])


def fields(value, path):
    if isinstance(value, dict):
        return {own for key in value for own in fields(value[key], f"{path}.{key}")}
    if isinstance(value, list) and value:
        return {own for item in value for own in fields(item, f"{path}[]")}
    return {path}


def test_the_json_fields(tmp_path):
    manifest = REPOSITORY / "examples/backend_cpp/manifest.yaml"
    found = set()
    for name, *words in [
        ["run", "affine.pt2"],
        ["grad", "affine.pt2", "--wrt=x"],
        ["bench", "affine.pt2", "--runs=1", "--profile"],
        ["check", "custom.pt2"],
        ["inspect", "affine.pt2"],
        ["inspect", "affine.pt2", "--stage=planned"],
        ["inspect", "affine.pt2", "--html", tmp_path / "page.html"],
        ["ops", "relu"],
        ["devices"],
        ["gen-backend", "-s", manifest, "-o", tmp_path],
    ]:
        line = [sys.executable, "-m", "rushlight", name, *words, "--json"]
        printed = subprocess.run(line, capture_output=True, cwd=FIXTURES).stdout
        found |= fields(json.loads(printed), name)
    # What lies below these depends on the machine or the model.
    found = {
        re.sub(r"(capabilities|versions|devices\[\]\.operators).*", r"\1", own) for own in found
    }
    assert_pinned("json.txt", sorted(found))


def described(name, item):
    if inspect.isclass(item):
        bases = [base.__name__ for base in item.__bases__ if not base.__name__.startswith("_")]
        yield f"class {name}({', '.join(bases)})"
        ours = [own for own in item.__mro__[::-1] if own.__module__.startswith("rushlight")]
        members = dict.fromkeys(inspect.get_annotations(item))
        members |= {key: member for own in ours for key, member in vars(own).items()}
        for key, member in sorted(members.items()):
            if not key.startswith("_") or key == "__call__" or f"{name}.{key}" in CONSTRUCTORS:
                yield from described(f"{name}.{key}", member)
    elif inspect.isfunction(item):
        signature = inspect.signature(item)
        bare = [own.replace(annotation=own.empty) for own in signature.parameters.values()]
        yield re.sub(r" at 0x\w+", "", f"{name}{inspect.Signature(bare)}")
    else:
        yield name


def test_the_python_names():
    lines = []
    for module in map(importlib.import_module, ["rushlight", "rushlight.ray", "rushlight.testing"]):
        for name in module.__all__:
            lines += described(f"{module.__name__}.{name}", getattr(module, name))
    assert_pinned("python.txt", lines)


def declarations(page):
    """The item, its methods and its traits. Of the automatic ones, only Send and Sync."""
    own, _, automatic = page.split('id="blanket-implementations"')[0].partition('id="synthetic-i')
    pattern = r'<(pre|h3|h4) class="(?:rust item-decl|code-header)">(.*?)</\1>'

    def texts(part):
        for _, found in re.findall(pattern, part, re.DOTALL):
            found = re.sub(r"<summary.*?</summary>", "", found).replace("<div", " <div")
            yield " ".join(html.unescape(re.sub(r"<[^>]*>", "", found)).split())

    inherent, _, traits = own.partition('id="trait-implementations"')
    yield from texts(inherent)
    yield from (text for text in texts(traits) if text.startswith("impl"))
    yield from (text for text in texts(automatic) if re.search(r"\b(Send|Sync) for", text))


def test_the_rust_items():
    subprocess.run(["cargo", "doc", "--no-deps", "-qp", "rushlight"], cwd=REPOSITORY, check=True)
    root = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "doc/rushlight"
    lines = []
    for link in sorted(re.findall(r'<li><a href="([^"#]+)">', (root / "all.html").read_text())):
        lines += [link.removesuffix(".html")]
        lines += sorted(f"    {own}" for own in declarations((root / link).read_text()))
    assert_pinned("rust.txt", lines)
