"""A real Dask cluster on this machine, for tests of what must run there."""

import warnings
from contextlib import contextmanager

import joblib
import pytest


@contextmanager
def dask_cluster():
    """Send joblib's work to two worker processes, over the loopback interface."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port 8787")  # another cluster's; Dask then takes a free one
        cluster = distributed.LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"})
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        yield
