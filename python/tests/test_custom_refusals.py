"""What is refused when custom operators are defined, called and differentiated."""

import functools
import numbers
from collections.abc import Sequence

import numpy
import pytest
import torch
from custom_support import library, plugin
from numpy.typing import NDArray
from support import assert_same, saved

import rushlight
from rushlight import InputError, RunError, Spec, UnsupportedError

Array = NDArray[numpy.float32]
HERE = r"test_custom_refusals\.py:\d+"
PLAIN = "faults::plain(Tensor x) -> Tensor"
WIDE = "(Tensor x, Tensor[] more, Tensor? bias, int by) -> (Tensor, Tensor)"
X = torch.tensor([1.0, 0.0, 3.0])

ops = library(
    "faults",
    plain=("(Tensor x) -> Tensor", lambda x: x + 1),
    joined=("(Tensor[] xs) -> Tensor", lambda xs: torch.ones(2)),
    wide=(WIDE, lambda x, more, bias, by: (x * more[0] * by, x + 1)),
    found=(
        "(Tensor x) -> Tensor",
        lambda x: x[x != 0],
        lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size()),
    ),
)


@functools.cache
def archive(name):
    calls = {
        "joined": lambda x: x[:2] + ops.joined([]),
        "wide": lambda x: sum(ops.wide(x, [x * 2, x], None, 3)),
    }
    return saved(calls.get(name, lambda x: getattr(ops, name)(x)), X)


@pytest.fixture
def registry():
    return rushlight.Registry()


def test_every_type_of_a_prototype(registry):
    @registry.prototype("demo::all")
    def all(
        a: Array,
        b: torch.Tensor | None,
        c: Sequence[int],
        d: list[Array | None],
        e: list[float] | None = None,
        f: numbers.Number = 2,
        *,
        g: int | float | bool | None = True,
        h: str = 'say "no"',
        i: torch.dtype = torch.float16,
        j: torch.device = torch.device("cpu"),  # noqa: B008
    ) -> tuple[Array, list[Array], int, float, bool]:
        raise AssertionError

    assert all.schema == (
        "demo::all(Tensor a, Tensor? b, SymInt[] c, Tensor?[] d, float[]? e=None, Scalar f=2, *, "
        'Scalar? g=True, str h="say \\"no\\"", ScalarType i=float16, Device j="cpu") '
        "-> (Tensor, Tensor[], SymInt, float, bool)"
    )
    assert registry.prototype("demo::f", "(Tensor x, *, int y) -> Tensor")(function("x, *, y"))


def function(parameters, result="", name="f"):
    names = {"A": Array}
    exec(f"def {name}({parameters}){result}: pass", names)
    return names[name]


@pytest.mark.parametrize(
    "name, schema, prototype, cause",
    [
        ("f", None, function("x: A", "-> A"), "namespace::name"),
        ("demo::f.out", None, function("x: A", "-> A"), "no overload"),
        ("de.mo::f", None, function("x: A", "-> A"), "no overload"),
        ("demo::g", None, function("x: A", "-> A"), "a function called `g`"),
        ("demo::len", None, len, "a function called `len`"),
        ("prims::f", None, function("x: A", "-> A"), "namespace `prims`"),
        ("demo::f", None, function("self: A", "-> A"), "called `self`"),
        ("demo::f", None, function("x: A, /", "-> A"), "`x` is positional-only"),
        ("demo::f", None, function("*x: A", "-> A"), "`x` is variadic"),
        ("demo::f", None, function("**x: A", "-> A"), "`x` is variadic"),
        ("demo::f", None, function("x", "-> A"), "`x` has no type"),
        ("demo::f", None, function("x: A"), "the result has no type"),
        ("demo::f", None, function("x: tuple[int, int]", "-> A"), "use a list"),
        ("demo::f", None, function("x: list[str]", "-> A"), r"`x` has the type list\[str\]"),
        ("demo::f", None, function("x: A", "-> str"), "the result has the type"),
        ("demo::f", None, function("x: A", "-> None"), "the result has the type"),
        ("demo::f", None, function("x: list[int] = [1]", "-> A"), "the default of `x`"),
        ("demo::f", "(Tensor(a!) x) -> Tensor", function("x"), "writes to an input"),
        ("demo::f", "(Tensor(a) x) -> Tensor(a)", function("x"), "returns a view"),
        ("demo::f", "(Tensor x) -> ()", function("x"), "returns nothing"),
        ("demo::f", "(Tensor x) -> Tensor", function("x: A"), "there are types"),
        ("demo::f", "(Tensor x) -> Tensor", function("y"), "not those of"),
        ("demo::f", "(Tensor x) -> Tensor", function("*, x"), "not those of"),
        ("demo::f", "(Tensor x) -> Tensor", function("x, y"), "not those of"),
        ("demo::f", "(int x=1) -> Tensor", function("x"), "a default"),
        ("demo::f", "(int x) -> Tensor", function("x=1"), "a default"),
    ],
)
def test_a_bad_prototype(registry, name, schema, prototype, cause):
    with pytest.raises(InputError, match=cause):
        registry.prototype(name, schema)(prototype)
    with pytest.raises(InputError, match="not defined"):
        registry.operator(name)


