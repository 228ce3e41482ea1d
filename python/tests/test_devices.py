"""What holds with a GPU and without one. `slow/cuda` has the backend's own tests."""

import pickle

import pytest
import torch
from support import samples, saved

import rushlight
from rushlight import testing


def test_the_manual_s_sample_starts_with_the_cpu(capsys):
    exec(samples("docs/devices.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("cpu False (0, 0)\n")


def test_unknown_names_are_refused():
    with pytest.raises(rushlight.InputError, match="no capability `bf61`.*`bf16`"):
        rushlight.device("cpu").has("bf61")
    with pytest.raises(rushlight.InputError, match="no device `tpu`; there are `cpu`"):
        rushlight.device("tpu")


def test_a_gpu_that_is_not_there_is_refused():
    name = f"cuda:{len(rushlight.devices())}"
    with pytest.raises(rushlight.InputError, match="no driver was found|no GPU|no device"):
        rushlight.load(saved(lambda x: -x, torch.ones(2)), device=name)


def test_scopes_set_the_defaults_and_are_restored_after_a_failure():
    archive = saved(lambda x: x + 1, torch.ones(2))

    def switches(**options):
        model = pickle.loads(pickle.dumps(rushlight.load(archive, **options)))
        return *model._options["tf32"], testing.tolerance(1e-5)

    with testing.tf32_on(0.005):
        assert testing.tf32_off()(switches)() == (False, False, 0.005)
        with pytest.raises(ZeroDivisionError), testing.tf32_on(0.5), testing.tf32_off():
            raise ZeroDivisionError
        assert switches(tf32_convolution=False) == (True, False, 0.005)
    assert testing.tf32_enabled()(switches)() == (True, True, 1e-5)
    assert switches() == (False, True, 1e-5)
