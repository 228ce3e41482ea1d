"""Models that call custom operators, against PyTorch."""

import copy
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import torch
import torchvision
from custom_support import EXAMPLE, detector, library, numpy_operators, plugin
from support import assert_same, exported, module_of, samples, saved
from torch._higher_order_ops.auto_functionalize import auto_functionalized
from torch.export import Dim

import rushlight


@pytest.fixture(scope="module")
def c_operators(tmp_path_factory):
    return plugin((EXAMPLE / "operators.c").read_text(), tmp_path_factory.mktemp("plugin"))


@pytest.fixture(params=["python", "c", "adopted"])
def registry_for(request, c_operators):
    def of(program):
        if request.param == "c":
            registry = rushlight.Registry()
            registry.load_plugin(c_operators)
            return registry
        return numpy_operators.registry if request.param == "python" else rushlight.adopt(program)

    return of


@pytest.mark.parametrize("is_functionalized", [False, True])
def test_the_detector_gives_pytorchs_answers(registry_for, is_functionalized):
    module = detector.Detector()
    program = detector.exported(copy.deepcopy(module))
    if is_functionalized:
        program = program.run_decompositions({})
        assert "auto_functionalized_v2" in str(program.graph)
    model = rushlight.load(program, registry=registry_for(program))
    for rows in (6, 2, 9):
        x = torch.randn(rows, 16)
        assert_same(model(x), module(x))


def test_the_detector_has_pytorchs_gradients(registry_for):
    module, x = detector.Detector(), torch.randn(5, 16, requires_grad=True)
    program = detector.exported(copy.deepcopy(module))
    model = rushlight.load(program, registry=registry_for(program))
    _, gradients = model.gradient(["x", "filter.weight"])(x)
    expected = torch.autograd.grad(module(x)[0].sum(), [x, module.filter.weight])
    assert_same(tuple(gradients.values()), expected)


def adopted(function, *args, decomposed=False, **kwargs):
    program = exported(function, *copy.deepcopy(args), **kwargs)
    program = program.run_decompositions({}) if decomposed else program
    return rushlight.load(program, registry=rushlight.adopt(program))


def assert_runs_as_pytorch(function, *args, **kwargs):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    assert_same(adopted(function, *args, **kwargs)(*ours), function(*theirs))
    assert_same(ours, theirs)


EVERYTHING = (
    "(Tensor self, Tensor?[] some, Tensor? bias=None, int[2] pair=3, SymInt count=1, "
    'str mode="a b", *, Scalar by=2, bool flag=True, ScalarType dtype=15, Device? device=None) '
    "-> (Tensor, Tensor?, Tensor[], Tensor[])"
)


def everything(self, some, bias=None, pair=(3, 3), count=1, mode="a b", *, by=2, **rest):
    total = self * by * count + sum(pair) + len(mode) + rest.get("flag", True)
    present = [own + 1 for own in some if own is not None]
    return total.to(rest.get("dtype", torch.bfloat16)), bias and bias * 2, present, [self - 1]


def rotate(first, second, rest):
    first.add_(1)
    second.mul_(2)
    for own in rest:
        own.sub_(first.sum())
    return first + second


def unique(x):
    values, counts = x.unique(return_counts=True)
    return values, torch.stack([counts, counts]), x.sum()


def unique_shapes(x):
    size = torch.library.get_ctx().new_dynamic_size()
    return x.new_empty(size), x.new_empty(2, size, dtype=torch.int64), x.new_empty(())


ops = library(
    "kinds",
    everything=(EVERYTHING, everything),
    rotate_=("(Tensor(a!) first, Tensor(b!) second, Tensor(c!)[] rest) -> Tensor", rotate),
    shift_=("(Tensor(a!) x, Tensor by) -> ()", lambda x, by: x.add_(by) is None or None),
    fill_out=("(Tensor x, *, Tensor(a!) out) -> Tensor(a!)", lambda x, out: out.copy_(x * 3)),
    unique=("(Tensor x) -> (Tensor, Tensor, Tensor)", unique, unique_shapes),
    positives=(
        "(Tensor x) -> SymInt",
        lambda x: int((x > 0).sum()),
        lambda x: torch.library.get_ctx().new_dynamic_size(),
    ),
    ramp=("(int length) -> Tensor", lambda length: torch.arange(length) * 0.5),
    strides=("(Tensor x) -> Tensor", lambda x: torch.tensor(x.stride())),
    twice=("(Tensor x) -> Tensor", lambda x: x * 2),
    **{"twice.again": ("(Tensor x) -> Tensor", lambda x: x * 4)},
)


