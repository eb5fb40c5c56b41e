"""Blocks of work on a Dask cluster, through the same code as on one machine."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from modescope.core.errors import ModescopeError
from modescope.core.parallel import Mapper, in_order, map_here

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 600


@contextmanager
def workers(address: str | None) -> Iterator[Mapper]:
    """The `Mapper` of the Dask scheduler at `address`, or for None that of this machine.

    Workers need Modescope installed, and must see the data under the same paths.
    """
    if address is None:
        yield map_here
        return
    distributed = _import_dask()
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModescopeError(
            f"No Dask scheduler answers at {address}: {error}. Start one, or correct the address."
        ) from error

    def map_there(
        function: Callable[..., Any], blocks: Sequence[Any], *shared: Any
    ) -> Iterator[Any]:
        with warnings.catch_warnings():
            # A task, unlike scattered data, is made again when the worker holding it dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            common = client.submit(_unwrap, _Parcel(shared), pure=False)

        def submit(block: Any) -> Any:
            return client.submit(_apply, function, _Parcel(block), common, pure=False)

        yield from in_order(submit, blocks, ahead=2 + sum(client.nthreads().values()))

    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            yield map_there
        except distributed.KilledWorker as error:
            raise ModescopeError(
                f"Workers of {address} keep dying on one task, most likely for want of memory. "
                "Give each more, or fewer threads."
            ) from error
        except TimeoutError as error:
            raise ModescopeError(f"{address} has no workers: {error}. Start some.") from error


def _import_dask() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise ModescopeError(
            'A scheduler needs Dask. Install it: pip install ".[cluster]"'
        ) from error
    return distributed


class _Parcel:
    """Keeps Dask from looking for tasks inside lists and dataclasses."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unwrap(parcel: _Parcel) -> Any:
    return parcel.content


def _apply(function: Callable[..., Any], block: _Parcel, shared: tuple[Any, ...]) -> Any:
    return function(block.content, *shared)
