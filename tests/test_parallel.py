import os

import joblib
import numpy as np
import pytest

from psylm import PsylmError
from psylm.parallel import in_parallel, seeds


def draw(chunk):
    for seed in chunk:
        yield np.random.default_rng(seed).normal(), len(chunk), os.getpid()


def run(n=7, **options):
    return list(zip(*in_parallel(draw, seeds(3, n), "Drawing", chunk=3, **options), strict=True))


def test_results_and_chunks_are_the_same_for_any_workers():
    values, sizes, _ = run()
    assert values == tuple(random.normal() for random in np.random.default_rng(3).spawn(7))
    assert sizes == (3, 3, 3, 3, 3, 3, 1)
    elsewhere = run(n_jobs=2)
    assert elsewhere[:2] == [values, sizes]
    assert os.getpid() not in elsewhere[2]
    with joblib.parallel_config(backend="threading", n_jobs=3):
        assert run()[:2] == [values, sizes]


def test_more_replicates_extend_fewer_and_streams_differ():
    assert run(9)[0][:7] == run()[0]
    assert len({seeds(3, 1, *stream)[0].generate_state(1)[0] for stream in [(), (0,), (1,), (0, 1)]}) == 4


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", True])
def test_a_bad_n_jobs_is_refused(n_jobs):
    with pytest.raises(PsylmError, match="n_jobs"):
        run(n_jobs=n_jobs)