def test_lookup_adoption_and_unregistering(registry):
    with pytest.raises(InputError, match="faults::plain is not defined"):
        registry.operator("faults::plain")
    with pytest.raises(InputError, match="load the library"):
        registry.operator("faults::absent", adopt=True)
    old = registry.operator("faults::plain", adopt=True)
    assert old.schema == PLAIN and registry.operator("faults::plain") is old
    assert registry.abstract_kernel("faults::plain") is registry.abstract_kernel("a::b") is None
    assert old.abstract(len) is registry.abstract_kernel("faults::plain")
    with pytest.raises(InputError, match=f"defined at .*{HERE}, and again at .*{HERE}"):
        registry.define(PLAIN)
    registry.unregister("faults::plain")
    registry.define(PLAIN).abstract(len)
    with pytest.raises(InputError, match="has been unregistered"):
        old.factory(len)


def test_the_meta_kernel(registry):
    operator, x = registry.define(PLAIN), Spec((3,), numpy.float32)
    with pytest.raises(InputError, match="no kernel for `meta`; register an abstract"):
        operator.meta(x)
    operator.abstract(lambda context, x: x if x.shape else Spec((context.new_size(),), x.dtype))
    assert operator.meta(x) == x
    with pytest.raises(InputError, match=f"faults::plain, registered at .*{HERE}, asks for a size"):
        operator.meta(Spec((), numpy.float32))


def test_a_call_without_a_kernel(registry):
    registry.define(PLAIN).kernel("cuda")(len)
    with pytest.raises(UnsupportedError, match=f"{HERE}, has no kernel for `cpu`"):
        rushlight.load(archive("plain"), registry=registry)
    joined = registry.define("faults::joined(Tensor[] xs) -> Tensor")
    joined.kernel("cpu")(len)
    with pytest.raises(UnsupportedError, match="without a tensor.*register a factory kernel"):
        rushlight.load(archive("joined"), registry=registry)
    joined.factory(lambda xs: numpy.ones(2, numpy.float32))
    assert_same(rushlight.load(archive("joined"), registry=registry)(X), X[:2] + 1)


@pytest.mark.parametrize(
    "schema, cause",
    [
        ("(Tensor y) -> Tensor", "no argument `x`"),
        ("(int x) -> Tensor", "the argument `x`.*int cannot hold"),
        ("(Tensor x, int y) -> Tensor", "`y` is missing"),
        ("(Tensor x) -> (Tensor, Tensor)", "results that the file records do not fit"),
        ("(Tensor x) -> float", "results that the file records do not fit"),
        ("(Tensor x) -> ()", "expects 1 values"),
    ],
)
def test_a_schema_that_does_not_fit_the_file(registry, schema, cause):
    registry.define(f"faults::plain{schema}").kernel("cpu")(len)
    with pytest.raises(UnsupportedError, match=cause):
        rushlight.load(archive("plain"), registry=registry)


