"""Reaching a Dask cluster, or starting one on loopback, and checking that its workers can run this package."""

import logging
import pkgutil
import signal
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any, TypeAlias

from fastsvm import __version__
from fastsvm.errors import ClusterError, SettingsError
from fastsvm.runtime.resources import usable_cores
from fastsvm.wording import quoted

Client: TypeAlias = Any  # distributed.Client

CONNECT_WAIT = 4.0  # seconds for a scheduler to answer
WORKER_WAIT = 30.0  # seconds for a first worker to join, or for one to replace the last that was lost
LOCAL_WORKERS = 2


@contextmanager
def connect(cluster: "Client | str", threads: int | None = None) -> Iterator[Client]:
    """A checked client for a Client, a scheduler's address, or "local", whose workers share `threads`.

    What this opens, it closes. A Client that was given stays open.
    """
    distributed = _import_distributed()
    with ExitStack() as stack:
        if isinstance(cluster, str):
            if cluster == "local":
                cluster = stack.enter_context(_local_cluster(usable_cores(threads)))
            client = stack.enter_context(_open(cluster))
        elif isinstance(cluster, distributed.Client):
            client = cluster
            if client.asynchronous or client.status != "running":
                raise ClusterError("The Dask client is closed or asynchronous. Pass an open, blocking one.")
        else:
            raise SettingsError(f"client must be a Dask Client, a scheduler's address or 'local', not {cluster!r}.")
        check_workers(client, workers(client))
        yield client


def workers(client: Client) -> dict[str, int]:
    """The thread count of each worker, by address. Waits a while if there is none."""
    with scheduler_errors(client):
        while not (found := client.nthreads()):
            _wait_for_a_worker(client)
    return dict(sorted(found.items()))


def _wait_for_a_worker(client: Client) -> None:
    demand = client.submit(int, pure=False)  # an adaptive cluster starts a worker only for a task that waits
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT)
    except TimeoutError:
        address = client.scheduler.address
        raise ClusterError(
            f"The scheduler at {address} has had no workers for {WORKER_WAIT:g} s. "
            f"Start some with: dask worker {address}"
        ) from None
    finally:
        demand.release()


def check_workers(client: Client, addresses: Collection[str]) -> None:
    """Refuse a worker that has another version of this package, or cannot import it or one of its libraries.

    Such a worker would die on its first task, and leave the reason in its own log.
    """
    if not addresses:
        return
    imports = _look_up(client, addresses, "fastsvm.cluster.shard:__name__")  # takes in Numba, SciPy and pyarrow
    versions = _look_up(client, addresses, "fastsvm:__version__")
    for address, version in versions.items():
        if isinstance(version, OSError):  # a worker that has just left does no harm
            continue
        if isinstance(version, str):
            require_version(f"The worker {address}", version, __version__)
        error = imports.get(address)
        if isinstance(error, Exception):
            raise ClusterError(
                f"The worker {address} cannot import fastsvm ({type(error).__name__}: {error}). "
                f"Install fastsvm {__version__} and its libraries, as here, on every worker, and restart them."
            )


def _look_up(client: Client, addresses: Collection[str], name: str) -> dict[str, Any]:
    """Each worker's value of "module:attribute", or its exception. Needs only the standard library there."""
    with scheduler_errors(client):
        return client.run(pkgutil.resolve_name, name, workers=list(addresses), on_error="return")


def require_version(worker: str, found: str, wanted: str) -> None:
    if found != wanted:
        raise ClusterError(
            f"{worker} has fastsvm {found}. Install fastsvm {wanted}, as here, on every worker, and restart them."
        )


@contextmanager
def scheduler_errors(client: Client) -> Iterator[None]:
    """Around calls that talk to the scheduler."""
    require_scheduler(client)
    try:
        yield
    except OSError as error:
        raise _scheduler_lost() from error


def require_scheduler(client: Client) -> None:
    if client.status != "running":
        raise _scheduler_lost()


def _scheduler_lost() -> ClusterError:
    return ClusterError("The connection to the Dask scheduler was lost. Check that it runs, and try again.")


def _import_distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise ClusterError(
            "A cluster needs Dask. Install fastsvm's `dask` extra, or: pip install distributed"
        ) from error
    return distributed


def _open(target: Any) -> Client:
    import dask
    from distributed import Client

    # Straight to the workers a round takes half the hops. Dask's own setting can still forbid that.
    direct = dask.config.get("distributed.client.direct-to-workers", None) is not False
    try:
        return Client(target, timeout=CONNECT_WAIT, set_as_default=False, direct_to_workers=direct)
    except ValueError as error:
        raise SettingsError(f"{quoted(target)} is no scheduler's address. Give tcp://HOST:PORT, or local.") from error
    except (OSError, RuntimeError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {quoted(target, 200)}. Check the address, or start one with: dask scheduler"
        ) from error


@contextmanager
def _local_cluster(threads: int) -> Iterator[Any]:
    import dask
    from distributed import LocalCluster

    count = min(threads, LOCAL_WORKERS)
    # Dask opens an HTTP port even without a dashboard, so that one is put on loopback too, with nothing to serve.
    quiet = {"scheduler.http.routes": [], "worker.http.routes": [], "worker.profile.enabled": False}
    with dask.config.set({f"distributed.{key}": value for key, value in quiet.items()}), ExitStack() as stack:
        with _interrupts_held():
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=threads // count,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield cluster


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A terminal's Ctrl-C reaches the workers too. Started under this mask, they leave it to the driver."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # its start would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
