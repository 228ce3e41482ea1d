"""A model is called like the module that it came from."""

import dataclasses
import pickle
from collections import OrderedDict, namedtuple

import numpy
import pytest
import torch
from support import arrays, assert_same, exported, loaded
from torch.export import Dim
from torch.utils import _pytree

import rushlight

Point = namedtuple("Point", ["x", "y"])
_pytree._register_namedtuple(Point, serialized_type_name="tests.Point")


@dataclasses.dataclass
class Scores:
    values: torch.Tensor
    best: torch.Tensor
    hidden: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name="tests.Scores")


class Scaled:
    def __init__(self, tensor, scale):
        self.tensor, self.scale = tensor, scale


_pytree.register_pytree_node(
    Scaled,
    lambda value: ([value.tensor], value.scale),
    lambda items, scale: Scaled(*items, scale),
    flatten_with_keys_fn=lambda value: (
        [(_pytree.GetAttrKey("tensor"), value.tensor)],
        value.scale,
    ),
    serialized_type_name="tests.Scaled",
)


def nested(batch, Mask, mode, *, scale, shift):
    low, high = batch["Value Range"]
    total = (high - low + batch[7]) * Mask * scale + shift
    return {
        "total": total,
        "parts": [low + 1, (None, total.shape[0], mode)],
        3: OrderedDict(a=-low),
    }


def sample(rows=3):
    batch = {"Value Range": [torch.randn(rows), torch.randn(rows)], 7: torch.randn(1)}
    return (batch, torch.randn(rows), "sum"), {"scale": 2.5, "shift": torch.randn(())}


@pytest.fixture(scope="module")
def model():
    args, kwargs = sample()
    rows = {0: Dim("rows", max=9)}
    shapes = [{"Value Range": [rows, rows], 7: None}, rows, None, None, None]
    return loaded(nested, *args, **kwargs, dynamic_shapes=shapes)


@pytest.mark.parametrize("convert", [arrays, lambda tensors: tensors])
def test_nested_arguments_and_results_are_kept(model, convert):
    args, kwargs = sample(5)
    assert_same(model(*convert(args), **convert(kwargs)), convert(nested(*args, **kwargs)))


def test_names_and_keys_may_come_in_any_order_and_fixed_arguments_not_at_all(model):
    (batch, mask, mode), kwargs = sample()
    result = model(shift=kwargs["shift"], Mask=mask, batch=dict(reversed(batch.items())))
    assert_same(result, nested(batch, mask, mode, **kwargs))


def test_ports_have_the_callers_names(model):
    names = ["batch['Value Range'][0]", "batch['Value Range'][1]", "batch[7]", "Mask", "mode"]
    assert [port.name for port in model.inputs] == [*names, "scale", "shift"]
    assert model.inputs[2] == rushlight.Port("batch[7]", "float32", (1,), False, False)
    assert model.inputs[0].shape == model.outputs[0].shape
    assert "(batch, Mask, mode, *, scale, shift)" in repr(model)


