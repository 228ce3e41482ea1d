import importlib
import io
import pkgutil
import zipfile

import pytest
import torch
from higher_order_table import EXEMPT, REFUSED, ROWS
from support import REPOSITORY, module_of, saved

import rushlight


def sample(dtype):
    x = torch.rand(3, 2, 2) + 0.2
    return (x if dtype.is_floating_point else (x * 3).floor()).to(dtype)


def loaded(name, function, *inputs):
    row = ROWS[name]
    program = torch.export.export(module_of(function), inputs, strict=row.strict)
    program = program.run_decompositions({}) if row.decomposed else program
    assert f"higher_order.{name}(" in program.graph_module.print_readable(False)
    registry = rushlight.adopt(program) if "auto_functionalized" in name else None
    return rushlight.load(program, registry=registry)


@pytest.mark.parametrize("name", ROWS)
def test_values_in_each_dtype(name):
    row = ROWS[name]
    inputs = [sample(dtype) for dtype in row.dtypes]
    model = loaded(name, lambda inputs: [row.program(x) for x in inputs], inputs)
    for actual, x in zip(model(inputs), inputs, strict=True):
        limit = {torch.float16: 2e-2, torch.float32: 1e-5, torch.float64: 1e-10}.get(x.dtype, 0)
        torch.testing.assert_close(actual, row.plain(x).detach(), rtol=limit, atol=limit)


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.order])
def test_gradients_to_the_declared_order(name):
    row, x = ROWS[name], sample(torch.float64)
    gradient = loaded(name, lambda x: row.program(x), x).gradient("x")
    leaf = x.clone().requires_grad_()
    (first,) = torch.autograd.grad(row.plain(leaf).sum(), leaf, create_graph=True)
    torch.testing.assert_close(gradient(x)[1]["x"], first.detach())
    if row.order == 2:
        tape, direction = gradient.tape("x", outputs="grad.x"), torch.randn_like(x)
        tape(x)
        (second,) = torch.autograd.grad(first, leaf, direction)
        torch.testing.assert_close(tape.backward({"grad.x": direction})["x"], second)


@pytest.mark.parametrize("name", REFUSED)
def test_what_needs_more_than_the_file_is_refused_by_name(name):
    original = saved(lambda x: x.sin(), torch.ones(1))
    edited = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(original)) as old, zipfile.ZipFile(edited, "w") as new:
        for entry in old.namelist():
            target = f"torch.ops.higher_order.{name}".encode()
            new.writestr(entry, old.read(entry).replace(b"torch.ops.aten.sin.default", target))
    with pytest.raises(rushlight.UnsupportedError, match=name) as refusal:
        rushlight.load(edited.getvalue())
    assert REFUSED[name] in str(refusal.value)


def test_each_registered_operator_has_a_row_or_an_exemption():
    for module in pkgutil.iter_modules(torch._higher_order_ops.__path__):
        importlib.import_module(f"torch._higher_order_ops.{module.name}")
    assert set(torch._ops._higher_order_ops) - {*ROWS, *REFUSED, *EXEMPT} == set()


def test_the_manual_lists_each_operator():
    page = (REPOSITORY / "docs/higher-order.md").read_text()
    assert [name for name in [*ROWS, *REFUSED, *EXEMPT] if f"`{name}`" not in page] == []
