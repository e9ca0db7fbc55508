"""Parallel maps through joblib, so that `joblib.parallel_config` can move them; progress bars."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

Result = TypeVar("Result")


def run_in_threads(function: Callable[..., Result], tasks: Iterable[tuple]) -> list[Result]:
    """Call a function that releases the GIL on each tuple of arguments, on every core."""
    with threadpool_limits(1):
        parallel = Parallel(n_jobs=cpu_count(), prefer="threads")
        return parallel(delayed(function)(*task) for task in tasks)


def with_progress(
    items: Iterable[Result], title: str, show: bool = True, total: int | None = None
) -> Iterable[Result]:
    """Show a progress bar once the iteration has taken two seconds, on a terminal."""
    return tqdm(items, title, total, leave=False, delay=2, disable=None) if show else items
