"""Each stage beside the tool that it replaces, on one core: python benchmarks/stages.py [NAME...]

The names are those of BENCHMARKS. Those of ON_A_GPU run by default where there is one.
"""

import os
import sys

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"], "1")

import contextlib
import gc
from concurrent.futures import ProcessPoolExecutor

import torch
from common import GPU, STORE, data_folder, planned, prepared, scratch_project, timed
from fixed_cost import fixed_cost
from grids import eight_seeds, gpu_grid, stacked_seeds
from studies import BOOKS, budgets, demo, recipe
from trainers import finetune, pretrain

from l2tlab.data.streams import generate, source_texts
from l2tlab.data.tokenizer import load_vocabulary
from l2tlab.evaluations.minimal_pairs.pairs import read_pairs
from l2tlab.models.devices import choose_device
from l2tlab.models.families import load_scorer
from l2tlab.models.loading import final_model

BLIMP_PARADIGMS = int(os.environ.get("BENCH_PARADIGMS", 3))


def text_to_tokens():
    for name, tokenizer, size in [
        ("GPT-2", "distilbert/distilgpt2", "25MB"),
        ("SentencePiece", "google-t5/t5-small", "25MB"),
    ]:
        job = prepared(
            "stream",
            corpus={"files": f"{data_folder()}/corpus/*.jsonl.gz", "max_bytes": size},
            tokenizer={"pretrained": tokenizer},
            train={"tokens": "1M", "sequence_length": 2048, "packing": "run_on"},
            arms={"l2t": {"mix": {"l2t": 1}}},
        )
        vocabulary = load_vocabulary(STORE.folder(job.tokenizer))
        texts = list(source_texts(job, STORE, vocabulary))
        megabytes = sum(len(text.encode()) for text in texts) / 1e6
        ours, _ = timed(generate, job, STORE)
        batches = (texts[first : first + 128] for first in range(0, len(texts), 128))
        peer = sum(timed(vocabulary.tokenizer.encode_batch, batch)[0] for batch in batches)
        yield f"Text to l2t tokens, {name}", "MB/s", megabytes / ours, megabytes / peer


def blimp():
    """All of BLiMP with a `tiny` model, and a few paradigms with the far slower distilgpt2."""
    train = {"tokens": "20k"}
    plan, _ = planned(**BOOKS, train=train, arms={"raw": {"mix": {"raw": 1}}}, until="evaluate")
    files = sorted(data_folder().glob("blimp/data/*"))
    yield minimal_pairs("`tiny`", str(final_model(plan.runs[0].model, STORE)), files)
    # Whole paradigms, evenly spaced. A sample within each would have fewer prefixes to share.
    step = len(files) / BLIMP_PARADIGMS
    some = [files[int((n + 0.5) * step)] for n in range(BLIMP_PARADIGMS)]
    yield minimal_pairs("distilgpt2", "distilbert/distilgpt2", some)


def minimal_pairs(label, name, files):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    choose_device("cpu")  # which tunes the allocator, for both sides alike
    pairs = read_pairs(files)
    sentences = [sentence for pair in pairs for sentence in (pair.good, pair.bad)]
    requests = [Instance("loglikelihood", {}, ("", f" {text}"), 0) for text in sentences]
    harness = HFLM(name, dtype="float32", device="cpu")

    def peer(batch_size, some=requests):
        harness.batch_size_per_gpu = batch_size
        return timed(harness.loglikelihood, some, disable_tqdm=True)

    peer(16, requests[:16])  # to warm up
    sample = requests[:: len(requests) // 256]
    best = min([16, 32, 64, 128], key=lambda size: peer(size, sample)[0])
    theirs, expected = peer(best)
    scorer = load_scorer(name, "cpu")
    ours, found = timed(
        lambda: scorer.log_probabilities(scorer.encode_sentences(sentences, "harness"))
    )
    assert max(abs(a - b) for a, (b, _) in zip(found, expected, strict=True)) < 1e-3
    return (
        f"BLiMP with {label}, {len(pairs):,} pairs (peer's batch: {best})",
        "pairs/s",
        len(pairs) / ours,
        len(pairs) / theirs,
    )


BENCHMARKS = {
    "generate": text_to_tokens,
    "blimp": blimp,
    "tiny": lambda: pretrain("tiny", "cpu", steps=20),
    "small": lambda: pretrain("small", "cpu", steps=3),
    "finetune": lambda: finetune(data_folder()),
    "recipe": recipe,
    "budgets": budgets,
    "demo": demo,
    "fixed": fixed_cost,
    "seeds": eight_seeds,
    "stacked": lambda: stacked_seeds("cpu"),
}
ON_A_GPU = {  # these need no data
    "grid": gpu_grid,
    "500m": lambda: pretrain("500m" if GPU == "cuda" else "tiny", GPU, steps=10),
    "1b": lambda: pretrain("1b" if GPU == "cuda" else "tiny", GPU, steps=10),
    "stacked-gpu": lambda: stacked_seeds(GPU),
}
BENCHMARKS |= ON_A_GPU


def measure(name):
    """In a process of its own, so that no benchmark warms the caches of another."""
    gc.set_threshold(100_000)  # as the command line does
    with scratch_project(), contextlib.redirect_stdout(sys.stderr):  # the peers print too
        return list(BENCHMARKS[name]())


if __name__ == "__main__":
    names = sys.argv[1:] or [
        n for n in BENCHMARKS if n not in ON_A_GPU or torch.cuda.is_available()
    ]
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    lines = ["| Stage | Unit | l2tlab | Peer | Ratio |", "|---|---|---|---|---|"]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for stage, unit, ours, peer in (row for rows in pool.map(measure, names) for row in rows):
            lines.append(f"| {stage} | {unit} | {ours:,.3f} | {peer:,.3f} | {ours / peer:.2f} |")
            print(lines[-1], file=sys.stderr, flush=True)
    print("", *lines, sep="\n")
