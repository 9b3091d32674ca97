"""A real scheduler and two worker processes on loopback, against the local results and the NumPy reference."""

import json
import os
import pickle
import signal
import sys
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastsvm
from fastsvm import SVC, SVCCV, ClusterError, NotSeparableError, fit_parquet, load
from fastsvm.cluster import connection, matrix, prediction
from fastsvm.cluster.backend import ShardedBackend
from fastsvm.cluster.shard import Shard
from fastsvm.cluster.tasks import Pool, task_threads
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import TrainingData
from fastsvm.fit.trainer import fit
from fastsvm.search.cross_validation import Validation
from fastsvm.settings import Settings
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.options import ReadOptions, Roles
from tests import reference
from tests.clusters import before_call, eventually, kill_a_worker, write_folder
from tests.examples import blobs, for_estimator, write_csv

distributed = pytest.importorskip("distributed")

ROWS = 2600  # more than a block or the driver's sample takes


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        yield SimpleNamespace(stack=stack, client=None)


@pytest.fixture
def client(cluster):
    """With both workers. A nanny usually replaces one that a test has killed; otherwise a new cluster takes over."""
    if cluster.client is not None:
        with suppress(TimeoutError):
            cluster.client.wait_for_workers(2, timeout=15)
            return cluster.client
    cluster.stack.close()
    cluster.client = cluster.stack.enter_context(connection.connect("local", threads=2))
    return cluster.client


@pytest.fixture
def on_cluster(client):
    return "--scheduler", client.scheduler.address


def assert_optimal(fitted, x, y, weights=None):
    """By the reference, and as good as the local fit."""
    violation, objective = reference.check(fitted, x, y, weights)
    local = clone(fitted).set_params(client=None).fit(x, y, weights)
    assert fitted.report_.status == "converged" and violation <= fitted.tol
    assert fitted.report_.kkt_violation == pytest.approx(violation, abs=1e-8)
    assert objective == pytest.approx(local.report_.dual_objective, rel=1e-4)
    assert fitted.report_.dual_objective == pytest.approx(objective, rel=1e-8)
    return local


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("SVC", {"C": 10}),
        ("SVC", {"kernel": "linear"}),
        ("SVC", {"kernel": "poly", "coef0": 1, "degree": 2}),
        ("NuSVC", {"nu": 0.6, "tol": 1e-5}),  # its objective is divided by the margin, which is known only to tol
        ("SVR", {"kernel": "laplacian"}),
        ("NuSVR", {}),
        ("OneClassSVM", {"nu": 0.2}),
    ],
)
def test_sharded_fit_is_optimal(client, name, parameters, monkeypatch):
    monkeypatch.setattr(matrix, "BATCH_ROWS", 300)  # so that a proof takes several batches of support vectors
    x, y = for_estimator(name, ROWS)
    fitted = getattr(fastsvm, name)(gamma=0.5, client=client, **parameters).fit(x, y)
    assert_optimal(fitted, x, y)


def test_sorted_rows_weights_and_duplicates(client, rng):
    x, y = blobs(ROWS)
    x[:400], y[:400] = x[400:800], y[400:800]
    order, weights = y.argsort(), rng.integers(0, 3, ROWS).astype(float)
    x, y = x[order], y[order]
    assert_optimal(SVC(gamma=0.5, client=client).fit(x, y, weights), x, y, weights)


