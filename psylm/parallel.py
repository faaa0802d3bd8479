"""The one call to joblib, through which all resampling goes."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import joblib
import numpy as np

from psylm.errors import PsylmError, whole_number
from psylm.progress import progress

Task = TypeVar("Task")
Result = TypeVar("Result")


def seeds(seed: int, n: int, *stream: int) -> list[np.random.SeedSequence]:
    """A seed for each of n replicates, for `np.random.default_rng`. More replicates leave the first ones as they are.

    Args:
        seed: The user's seed.
        n: How many.
        *stream: Numbers that tell apart several sets of replicates made from one seed.
    """
    return np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=stream).spawn(n)


def in_parallel(
    work: Callable[[Sequence[Task]], Iterable[Result]],
    tasks: Sequence[Task],
    description: str,
    *,
    n_jobs: int | None = None,
    chunk: int = 1,
) -> list[Result]:
    """Do the tasks in chunks, under a progress bar, and return all that `work` gives, in order.

    The chunks do not depend on the workers, so neither does the result, provided that all chance comes from the tasks
    (see `seeds`). Inside `joblib.parallel_config(backend="dask")` the same call runs on a cluster.

    Args:
        work: Takes a chunk of tasks, sets up what they share, and returns or yields its results. Bind its other
            arguments with `functools.partial`. It must not change them, and its warnings may stay on a worker.
        tasks: Anything that can be sliced, such as a list of seeds or a range.
        description: The bar's label.
        n_jobs: How many processes; -1 is one for each core. None is one, or what `joblib.parallel_config` says.
        chunk: How many tasks go together. It must not be derived from `n_jobs`.

    Examples:
        >>> from psylm.parallel import in_parallel
        >>> in_parallel(lambda numbers: [number**2 for number in numbers], range(5), "Squaring", chunk=2)
        [0, 1, 4, 9, 16]
    """
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise PsylmError(f"n_jobs is a number of processes, or -1 for one on each core, not {n_jobs!r}.")
    chunks = [tasks[start : start + chunk] for start in range(0, len(tasks), chunk)]
    results: list[Result] = []
    with progress(description, len(tasks)) as advance:
        calls = (joblib.delayed(_collect)(work, part) for part in chunks)
        for number, done in enumerate(joblib.Parallel(n_jobs, return_as="generator", batch_size=1)(calls)):
            results += done
            advance(len(chunks[number]))
    return results


def _collect(work: Callable[[Any], Iterable[Result]], tasks: Any) -> list[Result]:
    return list(work(tasks))
