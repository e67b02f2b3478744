"""A Dask cluster as an executor, with a health check that turns a hang into an error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lashape.errors import WorkerError

# A reachable scheduler answers within a few seconds, even across a busy network.
CONNECT_TIMEOUT_SECONDS = 15.0
# How long a cluster may have no workers. Dask restarts a failed worker well within this time.
NO_WORKER_TIMEOUT_SECONDS = 30.0
_RESUME_ACTION = "Run the same command again to resume with the finished subjects."


class DaskCluster:
    """Wraps a `distributed.Client` that is connected to the scheduler at `address`."""

    def __init__(self, client: Any, address: str) -> None:
        self.executor = client.get_executor(pure=False)
        self._client = client
        self._address = address
        self._last_time_with_workers = time.monotonic()

    def check_health(self) -> None:
        """Raise `WorkerError` if the connection is lost, or if there has been no worker for the timeout."""
        if self._client.status != "running":
            raise self.make_disconnection_error()
        if self._client.scheduler_info()["workers"]:
            self._last_time_with_workers = time.monotonic()
        elif time.monotonic() - self._last_time_with_workers > NO_WORKER_TIMEOUT_SECONDS:
            raise WorkerError(
                "cluster.no_workers",
                "The Dask scheduler at {address} has had no workers for {timeout_seconds:g} s.",
                action="Start workers, or leave out {option.scheduler}. " + _RESUME_ACTION,
                address=self._address,
                timeout_seconds=NO_WORKER_TIMEOUT_SECONDS,
            )

    def make_disconnection_error(self) -> WorkerError:
        """Make the error for a lost connection."""
        template = "The connection to the Dask scheduler at {address} was lost."
        return WorkerError("cluster.disconnected", template, action=_RESUME_ACTION, address=self._address)


@contextmanager
def open_cluster(address: str) -> Iterator[DaskCluster]:
    """Connect to the Dask scheduler at `address` for the duration of the block, or raise `WorkerError`."""
    from distributed import Client
    from distributed.comm import CommClosedError

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise WorkerError(
            "cluster.unreachable",
            "No Dask scheduler answers at {address}.",
            action="Check the address, and that the scheduler is running.",
            address=address,
        ) from None
    with client:
        cluster = DaskCluster(client, address)
        try:
            yield cluster
        except Exception as error:
            if isinstance(error, CommClosedError) or client.status != "running":
                raise cluster.make_disconnection_error() from None
            raise
