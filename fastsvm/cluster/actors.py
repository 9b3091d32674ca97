"""Calling shards on their workers, and putting a shard on another worker when its own is lost."""

import asyncio
import pickle
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from fastsvm.cluster.connection import Client, check_workers, require_scheduler, scheduler_errors, workers
from fastsvm.cluster.shard import Shard
from fastsvm.cluster.tasks import ATTEMPTS, killed_workers
from fastsvm.errors import ClusterError, FastsvmError

Request: TypeAlias = tuple[str, tuple[Any, ...]]  # a method of Shard, and its arguments

POLL = 0.1  # seconds between looks at whether an awaited worker is still there
NOTICE = 2.0  # seconds for the scheduler to notice a worker whose connection broke


@dataclass
class Traffic:
    """Between the driver and the shards."""

    trips: int = 0
    sent: int = 0  # bytes
    received: int = 0


class _Place(NamedTuple):
    worker: str
    future: Any  # keeps the actor alive, and tells when it is lost
    call: Callable[[bytes], Any]


class Actors:
    """`history(shard)` gives the requests that bring a new actor to where that shard was."""

    def __init__(self, client: Client, history: Callable[[int], list[Request]]) -> None:
        self.client = client
        self.history = history
        self.traffic = Traffic()
        self.places: dict[int, _Place] = {}

    def ask(self, requests: Mapping[int, Request]) -> dict[int, Any]:
        """Each shard's reply, in the order of `requests`, however many workers are lost on the way."""
        replies: dict[int, Any] = {}
        for _ in range(ATTEMPTS):
            self._place([shard for shard in requests if shard not in self.places])
            replies |= self._try({shard: requests[shard] for shard in requests if shard not in replies})
            if len(replies) == len(requests):
                return {shard: replies[shard] for shard in requests}
        raise killed_workers()

    def close(self) -> None:
        futures = [place.future for place in self.places.values()]
        self.places = {}
        with suppress(ClusterError), scheduler_errors(self.client):
            self.client.cancel(futures)

    def _place(self, shards: list[int]) -> None:
        """Each on the worker that has the fewest."""
        if not shards:
            return
        threads = workers(self.client)
        check_workers(self.client, threads)
        starting = {}
        load = Counter(place.worker for place in self.places.values())
        for shard in shards:
            worker = min(threads, key=load.__getitem__)
            load[worker] += 1
            future = self.client.submit(Shard, threads[worker], actor=True, workers=[worker], pure=False)
            starting[shard] = worker, future
        for shard, (worker, future) in starting.items():
            if call := self._started(worker, future):
                self.places[shard] = _Place(worker, future, call)
        for step in zip(*map(self.history, shards), strict=True):
            self._try(dict(zip(shards, step, strict=True)))

    def _started(self, worker: str, future: Any) -> Callable[[bytes], Any] | None:
        from distributed import Actor, wait

        while worker in workers(self.client):
            try:
                with self.client.as_current():  # an actor talks through the current client
                    wait(future, timeout=POLL)
                    return Actor(Shard, worker, future.key).call
            except TimeoutError:
                continue
            except CancelledError:
                break
        return None

    def _try(self, requests: Mapping[int, Request]) -> dict[int, Any]:
        """One round trip. A shard that gives no reply has lost its place."""
        import cloudpickle

        distinct = {id(request): request for request in requests.values()}
        pickles = {key: cloudpickle.dumps(request, 5) for key, request in distinct.items()}
        messages = {shard: pickles[id(request)] for shard, request in requests.items() if shard in self.places}
        require_scheduler(self.client)
        answers = self.client.sync(self._exchange, messages)
        self.traffic.trips += 1
        self.traffic.sent += sum(map(len, messages.values()))
        self.traffic.received += sum(map(len, answers.values()))
        for shard in messages.keys() - answers.keys():
            del self.places[shard]
        replies = {shard: pickle.loads(answer) for shard, answer in answers.items()}
        for reply in replies.values():
            if isinstance(reply, FastsvmError):
                raise reply
        return replies

    async def _exchange(self, messages: dict[int, bytes]) -> dict[int, bytes]:
        answers = await asyncio.gather(*(self._call(self.places[shard], messages[shard]) for shard in messages))
        return {shard: answer for shard, answer in zip(messages, answers, strict=True) if answer is not None}

    async def _call(self, place: _Place, message: bytes) -> bytes | None:
        """Left alone, Dask would wait long for a worker that the scheduler knows to be gone."""
        if not self._is_there(place):
            return None
        call = asyncio.ensure_future(place.call(message))
        while not call.done() and self._is_there(place):
            await asyncio.wait([call], timeout=POLL)
        if not call.done():
            call.cancel()
            return None
        if not isinstance(call.exception(), OSError):
            return call.result()
        for _ in range(round(NOTICE / POLL)):  # so that the shard is not put back on the same worker
            if not self._is_there(place):
                return None
            await asyncio.sleep(POLL)
        raise ClusterError(
            f"The worker {place.worker} runs, but cannot be reached from here. Open its port, or go through the "
            "scheduler by setting DASK_DISTRIBUTED__CLIENT__DIRECT_TO_WORKERS=False."
        )

    def _is_there(self, place: _Place) -> bool:
        return place.future.status == "finished" and self.client.status == "running"
