"""Fitting on a cluster: class pairs as tasks where every worker can have all the rows, otherwise shards."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from fastsvm.arrays import Matrix, is_sparse
from fastsvm.cluster.connection import Client, connect, workers
from fastsvm.cluster.dataset import StoredMatrix, survey
from fastsvm.cluster.matrix import ShardedMatrix
from fastsvm.cluster.pairs import PairTrainer
from fastsvm.cluster.sharded import ShardedTrainer
from fastsvm.errors import SettingsError
from fastsvm.files import PathLike
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import TrainingData, prepare
from fastsvm.kernels.device.names import check_device
from fastsvm.kernels.function import Kernel
from fastsvm.model.model import Model
from fastsvm.settings import Settings
from fastsvm.tables.options import ReadOptions, Roles

COPIED_VALUES = 1 << 25  # the largest matrix that every worker is given whole: 256 MB


def fit_parquet(
    client: "Client | str",
    path: PathLike,
    roles: Roles | None = None,
    options: ReadOptions | None = None,
    job: Job | None = None,
    warm_start: Model | None = None,
    **settings: Any,
) -> Model:
    """Fit to a Parquet file or folder that the driver and every worker see at `path`, as `fastsvm train` does.

    `settings` are the fields of Settings, such as C, gamma or kernel; the task and the default scaling come from the
    data. `roles` names the target and other columns. `job` has the time limit, progress and the checkpoint.
    """
    roles = roles or Roles()
    if task := settings.pop("task", None):
        roles = replace(roles, task=task)
    with connect(client) as client:
        job = (job or Job()).for_workers()
        dataset = survey(path, options or ReadOptions(), roles)
        settings.setdefault("scale", None)
        return fit(client, TrainingData.of(dataset), Settings(dataset.task, **settings), job, warm_start)


def fit(client: Client, data: TrainingData, settings: Settings, job: Job, warm: Model | None = None) -> Model:
    """As fit.trainer.fit. The data's matrix may be a StoredMatrix."""
    check_device(job.device, on_cluster=True)
    source: Any = data.matrix
    is_stored = isinstance(source, StoredMatrix)
    if _suits_tasks(client, data, settings, job):
        data = replace(data, matrix=source.read()) if is_stored else data
        return PairTrainer(client, prepare(data, settings), job).fit(warm)
    prepared = None if is_stored else prepare(data, settings)
    with _sharded(client, prepared.matrix if prepared else source) as matrix:
        prepared = replace(prepared, matrix=matrix) if prepared else prepare(replace(data, matrix=matrix), settings)
        return ShardedTrainer(prepared, job).fit(warm)


def _suits_tasks(client: Client, data: TrainingData, settings: Settings, job: Job) -> bool:
    """A task keeps its beta to itself until it ends, so a checkpoint needs shards."""
    if Kernel.of(settings).is_given:
        if job.checkpoint:
            raise SettingsError("On a cluster, a precomputed or callable kernel takes no checkpoint.")
        return True
    matrix: Any = data.matrix
    classes = 0 if data.classes is None else data.classes.size
    values = 2 * matrix.nnz if is_sparse(matrix) else matrix.shape[0] * matrix.shape[1]
    machines = classes if settings.multiclass == "ovr" and classes > 2 else classes * (classes - 1) // 2
    return machines >= max(2, len(workers(client))) and values <= COPIED_VALUES and not job.checkpoint


@contextmanager
def _sharded(client: Client, source: Matrix | StoredMatrix) -> Iterator[Any]:
    matrix = ShardedMatrix(client, source)
    with closing(matrix.actors):
        matrix.load()
        yield matrix
