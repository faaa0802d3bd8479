"""The cache saves work, and never gives a stale or broken number."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

import psylm
from psylm.scoring import Model, cache, load_model, loading
from tests.scoring import tiny
from tests.scoring.tiny import SENTENCES, assert_close

MEASURES = ["surprisal", "rank", "continuations", "tokens"]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PSYLM_CACHE", str(tmp_path / "cache"))


class Lengths(Model):
    fingerprint = "1"

    def __init__(self, stop_after=None):
        self.stop_after, self.count = stop_after, 0

    def predict(self, texts, options):
        for text in texts:
            if self.count == self.stop_after:
                raise KeyboardInterrupt
            self.count += 1
            yield {"letters": [len(word) for word in text.words]}


def python(code, *arguments):
    command = [sys.executable, "-W", "error", "-c", f"import os, sys, psylm, psylm.scoring.cache as cache\n{code}"]
    return subprocess.Popen([*command, *map(str, arguments)])


def test_a_rerun_gives_the_same_table_without_importing_torch(folder, tmp_path):
    first = psylm.score(SENTENCES, folder, measures=MEASURES, start_token=False)
    code = f"psylm.score({SENTENCES!a}, sys.argv[1], measures={MEASURES}, start_token=False).to_pickle(sys.argv[2])"
    assert python(f"{code}\nassert 'torch' not in sys.modules", folder, tmp_path / "again").wait() == 0
    again = pd.read_pickle(tmp_path / "again")
    pd.testing.assert_frame_equal(again, first, check_exact=True)
    assert again.attrs == first.attrs


@pytest.mark.parametrize(
    "options",
    [{"boundary": "leading"}, {"start_token": False}, {"context": "So"}, {"max_context": 1}, {"window": 24},
     {"dtype": "bfloat16"}, {"unit": "nats"}],
)  # fmt: skip
def test_other_options_are_not_served_old_numbers(folder, options):
    default = psylm.score(SENTENCES, folder).surprisal
    other = psylm.score(SENTENCES, folder, **options).surprisal
    assert other.equals(psylm.score(SENTENCES, folder, cache=False, **options).surprisal) and not other.equals(default)


@pytest.mark.parametrize("largest_hashed", [0, 1 << 24])
def test_changed_files_are_not_served_old_numbers(folder, tmp_path, monkeypatch, largest_hashed):
    monkeypatch.setattr(loading, "LARGEST_HASHED", largest_hashed)
    model = load_model(copy := shutil.copytree(folder, tmp_path / "model"))
    psylm.score(SENTENCES, model)
    before, network = (copy / "model.safetensors").stat(), tiny.network(seed=1)
    network.save_pretrained(copy)
    os.utime(copy / "model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    for kind in ("bytes", "pieces"):
        tiny.tokenizer(kind).save_pretrained(copy)
        expected = tiny.plain_scores(network, tiny.tokenizer(kind), SENTENCES)["trailing"]
        assert_close(psylm.score(SENTENCES, model).surprisal, expected)


def test_the_key_has_the_method_and_the_division_into_words(folder, monkeypatch):
    assert psylm.score("a bc", Lengths()).letters.tolist() == [1, 2]
    assert psylm.score(pd.DataFrame({"position": [1], "word": ["a bc"]}), Lengths()).letters.tolist() == [4]
    other = type("Other", (Lengths,), {"predict": lambda *_: [{"letters": [0, 0]}]})
    assert psylm.score("a bc", other()).letters.tolist() == [0, 0]
    before = load_model(folder).as_of_now().fingerprint
    monkeypatch.setattr(loading, "_method", lambda: "another release")
    assert load_model(folder).as_of_now().fingerprint != before


def test_an_interrupted_job_resumes():
    with pytest.raises(KeyboardInterrupt):
        psylm.score(SENTENCES, Lengths(stop_after=5))
    scored = psylm.score(SENTENCES, model := Lengths())
    assert model.count == len(SENTENCES) - 5 and scored.letters.equals(scored.word.str.len())


def test_cache_false_neither_reads_nor_writes():
    psylm.score(SENTENCES, Lengths(), cache=False)
    assert not cache.cache_folder().exists()
    psylm.score(SENTENCES, Lengths())
    psylm.score(SENTENCES, model := Lengths(), cache=False)
    assert model.count == len(SENTENCES)


def test_two_writers_and_one_that_dies_in_mid_write():
    writes = "store = cache.Cache('test')\nfor n in range(100): store.write(sys.argv[1] + str(n), [n]); store.flush()\n"
    # More than SQLite holds in memory, so that part of the transaction is in the file when the process ends.
    dies = """
def rows():
    yield from (('test', f'lost{n}', '[' * 100_000) for n in range(60))
    os._exit(9)
store._pending = rows()
store.flush()"""
    workers = [python(writes, "a"), python(writes + dies, "b")]
    assert [worker.wait() for worker in workers] == [0, 9]
    with closing(cache.Cache("test")) as store:
        assert store.read([f"{name}{n}" for name in "ab" for n in range(100)]) == [[n] for n in range(100)] * 2
        assert store.read(["lost0", "lost59"]) == [None, None]


@pytest.mark.parametrize("fault", ["damaged", "not a folder"])
def test_an_unusable_cache_costs_only_time(fault):
    if fault == "damaged":
        cache.cache_folder().mkdir()
    (cache.cache_folder() / "scores.sqlite" if fault == "damaged" else cache.cache_folder()).write_text("x" * 5000)
    with pytest.warns(psylm.PsylmWarning, match="without the cache"):
        assert psylm.score("a bc", Lengths()).letters.tolist() == [1, 2]
