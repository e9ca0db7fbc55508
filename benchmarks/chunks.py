"""Cross-validate rows beyond memory from Parquet: `python -m benchmarks.chunks FOLDER [ROWS]`."""

import sys
import threading
from pathlib import Path
from time import perf_counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

from penprec import PenalisedPrecisionCV

P, ROWS_A_FILE, DISTINCT = 100, 100_000, 20


def write(folder: Path, n_rows: int) -> None:
    """Write a chain in float32. Files past the twentieth are links to those, to spare the disk."""
    folder.mkdir(exist_ok=True)
    for number in range(n_rows // ROWS_A_FILE):
        path = folder / f"{number:05}.parquet"
        if path.exists():
            continue
        if number >= DISTINCT:
            path.hardlink_to(folder / f"{number % DISTINCT:05}.parquet")
            continue
        rows = np.random.default_rng(number).standard_normal((P, ROWS_A_FILE), np.float32)
        for column in range(1, P):
            rows[column] += 0.5 * rows[column - 1]
        pd.DataFrame(rows.T, columns=[f"v{k}" for k in range(P)]).to_parquet(
            path, use_dictionary=False
        )


def main(folder: str, n_rows: str = "20000000") -> None:
    write(Path(folder), int(n_rows))
    own, peak, done = psutil.Process(), 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, sum(each.memory_info().rss for each in [own, *own.children(True)]))

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster),
    ):
        threading.Thread(target=watch).start()
        start = perf_counter()
        try:
            model = PenalisedPrecisionCV().fit(dd.read_parquet(folder))
        finally:
            done.set()
    print(
        f"{perf_counter() - start:.0f} s, {peak / 2**30:.2f} GiB in all processes",
        model.summary(),
        sep="\n",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
