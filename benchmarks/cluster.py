"""One job on one one-thread Dask worker, and on two: python -m benchmarks.cluster"""

import argparse
import time

import numpy as np

import lossmap
from tests.clusters import running_cluster
from tests.service.workloads import wave


def timed(request, cluster):
    began = time.perf_counter()
    return lossmap.compute(**request, cluster=cluster).loss, time.perf_counter() - began


def main(seconds):
    trial = wave(400, rows=10_000)
    with running_cluster(1) as cluster:
        timed(trial, cluster)  # Imports and compiling.
        request = wave(round(400 * (seconds / timed(trial, cluster)[1]) ** 0.5), rows=10_000)
        alone, one = timed(request, cluster)
    with running_cluster(2) as cluster:
        timed(trial, cluster)
        together, two = timed(request, cluster)
    np.testing.assert_array_equal(together, alone)
    print(f"{alone.size:,} cells: one worker {one:.1f} s, two {two:.1f} s: {one / two:.2f}× (target 1.7×)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=45, help="about how long one worker should take")
    main(**vars(parser.parse_args()))
