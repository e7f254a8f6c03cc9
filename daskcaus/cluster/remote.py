"""Running tasks on a distributed cluster: a bounded number in flight, results in order."""

from __future__ import annotations

import asyncio
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from itertools import islice
from typing import Any

from distributed import Client, Future

from .checks import POLL_SECONDS, WorkerWatch
from .progress import Advance
from .tasks import submit_jobs, unwrap


class Flight:
    """The tasks of one fan-out that have been submitted and not yet fetched."""

    def __init__(self, client: Client, function: Callable[..., Any], stage: str, advance: Advance) -> None:
        self._client = client
        self._function = function
        self._stage = stage
        self._advance = advance
        self._watch = WorkerWatch(client)
        self._numbers: dict[Future, int] = {}
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

    def run(self, jobs: Iterator[Sequence[Any]], window: Callable[[], int]) -> Iterator[Any]:
        """Yield the jobs' results in order, with at most ``window()`` submitted and not yet yielded."""
        results: dict[int, Any] = {}
        n_submitted = n_yielded = 0
        try:
            while True:
                if n_yielded not in results:
                    batch = list(islice(jobs, max(0, window() - (n_submitted - n_yielded))))
                    self._submit(batch, n_submitted)
                    n_submitted += len(batch)
                if n_yielded == n_submitted:
                    return
                while n_yielded not in results:
                    results.update(self._fetch())
                yield results.pop(n_yielded)
                n_yielded += 1
        finally:
            for future in self._numbers:
                future.release()

    def _submit(self, batch: list[Sequence[Any]], first_number: int) -> None:
        if not batch:
            return
        futures = submit_jobs(self._client, self._function, batch, self._stage, deal=first_number == 0)
        for number, future in enumerate(futures, first_number):
            self._numbers[future] = number
            future.add_done_callback(self._finished.put)

    def _fetch(self) -> dict[int, Any]:
        """Wait until some tasks have finished, and move their results off the workers."""
        futures: list[Future] = []
        while not futures or not self._finished.empty():
            try:
                futures.append(self._finished.get(timeout=POLL_SECONDS))
            except queue.Empty:
                self._keep_watch()

        async def gather() -> list[Any]:
            return await self._client.gather(futures, asynchronous=True)

        # If a worker dies now, gathering lasts until its results are made again, so the watch goes on.
        loop = self._client.loop.asyncio_loop  # type: ignore[union-attr]
        gathering = asyncio.run_coroutine_threadsafe(gather(), loop)
        try:
            while not wait([gathering], timeout=POLL_SECONDS).done:
                self._keep_watch()
        finally:
            gathering.cancel()
        results = {}
        for future, result in zip(futures, gathering.result(), strict=True):
            results[self._numbers.pop(future)] = unwrap(result)
            future.release()
        self._advance(len(futures))
        return results

    def _keep_watch(self) -> None:
        self._advance(0)
        self._watch.keep()