@pytest.mark.parametrize("decomposed", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.everything(x, [None, x]),
        lambda x: ops.everything(x, [x, x.t()], None, [1, 2], x.shape[0], "é", by=0.5, flag=False),
        lambda x: (ops.rotate_(x[:, 0], x[:, 1], [x[:, 2], x[:2, 3]]), x + 0),
        lambda x: (ops.shift_(x.t(), torch.ones(())), x.sum()),
        lambda x: (lambda a, b, c: (b.sum(0) + a, c))(*ops.unique(x.round())),
        lambda x: x.new_ones(ops.positives(x)),
        lambda x: x + ops.ramp(4),
        lambda x: (ops.twice(x), ops.twice.again(x)),
        lambda x: torch.cond(x.sum() > 0, ops.twice.default, ops.twice.again, (x,)),
        lambda x: torch.while_loop(
            lambda n, x: n < 3, lambda n, x: (n + 1, ops.twice(x)), (torch.tensor(0), x)
        ),
    ],
)
def test_every_kind_of_call(function, decomposed):
    shapes = [{0: Dim.AUTO}]
    assert_runs_as_pytorch(
        function, torch.randn(5, 4), dynamic_shapes=shapes, decomposed=decomposed
    )


def test_a_written_argument_that_is_returned_stays_itself():
    def function(x, out):
        ops.fill_out(x, out=out).add_(1)
        return out + 0

    assert_runs_as_pytorch(function, torch.randn(3), torch.zeros(3))


def test_the_first_form_of_auto_functionalized():
    def function(x, by):
        return auto_functionalized(ops.shift_.default, x=x, by=by)[1], x + 0

    assert (
        "auto_functionalized(" in exported(function, torch.ones(3), torch.ones(3)).graph_module.code
    )
    assert_runs_as_pytorch(function, torch.randn(3), torch.randn(3))


