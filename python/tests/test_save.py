import zipfile

import pytest
import torch
from flex_support import PATTERNS, Attention, tensors
from support import assert_same, exported

import rushlight


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
@torch.no_grad()
def flex():
    return exported(Attention(*PATTERNS["alibi"]), *tensors())


def test_an_ordinary_program_is_saved_as_torch_saves_it(tmp_path):
    program, path = exported(torch.nn.Linear(3, 2), torch.ones(3)), tmp_path / "model.pt2"
    torch.export.save(program, path)
    expected = entries(path)
    rushlight.save(program, path)
    assert entries(path) == expected


def test_the_program_is_left_as_it_was(flex, tmp_path):
    before, inputs = flex.graph_module.print_readable(False), tensors()
    rushlight.save(flex, tmp_path / "model.pt2")
    assert flex.graph_module.print_readable(False) == before
    with torch.no_grad():
        assert_same(rushlight.load(tmp_path / "model.pt2")(*inputs), flex.module()(*inputs))


def test_a_newer_encoding_is_refused(flex, tmp_path):
    rushlight.save(flex, tmp_path / "model.pt2")
    newer = entries(tmp_path / "model.pt2")
    assert newer["model/extra/rushlight_encoding"] == b"1"
    newer["model/extra/rushlight_encoding"] = b"2"
    with zipfile.ZipFile(tmp_path / "newer.pt2", "w") as archive:
        for name, content in newer.items():
            archive.writestr(name, content)
    with pytest.raises(rushlight.UnsupportedError, match="version 2.*upgrade"):
        rushlight.load(tmp_path / "newer.pt2")


def test_a_failed_save_leaves_the_old_file(flex, tmp_path):
    (tmp_path / "model.pt2").write_bytes(b"old")
    (call,) = flex.graph.find_nodes(
        op="call_function", target=torch.ops.higher_order.flex_attention
    )
    call.kwargs = {"odd": range(2)}
    with pytest.raises(rushlight.UnsupportedError, match="cannot save"):
        rushlight.save(flex, tmp_path / "model.pt2")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_missing_folder_is_named(flex, tmp_path):
    with pytest.raises(rushlight.FileError, match="absent"):
        rushlight.save(flex, tmp_path / "absent/model.pt2")
