"""Scoring on a GPU: is it right, and how fast? Random weights of gpt2's shape, with no network and no data files.

    python -m benchmarks.scoring_gpu [--device cuda] [--quick]

The rival is minicons where it is installed, and otherwise a padded pass that does the same arithmetic. Exits with
status 1 if a check fails.
"""

import argparse
import importlib.util
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers

import psylm
from psylm.scoring import load_model
from tests.scoring import tiny

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--device", default="cuda")
parser.add_argument("--quick", action="store_true", help="a small model and few sentences, to see that it runs")
arguments = parser.parse_args()
device, count = arguments.device, 40 if arguments.quick else 4000
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.set_grad_enabled(False)
failures = []


def check(name, actual, expected, tolerance=0.001):
    difference = np.abs(np.asarray(actual, dtype=float) - np.asarray(expected, dtype=float)).max()
    failures.extend([] if difference <= tolerance else [name])
    print(
        f"{name:44} within {difference:.1e} (allowed {tolerance:g})   {'ok' if difference <= tolerance else 'FAILED'}"
    )


def timed(function, *values, **options):
    start = time.perf_counter()
    result = function(*values, **options)  # results come back to the CPU, so the device has finished
    return time.perf_counter() - start, result


def score(texts, model, **options):
    return psylm.score(texts, model, device=device, cache=False, **options)


# Sentences of twelve one-token words: unrelated, in pairs that differ in the ninth, and from a crossed template.
tokenizer, random = tiny.tokenizer(), np.random.default_rng(0)
lexicon = [token[1:] for token in sorted(tokenizer.vocab) if token[0] == "Ġ" and token[1:].isalpha()]
drawn = random.choice(lexicon, (count, 12))
paired = drawn[::2].repeat(2, axis=0)
paired[:, 8] = drawn[:, 8]
slots = [lexicon[:size] for size in (1, 10, 1, 1, 1, 10, 1, 1, 1, 5, 2, 4)]
inputs = {"unrelated": drawn, "pairs": paired, "template": itertools.islice(itertools.product(*slots), count)}
inputs = {name: [" ".join(("The", *words[1:])) for words in rows] for name, rows in inputs.items()}

scratch = tempfile.TemporaryDirectory()
shape = {} if arguments.quick else {"vocab_size": 50257, "hidden_size": 768, "num_hidden_layers": 12}
shape |= {} if arguments.quick else {"num_attention_heads": 12, "max_position_embeddings": 1024}
network = tiny.network(initializer_range=0.04, **shape)
folder = tiny.save(Path(scratch.name) / "gpt2", network, tokenizer)
print(f"torch {torch.__version__} on {torch.cuda.get_device_name(device) if 'cuda' in device else device}")

texts = [*tiny.SENTENCES, *inputs["pairs"][:16], *inputs["template"][:16]]
texts += [] if arguments.quick else [" ".join(inputs["unrelated"][:40])]  # too long to be packed
plain = tiny.plain_scores(network, tokenizer, texts)
for boundary, expected in plain.items():
    check(f"{boundary} against a plain pass on the CPU", score(texts, folder, boundary=boundary).surprisal, expected)
torch.set_float32_matmul_precision("high")
check("with TF32 switched on by the user", score(texts, folder).surprisal, plain["trailing"])
torch.set_float32_matmul_precision("highest")
for dtype in ("float16", "bfloat16"):
    check(dtype, score(texts, folder, dtype=dtype).surprisal, plain["trailing"], tolerance=0.5)

measures = ["rank", "entropy", "state_change", "continuations"]
here, on_cpu = (
    score(texts, folder, measures=measures),
    psylm.score(texts, folder, measures=measures, device="cpu", cache=False),
)
for column in ("entropy", "state_change", "probability_continuation_1"):
    check(f"{column} against the CPU", here[column], on_cpu[column])
check("rank against the CPU, but for near ties", here["rank"], on_cpu["rank"], tolerance=5)
states = [psylm.activations(texts, folder, device=place).values for place in (device, "cpu")]
check("activations against the CPU", *states)

