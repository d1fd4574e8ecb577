"""Spreading chunks over this machine's cores and devices, or over a Dask cluster."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import jax

from jgibbs.runner.hardware import Hardware, detect_hardware
from jgibbs.runner.plan import Plan
from jgibbs.runner.worker import Values, Worker


class Pool(NamedTuple):
    """A way to start a chunk, and how many to keep under way."""

    submit: Callable[[range], "Future[Values]"]
    window: Callable[[], int]

    def run(self, chunks: Iterable[range]) -> Iterator[tuple[range, Values]]:
        """Each chunk with its values, in the order in which they finish."""
        waiting = iter(chunks)
        running: dict[Future[Values], range] = {}
        try:
            while True:
                for chunk in itertools.islice(waiting, max(0, self.window() - len(running))):
                    running[self.submit(chunk)] = chunk
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        finally:
            for future in running:
                future.cancel()


def hardware_of(client: Any) -> Hardware:
    if client is None:
        return detect_hardware()
    hardware = client.submit(detect_hardware, pure=False).result()
    return hardware._replace(workers=max(1, len(client.nthreads())))


@contextlib.contextmanager
def open_pool(plan: Plan, client: Any) -> Iterator[Pool]:
    if client is not None:
        # A task and not scattered data, so that Dask can make it again if a worker is lost.
        worker = client.submit(Worker, plan, pure=False)
        executor = client.get_executor(pure=False)
        yield Pool(
            lambda chunk: executor.submit(Worker.run, worker, chunk),
            lambda: 2 * max(1, sum(client.nthreads().values())),
        )
        return

    workers = itertools.cycle([Worker(plan, device) for device in jax.local_devices()])
    mine = threading.local()
    threads = ThreadPoolExecutor(
        plan.workers, initializer=lambda: setattr(mine, "worker", next(workers))
    )
    try:
        yield Pool(
            lambda chunk: threads.submit(lambda: mine.worker.run(chunk)), lambda: 2 * plan.workers
        )
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
