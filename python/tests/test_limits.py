import multiprocessing
import pickle
import sys
import threading

import pytest
import torch
from support import saved
from torch._higher_order_ops import while_loop

import rushlight


@pytest.fixture(scope="module")
def countdown():
    """From a negative number, it never ends."""
    return saved(lambda x: while_loop(lambda x: x != 0, lambda x: (x - 1,), (x,)), torch.tensor(3))


def test_a_limit_is_named_when_it_is_passed(countdown):
    with pytest.raises(rushlight.UnsupportedError, match="`nodes` is 1"):
        rushlight.load(countdown, limits={"nodes": 1})


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"limits": {"size": 1}}, "arena_bytes"),
        ({"limits": {"nodes": -1}}, "nodes"),
        ({"limits": 5}, "limits"),
        ({"timeout": -1}, "timeout"),
        ({"timeout": "soon"}, "timeout"),
    ],
)
def test_a_wrong_option_is_refused(countdown, options, word):
    with pytest.raises(rushlight.InputError, match=word):
        rushlight.load(countdown, **options)


def test_a_timeout_survives_pickling(countdown):
    model = pickle.loads(pickle.dumps(rushlight.load(countdown, timeout=0.01)))
    with pytest.raises(rushlight.StoppedError, match="timeout"):
        model(torch.tensor(-1))


def test_another_thread_cancels_a_call(countdown):
    model, cancel = rushlight.load(countdown), rushlight.Cancel()
    model.set_cancel(cancel)
    threading.Timer(0.02, cancel.cancel).start()
    with pytest.raises(rushlight.StoppedError, match="cancelled"):
        model(torch.tensor(-1))
    model.set_cancel(rushlight.Cancel())
    assert model(torch.tensor(5)) == (0,)


def test_a_flipped_weight_is_caught_unless_verification_is_off():
    layer = torch.nn.Linear(128, 128)
    archive = bytearray(saved(layer, torch.ones(128)))
    archive[archive.index(layer.weight.detach().numpy().tobytes()) + 40_000] ^= 1
    with pytest.raises(rushlight.FileError, match="checksum"):
        rushlight.load(bytes(archive))
    assert rushlight.load(bytes(archive), verify=False)(torch.ones(128)).shape == (128,)


def test_a_forked_child_runs_a_model_that_its_parent_has_used():
    model = rushlight.load(saved(lambda x: (x @ x).tanh(), torch.ones(300, 300)), threads=2)
    x = torch.randn(300, 300).numpy()
    expected = model(x)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(int((model(x) != expected).any())), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