@pytest.mark.parametrize(
    "kernel, cause",
    [
        (lambda x: x[:2], r"is float32\[2\], but the file records float32\[3\]"),
        (lambda x: x.astype(float), r"is float64\[3\], but the file records float32\[3\]"),
        (lambda x: None, "result 0 is none"),
        (lambda x: "text", "must be an array or a tensor"),
        (lambda x: 1 // 0, "ZeroDivisionError"),
    ],
)
def test_a_kernel_at_fault_is_named(registry, kernel, cause):
    registry.define(PLAIN).kernel("cpu")(kernel)
    with pytest.raises(
        RunError, match=f"cpu kernel of faults::plain, .*{HERE}, failed: .*{cause}"
    ) as caught:
        rushlight.load(archive("plain"), registry=registry)(X)
    assert isinstance(caught.value.__cause__, ZeroDivisionError) == (cause == "ZeroDivisionError")


@pytest.mark.parametrize("uses_torch, cause", [(False, "read-only"), (True, "wrote to `x`")])
def test_a_write_that_the_schema_does_not_mark(registry, uses_torch, cause):
    registry.define(PLAIN, torch=uses_torch).kernel("cpu")(lambda x: x.__iadd__(1))
    with torch.inference_mode(), pytest.raises(RunError, match=cause):
        rushlight.load(archive("plain"), registry=registry)(X)


def test_ctrl_c_in_a_kernel_stays_itself(registry):
    @registry.define(PLAIN).kernel("cpu")
    def _(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rushlight.load(archive("plain"), registry=registry)(X)


@pytest.mark.parametrize(
    "size, cause",
    [
        (lambda context: context.new_size(max=3), None),
        (lambda context: context.new_size(max=1), r"has the size 2, outside 0\.\.=1"),
        (lambda context: context.new_size(min=-1), "cannot lie between -1"),
        (lambda context: 3, "has the size 2, not 3"),
    ],
)
def test_a_new_size_is_held_to_its_bounds(registry, size, cause):
    operator = registry.define("faults::found(Tensor x) -> Tensor")
    operator.kernel("cpu")(lambda x: x[x != 0])
    operator.abstract(lambda context, x: Spec((size(context),), x.dtype))
    model = rushlight.load(archive("found"), registry=registry)
    if cause is None:
        assert_same([model(X), model(X * 0)], [ops.found(X), ops.found(X * 0)])
        return
    with pytest.raises(RunError, match=f"abstract kernel of faults::found.*{cause}"):
        model(X)


def wide_gradient(registry, backward, differentiable=None):
    operator = registry.define(f"faults::wide{WIDE}")
    operator.kernel("cpu")(lambda x, more, bias, by: (x * more[0] * by, x + 1))
    operator.backward(differentiable)(backward)
    operator.save_for_backward(lambda inputs, output: inputs)
    return rushlight.load(archive("wide"), registry=registry).gradient("x")(X)[1]["x"]


@pytest.mark.parametrize("differentiable", [None, [True, False]])
def test_gradients_of_lists_and_of_outputs_that_have_none(registry, differentiable):
    def backward(context, saved, first, second):
        assert context.needs_gradient == {"x": True, "more": [True, True], "bias": False}
        x = first * saved["more"][0] * saved["by"] + (0 if differentiable else second)
        assert (second is None) == bool(differentiable)
        return {"x": x, "more": [first * saved["x"] * saved["by"], None], "bias": None}

    assert_same(wide_gradient(registry, backward, differentiable), 12 * X + (not differentiable))


@pytest.mark.parametrize(
    "gradients, cause",
    [
        (lambda g: [g], "must be a dict"),
        (lambda g: {"x": g}, r"gradients for \['x'\], but must for \['x', 'more', 'bias'\]"),
        (lambda g: {"x": g, "more": [g, g], "bias": None, "by": None}, "but must for"),
        (lambda g: {"x": g, "more": g, "bias": None}, "`more` is a list of 2"),
        (lambda g: {"x": g, "more": [g], "bias": None}, "`more` is a list of 2"),
        (lambda g: {"x": 1.0, "more": [g, g], "bias": None}, "gradient of x.*must be an array"),
        (lambda g: {"x": g, "more": [g, g], "bias": g}, "`bias` was None"),
        (
            lambda g: {"x": g[:1], "more": [g, g], "bias": None},
            r"`x` is float32\[3\], but its gradient",
        ),
    ],
)
def test_a_backward_function_at_fault_is_named(registry, gradients, cause):
    with pytest.raises(RunError, match=f"backward function of faults::wide, .*{HERE}.*{cause}"):
        wide_gradient(registry, lambda context, saved, first, second: gradients(first))


def test_output_differentiability_must_be_bools(registry):
    with pytest.raises(InputError, match="list of bools"):
        registry.define(PLAIN).backward([1])


def test_a_gradient_through_a_size_that_depends_on_data(registry):
    operator = registry.define("faults::found(Tensor x) -> Tensor")
    operator.kernel("cpu")(lambda x: x[x != 0] * 5)
    operator.save_for_backward(lambda inputs, output: inputs["x"] != 0)

    @operator.backward()
    def _(context, kept, gradient):
        return {"x": kept * numpy.float32(5 * gradient.mean())}

    _, gradients = rushlight.load(archive("found"), registry=registry).gradient("x")(X)
    assert gradients["x"].tolist() == [5, 0, 5]


def test_an_adopted_operator_without_a_formula_has_no_gradient():
    model = rushlight.load(archive("plain"), registry=rushlight.adopt(archive("plain")))
    with pytest.raises(UnsupportedError, match="not implemented for faults::plain"):
        model.gradient("x")


LOAD = "static bool load(const RushlightHost *host, RushlightRegistry *registry) {{ {} }}\n"
DEFINE = f'host->define(registry, "{PLAIN}", RUSHLIGHT_ORDER_ROW_MAJOR, "a.c", 1);'


@pytest.mark.parametrize(
    "source, cause",
    [
        ("int other;", "no plugin"),
        (
            "const uint32_t *rushlight_plugin(void) { static uint32_t x[] = {2, 8}; return x; }",
            "version 2",
        ),
        ("const void *rushlight_plugin(void) { return 0; }", "null"),
        (LOAD.format(DEFINE + "return false;"), "without a message"),
        (LOAD.format(DEFINE + 'return host->refuse(registry, "no licence");'), "no licence"),
        (LOAD.format(DEFINE + DEFINE + "return true;"), r"defined at a\.c:1"),
    ],
)
def test_a_bad_plugin_adds_nothing(registry, tmp_path, source, cause):
    source += "RUSHLIGHT_PLUGIN(load)" if "load" in source else ""
    with pytest.raises(rushlight.FileError, match=f"plugin.so: .*{cause}"):
        registry.load_plugin(plugin(source, tmp_path))
    registry.define(PLAIN)


@pytest.mark.parametrize(
    "body, cause",
    [
        ('return host->fail(call, "too cold");', "too cold"),
        ("return true;", "gave no result 0"),
        ("RushlightValue value; host->argument(call, 4, &value); return true;", "no argument 4"),
        (
            "DLTensor out; return host->new_output(call, 0, (DLDataType){0, 8, 1}, 0, 0, &out);",
            r"int8\[\]",
        ),
    ],
)
def test_a_c_kernel_at_fault_is_named(registry, tmp_path, body, cause):
    kernel = (
        f"static bool run(const RushlightHost *host, RushlightCall *call, void *data) {{ {body} }}"
    )
    function = '(RushlightFunction){run, 0, "b.c", 7}'
    fill = f'return host->kernel(registry, "faults::plain", "cpu", {function});'
    registry.load_plugin(
        plugin(kernel + LOAD.format(DEFINE + fill) + "RUSHLIGHT_PLUGIN(load)", tmp_path)
    )
    with pytest.raises(RunError, match=rf"faults::plain, registered at b\.c:7, failed: .*{cause}"):
        rushlight.load(archive("plain"), registry=registry)(X)
