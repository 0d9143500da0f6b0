"""Where candidates train: in this process, in local ones, or on a Dask cluster."""

import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from multiprocessing.connection import Connection
from operator import call
from threading import Thread
from typing import Any

from weights.errors import UserError

Work = Callable[[Any], Any]  # it may hold much data, so each worker is sent it once
Submit = Callable[[Any], Future[Any]]

CONNECT_SECONDS, FIRST_WORKER_SECONDS = 10, 120
RESUME = "repeat the command to resume"

_work: Work


@contextmanager
def local_workers(work: Work, count: int) -> Iterator[Submit]:
    """One worker is this process itself. Others end with it, however it ends."""
    if count == 1:
        yield partial(_at_once, work)
        return
    context = get_context("spawn")  # TensorFlow does not survive a fork
    lifeline, held = context.Pipe(duplex=False)
    with ProcessPoolExecutor(count, context, _start, (work, lifeline)) as pool, held:
        try:
            yield lambda job: pool.submit(_run, job)
        except BrokenProcessPool:
            raise UserError(
                f"a worker died, perhaps for want of memory; {RESUME}, with fewer --workers"
            ) from None


@contextmanager
def dask_workers(work: Work, address: str) -> Iterator[Submit]:
    """The workers need this package, but no folder in common. A dead one's job goes to another."""
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise UserError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`, "
            "or leave out --scheduler"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise UserError(f"{address} has no workers; run `dask worker {address}`") from None
        for module in "weights", "tensorflow":
            for worker, found in client.run(find_spec, module).items():
                if found is None:
                    raise UserError(f"{worker} lacks {module}; pip install 'flarenet[train]' there")
        # As a task's result it can be made again, where scattered data dies with its worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(pickle.loads, pickle.dumps(work), pure=False)
        try:
            yield partial(client.get_executor(pure=False).submit, call, shared)
        except (KilledWorker, CancelledError) as error:
            raise UserError(f"the cluster lost a candidate ({error}); {RESUME}") from None


def _at_once(work: Work, job: object) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(work(job))
    return future


def _start(work: Work, lifeline: Connection) -> None:
    def watch() -> None:
        lifeline.poll(None)  # nothing is ever sent, so this returns when the other end closes
        os._exit(0)

    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


def _run(job: object) -> object:
    return _work(job)