def test_arguments_come_in_the_traced_stride_order():
    def function(x):
        return ops.strides(x.permute(1, 2, 0) + 1)

    x = torch.randn(2, 3, 4)
    assert_runs_as_pytorch(function, x)
    registry = rushlight.Registry()
    operator = registry.define("kinds::strides(Tensor x) -> Tensor", row_major=True)
    operator.kernel("cpu")(lambda x: numpy.array(x.strides) // 4)
    assert rushlight.load(saved(function, x), registry=registry)(x).tolist() == [8, 2, 1]


def test_writes_that_another_argument_would_see_are_refused():
    with pytest.raises(rushlight.UnsupportedError, match="`x` shares elements with `by`"):
        adopted(lambda x: ops.shift_(x[1:], x[:-1]), torch.ones(4))


def test_numpy_kernels_take_bfloat16_as_float32():
    registry, x = rushlight.Registry(), torch.randn(5).bfloat16()
    registry.define("kinds::twice(Tensor x) -> Tensor").kernel("cpu")(lambda x: x * 2)
    model = rushlight.load(saved(lambda x: ops.twice(x), x), registry=registry)
    assert_same(model(x), x * 2)


def test_an_out_kernel_gets_the_scratch_that_the_abstract_kernel_reserves():
    registry, sizes = rushlight.Registry(), []
    operator = registry.define("kinds::twice(Tensor x) -> Tensor")

    @operator.abstract
    def _(context, x):
        context.reserve(x.shape[0] * 4)
        sizes.append(x.shape)
        return x

    @operator.kernel("cpu", out=True)
    def _(x, out, scratch):
        out[:] = x + numpy.positive(x, out=scratch.view(numpy.float32))

    archive = saved(lambda x: ops.twice(x), torch.ones(3), dynamic_shapes=[{0: Dim("n")}])
    model = rushlight.load(archive, registry=registry)
    for x in map(torch.randn, [4, 4, 9]):
        assert_same(model(x), x * 2)
    assert sizes == [(4,), (9,)]


def test_a_definition_replaces_a_built_in_operator():
    boxes, scores = (
        torch.tensor([[0.0, 0, 1, 1]] * 2 + [[2, 2, 3, 3]]),
        torch.tensor([0.1, 0.3, 0.2]),
    )
    archive = saved(lambda boxes, scores: torchvision.ops.nms(boxes, scores, 0.5), boxes, scores)
    registry = rushlight.Registry()
    operator = registry.define(str(torch.ops.torchvision.nms.default._schema))
    operator.kernel("cpu")(lambda dets, scores, iou_threshold: numpy.argsort(-scores))
    assert rushlight.load(archive)(boxes, scores).tolist() == [1, 2]
    assert rushlight.load(archive, registry=registry)(boxes, scores).tolist() == [1, 2, 0]


def test_a_model_keeps_its_kernels_across_threads_and_pickles():
    x = torch.randn(3)
    archive = saved(lambda x: ops.twice(x), x)
    registry = rushlight.adopt(archive)
    model = rushlight.load(archive, registry=registry)
    copied = pickle.loads(pickle.dumps(registry))
    registry.unregister("kinds::twice")
    with pytest.raises(rushlight.UnsupportedError, match="kinds::twice"):
        rushlight.load(archive, registry=registry)
    models = [model, pickle.loads(pickle.dumps(model)), rushlight.load(archive, registry=copied)]
    with ThreadPoolExecutor(3) as pool:
        assert_same(list(pool.map(lambda own: own(x), models * 4)), [x * 2] * 12)


def test_compare_runs_custom_operators():
    x = torch.randn(3)
    program = torch.export.export(module_of(lambda x: ops.twice(x).sin()), (x,))
    report = rushlight.compare(program, (x,), registry=rushlight.adopt(program))
    assert report.nodes == 2 and report.departure is None


@pytest.mark.parametrize("is_functionalized", [False, True])
def test_check_prints_skeletons_that_load(tmp_path, is_functionalized):
    program = detector.exported(detector.Detector())
    program = program.run_decompositions({}) if is_functionalized else program
    torch.export.save(program, path := tmp_path / "detector.pt2")

    def skeletons(language):
        command = [sys.executable, "-m", "rushlight", "check", path, "--json", "--lang", language]
        report = json.loads(subprocess.run(command, capture_output=True).stdout)
        return [entry["skeleton"] for entry in report["unsupported"]]

    registry = rushlight.Registry()
    for skeleton in skeletons("python"):
        exec(skeleton, {"registry": registry})
    assert (
        "Tensor(a0!) total" in registry.operator("demo::accumulate").schema
    ) == is_functionalized
    functions, calls = zip(*(own.split("\n\n") for own in skeletons("c")), strict=True)
    load = "static bool load(const RushlightHost *host, RushlightRegistry *registry)"
    source = (
        f"{''.join(functions)}\n{load} {{\n{''.join(calls)} return true; }}\nRUSHLIGHT_PLUGIN(load)"
    )
    from_c = rushlight.Registry()
    from_c.load_plugin(plugin(source, tmp_path))
    for own in (registry, from_c):
        with pytest.raises(rushlight.RunError, match="the cpu kernel of demo::soft_clip"):
            rushlight.load(path, registry=own)(torch.ones(2, 16))


def test_the_guide_quotes_the_example():
    for language, name in [
        ("python", "operators.py"),
        ("rust", "src/operators.rs"),
        ("c", "operators.c"),
    ]:
        quoted = [
            own for own in samples("docs/custom-operators.md", language) if "adopt" not in own
        ]
        assert quoted and all(own in (EXAMPLE / name).read_text() for own in quoted)