for architecture, settings in {
    "llama": {"intermediate_size": 48},
    "gpt_neox": {"intermediate_size": 48},
    "bloom": {},
}.items():
    small = tiny.network(architecture, **settings)
    expected = tiny.plain_scores(small, tokenizer, tiny.SENTENCES)["trailing"]
    check(f"a tiny {architecture}", score(tiny.SENTENCES, small, tokenizer=tokenizer).surprisal, expected)
bert = tiny.network("bert", transformers.AutoModelForMaskedLM, intermediate_size=48)
masked = [load_model(bert, tokenizer=tiny.tokenizer("wordpiece"), device=place) for place in (device, "cpu")]
check("a tiny bert against the CPU", *(psylm.score(tiny.SENTENCES[:5], model).pll for model in masked))
words = ["<eos>", "<unk>", *lexicon]
layers = {"encoder": torch.nn.Embedding(len(words), 650), "rnn": torch.nn.LSTM(650, 650, 2)}
lstm = torch.nn.ModuleDict(layers | {"decoder": torch.nn.Linear(650, len(words))})
torch.save(lstm.state_dict(), path := Path(scratch.name) / "lstm.pt")
path.with_name("vocab.txt").write_text("\n".join(words))
check(
    "an LSTM against the CPU", *(psylm.activations(texts, path, device=place).values for place in (device, "cpu")), 1e-4
)


def padded_scores(texts, size):
    scores = []
    for start in range(0, len(texts), size):
        batch = [tokenizer.bos_token + text for text in texts[start : start + size]]
        encoded = tokenizer(batch, return_tensors="pt", padding=True).to(device)
        log_p = network(encoded.input_ids, attention_mask=encoded.attention_mask).logits[:, :-1].log_softmax(-1)
        own = log_p.gather(2, encoded.input_ids[:, 1:, None])[..., 0] * encoded.attention_mask[:, 1:]
        scores += (-own.sum(1)).tolist()
    return scores


def minicons_scores(texts, size):
    batches = (texts[start : start + size] for start in range(0, len(texts), size))
    return [
        -value for batch in batches for value in scorer.sequence_score(batch, lambda x: x.sum().item(), bos_token=True)
    ]


network.to(device)
tokenizer.pad_token = tokenizer.eos_token
rival = padded_scores
if importlib.util.find_spec("minicons"):
    from minicons.scorer import IncrementalLMScorer

    scorer, rival = IncrementalLMScorer(network, device, tokenizer=tokenizer), minicons_scores
for name, sentences in inputs.items():
    rival(sentences[:256], 64)
    theirs = {size: timed(rival, sentences, size) for size in (64, 256, 1024)}
    size = min(theirs, key=lambda size: theirs[size][0])
    ours = {}
    for dtype in ("float32", "bfloat16"):
        runs = [timed(score, sentences, folder, boundary="leading", unit="nats", dtype=dtype) for _ in range(3)]
        ours[dtype] = min(runs, key=lambda run: run[0])
    seconds, scored = ours["float32"]
    print(
        f"{name}, {len(sentences):,} sentences: psylm {seconds:.3f} s, {rival.__name__} {theirs[size][0]:.3f} s "
        f"(batch {size}), {theirs[size][0] / seconds:.1f}x; psylm in bfloat16 {ours['bfloat16'][0]:.3f} s"
    )
    check(f"{name} against the rival, in nats", scored.groupby("item").surprisal.sum(), theirs[size][1])

if "cuda" in device and not arguments.quick:
    # A cap on this process's allocator leaves room for the weights and a small batch.
    expected = score(inputs["unrelated"], folder).surprisal
    engine = load_model(folder, device=device).as_of_now().loaded.network
    before = engine.batch_size
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(engine.device).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 300 * 2**20) / total, engine.device)
    check("with 300 MiB to spare", score(inputs["unrelated"], folder).surprisal, expected)
    print(f"The batch shrank from {before:,} to {engine.batch_size:,} tokens.")
    failures += [] if engine.batch_size < before else ["the batch did not shrink"]

scratch.cleanup()
sys.exit(f"Failed: {'; '.join(failures)}" if failures else 0)