def test_rows_that_the_sample_misses(client, rng):
    """Rare columns and a far row, none of them among the evenly spaced rows that the layout starts from."""
    x, y = blobs(ROWS)
    missed = np.setdiff1d(np.arange(ROWS), np.arange(matrix.SAMPLE) * ROWS // matrix.SAMPLE)
    rare = np.zeros((ROWS, 200))
    rare[missed, rng.integers(200, size=missed.size)] = 2.0
    x = np.hstack([x, rare])
    assert_optimal(SVC(gamma=0.3, client=client).fit(sparse.csr_array(x), y), x, y)
    x[missed[:2], 0] = 1e7, 1e7 + 1
    assert_optimal(SVC(gamma=0.3, client=client).fit(x[:, :4], y), x[:, :4], y)


def test_wide_rows_use_the_cache(client):
    x, y = blobs(1600, 300, spread=8)
    assert_optimal(SVC(gamma=1e-4, C=3, cache_size=1, client=client).fit(x, y), x, y)


def test_probabilities_warm_start_and_time_limit(client):
    x, y = blobs(ROWS)
    fitted = SVC(gamma=0.5, probability=True, warm_start=True, client=client).fit(x, y)
    local = assert_optimal(fitted, x, y)
    assert np.abs(fitted.predict_proba(x) - local.predict_proba(x)).max() < 0.02
    assert fitted.set_params(probability=False).fit(x, y).n_iter_ < local.n_iter_ / 5
    assert_optimal(fitted.set_params(C=2).fit(x, y), x, y)
    with pytest.warns(ConvergenceWarning, match="time limit"):
        assert SVC(time_limit=0, client=client).fit(x, y).report_.status == "time_limit"


def test_hard_margin(client):
    x, y = blobs(ROWS, spread=0.1)
    estimator = SVC(C=np.inf, kernel="linear", gamma=1.0, client=client)
    assert np.allclose(estimator.fit(x, y).coef_, assert_optimal(estimator, x, y).coef_)
    with pytest.raises(NotSeparableError):
        estimator.fit(*blobs(ROWS, spread=3))


@pytest.mark.parametrize(
    "moment",
    [(ShardedBackend, "offer", 4), (matrix.ShardedMatrix, "rows", 1), (ShardedBackend, "kkt_stats", 2)],
    ids=["in a round", "while sums are pending", "in the proof"],
)
def test_sharded_fit_survives_a_killed_worker(client, monkeypatch, moment):
    killed = before_call(monkeypatch, *moment, lambda: kill_a_worker(client))
    x, y = blobs(ROWS)
    assert_optimal(SVC(C=10, gamma=0.5, client=client).fit(x, y), x, y)
    assert killed and killed[0] not in client.nthreads()


def test_each_worker_holds_its_share_and_then_nothing(client, tmp_path, monkeypatch):
    def shares(dask_worker):
        return [len(actor.matrix) for actor in dask_worker.state.actors.values() if isinstance(actor, Shard)]

    seen = before_call(monkeypatch, ShardedBackend, "offer", 2, lambda: client.run(shares))
    fit_parquet(client, write_folder(tmp_path, *blobs(ROWS)))
    assert list(seen[0].values()) == [[ROWS // 2]] * 2
    eventually(lambda: not any(client.run(shares).values()))


@pytest.fixture
def messy(tmp_path, rng):
    """Gaps, categories, one of them rare, weights, rows without a target, and a column in the folders' names."""
    x, y = blobs(ROWS, classes=2)
    x[rng.random(ROWS) < 0.05, 1] = np.nan
    colour = rng.choice(["red", "green", ""], ROWS).astype(object)
    colour[-3] = "blue"
    label = pa.array(np.array(["no", "yes"])[y], mask=rng.random(ROWS) < 0.02)
    return write_folder(tmp_path / "data", x * [1, 10, 100, 1], label, colour=colour, w=rng.integers(0, 3, ROWS))


@pytest.mark.parametrize("scale", ["standard", "range"])
def test_train_on_a_folder_matches_the_local_model(cli, on_cluster, messy, scale):
    command = "train", messy, "--weight", "w", "--scale", scale, "--tol", 1e-6, "--json", "-o"
    here, there = json.loads(cli(*command, "a.npz").stdout), json.loads(cli(*command, "b.npz", *on_cluster).stdout)
    assert there["notes"] == here["notes"] != [] and there["n_samples"] == here["n_samples"]
    assert there["dual_objective"] == pytest.approx(here["dual_objective"], rel=1e-9)
    local, sharded, table = load("a.npz"), load("b.npz"), pq.read_table(messy)
    assert sharded.encoding == local.encoding
    assert np.allclose(sharded.scaling.factor, local.scaling.factor, rtol=1e-12, atol=0)
    assert np.allclose(sharded.decision_function(table), local.decision_function(table), atol=1e-4)


def test_many_categories_stay_sparse(client, tmp_path, rng):
    x, y = blobs(7000)
    folder = write_folder(tmp_path, x * 10, y, shop=[f"shop {code}x" for code in rng.integers(1100, size=7000)])
    sharded = fit_parquet(client, folder, tol=1e-5)
    local = fit(TrainingData.of(read_dataset(folder, ReadOptions(), Roles())), Settings(scale=None, tol=1e-5), Job())
    assert sharded.encoding == local.encoding and sparse.issparse(sharded.machines.vectors)
    assert sharded.settings.gamma == pytest.approx(local.settings.gamma, rel=1e-12)
    assert sharded.report.dual_objective == pytest.approx(local.report.dual_objective, rel=1e-8)


def test_interrupted_fit_resumes_from_its_checkpoint(cli, on_cluster, tmp_path, monkeypatch):
    before_call(monkeypatch, ShardedBackend, "offer", 2, lambda: signal.raise_signal(signal.SIGINT))
    command = "train", write_folder(tmp_path / "data", *blobs(ROWS, classes=3)), "-o", "m.npz", "--json"
    assert "resumes" in cli(*command, "--checkpoint", "c", *on_cluster, code=130).stderr
    resumed = json.loads(cli(*command, "--checkpoint", "c", *on_cluster).stdout)
    assert "Resumed from c." in resumed["notes"]
    assert resumed["dual_objective"] == pytest.approx(json.loads(cli(*command).stdout)["dual_objective"], rel=1e-5)


def test_class_pairs_as_tasks_give_the_local_bits(client):
    x, y = blobs(600, classes=5)
    for kernel in ("rbf", lambda a, b: a @ b.T):
        fitted = SVC(kernel=kernel, probability=True, client=client).fit(x, y)
        local = clone(fitted).set_params(client=None).fit(x, y)
        assert np.array_equal(fitted.dual_coef_, local.dual_coef_) and np.array_equal(fitted.probA_, local.probA_)
    with pytest.raises(NotSeparableError) as caught:
        SVC(C=np.inf, kernel="linear", client=client).fit(x, y)
    assert caught.value.rows


def test_predict_matches_in_order_also_when_a_worker_is_killed(cli, client, on_cluster, messy, monkeypatch):
    monkeypatch.setattr(prediction, "MOST_ROWS", 150)
    cli("train", messy, "-o", "m.npz", "--probability")
    command = "predict", "m.npz", messy, "--scores", "--proba", "--keep", "half", "--keep", "x0"
    local = cli(*command)
    killed = before_call(monkeypatch, prediction, "add_counts", 3, lambda: kill_a_worker(client))
    remote = cli(*command, *on_cluster)
    assert killed and (remote.stdout, remote.stderr) == (local.stdout, local.stderr)


def test_csv_goes_through_the_driver_and_a_bad_row_is_named(cli, on_cluster, tmp_path):
    x, y = blobs(ROWS)
    cli("train", write_csv("a.csv", x, y), "-o", "m.npz", *on_cluster)
    assert cli("predict", "m.npz", "a.csv", *on_cluster).stdout == cli("predict", "m.npz", "a.csv").stdout
    x[2000, 1] = np.inf
    assert "row 2001" in cli("predict", "m.npz", write_folder(tmp_path / "d", x, y), *on_cluster, code=1).stderr


def scores(result):
    return [{**trial, "seconds": 0} for trial in result["trials"]], result["best"], result["cv_score"]


def test_tune_matches_also_when_a_worker_is_killed(cli, client, on_cluster, monkeypatch):
    command = "tune", write_csv("a.csv", *blobs(500)), "-o", "m.npz", "-C", "1,10", "--gamma", "0.1,1,3", "--json"
    local = json.loads(cli(*command).stdout)
    killed = before_call(monkeypatch, Validation, "_record", 2, lambda: kill_a_worker(client))
    remote = json.loads(cli(*command, *on_cluster).stdout)
    assert killed and scores(remote) == scores(local)
    assert remote["dual_objective"] == pytest.approx(local["dual_objective"], rel=1e-5)


def test_folds_and_search_estimator(cli, client, on_cluster, messy):
    command = "train", messy, "-o", "m.npz", "--cv", 3, "--json"
    assert json.loads(cli(*command, *on_cluster).stdout)["cv_scores"] == json.loads(cli(*command).stdout)["cv_scores"]
    search = SVCCV([1, 10], [0.1, 1], cv=3, client=client)
    assert clone(search).client is client
    assert search.fit(*blobs()).best_score_ == clone(search).set_params(client=None).fit(*blobs()).best_score_


def test_tasks_survive_the_loss_of_their_data(client):
    with Pool(client) as pool:
        pool.share(10)
        for pid in client.run(os.getpid).values():
            os.kill(pid, signal.SIGKILL)
        assert pool.submit(pow, None, 2).result() == 100


def test_a_task_that_is_no_longer_wanted_stops(client, tmp_path):
    def spin(folder):
        threads = task_threads()
        (folder / "began").touch()
        try:
            while not time.sleep(0.01):
                threads.check()
        finally:
            (folder / "ended").touch()

    with Pool(client) as pool:
        pool.share(tmp_path)
        pool.submit(spin, None)
        eventually((tmp_path / "began").exists)
    eventually((tmp_path / "ended").exists)


def test_estimator_with_a_client_clones_and_pickles(client):
    x, y = blobs(60)
    fitted = SVC(client=client).fit(x, y)
    assert clone(fitted).get_params()["client"] is client
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.client is None and fitted.client is client
    assert np.array_equal(restored.predict(x), SVC().fit(x, y).predict(x))


def test_a_users_own_client_goes_through_the_scheduler(client):
    x, y = blobs(ROWS)
    with distributed.Client(client.scheduler.address) as own:
        assert_optimal(SVC(gamma=0.5, client=own).fit(x, y), x, y)


def test_local_cluster_listens_on_loopback_only(client):
    import psutil

    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    ports = [port for process in processes for port in process.net_connections() if port.status == "LISTEN"]
    assert {port.laddr.ip for port in ports} == {"127.0.0.1"}


def test_another_version_on_a_worker(client):
    def install(version):
        sys.modules["fastsvm"].__version__ = version

    SVC(client=client).fit(*blobs(60))
    client.run(install, "0.0.1", workers=[min(client.nthreads())])
    try:
        with pytest.raises(ClusterError, match=r"has fastsvm 0\.0\.1"):
            SVC(client=client).fit(*blobs(60))
    finally:
        client.run(install, fastsvm.__version__)


@pytest.mark.parametrize("estimator", [SVC(kernel="linear"), fastsvm.LinearSVC(), fastsvm.LinearSVR()])
def test_the_solver_in_w_takes_its_passes_on_the_shards(client, estimator):
    x, y = blobs(9000, 5, spread=3)  # too many for a first trial of the rounds
    local = clone(estimator).fit(x, y)
    sharded = clone(estimator).set_params(client=client).fit(x, y)
    assert sharded.report_.status == "converged" and np.max(sharded.n_iter_) < 1000
    assert sharded.report_.dual_objective == pytest.approx(local.report_.dual_objective, rel=1e-7)
    np.testing.assert_allclose(sharded.coef_, local.coef_, atol=1e-3)
