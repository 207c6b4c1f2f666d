"""A real Dask scheduler and worker processes on loopback, for tests and benchmarks."""

import logging
from contextlib import contextmanager


@contextmanager
def running_cluster(workers):
    """A Dask client of so many one-thread workers, each of which is started again if it dies."""
    from distributed import LocalCluster

    pages = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False},
            **pages,
        ) as cluster,
        cluster.get_client() as client,
    ):
        yield client