def ones(*shape):
    return numpy.ones(shape, numpy.float32)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mask": ones(3)}, "there is no argument `mask`"),
        ({"Mask": ...}, "`Mask` is missing"),
        ({"Mask": None}, "`Mask` is None"),
        ({"Mask": [1.0, 2.0, 3.0]}, "`Mask` is of type list"),
        ({"Mask": numpy.ones(3)}, "`Mask` is float64, but it must be float32"),
        ({"Mask": numpy.array(["a", "b", "c"])}, "`Mask` has the dtype <U1"),
        ({"Mask": numpy.ones(3, ">f4")}, "`Mask` is >f4"),
        ({"Mask": ones(3, 1)}, "`Mask` has the shape [3, 1]"),
        ({"Mask": ones(*[1] * 17)}, "`Mask` has 17 axes"),
        ({"Mask": ones(4)}, "axis 0 of `Mask` is 4, but it must equal axis 0 of `batch['Value R"),
        ({"Mask": torch.ones(3, device="meta")}, "`Mask` is on meta"),
        ({"Mask": torch.ones(3).to_sparse()}, "`Mask` is sparse"),
        ({"batch": [ones(3)]}, "`batch` is of type list, but it must be a dict"),
        ({"batch": {7: ones(1)}}, "`batch` has [7], but it must have ['Value Range', 7]"),
        ({"batch": {"Value Range": [], 7: 1}}, "`batch['Value Range']` has the length 0"),
        ({"batch": {"Value Range": ones(2, 3), 7: 1}}, "`batch['Value Range']` is of type ndarray"),
        ({"batch": {"Value Range": [ones(10)] * 2, 7: ones(1)}}, "Range'][0]` is 10"),
        ({"mode": "mean"}, "`mode` is 'mean', but it was fixed at 'sum'"),
        ({"scale": 3}, "`scale` is 3, but it was fixed at 2.5"),
        ({"scale": "2.5"}, "`scale` is of type str"),
        ({"scale": 2**70}, "`scale` does not fit"),
    ],
)
def test_a_wrong_argument_is_named_as_the_caller_wrote_it(model, changes, words):
    (batch, mask, _), kwargs = sample()
    given = {"batch": batch, "Mask": mask, **kwargs, **changes}
    with pytest.raises(rushlight.InputError) as refusal:
        model(**{name: value for name, value in given.items() if value is not ...})
    assert words in str(refusal.value)


def test_positions_are_not_guessed(model):
    args, kwargs = sample()
    with pytest.raises(TypeError, match="`scale` was exported as a keyword"):
        model(*args, *kwargs.values())
    with pytest.raises(TypeError, match="too many"):
        model(*args, *args)
    with pytest.raises(TypeError, match="`Mask` is given twice"):
        model(*args, Mask=args[1], **kwargs)


def test_an_only_keyword_may_come_by_position():
    x = torch.randn(2)
    assert_same(loaded(lambda x: x + 1, x=x)(x), x + 1)


def test_dynamic_integers_go_in_and_scalars_come_out():
    def function(x, n):
        return x * n, n + 1, x.sum().item()

    x = torch.tensor([1.0, 2.0])
    model = loaded(function, x, 5, dynamic_shapes=[None, Dim.DYNAMIC])
    assert_same(model(x, numpy.int32(7)), function(x, 7))


def test_named_tuples_keep_their_fields():
    def function(point):
        return Point(point.y * 2, point.x + 1), point.x.max(0)

    point = Point(torch.randn(3), torch.randn(2))
    model = loaded(function, point)
    moved, greatest = pickle.loads(pickle.dumps(model(point)))
    assert (type(moved).__name__, moved._fields) == ("Point", ("x", "y"))
    assert_same(tuple(moved), tuple(function(point)[0]))
    assert greatest.indices == point.x.argmax()
    with pytest.raises(rushlight.InputError, match=r"`point\.y` is int64"):
        model(Point(point.x, point.y.long()))


def test_a_class_that_the_file_only_names_becomes_a_record():
    def function(scores):
        return Scores(scores.values * 2, scores.best + 1)

    scores = Scores(torch.randn(3), torch.randn(1))
    model = loaded(function, scores)
    record = pickle.loads(pickle.dumps(model(scores)))
    assert isinstance(record, rushlight.Record)
    assert record.values is record["values"] is record[0]
    assert_same(record.best, scores.best + 1)
    with pytest.raises(rushlight.InputError, match="`scores` has .*'hidden'"):
        model(dataclasses.replace(scores, hidden=scores.best))


def test_an_exported_program_gives_the_original_classes():
    Pair = namedtuple("Pair", ["first", "second"])

    def function(pair):
        return Pair(Scores(pair.first + 1, pair.second * 2), None)

    pair = Pair(torch.randn(2), torch.randn(3))
    program = exported(function, pair)
    assert_same(rushlight.load(program)(pair), function(pair))
    assert_same(program.module()(pair), function(pair))


def test_a_registered_class_must_hold_the_constants_that_were_exported():
    x = torch.randn(2)
    model = rushlight.load(exported(lambda value: value.tensor * value.scale, Scaled(x, 3)))
    assert_same(model(Scaled(x, 3)), x * 3)
    with pytest.raises(rushlight.InputError, match="`value` differs"):
        model(Scaled(x, 4))
