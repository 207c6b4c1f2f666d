"""How long a large CSV file takes to load, and in how much memory, beside PyArrow's own read.

    python -m benchmarks.loading [--rows 1000000 10000000] [--repeats 5]

lossmap's time runs from the path to checked, contiguous float64 columns. PyArrow's is `read_csv` alone.
Each reader gets a process of its own, and its memory is that process's peak above its level before the read.
"""

import argparse
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lossmap.settings import Settings
from lossmap.tables import read_table, select

COLUMNS = ("x1", "x2", "y")


def write_file(path: Path, rows: int) -> None:
    values = np.random.default_rng(0).normal(size=(len(COLUMNS), rows))
    pyarrow.csv.write_csv(pa.table(dict(zip(COLUMNS, values, strict=True))), path)


def with_pyarrow(path: Path) -> Any:
    return pyarrow.csv.read_csv(path)


def with_lossmap(path: Path) -> Any:
    return select(read_table(path, Settings()), COLUMNS).columns


def agree(path: Path) -> bool:
    ours, theirs = with_lossmap(path), with_pyarrow(path)
    return all(np.array_equal(ours[name], theirs[name]) for name in COLUMNS)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(read: Callable[[Path], Any], path: Path, small: Path) -> tuple[float, int]:
    read(small)  # Loads the libraries.
    before, start = peak_bytes(), time.perf_counter()
    loaded = read(path)
    seconds = time.perf_counter() - start
    del loaded
    return seconds, peak_bytes() - before


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print("| rows | file | PyArrow | lossmap | ratio | PyArrow's memory | lossmap's memory | bytes a row |")
    print("|" + " --- |" * 8)
    with TemporaryDirectory() as folder:
        path, small = Path(folder, "large.csv"), Path(folder, "small.csv")
        apart(write_file, small, 10)
        for rows in arguments.rows:
            apart(write_file, path, rows)
            if not apart(agree, path):
                sys.exit("lossmap and PyArrow read different numbers")
            # The readers take turns, so that a busy moment falls on both.
            runs = [
                (*apart(measure, with_pyarrow, path, small), *apart(measure, with_lossmap, path, small))
                for _ in range(arguments.repeats)
            ]
            theirs, their_bytes, ours, our_bytes = map(statistics.median, zip(*runs, strict=True))
            print(
                f"| {rows:,} | {path.stat().st_size / 1e6:,.0f} MB | {theirs:.2f} s | {ours:.2f} s "
                f"| {ours / theirs:.2f}× | {their_bytes / 1e6:,.0f} MB | {our_bytes / 1e6:,.0f} MB "
                f"| {our_bytes / rows:.0f} |"
            )


if __name__ == "__main__":
    main()
