"""python make_release_archive.py COMMIT: run two small studies with a release, and pack them.

`releases/COMMIT.tar.xz` then holds each study's inputs, store and results, less the report's page
and figures, which are large, and the cache of digests, which holds absolute paths.
"""

import contextlib
import io
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
from itertools import permutations
from pathlib import Path

HERE = Path(__file__).resolve().parent
LEFT_OUT = {"report.html", "figures", "digests.json"}
TINY = {
    "tokenizer": {"train": {"vocab_size": 300}},
    "model": {"config": {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1}},
}


def reported(helpers):
    """Pre-training, minimal pairs, held-out text and a fine-tuning, with their report."""
    sets = {"train": {"name": "grammar:dev", "limit": 32}}
    sets["test"] = {"own": {"name": "grammar", "limit": 20}}
    tagging = {"task": "pos", "mode": "discriminative", "batch_size": 8, "learning_rate": 0.01}
    study = helpers.write_study(
        **TINY,
        corpus={"held_out": 0.05},
        arms={"raw": helpers.RAW, "l2t": helpers.MIXED},
        baseline="raw",
        seeds=[0, 1],
        evaluate=helpers.PAIRS,
        finetune={"pos": tagging | sets},
    )
    helpers.run_stages(study)
    subprocess.run([*helpers.L2TLAB, "report", study], check=True)


def corrected(helpers):
    """For each later correction, a model that it changes and one that it does not."""
    sentences = ["The dogs run home.", "A cat sleeps.", "Birds sing.", "The fox hides there."]
    texts = [
        " ".join(order) + f" It is day {n}." for n in range(9) for order in permutations(sentences)
    ]
    plain = helpers.write_jsonl("plain.jsonl", ({"text": text} for text in texts))
    quoted = helpers.write_jsonl("quoted.jsonl", ({"text": f'"{text}"'} for text in texts))
    Path("fi.yaml").write_text("alphabet: abcä\nstop_words: [ja, ei]\n", encoding="utf-8")
    Path("clean.txt").write_text("Port B-LOC\nFennel I-LOC\nfloods O\n")
    Path("suffix.txt").write_text("Port LOC-B\nFennel LOC-I\nfloods O\n")
    Path("short.csv").write_text("premise,hypothesis,label\nIt is.,It was.,yes\n")
    Path("long.csv").write_text(f"premise,hypothesis,label\n{'It is. ' * 99},It was.,yes\n")
    raw, shuffle, answers = helpers.RAW, {"mix": {"shuffle": 1}}, {"train": {"loss": "answer"}}
    encoder = helpers.ENCODER | TINY["model"]
    arms = {
        "raw": raw | answers,
        "tasks": shuffle,
        "encoder": {"mix": {"mlm": 1}, "model": encoder, "corpus": {"language": "fi.yaml"}},
        "quoted_raw": raw | {"corpus": {"files": quoted}},
        "quoted_tasks": shuffle | {"corpus": {"files": quoted}},
        "answers": shuffle | answers,
    }
    sets = {"clean.txt": "ner", "suffix.txt": "ner", "short.csv": "pair", "long.csv": "pair"}
    shared = {"arms": ["raw"], "epochs": 1, "max_length": 48}
    finetune = {Path(f).stem: {"task": t, "train": f, "test": f, **shared} for f, t in sets.items()}
    keys = {"corpus": {"files": plain, "text_split": "line"}, "train": {"tokens": 512}}
    helpers.run_stages(
        helpers.write_study(model=TINY["model"], arms=arms, finetune=finetune, **keys)
    )


def packed(entry):
    if Path(entry.name).name not in LEFT_OUT:
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(commit):
    source = subprocess.check_output(["git", "-C", HERE.parents[1], "archive", commit])
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        with tarfile.open(fileobj=io.BytesIO(source)) as files:
            files.extractall("release", filter="data")
        sys.path[:0] = paths = [f"{work}/release/src", f"{work}/release/tests"]
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)
        platform.node = lambda: "host"  # which manifests record
        import helpers  # the release's own

        assert sys.modules["l2tlab"].__file__.startswith(work)
        with tarfile.open(HERE / f"releases/{commit}.tar.xz", "w:xz") as archive:
            for make in (reported, corrected):
                Path(make.__name__).mkdir()
                with contextlib.chdir(make.__name__):
                    make(helpers)
                archive.add(make.__name__, filter=packed)


if __name__ == "__main__":
    main(sys.argv[1])
