"""Loading, state, threads, signals and pickles."""

import _thread
import multiprocessing
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import torch
from support import FIXTURES, assert_same, exported, loaded

import rushlight

AFFINE = FIXTURES / "affine.pt2"
X = numpy.array([[1, 2, 3]], numpy.float32)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([10]))

    def forward(self, step):
        return self.total.add_(step).clone()


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_a_model_comes_from_a_path_or_bytes():
    content = AFFINE.read_bytes()
    for source in AFFINE, str(AFFINE), content, bytearray(content), memoryview(content):
        assert rushlight.load(source)(X)[0].tolist() == [[321.5, 5.0]]


def test_options_reach_the_model():
    weights = {"layer.bias": torch.tensor([1.0, 2.0])}
    model = rushlight.load(AFFINE, weights=weights, device="reference", threads=1, winograd=False)
    assert model(X)[0].tolist() == [[322.0, 7.0]]
    assert rushlight.load(FIXTURES / "several.pt2", program="noise")().shape == (20,)


@pytest.mark.parametrize(
    ("source", "options", "kind", "words"),
    [
        ("absent.pt2", {}, rushlight.FileError, "absent.pt2"),
        (b"", {}, rushlight.FileError, "empty"),
        (FIXTURES / "x.pt", {}, rushlight.FileError, "torch.save"),
        (FIXTURES / "custom.pt2", {}, rushlight.UnsupportedError, "studio::blur"),
        (torch.nn.ReLU(), {}, rushlight.InputError, "`source` is of type ReLU"),
        (AFFINE, {"threads": 0}, rushlight.InputError, "`threads` is 0"),
        (AFFINE, {"device": "abacus"}, rushlight.InputError, "`abacus`"),
        (AFFINE, {"weights": {"layer.bias": X}}, rushlight.InputError, "`layer.bias`"),
    ],
)
def test_a_refusal_has_a_type_and_names_its_cause(source, options, kind, words):
    with pytest.raises(kind, match=words) as refusal:
        rushlight.load(source, **options)
    assert type(pickle.loads(pickle.dumps(refusal.value))) is kind


def test_a_model_stays_usable_after_it_refuses_its_data():
    model = rushlight.load(FIXTURES / "lookup.pt2")
    with pytest.raises(rushlight.RunError, match="index_select"):
        model(numpy.int64(3), numpy.float32(1))
    assert model(numpy.int64(2), numpy.float32(1)).tolist() == [37]


def test_state_lasts_and_each_session_has_its_own():
    one = numpy.array([1])
    model = loaded(Counter(), torch.tensor([1]))
    session = model.session()
    assert [model(one), model(one), session(one)] == [11, 12, 11]
    assert (model.state_names, model.state("total")) == (["total"], 12)
    session.set_state("total", torch.tensor([50]))
    model.reset()
    assert [model(one), session(one)] == [11, 51]
    with pytest.raises(rushlight.InputError, match="`sum`.*`total`"):
        model.state("sum")


def test_sessions_of_two_models_may_share_state():
    single, pair = (loaded(Counter(), torch.tensor(step)) for step in ([1], 1))
    assert pair.session(sharing=single)(numpy.int64(5)) == 15
    assert single(numpy.array([1])) == 16


def test_threads_take_turns_at_state():
    model = loaded(Counter(), torch.tensor([1]))
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: model(numpy.array([1])).item(), range(400))
    assert sorted(totals) == list(range(11, 411))


def test_threads_get_their_own_answers():
    module = torch.nn.Linear(64, 64).requires_grad_(False)
    inputs = list(torch.randn(100, 32, 64))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(loaded(module, inputs[0]), inputs))
    assert_same(results, [module(x) for x in inputs])


def test_a_seed_makes_draws_repeatable():
    model = rushlight.load(FIXTURES / "several.pt2", program="noise")
    first, again, other = (model.session(seed=seed)().tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_ctrl_c_stops_a_loop_while_other_threads_call_the_model(request):
    # A background job starts with SIGINT ignored, and the loop would never end.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def count(limit):
        return torch.while_loop(lambda i: i < limit, lambda i: (i + 1,), (torch.tensor(0),))[0]

    model, results = loaded(count, torch.tensor(3)), []

    def call_then_interrupt():
        results.append(model(numpy.int64(5)))
        _thread.interrupt_main()

    # The timer gets to run only if the GIL is released, and to finish only with its own session.
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, call_then_interrupt).start()
        model(numpy.int64(2**62))
    assert [*results, model(numpy.int64(7))] == [5, 7]


def test_a_model_pickles_by_its_path(tmp_path, monkeypatch):
    shutil.copy(AFFINE, tmp_path)
    monkeypatch.chdir(tmp_path)
    model = rushlight.load("affine.pt2", weights={"layer.bias": numpy.zeros(2, numpy.float32)})
    monkeypatch.chdir(FIXTURES.parent)
    assert len(pickle.dumps(model)) < 1000
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(model, (X,))[0].tolist() == [[321.0, 5.0]]


def test_a_model_without_a_path_pickles_whole():
    x = torch.randn(3)
    model = rushlight.load(exported(lambda x: {"y": x + 1}, x))
    assert_same(pickle.loads(pickle.dumps(model))(x), {"y": x + 1})


def test_torch_is_not_imported():
    script = f"""
import sys, numpy, rushlight
rushlight.load({str(AFFINE)!r})(numpy.ones((1, 3), "float32"))
assert "torch" not in sys.modules
"""
    finished = python("-c", script)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_the_command_line_is_included():
    assert "float32[3, 2]" in python("-m", "rushlight", "run", AFFINE).stdout
    assert python("-m", "rushlight", "--version").stdout == f"rushlight {rushlight.__version__}\n"
    assert python("-m", "rushlight", "run", "absent.pt2").returncode == 1
    assert python("-m", "rushlight", "walk").returncode == 2
