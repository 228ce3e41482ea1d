"""The predictor on a real Ray cluster, which is bound to loopback and contacts nothing else."""

import os
import signal
import tempfile
from pathlib import Path

import numpy
import pyarrow
import pyarrow.parquet
import pytest
import torch
from support import FIXTURES, samples, saved
from torch.export import Dim

import rushlight

ROWS = 2000


@pytest.fixture(scope="module")
def ray():
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Without this file, Ray asks the clouds' metadata services where it runs, even with usage
        # statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # On any system, this keeps the cluster on loopback. Ray reads it on import.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        # Workers would lower their own priority, and starve on a busy machine.
        patch.setenv("RAY_worker_niceness", "0")
        import ray

        assert ray.util.get_node_ip_address() == "127.0.0.1"
        ray.init("local", num_cpus=5, include_dashboard=False, _temp_dir=home)
        yield ray
        ray.shutdown()


@pytest.fixture(scope="module")
def predictor(ray):
    from rushlight.ray import Predictor

    return Predictor


def test_a_killed_worker_loses_and_doubles_no_row(ray, predictor, tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.GELU(), torch.nn.Linear(16, 3))
    path = tmp_path / "model.pt2"
    path.write_bytes(saved(module, torch.ones(2, 4), dynamic_shapes=[{0: Dim("rows")}]))
    features = torch.randn(ROWS, 4)
    table = pyarrow.table({"id": range(ROWS), "features": list(features.numpy())})
    (tmp_path / "in").mkdir()
    for start in range(0, ROWS, 200):
        pyarrow.parquet.write_table(table.slice(start, 200), tmp_path / f"in/{start}.parquet")

    class Mortal(predictor):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            with open(tmp_path / "loads", "a") as log:
                print(os.getpid(), self._model._options["threads"], file=log)

        def __call__(self, batch):
            result = super().__call__(batch)
            # Midway through the data, and midway through a block.
            if ROWS // 2 + 120 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return result

    ray.data.read_parquet(str(tmp_path / "in"), override_num_blocks=10).map_batches(
        Mortal,
        fn_constructor_args=[path],
        fn_constructor_kwargs={"inputs": ["features"], "outputs": ["scores"]},
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=2,
        batch_size=50,
    ).write_parquet(str(tmp_path / "out"))

    result = ray.data.read_parquet(str(tmp_path / "out")).take_batch(2 * ROWS)
    order = result["id"].argsort()
    assert result["id"][order].tolist() == list(range(ROWS))
    expected = module(features).detach().numpy()
    numpy.testing.assert_allclose(result["scores"][order], expected, atol=1e-5)
    loads = [line.split() for line in (tmp_path / "loads").read_text().splitlines()]
    assert (tmp_path / "killed").exists()
    assert len(loads) == len({process for process, _ in loads}) == 3
    assert {threads for _, threads in loads} == {"2"}


def test_batches_are_cut_and_padded_to_a_fixed_size(predictor):
    archive = saved(lambda x, scale: (x * scale, x.sum(1)), torch.ones(4, 2), 3)
    x = numpy.arange(20).reshape(10, 2)
    result = predictor(archive, cast=True, threads=1)({"x": x})
    assert list(result) == ["x", "output_0", "output_1"]
    assert (result["output_0"] == x * 3).all() and (result["output_1"] == x.sum(1)).all()


def test_what_does_not_fit_is_named(predictor):
    archive, x = saved(lambda x: x * 2, torch.ones(2, 2)), numpy.ones((2, 2), numpy.float32)
    for batch, words in [
        ({"y": x}, "no column `x`"),
        ({"x": x, "output": x}, "column `output` already"),
        ({"x": x.astype(float)}, "`x` is float64"),
        ({"x": numpy.array([x[0], x[0, :1]], object)}, "column `x` differ in shape"),
    ]:
        with pytest.raises(rushlight.InputError, match=words):
            predictor(archive, threads=1)(batch)
    with pytest.raises(rushlight.InputError, match="`outputs` is"):
        predictor(archive, outputs=["a", "b"], threads=1)
    with pytest.raises(rushlight.InputError, match="gives 1 rows"):
        predictor(saved(lambda x: x[:1], torch.ones(2, 2)), threads=1)({"x": x})
    with pytest.raises(rushlight.UnsupportedError, match="`calls`"):
        predictor(FIXTURES / "lookup.pt2", threads=1)


def test_the_manuals_sample(ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"model_path": tmp_path / "scorer.pt2", "output_folder": str(tmp_path / "scored")}
    export, call, *others = samples("docs/python.md", "python")
    for sample in export, call, *(sample for sample in others if "import ray" in sample):
        exec(sample, names)
    scored = pyarrow.parquet.read_table(names["output_folder"], columns=["best"])
    assert scored["best"].to_pylist() == names["result"]["best"].tolist()
