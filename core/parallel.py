"""Blocks of work on all cores.

A threaded BLAS waits for its threads by spinning, and runs ten times slower as soon as anything
else wants a core. So BLAS gets one thread, and each core takes whole blocks instead.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

Mapper = Callable[..., Iterable[Any]]
"""`mapper(function, blocks, *shared)` yields `function(block, *shared)` for each, in order."""

_MAX_THREADS = 8  # Each holds a block and its result in memory.
_lock = threading.Lock()
_limits: list[Any] = []
_users = 0


def thread_count() -> int:
    """The cores this process may use, or `OMP_NUM_THREADS` if that is set lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, _MAX_THREADS, int(asked) if asked.isdigit() else _MAX_THREADS))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the BLAS libraries loaded so far; the last thread to leave lifts the limit."""
    from threadpoolctl import threadpool_limits

    global _users
    with _lock:
        _users += 1
        _limits.append(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _limits and not _users:
                _limits.pop().restore_original_limits()


def in_order(
    submit: Callable[[Any], "Future[Any]"], blocks: Sequence[Any], ahead: int
) -> Iterator[Any]:
    """Yield the result for each block, with at most `ahead` submitted and not yet collected."""
    pending: deque[Future[Any]] = deque()
    try:
        for block in blocks:
            pending.append(submit(block))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def map_here(function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Iterator[Any]:
    """The `Mapper` that uses this machine's cores."""
    threads = thread_count()
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order(lambda b: pool.submit(function, b, *shared), blocks, threads + 1)
